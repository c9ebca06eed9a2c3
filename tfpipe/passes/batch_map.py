"""Calls the maps ahead of a batch once for the whole batch.

Handing an element between threads costs about as much as decoding a small image. So the
elements are batched first, a loop inside one call handles each, and the casts and scaling at
the end apply to the batch at once. Random ops stay in the loop and draw once per example.

Only that arithmetic moves when the ops are seeded, or the inputs are large or of varying shape.
A map crosses a shuffle only if the shuffle's buffer does not grow much. Maps with state, and
sparse or ragged elements, are left alone.
"""

from dataclasses import replace

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.hardware import limits
from tfpipe.passes import probe
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline import batched, surgery
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Map, Method, Pipeline, Shuffle, constant, only_reorders

_LARGEST_LOOPED_INPUT = 64_000  # above this, copying into the batch costs more than a hand-off
_MOST_BUFFER_GROWTH = 64_000_000
_SHORT_STRING = 1_000  # a buffer of paths or lines is small at any length
_MOST_BYTES_IN_FLIGHT = 512_000_000


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    stages = pipeline.stages
    found = [(i, s) for i, s in enumerate(stages) if isinstance(s, Method) and s.name == "batch"]
    if not found:
        return None
    end, batch = found[0]
    if pipeline.before(end).effect is Effect.STATE:
        return None
    start = _first_movable(pipeline, end)
    if start is None:
        return None
    maps = [stage for stage in stages[start:end] if isinstance(stage, Map)]
    crossed = [stage for stage in stages[start:end] if not isinstance(stage, Map)]
    whole = surgery.join([stage.body for stage in maps])
    head, arithmetic = surgery.split_off_arithmetic(whole)
    keeps_length = all(stage.preserve_cardinality for stage in maps)

    in_loop = _can_loop(whole)
    if not in_loop and not arithmetic.steps:
        return None
    kept = [] if in_loop else [replace(maps[0], body=head, preserve_cardinality=keeps_length)]
    batches = pipeline.before(start).then(*kept, *crossed, batch)
    # XLA may round the last bit differently, which a later map could turn into another integer.
    may_fuse = not any(isinstance(stage, Map) for stage in stages[end:])
    batch_size = constant(batch.arguments["batch_size"])
    batch_bytes = (static_bytes(whole.output_specs) or 0) * (batch_size or 0)
    cores = limits.cores()
    calls = min(cores, max(2, _MOST_BYTES_IN_FLIGHT // batch_bytes)) if batch_bytes else 2

    def per_batch(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        if in_loop:
            flat = batched.loop(head, flat, threads=-(-cores // calls))
        return batched.arithmetic(arithmetic, flat, may_fuse=may_fuse)

    body = Body.trace(
        per_batch,
        datasets.flat_specs(batches.build().element_spec),
        pipeline.before(end + 1).build().element_spec,
    )
    rewritten = batches.then(Map(body, keeps_length, calls, "true"), *stages[end + 1 :])
    summary = "one map call per batch" if in_loop else "arithmetic per batch"
    return Applied(rewritten, summary, buffer_bytes=calls * batch_bytes)


def _first_movable(pipeline: Pipeline, end: int) -> int | None:
    """The index of the earliest map that can move, with all that follow it, behind the batch."""
    stages = pipeline.stages
    candidates: list[int] = []
    for index in reversed(range(end)):
        stage = stages[index]
        if isinstance(stage, Map):
            if stage.effect is Effect.SEEDED and candidates:
                break
            candidates.insert(0, index)
            if stage.effect is Effect.SEEDED:
                break
        elif not only_reorders(stage):
            break
    for start in candidates:
        bodies = [stage.body for stage in stages[start:end] if isinstance(stage, Map)]
        if not _is_dense(bodies[-1].output_specs):
            return None
        # Maps that stay ahead of the batch keep their own parallelism, so they are not joined.
        if not all(map(_can_loop, bodies[:1])):
            if start == candidates[-1]:
                return start
        elif _buffers_stay_small(pipeline, start, end):
            return start
    return None


def _is_dense(specs: list[tf.TensorSpec]) -> bool:
    return all(spec.dtype not in (tf.variant, tf.resource) for spec in specs)


def _can_loop(body: Body) -> bool:
    specs = list(body.input_specs)
    if body.effect > Effect.RANDOM or not _is_dense(specs):
        return False
    if not all(spec.shape.is_fully_defined() for spec in specs):
        return False
    numbers = static_bytes(spec for spec in specs if spec.dtype != tf.string) or 0
    return numbers <= _LARGEST_LOOPED_INPUT


def _buffers_stay_small(pipeline: Pipeline, start: int, end: int) -> bool:
    """Whether the shuffles can hold the maps' input instead of their output."""
    for index in range(start, end):
        shuffle = pipeline.stages[index]
        if not isinstance(shuffle, Shuffle):
            continue
        before, after = _size(pipeline.before(start)), _size(pipeline.before(index))
        if before is None:
            return False
        growth = before - (after or 0)
        length = constant(shuffle.buffer_size) or -1
        if growth > _SHORT_STRING and not 0 < growth * length <= _MOST_BUFFER_GROWTH:
            return False
    return True


def _size(pipeline: Pipeline) -> float | None:
    known = static_bytes(datasets.flat_specs(pipeline.build().element_spec))
    if known is not None:
        return known
    sample = probe.sample(pipeline)
    return None if sample is None else sample.mean_bytes
