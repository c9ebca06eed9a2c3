"""Reads a job's meters, and the GPUs', at a steady pace."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import psutil

from tfpipe.hardware import nvml
from tfpipe.hardware.gpu_use import GpuSample, attributed
from tfpipe.watch.job import Job, Usage

_INTERVAL_S = 0.25
_MOST_OF_A_CORE = 0.05  # a job with thousands of threads is read less often
_MOST_LOOKS = 10  # for a disk wait, between two readings


@dataclass(frozen=True)
class Sample:
    usage: Usage
    machine_share: float  # of all the machine's cores, by any process
    gpus: dict[int, GpuSample]


def samples(job: Job, cards: Mapping[int, nvml.Card], duration_s: float) -> Iterator[Sample]:
    """Until the job ends or the time is up."""
    psutil.cpu_percent()
    deadline, pause, looks = time.monotonic() + duration_s, _INTERVAL_S, 1
    while time.monotonic() < deadline:
        start = time.process_time()
        for look in range(looks):
            if look:
                job.look_for_disk_wait()
            time.sleep(pause / looks)
        if (usage := job.read()) is None:
            return
        gpus = {index: attributed(card.read(), usage.pids) for index, card in cards.items()}
        cost_s = time.process_time() - start
        # Extra looks are worth having while the job reads, but not at the price of the pace.
        affordable = int(looks * _INTERVAL_S * _MOST_OF_A_CORE / max(cost_s, 1e-4))
        looks = max(1, min(_MOST_LOOKS, affordable)) if usage.read_bytes_per_s else 1
        pause = max(_INTERVAL_S, min(cost_s / _MOST_OF_A_CORE, deadline - time.monotonic()))
        yield Sample(usage, psutil.cpu_percent() / 100, gpus)
