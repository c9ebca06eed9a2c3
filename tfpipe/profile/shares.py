"""Divides the mean step between the input, the model and other work, by each of the witnesses."""

import statistics
from dataclasses import dataclass

from tfpipe.profile.evidence import Evidence, Phase
from tfpipe.profile.report import COMPUTE_BOUND, Experiment, Profiler, verdict_for

_LOOP_ITSELF_S = 0.0002  # of Python between two calls, which is no preparation
HAND_OVER_S = 0.0003
_CLOSE_ENOUGH = 0.05
_BUSY_CORES = 0.6
_LONGEST_TURN_S = 0.015  # of waiting for the GIL or a core; more is a checkpoint or the like


@dataclass(frozen=True)
class Shares:
    """Seconds of the mean step."""

    step: float
    pipeline: float  # waiting for it, or giving up cores to it
    python: float
    transfer: float
    host: float

    @property
    def input(self) -> float:
        return self.pipeline + self.python + self.transfer

    @property
    def model(self) -> float:
        return self.step - self.input - self.host

    @property
    def is_input_slow(self) -> bool:
        return verdict_for(self.input / self.step) != COMPUTE_BOUND


def of(evidence: Evidence) -> Shares:
    """By the experiment, or by the trace if there was no replay."""
    real, replayed, trace, shape = evidence.real, evidence.replayed, evidence.trace, evidence.shape
    assert real is not None and shape is not None
    step, wait, train = real.mean("period"), real.mean("wait"), real.mean("train")
    python = real.mean("prepare") if real.mean("prepare") > _LOOP_ITSELF_S else 0.0
    host = step - wait - train - python
    if replayed is None:
        seen = _seen_share(evidence) * step - python if trace else wait
        return Shares(step, min(max(0.0, seen), wait + train), python, 0.0, host)

    in_wait, in_train = wait - replayed.mean("wait"), train - replayed.mean("train")
    lost = max(0.0, in_wait + in_train)
    if evidence.replayed_over_real is not None:
        lost = max(0.0, 1 - evidence.replayed_over_real) * (wait + train)
    lost = max(0.0, lost - _hand_over(evidence))
    transfer = max(0.0, in_train) if shape.feeds_arrays else 0.0
    if trace and not shape.feeds_arrays:
        transfer = trace.copy_s
    transfer = min(lost, transfer)
    if shape.source == "python" and not wait:
        lost = transfer = lost if shape.feeds_arrays else transfer  # any more can only be noise
    pipeline = lost - transfer
    # Only a slow pipeline is busy enough for this. Elsewhere the difference would be noise.
    is_slow = verdict_for(pipeline / step) != COMPUTE_BOUND
    crowded = max(0.0, _steady_host(real) - _steady_host(replayed)) * is_slow
    return Shares(step, pipeline + crowded, python, transfer, host - crowded)


def _steady_host(phase: Phase) -> float:
    """The loop's own Python, which is slower while a pipeline holds the GIL or the cores."""
    return statistics.fmean(min(step.host - step.closing, _LONGEST_TURN_S) for step in phase.steps)


def _hand_over(evidence: Evidence) -> float:
    """What it costs to pass a batch between threads, even from an input with time to spare."""
    alone, real, shape = evidence.alone, evidence.real, evidence.shape
    assert real is not None and shape is not None
    is_ahead = alone is None or alone.seconds * shape.batches_per_step < real.mean("period") / 2
    return HAND_OVER_S * shape.batches_per_step * (is_ahead and shape.source != "python")


def experiment(evidence: Evidence, shares: Shares) -> Experiment | None:
    if evidence.replayed is None:
        return None
    share, replayed = shares.input / shares.step, shares.step - shares.input
    return Experiment(
        shares.step * 1e3, replayed * 1e3, share, shares.step / replayed, verdict_for(share)
    )


def _traced_step(evidence: Evidence) -> float:
    """A trace is short, and may or may not hold a checkpoint, so the usual host time stands in."""
    assert evidence.traced is not None and evidence.real is not None
    return (
        evidence.traced.mean("period") - evidence.traced.mean("host") + evidence.real.mean("host")
    )


def _seen_share(evidence: Evidence) -> float:
    traced, trace, shape = evidence.traced, evidence.trace, evidence.shape
    assert traced is not None and trace is not None and shape is not None
    is_in_python = shape.feeds_arrays or shape.source == "python"
    seen = max(trace.wait_s, traced.mean("wait") * is_in_python)
    seen = max(0.0, seen - _hand_over(evidence)) + trace.copy_s
    if traced.mean("prepare") > _LOOP_ITSELF_S:
        seen += traced.mean("prepare")
    if shape.feeds_arrays:  # a feed has no event, but it comes before the step's first op
        seen += trace.feed_s
    return min(1.0, seen / _traced_step(evidence))


def profiler(evidence: Evidence, cores: float, first: Experiment | None) -> Profiler | None:
    """A trace shows waits. What the pipeline took from the model's cores, it can only bound."""
    trace, real = evidence.trace, evidence.real
    assert real is not None
    if trace is None:
        return None
    waits, shared = _seen_share(evidence), 0.0
    if first and real.cpu_cores > _BUSY_CORES * cores:
        most = trace.pipeline_s / max(1.0, cores - 1) / _traced_step(evidence)
        shared = max(0.0, min(most, first.input_share - waits))
    return Profiler(
        trace.steps,
        waits,
        shared,
        verdict_for(waits + shared),
        trace.xprof_conclusion,
        trace.xprof_input_share,
        trace.logdir,
    )


def timers(evidence: Evidence) -> Profiler:
    """The second witness for a job without TensorFlow: how long each `next` took."""
    assert evidence.real is not None
    share = evidence.real.mean("wait") / evidence.real.mean("period")
    return Profiler(len(evidence.real.steps), share, 0.0, verdict_for(share), None, None, None)


def agree(first: Experiment, second: Profiler) -> bool:
    """Two close figures agree, even if a threshold lies between them."""
    apart = abs(first.input_share - second.wait_share - second.shared_core_share)
    return first.verdict == second.verdict or apart <= _CLOSE_ENOUGH
