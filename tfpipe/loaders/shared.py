"""Memory that processes share.

It is a file with no name. So the size of /dev/shm does not limit it, and the kernel frees it with
its last holder, however that ends.
"""

import mmap
import os
import pickle
import sys
import tempfile
from collections.abc import Sequence
from io import FileIO
from typing import Any

import numpy as np

_ALIGNMENT = 64  # what TensorFlow needs in order to use an array without copying it

Bytes = np.ndarray[Any, np.dtype[np.uint8]]


def new_file() -> FileIO:
    if sys.platform == "linux":
        return FileIO(os.memfd_create("tfpipe"), "r+")
    return tempfile.TemporaryFile(buffering=0)


def as_bytes(buffer: pickle.PickleBuffer | bytes) -> Bytes:
    return np.frombuffer(pickle.PickleBuffer(buffer).raw(), np.uint8)


def _starts(sizes: Sequence[int]) -> list[int]:
    """With the end of the last."""
    return np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)]).tolist()  # type: ignore[no-any-return]


def write(file: FileIO, parts: Sequence[Bytes]) -> list[int]:
    """Returns their sizes."""
    sizes = list(map(len, parts))
    for part, start in zip(parts, _starts(sizes), strict=False):
        done = 0
        while done < len(part):
            done += os.pwrite(file.fileno(), part[done:].data, start + done)
    return sizes


def mapped(file: FileIO, sizes: Sequence[int]) -> list[Bytes]:
    """A page is copied only when it is written to, and no other process then sees the change."""
    whole = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if any(sizes) else bytearray()
    return cut(np.frombuffer(whole, np.uint8), sizes)


def cut(whole: Bytes, sizes: Sequence[int]) -> list[Bytes]:
    return [whole[start : start + size] for start, size in zip(_starts(sizes), sizes, strict=False)]
