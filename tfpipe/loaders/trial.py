"""Measures a few calls: their time, their size, what they draw from, and if threads help."""

import itertools
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfpipe.hardware import limits
from tfpipe.loaders import seeds
from tfpipe.loaders.calls import Call, Failure, Job

SEEDS = b"any"
_SERIAL_S, _LEAST_CALLS, _THREADED_S = 0.1, 2, 0.15


@dataclass(frozen=True)
class Trial:
    calls: list[Call]
    results: list[Any]
    drawn: frozenset[int]  # the places of the generators that they drew from
    repeats: bool  # the same seeds gave the same results
    seconds: float  # for one call
    cpu_s: float
    size: int  # of one call's arguments and result, in bytes


def of(job: Job, samples: Sequence[Call]) -> Trial:
    calls, results, drawn = list[Call](), list[Any](), set[int]()
    with seeds.borrowed(job.generators):
        job.run(samples[:1], SEEDS)  # the first call may import or open something
        start = time.perf_counter()
        for call in samples:
            seeds.set_for_call(job.generators, SEEDS, call[0])
            before = job.states()
            calls.append(call)
            results += job.run([call], SEEDS)
            pairs = enumerate(zip(before, job.states(), strict=True))
            drawn.update(place for place, (old, new) in pairs if old != new)
            if len(calls) >= _LEAST_CALLS and time.perf_counter() - start > _SERIAL_S:
                break
        start, cpu = time.perf_counter(), time.thread_time()
        again = job.run(calls, SEEDS if drawn else None)
        seconds, cpu_s = time.perf_counter() - start, time.thread_time() - cpu
    size = max(_size(pair) for pair in zip(calls, results, strict=True))
    repeats, count = same(results, again), len(calls)
    return Trial(calls, results, frozenset(drawn), repeats, seconds / count, cpu_s / count, size)


def worth_of_threads(job: Job, trial: Trial, workers: int) -> float:
    """Their gain as a share of what the cores allow. 0 if they give other results."""
    most = min(workers, limits.cores() * trial.seconds / max(trial.cpu_s, 1e-9))
    count = max(1, round(_THREADED_S / trial.seconds * most / workers))
    calls, expected = (
        list(itertools.islice(itertools.cycle(each), count))
        for each in (trial.calls, trial.results)
    )
    start = time.perf_counter()
    with ThreadPoolExecutor(workers) as pool:
        made = list(pool.map(lambda _: job.run(calls, None), range(workers)))
    gain = workers * count * trial.seconds / (time.perf_counter() - start)
    return gain / most if all(same(each, expected) for each in made) else 0.0


def same(a: Any, b: Any) -> bool:
    """Floats may round otherwise in a worker, whose libraries use one thread."""
    if isinstance(a, Failure) or isinstance(b, Failure):
        return isinstance(a, Failure) and isinstance(b, Failure)
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    a, b = (np.asarray(_dense(each)) for each in (a, b))
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.dtype == object and a.ndim:
        return all(map(same, a.flat, b.flat))
    if np.array_equal(a, b):
        return True
    return a.dtype.kind in "fc" and np.allclose(a, b, 1e-5, 1e-6 * np.nanmax(np.abs(a)), True)


def _dense(value: Any) -> Any:
    """For SciPy's sparse matrices, which Keras takes."""
    return value.data if hasattr(value, "toarray") else value


def _size(value: Any) -> int:
    if isinstance(value, Mapping | tuple | list):
        return sum(map(_size, value.values() if isinstance(value, Mapping) else value))
    return len(value) if isinstance(value, bytes | str) else int(getattr(value, "nbytes", 8))
