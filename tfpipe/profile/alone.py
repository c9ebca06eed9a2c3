"""Runs the input with the model at rest."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from tfpipe.profile.clock import now
from tfpipe.profile.evidence import InputAlone

_LEAST_S, _MOST_S, _LEAST_BATCHES = 1.0, 3.0, 5
_FILL_S, _LOOK_S = 4.0, 0.1


def _read_bytes() -> int | None:
    with suppress(AttributeError, psutil.Error):  # only Linux counts reads from the page cache
        return int(psutil.Process().io_counters().read_chars)
    return None


def _cpu_s() -> float:
    total = time.process_time()
    for worker in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(worker.cpu_times()[:2])
    return total + sum(os.times()[2:4])  # and those that have ended


def measure(draw: Callable[[], bool]) -> InputAlone | None:
    """The first half empties the buffers, and the second is timed. None if the data ends first."""
    start, drawn = now(), 0
    marks = [(start, 0, _cpu_s(), _read_bytes())]
    while is_more := draw():
        drawn += 1
        if now() - marks[-1][0] >= _LOOK_S:
            marks.append((now(), drawn, _cpu_s(), _read_bytes()))
            half = marks[len(marks) // 2]
            if now() - start > (_LEAST_S if drawn - half[1] >= _LEAST_BATCHES else _MOST_S):
                break
    marks.append((now(), drawn, _cpu_s(), _read_bytes()))
    first, last = marks[(len(marks) - 1) // 2], marks[-1]
    batches = last[1] - first[1]
    if batches < (1 if is_more else _LEAST_BATCHES):
        return None
    seconds = (last[0] - first[0]) / batches
    read = None if last[3] is None or first[3] is None else (last[3] - first[3]) / batches
    buffered = max(0, round(drawn - (last[0] - start) / seconds))
    return InputAlone(seconds, (last[2] - first[2]) / batches, read, buffered)


def fill_caches(draw: Callable[[], bool], model_s: float) -> None:
    """Draws until the data ends, or comes much faster than the model takes it, or time is up."""
    deadline = now() + _FILL_S
    while now() < deadline:
        start, drawn = now(), 0
        while now() - start < 0.3:
            if not draw():
                return
            drawn += 1
        if now() - start < drawn * model_s / 8:
            return


def wait_until_idle(most_s: float = 1.5) -> None:
    """Until the pipeline has filled its buffers, and so has stopped using the cores."""
    deadline = now() + most_s
    while now() < deadline:
        used = time.process_time()
        time.sleep(_LOOK_S)
        if time.process_time() - used < 0.1 * _LOOK_S:
            return
