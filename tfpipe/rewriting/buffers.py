"""How many batches may be in flight, within the budget."""

from dataclasses import dataclass

from tfpipe._tf import datasets
from tfpipe.hardware import limits
from tfpipe.pipeline.body import static_bytes
from tfpipe.pipeline.stages import Pipeline, is_method
from tfpipe.rewriting import probe
from tfpipe.rewriting.rewrite import Site

_PREFETCHED = 2
_GUESSED_BATCH_BYTES = 32_000_000
# The kernels of a loop over a batch grow with its tensors: 28 MB were measured for 81.
_LOOP_BYTES_PER_TENSOR, _FEW_TENSORS = 400_000, 8


@dataclass(frozen=True)
class Buffers:
    batch_bytes: int
    call_bytes: int  # a batch, and the inputs that it is being made from
    calls: int  # batches being made at once
    prefetched: int
    loop_bytes: int

    @property
    def threads(self) -> int:
        """For each batch that is being made, so that every core has work."""
        return -(-limits.cores() // self.calls)

    @property
    def making_bytes(self) -> int:
        return self.calls * self.call_bytes + self.loop_bytes

    @property
    def total_bytes(self) -> int:
        return self.making_bytes + self.prefetched * self.batch_bytes


def plan(site: Site, input_bytes: int = 0) -> Buffers:
    room = site.settings.buffer_bytes
    size = max(1, _or_guess(site.context.batch_bytes, site))
    prefetched = _PREFETCHED if room // size >= 2 * _PREFETCHED else 1
    calls = max(1, min(limits.cores(), (room - prefetched * size) // (size + input_bytes)))
    loop_bytes = _LOOP_BYTES_PER_TENSOR * max(0, site.context.tensor_count - _FEW_TENSORS)
    return Buffers(size, size + input_bytes, calls, prefetched, loop_bytes)


def with_inputs(site: Site, inputs: Pipeline) -> Buffers | None:
    """For a map that is handed a whole batch of `inputs`. None if one batch would be too large."""
    each, count = probe.element_bytes(inputs), site.context.examples_in_batch
    size = _or_guess(None if each is None or count is None else int(each * count), site)
    found = plan(site, size)
    room = site.settings.buffer_bytes
    return found if size <= max(room // 2, found.batch_bytes) and found.loop_bytes <= room else None


def result_bytes(site: Site, index: int) -> int:
    """Of one result of the stage at `index`. One of unknown shape is taken to be as at the end."""
    pipeline = site.pipeline.before(index + 1)
    if known := static_bytes(datasets.flat_specs(pipeline.sketch().element_spec)):
        return known
    is_batch = any(is_method(stage, "batch", "padded_batch") for stage in pipeline.stages)
    return max(
        1, plan(site).batch_bytes // (1 if is_batch else site.context.examples_in_batch or 1)
    )


def _or_guess(size: int | None, site: Site) -> int:
    return min(_GUESSED_BATCH_BYTES, site.settings.buffer_bytes // 6) if size is None else size
