"""What the experiment needs of a training loop."""

from collections.abc import Callable
from typing import Protocol

from tfpipe.profile.evidence import Shape
from tfpipe.profile.trace.figures import Trace

PYTHON_STAGE = "python stage"


class Tracing(Protocol):
    def next_step(self) -> None:
        """The first call begins the first step that counts."""

    def finish(self) -> Trace: ...


class Subject(Protocol):
    def settle(self) -> Shape:
        """Decides which of the inputs seen so far are for training. It comes before the rest."""

    def has_cache(self) -> bool:
        """Whether later epochs may be quicker than the first."""

    def epochs(self) -> int:
        """How many have begun, as far as can be seen."""

    def finisher(self) -> Callable[[], None] | None:
        """A function that waits for all queued work, if a call can return before it is done."""

    def start_trace(self) -> Tracing | None: ...

    def drawer(self) -> Callable[[], bool] | None:
        """A function that takes one batch from the loop's input, and says whether it got one."""

    def replay(self, on: bool) -> bool:
        """Switches to one batch, again and again, or back. False if that would not be possible."""

    def keep_on_gpu(self, on: bool) -> bool:
        """During a replay, whether that batch needs no copy. False if that is not possible."""

    def fix(self, model_s: float, slow: str | None) -> tuple[str, int] | None:
        """Applies a fix, if it has one. Returns its name, and the steps now made in one.

        `slow` is the part of the input that holds the job back, as in `Shares.slowest`, or
        PYTHON_STAGE for a pipeline whose slowest stage is Python.
        """
