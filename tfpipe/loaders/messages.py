"""Tasks and their answers. The large arrays of both go through a tray, which is shared memory.

The trainer uses an answer's arrays where they lie, and the tray is free again once they are gone.
"""

import mmap
import os
import pickle
import socket
import weakref
from collections import deque
from io import FileIO
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from tfpipe.loaders import shared
from tfpipe.loaders.packing import pickled_answer

_LEAST_SHARED_BYTES = 16_000
_SPARE_BYTES = 32_000_000  # a batch that is made of many answers frees them all at once
_MOST_LENT = 128  # each holds two descriptors, so a user who keeps all batches gets copies


class Tray:
    def __init__(self, file: FileIO) -> None:
        self.file = file
        self._mapping: mmap.mmap | None = None
        weakref.finalize(self, file.close)

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def whole(self) -> shared.Bytes:
        if self._mapping is None or len(self._mapping) < self.size:
            self._mapping = mmap.mmap(self.file.fileno(), 0)
        return np.frombuffer(self._mapping, np.uint8)


class Trays:
    def __init__(self, most_free: int) -> None:
        self._free, self._most_free = deque[Tray](), most_free
        self._lent = weakref.WeakSet[Any]()

    def take(self) -> Tray:
        try:
            return self._free.pop()
        except IndexError:
            return Tray(shared.new_file())

    def lend(self, tray: Tray, sizes: list[int]) -> list[shared.Bytes]:
        if not sizes or len(self._lent) >= _MOST_LENT:
            copies = _copies(tray, sizes)
            self._take_back(tray)
            return copies
        self._lent.add(tray)
        weakref.finalize(whole := tray.whole(), self._take_back, tray).atexit = False
        return shared.cut(whole, sizes)

    def _take_back(self, tray: Tray) -> None:
        self._lent.discard(tray)
        if len(self._free) < self._most_free or len(self._free) * tray.size < _SPARE_BYTES:
            self._free.append(tray)


class Line:
    """Between the trainer, which asks, and a worker, which answers."""

    def __init__(self, end: socket.socket) -> None:
        self._socket, self._connection = end, Connection(os.dup(end.fileno()))
        weakref.finalize(self, end.close)

    def ask(self, task: object, trays: Trays) -> Any:
        tray = trays.take()
        socket.send_fds(self._socket, [b"."], [tray.file.fileno()])
        self.send(task, tray)
        small, sizes = self._connection.recv()
        return pickle.loads(small, buffers=trays.lend(tray, sizes))

    def next_task(self) -> tuple[Any, Tray]:
        """With the tray for its answer."""
        message, descriptors, *_ = socket.recv_fds(self._socket, 1, 1)
        if not message:
            raise EOFError
        tray = Tray(FileIO(descriptors[0], "r+"))
        small, sizes = self._connection.recv()
        return pickle.loads(small, buffers=_copies(tray, sizes)), tray

    def send(self, message: object, tray: Tray) -> None:
        large: list[shared.Bytes] = []

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _LEAST_SHARED_BYTES:
                return True
            large.append(shared.as_bytes(buffer))
            return False

        small = pickled_answer(message, is_small)
        self._connection.send((small, shared.write(tray.file, large) if large else []))


def _copies(tray: Tray, sizes: list[int]) -> list[shared.Bytes]:
    return [part.copy() for part in shared.cut(tray.whole(), sizes)] if sizes else []
