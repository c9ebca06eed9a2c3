"""Reads a file from its disk, past the page cache. Files are opened for reading only."""

import errno
import io
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

ALIGNMENT = 65_536  # of offsets and lengths; a multiple of any disk's block size


def buffer(size: int) -> memoryview:
    """Direct reads need memory that starts on a page."""
    return memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


@contextmanager
def opened(path: str) -> Iterator[io.FileIO]:
    with open(path, "rb", buffering=0, opener=_open) as stream:
        yield stream


def _open(path: str, flags: int) -> int:
    if sys.platform != "linux":
        return os.open(path, flags)
    try:
        return os.open(path, flags | os.O_DIRECT)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    # This file system has no direct reads. Dropping the file from the cache is the next best.
    descriptor = os.open(path, flags)
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    return descriptor
