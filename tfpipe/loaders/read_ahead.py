"""The batches of a Keras loader, made by workers ahead of their turn."""

import functools
import operator
import os
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from itertools import filterfalse, islice
from types import FrameType
from typing import Any

from tfpipe.loaders import orders
from tfpipe.loaders.calls import Failure
from tfpipe.loaders.choice import Way
from tfpipe.loaders.runner import Runner

_SAMPLES = 8
_MOST_MISSES = 4  # in an epoch; after them, guessing would only waste the workers

_Tasks = queue.SimpleQueue[tuple[Future[Any], int, bytes] | None]


def length_of(loader: Any) -> int | None:
    """None if it is endless."""
    length: int | None = loader.num_batches if hasattr(loader, "num_batches") else len(loader)
    return length


class ReadAhead:
    """New seeds come with each pass over the batches, which may outlast one of `fit`'s epochs."""

    def __init__(self, loader: Any, workers: int, buffer_bytes: int) -> None:
        self._loader, self._length = loader, length_of(loader)
        function = functools.partial(operator.getitem, loader)
        self.runner = Runner(function, type(loader).__name__, workers, buffer_bytes, salt=0)
        samples = range(_SAMPLES if self._length is None else min(_SAMPLES, self._length))
        self.runner.prepare([(index, (index,)) for index in samples])
        self._seeds: bytes | None = None
        self._pending: dict[int, Future[Any]] = {}
        self._dropped: list[Future[Any]] = []
        self._served: set[int] = set()
        self._last: int | None = None
        self._misses, self._process = 0, os.getpid()
        self._pass: FrameType | None = None  # Keras's generator, if it is what asks
        self._is_stale = self._has_epoch_ended = False
        self._coming: Iterator[int] = iter(())
        self.lock = threading.RLock()
        self._tasks, choice = _Tasks(), self.runner.choice
        counts = {Way.THREADS: choice.workers, Way.PROCESSES: choice.tasks_ahead}
        self._threads = count = counts.get(choice.way or Way.ONE_THREAD, 0)
        for _ in range(count):  # daemons, since an executor's would finish their work at the exit
            threading.Thread(target=_serve, args=(self._tasks, self.runner), daemon=True).start()
        weakref.finalize(self, _stop, self._tasks, count, self.runner)

    def get(self, index: int, caller: FrameType) -> Any:
        if os.getpid() != self._process:
            raise RuntimeError(
                "A loader from tfpipe.optimize has workers of its own, and cannot be used in a "
                "forked process. Remove use_multiprocessing and workers from the call of fit."
            )
        with self.lock:
            self._catch_up(index, caller)
            assert self._seeds is not None
            if index < 0 or (self._length is not None and index >= self._length):
                return self._loader[index]
            self._served.add(index)
            if self._threads:
                result = self._awaited(index, caller)
            else:
                (result,) = self.runner.run([(index, (index,))], self._seeds)
        if isinstance(result, Failure):
            raise result.raised(f"Batch {index} of {self.runner.name}")
        return result

    def _catch_up(self, index: int, caller: FrameType) -> None:
        of_keras = caller if orders.is_a_pass(caller) else None
        is_new = of_keras is not self._pass if of_keras else self._has_epoch_ended
        if is_new or index in self._served:
            self.end_pass()
        if self._seeds is None:
            self._length, self._seeds = length_of(self._loader), self.runner.begin_epoch()
        elif self._is_stale:
            self._length = length_of(self._loader)
            self.runner.send_state()
        self._pass, self._is_stale, self._has_epoch_ended = of_keras, False, False

    def _awaited(self, index: int, caller: FrameType) -> Any:
        if index != next(iter(self._pending), None):
            self._change_course(index, caller)
        self._last = index
        result = self._pending.pop(index).result()
        for later in islice(self._coming, self.runner.choice.tasks_ahead - len(self._pending)):
            self._submit(later)
        return result

    def _change_course(self, index: int, caller: FrameType) -> None:
        order = orders.held_by(caller, self._length)
        guessed = orders.after(index, self._last, order, self._length)
        is_lost = order is None and self._misses > _MOST_MISSES
        self._coming = iter(()) if is_lost else filterfalse(self._served.__contains__, guessed)
        wanted = [index, *islice(self._coming, self.runner.choice.tasks_ahead - 1)]
        kept = {n: self._pending.pop(n) for n in wanted if n in self._pending}
        self._drop_pending()
        for each in wanted:
            if each in kept:
                self._pending[each] = kept[each]
            else:
                self._submit(each)

    def _submit(self, index: int) -> None:
        assert self._seeds is not None
        future = self._pending[index] = Future()
        self._tasks.put((future, index, self._seeds))

    def _drop_pending(self) -> None:
        self._misses += bool(self._pending)
        running = (future for future in self._pending.values() if not future.cancel())
        self._dropped = [f for f in (*self._dropped, *running) if not f.done()]
        self._pending = {}

    def changing(self, change: Callable[[], Any], ends_epoch: bool = False) -> Any:
        """No call is at work while it runs, and the workers are then shown the loader again."""
        with self.lock:
            self._drop_pending()
            wait(self._dropped)
            self._is_stale, self._last = True, None
            self._has_epoch_ended |= ends_epoch
            return change()

    def end_pass(self) -> None:
        with self.lock:
            self.changing(lambda: None)
            self._seeds, self._served, self._misses = None, set(), 0


def _serve(tasks: _Tasks, runner: Runner) -> None:
    while task := tasks.get():
        future, index, seeds = task
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(*runner.run([(index, (index,))], seeds))
            except BaseException as error:
                future.set_exception(error)
        del task, future  # or the last batch would be held


def _stop(tasks: _Tasks, count: int, runner: Runner) -> None:
    runner.close()
    for _ in range(count):
        tasks.put(None)
