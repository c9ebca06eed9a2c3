"""Measures a few calls: their time, their size, what they draw from, and if threads help."""

import itertools
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfpipe.hardware import limits
from tfpipe.loaders import seeds
from tfpipe.loaders.calls import Call, Failure, Job
from tfpipe.loaders.packing import Packed
from tfpipe.loaders.seeds import Seeding

_SERIAL_S, _LEAST_CALLS, _THREADED_S = 0.1, 2, 0.15
_MOSTLY_WAITING = 0.2


@dataclass(frozen=True)
class Trial:
    calls: list[Call]
    results: list[Any]
    seeding: Seeding  # of those results
    drawn: frozenset[int]  # the places of the generators that they drew from
    repeats: bool  # the same seeds gave the same results
    seconds: float  # for one call
    cpu_s: float
    size: int  # of one call's arguments and result, in bytes


def of(job: Job, samples: Sequence[Call]) -> Trial:
    calls, of_epoch = list[Call](), seeds.for_epoch(job.generators, (), -1, 0)
    with seeds.borrowed(job.generators):
        # First on the user's own numbers, since a call may set something up from them.
        before, unseeded = job.states(), Seeding(of_epoch, (), is_whole=False)
        job.run(samples[:1], unseeded)  # it may import or open something
        start = time.perf_counter()
        for call in samples:
            calls.append(call)
            job.run([call], unseeded)
            if len(calls) >= _LEAST_CALLS and time.perf_counter() - start > _SERIAL_S:
                break
        courses = list(zip(before, job.states(), strict=True))
        drawn = frozenset(place for place, (old, new) in enumerate(courses) if old != new)
        seeding = Seeding(of_epoch, tuple(map(courses.index, courses)))
        results = job.run(calls, seeding)
        start, cpu = time.perf_counter(), time.thread_time()
        again = job.run(calls, replace(seeding, is_whole=bool(drawn)))
        seconds, cpu_s = time.perf_counter() - start, time.thread_time() - cpu
    size = max(_size(pair) for pair in zip(calls, results, strict=True))
    repeats, count = same(results, again), len(calls)
    return Trial(calls, results, seeding, drawn, repeats, seconds / count, cpu_s / count, size)


def worth_of_threads(job: Job, trial: Trial, workers: int) -> float:
    """Their gain as a share of what the cores allow. 0 if they could disturb each other."""
    unseeded = replace(trial.seeding, is_whole=False)
    held = Packed(job.function).checksum()
    start = time.perf_counter()
    job.run(trial.calls[:1], unseeded)
    seconds = min(trial.seconds, time.perf_counter() - start)
    if Packed(job.function).checksum() != held:  # as when it fills a buffer of its own
        return 0.0
    most = min(workers, limits.cores() * seconds / max(trial.cpu_s, 1e-9))
    count, cpu_s = max(1, round(_THREADED_S / seconds * most / workers)), list[float]()

    def share(thread: int, every: list[Any]) -> list[Any]:
        return list(itertools.islice(itertools.cycle(every), thread, thread + count))

    def run(thread: int) -> list[Any]:
        before, results = time.thread_time(), job.run(share(thread, trial.calls), unseeded)
        cpu_s.append(time.thread_time() - before)
        return results

    start = time.perf_counter()
    with ThreadPoolExecutor(workers) as pool:
        made = list(pool.map(run, range(workers)))
    # A busy machine stretches the serial time, and would make code that holds the GIL seem to gain.
    mostly_waits = trial.cpu_s < _MOSTLY_WAITING * seconds
    gain = (workers * count * seconds if mostly_waits else sum(cpu_s)) / (
        time.perf_counter() - start
    )
    expected = [share(thread, trial.results) for thread in range(workers)]
    return gain / most if same(made, expected) else 0.0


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
