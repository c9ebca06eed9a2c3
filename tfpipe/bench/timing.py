"""Repeats a piece of work for long enough to give a steady rate, and no longer."""

import math
from collections.abc import Callable

from tfpipe.bench.outcome import Spread

_FEWEST_SAMPLES, _SAMPLES = 3, 7
_MOST_REPEATS = 10_000


def rate(seconds_for: Callable[[int], float], amount: float, budget_s: float) -> Spread:
    """`amount` per second. `seconds_for(n)` does the work n times, and waits until it is done."""
    sample_s = budget_s / (_SAMPLES + 2)
    seconds_for(1)  # the first call pays for set-up
    repeats = 1
    # Finding the count also brings clocks and links up to speed.
    while (taken := seconds_for(repeats)) < sample_s / 2 and repeats < _MOST_REPEATS:
        growth = min(10, sample_s / max(taken, 1e-7))
        repeats = min(_MOST_REPEATS, math.ceil(repeats * growth))
    times: list[float] = []
    while len(times) < _FEWEST_SAMPLES or (len(times) < _SAMPLES and sum(times) < budget_s):
        times.append(seconds_for(repeats))
    return Spread.of([amount * repeats / seconds for seconds in times])
