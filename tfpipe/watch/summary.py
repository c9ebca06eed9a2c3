"""Boils samples down to a few figures."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from tfpipe.hardware.gpu_use import GpuSample
from tfpipe.hardware.readings import ever_has_job, mean, peak_and_total_bytes
from tfpipe.watch.sampling import Sample

_IDLE_PERCENT, _WORKING_PERCENT = 5, 25


@dataclass(frozen=True)
class GpuSummary:
    index: int
    name: str
    has_job: bool | None
    has_others: bool
    utilization: float | None  # the mean, in percent
    peak_used_bytes: int | None
    total_bytes: int | None
    idle_share: float | None
    drops: int  # from working to idle, and back again
    seconds_between_drops: float | None


@dataclass(frozen=True)
class Summary:
    seconds: float
    processes: int
    cores: float
    allowed_cores: float
    busiest_thread: float | None
    machine_share: float
    read_mb_per_s: float | None
    disk_wait_share: float | None
    peak_memory_bytes: int  # summed over processes, so what they share counts several times
    gpus: list[GpuSummary]


def summarize(samples: Sequence[Sample], allowed_cores: float, names: Mapping[int, str]) -> Summary:
    usages = [sample.usage for sample in samples]
    weights = [usage.seconds for usage in usages]
    read = mean((usage.read_bytes_per_s for usage in usages), weights)
    return Summary(
        seconds=sum(weights),
        processes=max(len(usage.pids) for usage in usages),
        cores=mean((usage.cores for usage in usages), weights) or 0,
        allowed_cores=allowed_cores,
        busiest_thread=mean((usage.busiest_thread for usage in usages), weights),
        machine_share=mean((sample.machine_share for sample in samples), weights) or 0,
        read_mb_per_s=None if read is None else read / 1e6,
        disk_wait_share=mean((usage.disk_wait_share for usage in usages), weights),
        peak_memory_bytes=max(usage.memory_bytes for usage in usages),
        gpus=[_gpu(i, name, [s.gpus[i] for s in samples], weights) for i, name in names.items()],
    )


def _gpu(index: int, name: str, samples: list[GpuSample], weights: list[float]) -> GpuSummary:
    percents = [sample.utilization for sample in samples]
    # A job that has been seen to work is judged from then on, and not by its start-up.
    started = next((i for i, p in enumerate(percents) if (p or 0) >= _WORKING_PERCENT), 0)
    percents, weights = percents[started:], weights[started:]
    drops = _drops(percents, weights)
    gaps = [later - earlier for earlier, later in pairwise(drops)]
    peak_bytes, total_bytes = peak_and_total_bytes(samples)
    return GpuSummary(
        index,
        name,
        has_job=ever_has_job(samples),
        has_others=any(sample.has_others for sample in samples),
        utilization=mean(percents, weights),
        peak_used_bytes=peak_bytes,
        total_bytes=total_bytes,
        idle_share=mean((None if p is None else p <= _IDLE_PERCENT for p in percents), weights),
        drops=len(drops),
        seconds_between_drops=statistics.median(gaps) if gaps else None,
    )


def _drops(percents: list[int | None], weights: list[float]) -> list[float]:
    """When each idle spell began. The job's start and end are not such spells."""
    found: list[float] = []
    has_worked, idle_since = False, None
    for percent, now in zip(percents, accumulate(weights), strict=True):
        if percent is None:
            continue
        if percent >= _WORKING_PERCENT:
            found += [] if idle_since is None else [idle_since]
            has_worked, idle_since = True, None
        elif percent <= _IDLE_PERCENT and has_worked and idle_since is None:
            idle_since = now
    return found
