"""The main loop of a worker process."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from io import FileIO
from multiprocessing.connection import wait
from typing import Any

from tfpipe.hardware import allocator
from tfpipe.loaders import snapshot
from tfpipe.loaders.calls import Call, Failure, Job
from tfpipe.loaders.messages import Line, Tray
from tfpipe.loaders.packing import Packed
from tfpipe.loaders.seeds import Seeding

VERSION_BYTES = 8
_LOOK_S = 0.2


class _Worker:
    def __init__(self, control: socket.socket) -> None:
        self._control, self._version, self._draws = control, 0, False
        self._job: Job | Failure | None = None

    def load_next(self) -> None:
        message, descriptors, *_ = socket.recv_fds(self._control, VERSION_BYTES, 3)
        if not message:
            raise EOFError
        self._version, self._job = int.from_bytes(message), None
        files = [FileIO(descriptor, "r+") for descriptor in descriptors]
        try:
            function = snapshot.load(files)
            # Looked for again, since an object may make new ones when it is unpickled.
            self._job = Job(function, Packed(function).generators)
        except Exception as error:
            self._job = Failure.of(error)
        for file in files:
            file.close()

    def answer(self, version: int, calls: Sequence[Call], seeding: Seeding) -> list[Any]:
        while self._version < version:
            self.load_next()
        if not isinstance(job := self._job, Job):
            return [job] * len(calls)
        if not (seeding.is_whole or self._draws):  # seeding takes as long as a light call
            before, results = job.states(), job.run(calls, seeding, len(calls) > 1)
            if job.states() == before:
                return results
            self._draws = True
        return job.run(calls, replace(seeding, is_whole=True), len(calls) > 1)


def main(trainer: int, *descriptors: int) -> None:
    threading.Thread(target=_end_with, args=[trainer], daemon=True).start()
    allocator.reuse_freed_memory()
    control, *ends = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    for end in (control, *ends):
        end.set_inheritable(False)
    worker, lines = _Worker(control), list(map(Line, ends))
    try:
        while True:
            ready = wait([control, *ends])
            if control in ready:
                worker.load_next()
            for line in (line for end, line in zip(ends, lines, strict=True) if end in ready):
                task, tray = line.next_task()
                _reply(line, tray, worker.answer(*task))
    except (EOFError, ConnectionError):
        os._exit(0)


def _reply(line: Line, tray: Tray, results: list[Any]) -> None:
    try:
        line.send(
            [each.portable() if isinstance(each, Failure) else each for each in results], tray
        )
    except (TypeError, AttributeError, ValueError) as error:  # a result cannot be pickled
        line.send([Failure.of(error)] * len(results), tray)


def _end_with(trainer: int) -> None:
    """A trainer that is killed says nothing, and the user's code may never return."""
    while os.getppid() == trainer:
        time.sleep(_LOOK_S)
    os._exit(0)
