"""The cores and memory that this process may use."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

# For each cgroup version: the controller, where it is mounted, and the limit and usage files.
_MEMORY_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
}


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def free_memory(root: Path = Path("/")) -> int:
    """Bytes that can still be allocated, within any container's limit."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_cgroups(root)]))


def _room_in_cgroups(root: Path) -> Iterator[int]:
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _MEMORY_CGROUPS:
            continue
        mount, limit_file, usage_file = _MEMORY_CGROUPS[controller]
        group = PurePosixPath(path.lstrip("/"))
        for folder in (root / mount / level for level in (group, *group.parents)):
            if (folder / limit_file).exists():
                limit = (folder / limit_file).read_text().strip()
                if limit != "max":
                    used = int((folder / usage_file).read_text()) - _page_cache(folder)
                    yield int(limit) - used


def _page_cache(group: Path) -> int:
    """Usage counts cached files, which the kernel drops before it refuses memory."""
    stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    return int(stats.get("total_inactive_file", stats.get("inactive_file", 0)))
