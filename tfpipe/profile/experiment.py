"""The order of the measurements. It runs inside the loop, and moves on at the end of each step."""

import math
import statistics
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, replace

from tfpipe.profile import alone, shares, stacks
from tfpipe.profile.clock import Clock, now
from tfpipe.profile.evidence import Evidence, Phase, Step
from tfpipe.profile.subject import Subject

LEAST_STEPS = 10
DOING = {
    "warm-up": "Warming up",
    "real": "Timing steps on the real input",
    "traced": "Tracing",
    "alone": "Timing the input alone",
    "replayed": "Timing steps on a replayed batch",
    "paired": "Timing both in turn",
    "fixed": "Timing the fix",
}

_Steps = Generator[None, Step, None]
_Measuring = Generator[None, Step, Phase]


@dataclass(frozen=True)
class Length:
    """A phase ends at `least_s` if its mean is steady by then, and else at `most_s`."""

    least_s: float
    most_s: float
    most_steps: float = math.inf


_REAL, _TRACED, _OTHER, _FIXED = Length(4, 8), Length(1, 1, 150), Length(1.5, 3), Length(2, 3)
_FIRST_EPOCH_S = 6.0
_PAIRS, _BLOCK = 7, Length(0.25, 0.25)
_STEADY = 0.02  # the standard error of the mean, over the mean


@dataclass(frozen=True)
class Settings:
    duration_s: float | None = None  # on the real input
    steps_left: int | None = None  # that the script is known to make
    is_fixed: bool = False  # the job is the fixed one, so only its steps are wanted
    look_every_s: float = 0.01  # at the stack, which takes about 0.2 ms


class Ended(Exception):
    """The loop will make no more steps."""


class Experiment:
    def __init__(
        self,
        subject: Subject,
        evidence: Evidence,
        settings: Settings,
        tell: Callable[[str], None],  # the name of each part as it begins, and then "done"
        fail: Callable[[Exception], None] | None = None,
    ) -> None:
        self.sampler = stacks.Sampler(settings.look_every_s)
        self.clock = Clock(self._on_step, self.sampler)
        self.is_done = False
        self._subject, self._evidence, self._settings = subject, evidence, settings
        self._tell, self._fail = tell, fail
        self._parts = self._run()
        next(self._parts)

    def _on_step(self, step: Step) -> None:
        if not self.is_done:
            try:
                self._parts.send(step)
            except StopIteration:
                self.is_done = True
                self._tell("done")
            except Exception as error:
                if self._fail is None:
                    raise
                self.is_done = True
                self._fail(error)

    def end(self) -> None:
        """Keeps what was being measured, if there is enough of it."""
        self.sampler.stop()
        if not self.is_done:
            self.is_done = True
            with suppress(Ended, StopIteration):
                self._parts.throw(Ended())

    def _run(self) -> _Steps:
        yield
        yield
        shape = self._subject.settle()
        self._evidence.shape = self._evidence.shape or shape
        parts = {
            "real": self._real,
            "traced": self._traced,
            "alone": self._alone,
            "replayed": self._replayed,
            "paired": self._paired,
            "fixed": self._fixed,
        }
        for name, part in ({"fixed": self._as_fixed} if self._settings.is_fixed else parts).items():
            if name not in self._evidence.tried:
                if name not in ("paired", "fixed"):  # which are often not needed
                    self._tell(name)
                yield from part()
                self._evidence.tried.add(name)

    def _measure(
        self, length: Length, keep_as: str | None = None, each: Callable[[], None] | None = None
    ) -> _Measuring:
        """With `keep_as`, that field of the evidence is set, even if the loop ends midway."""
        steps: list[Step] = []
        start, cpu, total, squares = now(), time.process_time(), 0.0, 0.0
        most_steps = min(
            length.most_steps, max(LEAST_STEPS, (self._settings.steps_left or math.inf) / 4)
        )
        least_steps = LEAST_STEPS if keep_as else 2
        try:
            while True:
                steps.append(step := (yield))
                total, squares = total + step.period, squares + step.period**2
                if each:
                    each()
                error = math.sqrt(max(0.0, squares - total**2 / len(steps))) / total
                is_long = total >= (length.least_s if error < _STEADY else length.most_s)
                if len(steps) >= least_steps and (is_long or len(steps) >= most_steps):
                    break
        finally:
            phase = Phase(steps, start, now(), time.process_time() - cpu)
            if keep_as and len(steps) >= LEAST_STEPS:
                self._evidence.update(**{keep_as: phase})
                self._evidence.tried.add(keep_as)
        return phase

    def _real(self) -> _Steps:
        duration = self._settings.duration_s
        if self._subject.has_cache() and self._subject.epochs() < 2:
            yield from self._past_the_first_epoch()
        self.clock.samples = {part: [] for part in self.clock.samples}
        self.sampler.start()
        try:
            real = yield from self._measure(
                Length(duration, duration) if duration else _REAL, "real"
            )
            if not duration and _has_drifted(real.steps):
                self._evidence.first = replace(real, steps=real.steps[: len(real.steps) // 4])
                yield from self._measure(Length(3, 4), "real")
        finally:
            self.sampler.stop()
            found = {part: stacks.commonest(seen) for part, seen in self.clock.samples.items()}
            self._evidence.lines = {part: line for part, line in found.items() if line}

    def _past_the_first_epoch(self) -> _Steps:
        first = yield from self._measure(_BLOCK)
        if self._subject.replay(False) and self._subject.replay(True):
            yield
            replayed = yield from self._measure(_BLOCK)
            self._subject.replay(False)
            if _busy(first, "median") < 1.15 * _busy(replayed, "median") + shares.HAND_OVER_S:
                return  # no epoch could be much quicker
        deadline, steps = now() + _FIRST_EPOCH_S, list(first.steps)
        try:
            while self._subject.epochs() < 2:
                block = yield from self._measure(_BLOCK)
                if block.median("period") < 0.6 * statistics.median(step.period for step in steps):
                    break
                steps += block.steps
                if now() > deadline:
                    self._evidence.may_be_first_epoch = True
                    return
            self._evidence.first = replace(first, steps=steps)
        except Ended:
            if len(steps) >= LEAST_STEPS:
                self._evidence.update(real=replace(first, steps=steps, end=now(), cpu_s=0.0))
                self._evidence.tried.add("real")
            raise

    def _traced(self) -> _Steps:
        if (tracing := self._subject.start_trace()) is None:
            return
        try:
            yield from self._measure(_TRACED, "traced", tracing.next_step)
        finally:
            try:
                trace = tracing.finish()
                # It has no steps if the script stopped the profiler.
                self._evidence.trace = trace if self._evidence.traced and trace.steps else None
            except Exception as error:  # the other witness can still be heard
                self._evidence.notes.append(f"The trace could not be read: {error!r}")

    def _alone(self) -> _Steps:
        evidence = self._evidence
        evidence.tried.add("alone")  # it uses the data up, which may end the script
        if (draw := self._subject.drawer()) is None or evidence.real is None:
            return
        evidence.alone = alone.measure(draw)
        real = evidence.real
        if _was_buffered(evidence):
            emptied = yield from self._measure(_OTHER, "real")
            if emptied.mean("period") > real.mean("period"):
                evidence.notes.append(
                    "A full buffer hid the stall at first, when a step took "
                    f"{real.mean('period') * 1e3:.1f} ms. These figures are from after it was "
                    "emptied."
                )
            yield from self._traced()

    def _replayed(self) -> _Steps:
        if not self._subject.replay(True):
            return
        alone.wait_until_idle()
        yield
        yield
        yield from self._measure(_OTHER, "replayed")

    def _paired(self) -> _Steps:
        """With no waiting, a difference is shared cores or a machine whose pace drifts.

        Taking turns tells them apart. It is no use otherwise, since buffers fill in each pause.
        """
        real, replayed, trace = self._evidence.real, self._evidence.replayed, self._evidence.trace
        if not (real and replayed and self._evidence.traced):
            return
        waits = max(trace.wait_s if trace else 0, real.mean("wait") - replayed.mean("wait"))
        if waits > 0.04 * real.mean("period") or _busy(real) < 1.03 * _busy(replayed):
            return
        self._tell("paired")
        ratios = []
        for _ in range(_PAIRS):
            blocks = []
            for on in (False, True):
                if not self._subject.replay(on):
                    return
                yield
                blocks.append((yield from self._measure(_BLOCK)))
            ratios.append(_busy(blocks[1], "median") / _busy(blocks[0], "median"))
        self._evidence.replayed_over_real = statistics.median(ratios)

    def _fixed(self) -> _Steps:
        real, replayed = self._evidence.real, self._evidence.replayed
        if not (real and replayed):
            return
        is_input_slow = shares.of(self._evidence).is_input_slow
        self._evidence.tried.add("fixed")
        if is_input_slow:
            self._tell("fixed")
        if fix := self._subject.fix(_busy(replayed), is_input_slow):
            self._evidence.tried.discard("fixed")
            self._evidence.fixed_by, self._evidence.steps_in_one = fix
            yield
            yield
            yield from self._measure(_FIXED, "fixed")

    def _as_fixed(self) -> _Steps:
        if (draw := self._subject.drawer()) and self._evidence.replayed:
            alone.fill_caches(draw, _busy(self._evidence.replayed))
        yield
        yield from self._measure(_FIXED, "fixed")


def _busy(phase: Phase, average: str = "mean") -> float:
    return sum(getattr(phase, average)(part) for part in ("wait", "train"))


def _was_buffered(evidence: Evidence) -> bool:
    """Whether steps were quicker than the input can keep up, and hardly waited."""
    alone, real, shape = evidence.alone, evidence.real, evidence.shape
    if not (alone and real and shape) or alone.buffered <= 2:
        return False
    needed_s, waited_s = alone.seconds * shape.batches_per_step, real.mean("wait")
    waited_s = evidence.trace.wait_s if evidence.trace else waited_s
    return needed_s > 1.1 * real.mean("period") and waited_s < 0.5 * real.mean("period")


def _has_drifted(steps: list[Step]) -> bool:
    """As when a buffer runs dry, or an epoch differs from the one before."""
    third = len(steps) // 3
    early, late = (
        statistics.median(s.period for s in part) for part in (steps[:third], steps[-third:])
    )
    return max(early, late) > 1.3 * min(early, late)
