"""What NVML says of a GPU. A figure that it does not report is None, never zero."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pynvml

from tfpipe.hardware.pcie import Link

_CPU_MASK_WORDS = 64  # of 64 CPUs each


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None


@dataclass(frozen=True)
class Reading:
    utilization: int | None  # percent of the last 1/6 to 1 s in which any kernel ran
    used_bytes: int | None
    total_bytes: int | None
    pids: frozenset[int] | None  # of compute processes, as the driver sees them
    graphics_pids: frozenset[int]  # such as the desktop


@dataclass(frozen=True)
class Card:
    handle: Any

    def name(self) -> str:
        return _ask(pynvml.nvmlDeviceGetName, self.handle) or "NVIDIA GPU"

    def read(self) -> Reading:
        rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, self.handle)
        # Version 2 does not count what the driver reserves as used.
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, self.handle, pynvml.nvmlMemory_v2)
        direct = self._pids(pynvml.nvmlDeviceGetComputeRunningProcesses_v3)
        through_mps = self._pids(pynvml.nvmlDeviceGetMPSComputeRunningProcesses_v3) or frozenset()
        return Reading(
            None if rates is None else rates.gpu,
            None if memory is None else memory.used,
            None if memory is None else memory.total,
            None if direct is None else direct | through_mps,
            self._pids(pynvml.nvmlDeviceGetGraphicsRunningProcesses_v3) or frozenset(),
        )

    def _pids(self, listing: Callable[..., Any]) -> frozenset[int] | None:
        processes = _ask(listing, self.handle)
        return None if processes is None else frozenset(process.pid for process in processes)

    def _link(self, generation: Callable[..., int], width: Callable[..., int]) -> Link | None:
        found = _ask(generation, self.handle), _ask(width, self.handle)
        return Link(*found) if all(found) else None

    def link_now(self) -> Link | None:
        """An idle link drops to generation 1, so this is for while copies run."""
        generation = pynvml.nvmlDeviceGetCurrPcieLinkGeneration
        return self._link(generation, pynvml.nvmlDeviceGetCurrPcieLinkWidth)

    def best_link_in_this_slot(self) -> Link | None:
        generation = pynvml.nvmlDeviceGetMaxPcieLinkGeneration
        return self._link(generation, pynvml.nvmlDeviceGetMaxPcieLinkWidth)

    def own_generation(self) -> int | None:
        return _ask(pynvml.nvmlDeviceGetGpuMaxPcieLinkGeneration, self.handle) or None

    def is_chip_to_chip(self) -> bool:
        """True for Grace Hopper and its kin, whose link to the CPU is NVLink."""
        mode = _ask(pynvml.nvmlDeviceGetC2cModeInfoV1, self.handle)
        return mode is not None and bool(mode.isC2cEnabled)

    def nearest_cpus(self) -> set[int]:
        words = _ask(pynvml.nvmlDeviceGetCpuAffinity, self.handle, _CPU_MASK_WORDS) or ()
        return {
            64 * i + bit for i, word in enumerate(words) for bit in range(64) if word >> bit & 1
        }


@contextmanager
def cards() -> Iterator[dict[int, Card]]:
    """By nvidia-smi's index, whatever CUDA_VISIBLE_DEVICES says. Empty without a driver."""
    with _initialized():
        indices = range(_ask(pynvml.nvmlDeviceGetCount) or 0)
        handles = {index: _ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in indices}
        yield {index: Card(handle) for index, handle in handles.items() if handle is not None}


@contextmanager
def card_at(bus_id: str) -> Iterator[Card | None]:
    """CUDA and NVML number GPUs differently. The bus id is the same, under MIG too."""
    with _initialized():
        handle = _ask(pynvml.nvmlDeviceGetHandleByPciBusId, bus_id)
        yield None if handle is None else Card(handle)


@contextmanager
def _initialized() -> Iterator[None]:
    _ask(pynvml.nvmlInit)  # if this fails, so does every question
    try:
        yield
    finally:
        _ask(pynvml.nvmlShutdown)


@contextmanager
def running_near(card: Card | None) -> Iterator[None]:
    """Keeps this thread, and so the memory that it allocates, on the card's NUMA node."""
    if card is None or not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, card.nearest_cpus() & allowed or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
