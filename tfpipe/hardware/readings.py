"""Sums up a series of readings, any of which may be missing."""

import statistics
from collections.abc import Iterable, Sequence

from tfpipe.hardware.gpu_use import GpuSample


def mean(values: Iterable[float | None], weights: Sequence[float]) -> float | None:
    known = [(v, w) for v, w in zip(values, weights, strict=True) if v is not None and w]
    return statistics.fmean([v for v, _ in known], [w for _, w in known]) if known else None


def ever_has_job(samples: Iterable[GpuSample]) -> bool | None:
    held = {sample.has_job for sample in samples}
    return True if True in held else None if None in held else False


def peak_and_total_bytes(samples: Sequence[GpuSample]) -> tuple[int | None, int | None]:
    return (
        max((s.used_bytes for s in samples if s.used_bytes is not None), default=None),
        next((s.total_bytes for s in samples if s.total_bytes), None),
    )
