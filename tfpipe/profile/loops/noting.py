"""Passes the calls of the training thread to the experiment, and no others."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from tfpipe.profile.clock import Call, Clock, now
from tfpipe.profile.experiment import Experiment
from tfpipe.profile.subject import Subject


class Noting:
    """The experiment begins with the first call that trains, on that call's loop and thread."""

    def __init__(
        self, begin: Callable[[Subject], Experiment], on_another_loop: Callable[[], None]
    ) -> None:
        self.experiment: Experiment | None = None
        self._begin, self._on_another_loop = begin, on_another_loop
        self._thread: int | None = None
        self._local = threading.local()

    @property
    def clock(self) -> Clock:
        assert self.experiment is not None
        return self.experiment.clock

    def is_free(self) -> bool:
        """False within a call that is being timed, and within tfpipe's own work."""
        is_busy = getattr(self._local, "is_busy", False)
        return not is_busy and self._thread in (None, threading.get_ident())

    @contextmanager
    def busy(self) -> Iterator[None]:
        before, self._local.is_busy = getattr(self._local, "is_busy", False), True
        try:
            yield
        finally:
            self._local.is_busy = before

    def note(self, subject: Subject, call: Call, key: Hashable, start: float) -> None:
        with self.busy():
            if self.experiment is None and call in (Call.TRAIN, Call.TRAIN_ON_ARRAYS):
                self._thread, self.experiment = threading.get_ident(), self._begin(subject)
            if self.experiment is not None:
                self.clock.note(call, key, start)
                if self.clock.has_moved_on:
                    self._on_another_loop()

    def as_other_work(self, real: Any, *args: Any, **kwargs: Any) -> Any:
        if self.experiment is None or not self.is_free():
            return real(*args, **kwargs)
        start = now()
        with self.busy():
            result = real(*args, **kwargs)
        self.clock.note(Call.OTHER, None, start)
        return result
