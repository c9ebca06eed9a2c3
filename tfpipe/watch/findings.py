"""What a job's meters suggest, and how people misread them."""

import platform
from collections.abc import Iterator

from tfpipe.bench.outcome import Note
from tfpipe.watch.summary import GpuSummary, Summary

_SATURATED = 0.85
_BUSY_PERCENT, _UNUSED_PERCENT = 85, 1
_FULL_MEMORY = 0.7
_WAITING, _STALLED = 0.3, 0.05
_DESKTOP_PERCENT = 15
_ASLEEP_CORES = 0.05
_SHORTEST_S = 3


def findings(summary: Summary) -> list[Note]:
    gpus = [gpu for gpu in summary.gpus if gpu.has_job is not False]
    if any(gpu.has_job or (gpu.utilization or 0) >= _UNUSED_PERCENT for gpu in gpus):
        # Where the job is known or seen to work, a GPU that only might be its own says nothing.
        gpus = [gpu for gpu in gpus if gpu.has_job or (gpu.utilization or 0) >= _UNUSED_PERCENT]
    notes = [note for gpu in gpus for note in _of_gpu(gpu)]
    if summary.gpus and not gpus:
        text = (
            "The job is not using a GPU at all. Check that its framework is a CUDA build and finds "
            "the GPU, that the model was moved there, and CUDA_VISIBLE_DEVICES."
        )
        notes.append(Note("gpu-unused", text))
    keeps_gpus_busy = bool(gpus) and all((gpu.utilization or 0) >= _BUSY_PERCENT for gpu in gpus)
    if not keeps_gpus_busy:  # a thread that waits for a busy GPU spins, and looks busy too
        notes += _of_host(summary)
    if gpus and _has_task_manager():
        text = (
            "Windows Task Manager's default GPU graph, 3D, does not show CUDA work. "
            "Switch a graph to Cuda if it offers that, or go by the figures here."
        )
        notes.append(Note("task-manager", text))
    if summary.seconds < _SHORTEST_S:
        notes.append(Note("too-short", "This was too short to be sure of; watch for longer."))
    return notes


def _has_task_manager() -> bool:
    return platform.system() == "Windows" or "microsoft" in platform.release().lower()


def _of_gpu(gpu: GpuSummary) -> Iterator[Note]:
    name, percent = f"GPU {gpu.index}", gpu.utilization
    if percent is None:
        yield Note("gpu-unreported", f"{name} does not report its utilization, as under MIG.")
    elif percent < _UNUSED_PERCENT:
        yield Note("gpu-idle", f"{name} did no work in this time.")
    elif gpu.seconds_between_drops is not None and (gpu.idle_share or 0) >= _STALLED:
        text = (
            f"{name} dropped to zero {gpu.drops} times, about every "
            f"{gpu.seconds_between_drops:.1f} s, and was idle {gpu.idle_share:.0%} of the time. "
            "It waits for the input, or for work between steps such as checkpoints."
        )
        yield Note("gpu-stalls", text)
    elif percent >= _BUSY_PERCENT:
        text = (
            f"{name} is busy, so faster input would gain little. Utilization is the share of time "
            "in which any kernel ran; it does not say how full the GPU is."
        )
        yield Note("gpu-busy", text)
    else:
        text = f"{name} waits {100 - percent:.0f}% of the time, for the input or for the host."
        yield Note("gpu-waits", text)

    held = (gpu.peak_used_bytes or 0) / (gpu.total_bytes or 1)
    if held >= _FULL_MEMORY and (percent or 0) < _BUSY_PERCENT:
        text = (
            f"{name}'s memory is {held:.0%} full, but full memory does not mean a busy GPU. "
            "TensorFlow takes nearly all of it at the start, and PyTorch keeps what it once used."
        )
        yield Note("memory-is-not-work", text)
    if gpu.has_others:
        yield Note("gpu-shared", f"Other processes use {name} too, and its figures include theirs.")
    elif gpu.has_job is None:
        text = f"The driver does not say here who uses {name}; its figures are for all processes."
        if percent is not None and percent < _DESKTOP_PERCENT:
            text += " So little work may be a desktop's, and the job may not use the GPU at all."
        yield Note("gpu-owner-unknown", text)


def _of_host(summary: Summary) -> Iterator[Note]:
    waits = (summary.disk_wait_share or 0) >= _WAITING
    if summary.cores >= _SATURATED * summary.allowed_cores:
        text = (
            f"The cores are saturated: {summary.cores:.1f} of {summary.allowed_cores:g} are busy. "
            "More workers will not help. If decoding or augmentation takes the time, cache its "
            "result or store smaller images."
        )
        yield Note("cores-saturated", text)
    elif (
        _SATURATED <= summary.cores < (1.5 if (summary.busiest_thread or 0) >= _SATURATED else 1.15)
    ):
        text = (
            "The job keeps to one core while others are free. If that one loads the data, use more "
            "worker processes or a parallel map; Python threads share one core."
        )
        yield Note("one-thread", text)
    elif summary.machine_share >= 0.95:
        yield Note("machine-busy", "Other programs take the cores that this job leaves.")
    elif summary.cores < _ASLEEP_CORES and not waits:
        text = "The job is mostly asleep. It may be stopped, or wait for the network or a lock."
        yield Note("asleep", text)
    if waits:
        advice = (
            "Compare it with `tfpipe bench --disk PATH`; a few large files read faster than many."
            if summary.read_mb_per_s is None or summary.read_mb_per_s >= 0.05
            else "It reads next to nothing, so look at what it writes, such as checkpoints or logs."
        )
        waiting = f"The job is waiting on the disk {summary.disk_wait_share:.0%} of the time."
        yield Note("disk-wait", f"{waiting} {advice}")
