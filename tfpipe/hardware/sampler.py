"""Reads the CPU, memory and GPU use of a process and its children, cheaply enough to run in it."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from tfpipe.hardware import limits, nvml, processes
from tfpipe.hardware.gpu_use import GpuSample, attributed

_INTERVAL_S = 0.25
# The share of a core that reading may take, and the search for new children as much again.
_BUDGET_INSIDE, _BUDGET_OUTSIDE = 0.003, 0.02


@dataclass(frozen=True)
class Sample:
    start: float  # by time.monotonic()
    end: float
    own_cores: float
    worker_cores: float
    allowed_cores: float
    memory_bytes: int  # summed over processes, so what they share counts several times
    peak_bytes: int  # at any moment so far, also between samples
    gpus: dict[int, GpuSample]


class _Reader:
    def __init__(self, pid: int, cards: Mapping[int, nvml.Card]) -> None:
        self._root, self._cards = psutil.Process(pid), cards
        self.budget = _BUDGET_INSIDE if pid == os.getpid() else _BUDGET_OUTSIDE
        self._members = {self._root}
        self._own, self._workers = processes.Growth(), processes.Growth()
        self._allowed = limits.core_allowance(os.getpid())
        self._then = self._searched = self._next_search = time.monotonic()
        self.cost_s = 0.0  # of the last reading, without its search
        self.read()

    def _search(self) -> None:
        began = time.thread_time()
        self._members = processes.family(self._root, self._members)
        with suppress(OSError):
            allowed = limits.core_allowance(self._root.pid)
            if self._root.is_running():  # or else that figure was the whole machine's
                self._allowed = allowed
        self._searched = time.monotonic()
        self._next_search = self._searched + (time.thread_time() - began) / self.budget

    def read(self) -> Sample | None:
        """None once the process has ended."""
        known, searched_before = self._members, self._searched
        if time.monotonic() >= self._next_search:
            self._search()
        began, now = time.thread_time(), time.monotonic()
        own, total, newly_found, memory = None, 0.0, 0.0, {}
        for process in self._members:
            with suppress(psutil.Error):
                times, memory[process] = process.cpu_times(), process.memory_info().rss
                total += processes.cpu_seconds(times)
                newly_found += 0 if process in known else processes.cpu_seconds(times)
                own = times.user + times.system if process == self._root else own
        if own is None or not memory[self._root]:
            return None
        start, self._then = self._then, now
        seconds = max(now - start, 1e-3)
        # A child that is found late did some of its work in earlier intervals.
        earlier = newly_found * max(0.0, 1 - seconds / max(now - searched_before, 1e-3))
        pids = frozenset(process.pid for process in self._members)
        sample = Sample(
            start,
            now,
            self._own.to(own) / seconds,
            max(0.0, self._workers.to(total - own) - earlier) / seconds,
            self._allowed,
            sum(memory.values()),
            max(sum(memory.values()), processes.peak_memory(self._root) or 0),
            {index: attributed(card.read(), pids) for index, card in self._cards.items()},
        )
        self.cost_s = time.thread_time() - began
        return sample


@contextmanager
def sampling(pid: int, cards: Mapping[int, nvml.Card], into: list[Sample]) -> Iterator[None]:
    """Appends about four samples a second, from a thread, and one at the end."""
    try:
        reader = _Reader(pid, cards)
    except psutil.Error:  # it has ended already
        yield
        return
    stop = threading.Event()

    def run() -> None:
        is_last = False
        while not is_last:
            is_last = stop.wait(max(_INTERVAL_S, reader.cost_s / reader.budget))
            if (sample := reader.read()) is None:
                return
            into.append(sample)

    thread = threading.Thread(target=run, name="tfpipe-meters", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
