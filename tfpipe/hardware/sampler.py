"""Reads the CPU, memory and GPU use of a process and its children, cheaply enough to run in it."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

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
    def __init__(self, pid: int, cards: Mapping[int, nvml.Card], into: list[Sample]) -> None:
        self._root, self._cards, self._samples = psutil.Process(pid), cards, into
        self.budget = _BUDGET_INSIDE if pid == os.getpid() else _BUDGET_OUTSIDE
        self._members = {self._root}
        self._own, self._workers = processes.Growth(), processes.Growth()
        self._allowed = limits.core_allowance(os.getpid())
        self._then = self._searched = self._next_search = time.monotonic()
        self.cost_s = 0.0  # of the last reading, without its search
        self.read()
        self._samples.clear()  # that reading only set the counts to start from

    def _search(self) -> None:
        began = time.thread_time()
        self._members = processes.family(self._root, self._members)
        with suppress(OSError):
            allowed = limits.core_allowance(self._root.pid)
            if self._root.is_running():  # or else that figure was the whole machine's
                self._allowed = allowed
        self._searched = time.monotonic()
        self._next_search = self._searched + (time.thread_time() - began) / self.budget

    def read(self, *, is_last: bool = False) -> bool:
        """Adds a sample. False once the process has ended."""
        known, searched_before = self._members, self._searched
        if is_last or time.monotonic() >= self._next_search:
            self._search()
        began, now = time.thread_time(), time.monotonic()
        own, total, newly_found, memory = None, 0.0, [], {}
        # Parents first, or a child that ends meanwhile counts twice.
        for process in sorted(self._members, key=lambda member: member.pid):
            with suppress(psutil.Error):
                times, memory[process] = process.cpu_times(), process.memory_info().rss
                total += processes.cpu_seconds(times)
                if process not in known:
                    newly_found.append((processes.cpu_seconds(times), processes.age_s(process)))
                own = times.user + times.system if process == self._root else own
        if own is None or not memory[self._root]:
            return False
        start, self._then = self._then, now
        seconds = max(now - start, 1e-3)
        pids = frozenset(process.pid for process in self._members)
        sample = Sample(
            start,
            now,
            self._own.to(own) / seconds,
            0.0,
            self._allowed,
            sum(memory.values()),
            max(sum(memory.values()), processes.peak_memory(self._root) or 0),
            {index: attributed(card.read(), pids) for index, card in self._cards.items()},
        )
        self._samples.append(sample)
        worked_s, unsearched_s = self._workers.to(total - own), now - searched_before
        # A child that is found late did some of its work in earlier intervals.
        for cpu_s, age_s in newly_found:
            self._add_work(min(cpu_s, worked_s), min(age_s, unsearched_s))
            worked_s -= min(cpu_s, worked_s)
        # So may one that ended before it was found. Its age is lost, but the cores set a floor.
        self._add_work(worked_s, min(worked_s / self._allowed, unsearched_s))
        self.cost_s = time.thread_time() - began
        return True

    def _add_work(self, cpu_s: float, last_s: float) -> None:
        """Spreads workers' CPU time over the last `last_s` seconds, or the newest sample."""
        newest = self._samples[-1]
        since = max(self._samples[0].start, min(newest.start, newest.end - last_s))
        cores = cpu_s / max(newest.end - since, 1e-3)
        for index in reversed(range(len(self._samples))):
            sample = self._samples[index]
            if sample.end <= since:
                return
            share = min(1.0, (sample.end - since) / max(sample.end - sample.start, 1e-3))
            self._samples[index] = replace(sample, worker_cores=sample.worker_cores + cores * share)


@contextmanager
def sampling(pid: int, cards: Mapping[int, nvml.Card], into: list[Sample]) -> Iterator[None]:
    """Fills `into` from a thread: about four samples a second, and one at the end.

    A sample is corrected when a worker that ran during it is found later.
    """
    try:
        reader = _Reader(pid, cards, into)
    except psutil.Error:  # it has ended already
        yield
        return
    stop = threading.Event()

    def run() -> None:
        is_last = False
        while not is_last:
            is_last = stop.wait(max(_INTERVAL_S, reader.cost_s / reader.budget))
            if not reader.read(is_last=is_last):
                return

    thread = threading.Thread(target=run, name="tfpipe-meters", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
