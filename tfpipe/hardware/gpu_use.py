"""Whether a job is among the users of a GPU."""

from dataclasses import dataclass

import psutil

from tfpipe.hardware import nvml

_EMPTY_GPU_BYTES = 100_000_000  # less than any CUDA context takes


@dataclass(frozen=True)
class GpuSample:
    utilization: int | None
    used_bytes: int | None
    total_bytes: int | None
    has_job: bool | None  # None where the driver's list of processes cannot be matched with ours
    has_others: bool


def attributed(reading: nvml.Reading, job_pids: frozenset[int]) -> GpuSample:
    """In a container or under WSL, NVML lists the host's process ids, or none at all."""
    pids = reading.pids
    has_job: bool | None
    if pids and pids & job_pids:
        has_job = True
    elif pids is not None and (listed := pids | reading.graphics_pids):
        has_job = False if all(map(psutil.pid_exists, listed)) else None
    else:
        is_empty = reading.used_bytes is not None and reading.used_bytes < _EMPTY_GPU_BYTES
        has_job = False if is_empty else None
    has_others = has_job is not None and bool((pids or frozenset()) - job_pids)
    return GpuSample(
        reading.utilization, reading.used_bytes, reading.total_bytes, has_job, has_others
    )
