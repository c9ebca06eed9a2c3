"""What this user's other jobs on the host have set aside, so that they do not all count the same
free memory. Each process keeps one empty file, whose name says who it is and how much it holds.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock

_LONGEST_WAIT_S = 5


def _folder() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else "user"  # Windows has a temp folder for each
    folder = Path(tempfile.gettempdir(), f"tfpipe-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _name(pid: int) -> str:
    return f"{pid}-{psutil.Process(pid).create_time():.0f}"  # an id alone may be used again


@contextmanager
def held_by_others() -> Iterator[int]:
    """No other job reads the ledger until the block ends. Raises OSError if it cannot be used."""
    with FileLock(_folder() / "lock", timeout=_LONGEST_WAIT_S):
        total = 0
        for entry in _folder().glob("*-*-*.bytes"):
            owner, _, size = entry.stem.rpartition("-")
            try:
                is_alive = _name(int(owner.partition("-")[0])) == owner
                total += int(size) if is_alive and owner != _name(os.getpid()) else 0
            except (psutil.Error, ValueError):
                is_alive = False
            if not is_alive:
                entry.unlink(missing_ok=True)
        yield total


def record(size: int) -> None:
    with suppress(OSError):  # the pool still holds within this process
        own = _name(os.getpid())
        earlier, entry = list(_folder().glob(f"{own}-*.bytes")), _folder() / f"{own}-{size}.bytes"
        if size:
            entry.touch()
        for old in earlier:
            if old != entry:
                old.unlink(missing_ok=True)
