"""Memory that processes share, and messages that carry their large arrays in it.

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
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import numpy as np

_ALIGNMENT = 64  # what TensorFlow needs in order to use an array without copying it
_LEAST_SHARED_BYTES = 16_000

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
    if not any(sizes):
        return [np.empty(0, np.uint8) for _ in sizes]
    whole = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
    return [whole[start : start + size] for start, size in zip(_starts(sizes), sizes, strict=False)]


class Channel:
    """Its two ends take turns, since they write to one file."""

    def __init__(self, connection: Connection, file: FileIO) -> None:
        self.connection, self._file = connection, file

    def send(self, message: object) -> None:
        large: list[Bytes] = []

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LEAST_SHARED_BYTES:
                return True
            large.append(as_bytes(buffer))
            return False

        small = cloudpickle.dumps(message, 5, is_small)
        self.connection.send((small, write(self._file, large) if large else []))

    def receive(self) -> Any:
        small, sizes = self.connection.recv()
        large = [_aligned(size) for size in sizes]
        for part, start in zip(large, _starts(sizes), strict=False):
            done = 0
            while done < len(part):
                done += os.preadv(self._file.fileno(), [part[done:].data], start + done)
        return pickle.loads(small, buffers=large)

    def close(self) -> None:
        self.connection.close()
        self._file.close()


def _aligned(size: int) -> Bytes:
    room = np.empty(size + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    return room[start : start + size]
