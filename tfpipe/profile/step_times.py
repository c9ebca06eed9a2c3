"""The spread of the step times, and the period of a stall that recurs."""

import itertools
import statistics
from collections.abc import Sequence

from tfpipe.profile.evidence import Phase
from tfpipe.profile.report import StepTimes
from tfpipe.profile.shares import Shares

_KEPT = 2000
_NOTICEABLE_MS = 5.0


def of(real: Phase, shares: Shares) -> StepTimes:
    each = [step.period * 1e3 for step in real.steps]
    return StepTimes(
        len(each),
        statistics.fmean(each),
        statistics.median(each),
        statistics.quantiles(each, n=20, method="inclusive")[-1],
        max(each),
        *recurring_stall(each),
        [round(ms, 3) for ms in each[-_KEPT:]],
        shares.input * 1e3,
        shares.model * 1e3,
        shares.host * 1e3,
    )


def recurring_stall(each_ms: Sequence[float]) -> tuple[int | None, float | None]:
    """Its period in steps, and what it adds. It has to be seen three times, at even gaps."""
    usual = statistics.median(each_ms)
    third_longest = sorted(each_ms)[-3]
    # Measured against the stalls themselves, a busy machine's hiccups do not count.
    threshold = max(1.5 * usual, usual + _NOTICEABLE_MS, (usual + third_longest) / 2)
    slow = {index for index, ms in enumerate(each_ms) if ms > threshold}
    starts = sorted(index for index in slow if index - 1 not in slow)
    gaps = [later - earlier for earlier, later in itertools.pairwise(starts)]
    if len(gaps) < 2:
        return None, None
    period = statistics.median_high(gaps)
    if sum(abs(gap - period) <= period / 10 for gap in gaps) < 0.6 * len(gaps):
        return None, None
    return period, sum(each_ms[index] - usual for index in slow) / len(starts)
