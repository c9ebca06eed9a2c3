"""How many batches may be in flight, within the budget."""

from dataclasses import dataclass

from tfpipe._tf import datasets
from tfpipe.hardware import limits
from tfpipe.passes.outcome import Settings
from tfpipe.pipeline.body import static_bytes
from tfpipe.pipeline.stages import Pipeline, constant, is_method

_PREFETCHED = 2


@dataclass(frozen=True)
class Buffers:
    batch_bytes: int  # 0 if the shapes do not say
    calls: int  # batches being made at once
    prefetched: int

    @property
    def total_bytes(self) -> int:
        return (self.calls + self.prefetched) * self.batch_bytes


def plan(pipeline: Pipeline, settings: Settings) -> Buffers:
    size = _batch_bytes(pipeline)
    if not size:
        return Buffers(0, 2, _PREFETCHED)
    fit = settings.buffer_bytes // size
    prefetched = _PREFETCHED if fit >= 2 * _PREFETCHED else 1
    return Buffers(size, max(1, min(limits.cores(), fit - prefetched)), prefetched)


def _batch_bytes(pipeline: Pipeline) -> int:
    """The last batch may be smaller, so the size is taken from the stage and not from the shape."""
    specs = datasets.flat_specs(pipeline.build().element_spec)
    batches = [s for s in pipeline.stages if is_method(s, "batch", "padded_batch", "rebatch")]
    length = constant(getattr(batches[-1], "arguments", {})["batch_size"]) if batches else None
    total = 0
    for spec in specs:
        is_open = length and spec.shape.rank and spec.shape.as_list()[0] is None
        whole = type(spec)([length, *spec.shape.as_list()[1:]], spec.dtype) if is_open else spec
        total += static_bytes([whole]) or 0
    return total
