"""Keeps machine code on disk. It is read back only if nobody else could have written it."""

import hashlib
import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

FORMAT_VERSION = 1
_MOST_FILES = 2000


def folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "tfpipe", f"kernels-{FORMAT_VERSION}")


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def read(key: str) -> bytes | None:
    """None if it is missing, damaged or not to be trusted."""
    with (
        suppress(OSError),
        open(os.open(folder() / key, os.O_RDONLY | os.O_NONBLOCK), "rb") as file,
    ):
        status = os.fstat(file.fileno())
        if _is_private(status) and stat.S_ISREG(status.st_mode):
            seal, code = file.read(hashlib.sha256().digest_size), file.read()
            return code if seal == _seal(key, code) else None
    return None


def write(key: str, code: bytes) -> None:
    """Raises OSError."""
    (place := folder()).mkdir(0o700, parents=True, exist_ok=True)
    if not _is_private(place.stat()):
        raise PermissionError(f"other users can write to {place}")
    with tempfile.NamedTemporaryFile(dir=place, delete=False) as file:
        file.write(_seal(key, code) + code)
    os.replace(file.name, place / key)
    if len(files := list(place.iterdir())) > _MOST_FILES:
        with suppress(FileNotFoundError):  # another job is doing the same
            for old in sorted(files, key=os.path.getmtime)[: _MOST_FILES // 2]:
                old.unlink()
