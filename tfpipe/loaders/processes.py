"""Worker processes. Each is a new interpreter, which neither forks nor runs the user's script."""

import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfpipe.loaders import worker
from tfpipe.loaders.calls import Call
from tfpipe.loaders.messages import Line, Trays
from tfpipe.loaders.packing import Packed
from tfpipe.loaders.seeds import Seeding
from tfpipe.loaders.snapshot import Snapshot, environment

SLOTS = 2  # for each worker, so that its next task is there when it ends one
SET_UP: list[Callable[[], None]] = []  # each is pickled, and called first in a new worker

_START = str(Path(__file__).with_name("start.py"))


class WorkerDied(RuntimeError):
    pass


@dataclass(frozen=True)
class _Slot:
    process: "subprocess.Popen[bytes]"
    line: Line


class Processes:
    """Any thread may call `run`, which waits for a free worker and then for its answer."""

    def __init__(self, count: int) -> None:
        self._started: list[subprocess.Popen[bytes]] = []
        self.close = weakref.finalize(self, _kill, os.getpid(), self._started)
        self._controls: list[socket.socket] = []
        self._version, self._trays = 0, Trays(most_free=count * SLOTS)
        self._snapshot: Snapshot | None = None
        self._slots = [self._start() for _ in range(count)]
        self._free: queue.SimpleQueue[_Slot] = queue.SimpleQueue()
        for turn in zip(*self._slots, strict=True):
            for slot in turn:
                self._free.put(slot)

    def _start(self) -> list[_Slot]:
        ours, theirs = zip(*(socket.socketpair() for _ in range(1 + SLOTS)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        numbers = " ".join(map(str, [os.getpid(), *descriptors]))
        process = subprocess.Popen(
            [sys.executable, "-uP", _START, numbers, *map(os.fspath, sys.path)],
            stdin=subprocess.PIPE,
            pass_fds=descriptors,
            env=environment(),
            process_group=0,  # Ctrl-C is the trainer's to handle
        )
        self._started.append(process)
        assert process.stdin is not None
        with process.stdin as given:
            pickle.dump(SET_UP, given)
        self._controls.append(ours[0])
        for end in theirs:
            end.close()
        return [_Slot(process, Line(end)) for end in ours[1:]]

    @property
    def are_alive(self) -> bool:
        return all(process.poll() is None for process in self._started)

    def load(self, packed: Packed) -> None:
        snapshot = self._snapshot = Snapshot(packed, self._snapshot)
        message = (self._version + 1).to_bytes(worker.VERSION_BYTES)
        for control in self._controls:
            with suppress(ConnectionError):  # its next task will tell of that
                socket.send_fds(control, [message], [file.fileno() for file in snapshot.files])
        self._version += 1

    def run(self, calls: Sequence[Call], seeding: Seeding) -> list[Any]:
        slot = self._free.get()
        try:
            return self._ask(slot, calls, seeding)
        finally:
            self._free.put(slot)

    def run_on(self, place: int, calls: Sequence[Call], seeding: Seeding) -> list[Any]:
        """For a trial, while nothing else runs."""
        return self._ask(self._slots[place][0], calls, seeding)

    def _ask(self, slot: _Slot, *task: Any) -> list[Any]:
        try:
            results: list[Any] = slot.line.ask((self._version, *task), self._trays)
        except (EOFError, ConnectionError):
            raise WorkerDied(_cause(slot.process)) from None
        return results


def _cause(process: "subprocess.Popen[bytes]") -> str:
    status = process.wait()
    how = (
        f"exited with status {status}"
        if status >= 0
        else f"was ended by {signal.Signals(-status).name}"
    )
    hint = ", as happens when memory runs out" * (status == -signal.SIGKILL)
    return f"tfpipe's worker process {process.pid} {how}{hint}"


def _kill(owner: int, processes: Sequence["subprocess.Popen[bytes]"]) -> None:
    if os.getpid() == owner:  # and not a fork of it
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()
