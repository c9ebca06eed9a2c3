"""The cores and memory that a process may use."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

# The files that hold the memory limit and its use, in version 2 and version 1 of cgroups.
_MEMORY_FILES = {"memory.max": "memory.current", "memory.limit_in_bytes": "memory.usage_in_bytes"}


def cores() -> int:
    return math.ceil(core_allowance(os.getpid()))


def core_allowance(pid: int, root: Path = Path("/"), threads: Sequence[int] = ()) -> float:
    """How many cores a process may keep busy, within any container's quota.

    Each of `threads` may be bound to other cores than the main one.
    """
    cpus: set[int] = set()
    for task in (pid, *threads) if hasattr(os, "sched_getaffinity") else ():
        with suppress(ProcessLookupError):
            cpus |= os.sched_getaffinity(task)
    allowed: list[float] = [len(cpus) or os.cpu_count() or 1]
    for folder in _cgroups(root, pid, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if (folder / names[0]).exists():
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if quota not in ("max", "-1"):
                    allowed.append(int(quota) / int(period))
    return min(allowed)


def free_memory(root: Path = Path("/")) -> int:
    """Bytes that can still be allocated, within any container's limit."""
    room = [psutil.virtual_memory().available]
    for folder in _cgroups(root, "self", "memory"):
        for limit_file, usage_file in _MEMORY_FILES.items():
            if (folder / limit_file).exists():
                limit = (folder / limit_file).read_text().strip()
                if limit != "max":
                    used = int((folder / usage_file).read_text()) - _page_cache(folder)
                    room.append(int(limit) - used)
    return max(0, min(room))


def _cgroups(root: Path, pid: int | str, controller: str) -> Iterator[Path]:
    """The folders of a process's control group and of those above it."""
    membership = root / f"proc/{pid}/cgroup"
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = PurePosixPath(path.lstrip("/"))
            yield from (mount / level for level in (group, *group.parents))


def _page_cache(group: Path) -> int:
    """Usage counts cached files, which the kernel drops before it refuses memory."""
    stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    return int(stats.get("total_inactive_file", stats.get("inactive_file", 0)))
