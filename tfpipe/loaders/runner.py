"""Makes independent calls of the user's function, epoch after epoch, for any number of threads."""

import atexit
import logging
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tfpipe.hardware import allocator
from tfpipe.loaders import choice, seeds, trial
from tfpipe.loaders.calls import Call, Job
from tfpipe.loaders.choice import Choice, Way
from tfpipe.loaders.packing import Packed
from tfpipe.loaders.processes import SLOTS, Processes, WorkerDied
from tfpipe.loaders.seeds import Seeding

MOST_IN_A_TASK, _UNMEASURED_TASK = 64, 8
_LAST_CALLS_S, _QUIET_S = 2, 0.05

_log = logging.getLogger("tfpipe")
_runners: "weakref.WeakSet[Runner]" = weakref.WeakSet()


class Runner:
    def __init__(
        self, function: Callable[..., Any], name: str, workers: int, buffer_bytes: int, salt: int
    ) -> None:
        """`salt` keeps its seeds apart from those of another in the same pipeline."""
        self.name, self.choice = name, Choice(workers, 1, workers * SLOTS)
        self._function, self._buffer_bytes, self._salt = function, buffer_bytes, salt
        self._job, self._may_draw = Job(function, seeds.GLOBALS), False
        self._pool: Processes | None = None
        self._epochs, self.is_ending = 0, False
        self._lock, self._turns = threading.RLock(), threading.Semaphore()
        self.at_work: set[int] = set()
        _runners.add(self)

    def prepare(self, samples: Sequence[Call], task_sizes: range | None = None) -> None:
        """The samples are called a few times. With none, the first task stands in for them."""
        if task_sizes and not samples:
            self.choice = replace(self.choice, task_size=min(_UNMEASURED_TASK, task_sizes[-1]))
            return
        self._pack()
        found = trial.of(self._job, samples)
        packed = self._pack()  # with whatever its first call has set up
        workers, room = self.choice.workers, self._buffer_bytes
        made, self._pool = choice.make(self._job, packed, found, workers, task_sizes, room)
        self._turns = threading.Semaphore(made.workers if made.way is Way.THREADS else 1)
        if found.size * made.task_size >= allocator.LARGE_BATCH_BYTES // 4:
            allocator.reuse_freed_memory()
        self.choice = made

    def _pack(self) -> Packed:
        packed = Packed(self._function)
        self._job, self._may_draw = Job(self._function, packed.generators), packed.may_draw
        return packed

    def begin_epoch(self) -> bytes:
        """Returns its seeds."""
        with self._lock:
            self.send_state()
            with self._turns:  # since a call on one thread borrows the generators
                self._epochs += 1
                generators, drawn = self._job.generators, self.choice.drawn
                return seeds.for_epoch(generators, drawn, self._salt, self._epochs)

    def send_state(self) -> None:
        """Shows the workers what the function holds, as it is now."""
        with self._lock, self._turns:
            is_needed = self._may_draw or self.choice.way in (None, Way.PROCESSES)
            packed = self._pack() if is_needed else None
            if packed and self.choice.way is Way.PROCESSES and not self.is_ending:
                self._send(packed)

    def _send(self, packed: Packed) -> None:
        if packed.problem:
            self.close()
            _log.warning(
                "tfpipe: %s goes on without processes, since it now holds what cannot be sent to "
                "one: %s",
                self.name,
                packed.problem,
            )
            return
        if self._pool is None or not self._pool.are_alive:
            self._pool = Processes(self.choice.workers)
        self._pool.load(packed)

    def run(
        self, calls: Sequence[Call], of_epoch: bytes, may_lose_errors: bool = False
    ) -> list[Any]:
        """Gives a result or a Failure for each. Raises WorkerDied, unless that would be lost."""
        self.at_work.add(threading.get_ident())
        try:
            if self.is_ending:
                raise RuntimeError("the program is ending")
            self._prepare_late(calls)
            seeding = Seeding(of_epoch, self.choice.teams, is_whole=bool(self.choice.drawn))
            if pool := self._pool:
                try:
                    return pool.run(calls, seeding)
                except WorkerDied as error:
                    said = f"{error}, with {_places(calls)} of {self.name} still to do"
                    if self.is_ending or not may_lose_errors:
                        raise WorkerDied(said) from None
                    _log.warning("tfpipe: %s; the trainer does that work", said)
            return self._run_here(calls, seeding)
        finally:
            self.at_work.discard(threading.get_ident())

    def _prepare_late(self, calls: Sequence[Call]) -> None:
        """Where no example could be had ahead of the first epoch."""
        if self.choice.way is not None:
            return
        with self._lock:
            if self.choice.way is None:
                self.prepare(calls, range(size := self.choice.task_size, size + 1))
                _log.info("tfpipe: %s runs on %s", self.name, self.choice)
                if self.choice.warning:
                    _log.warning("tfpipe: %s: %s", self.name, self.choice.warning)

    def _run_here(self, calls: Sequence[Call], seeding: Seeding) -> list[Any]:
        with self._turns:
            job = self._job
            if self.choice.way is Way.THREADS or not (self._may_draw or self.choice.drawn):
                return job.run(calls, seeding)
            with seeds.borrowed(job.generators):
                return job.run(calls, replace(seeding, is_whole=True))

    def close(self) -> None:
        """The next epoch would start its processes again."""
        if pool := self._pool:
            self._pool = None
            pool.close()


def _places(calls: Sequence[Call]) -> str:
    first, last = calls[0][0], calls[-1][0]
    return f"index {first}" if first == last else f"indices {first} to {last}"


@atexit.register
def _end() -> None:
    """A thread that wants the GIL while the interpreter ends would wait for ever, or abort."""
    every, deadline = list(_runners), time.monotonic() + _LAST_CALLS_S
    for runner in every:
        runner.is_ending = True
        runner.close()
    while any(runner.at_work for runner in every) and time.monotonic() < deadline:
        time.sleep(_QUIET_S)
    if every:
        time.sleep(_QUIET_S)  # for the errors to fill tf.data's buffers
