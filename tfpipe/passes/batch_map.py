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
from tfpipe.passes import buffers, maps
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline import batched, surgery
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Map, Pipeline, only_reorders

_LARGEST_LOOPED_INPUT = 64_000  # above this, copying into the batch costs more than a hand-off


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    end, stages = maps.first_batch(pipeline), pipeline.stages
    if end is None or settings.skips_errors:
        return None
    batch = stages[end]
    start = _first_movable(pipeline, end)
    if start is None:
        return None
    moved = [stage for stage in stages[start:end] if isinstance(stage, Map)]
    crossed = [stage for stage in stages[start:end] if not isinstance(stage, Map)]
    whole = surgery.join([stage.body for stage in moved])
    head, arithmetic = surgery.split_off_arithmetic(whole)
    keeps_length = all(stage.preserve_cardinality for stage in moved)

    in_loop = _can_loop(whole) and not moved[0].overlapped_reads
    if not in_loop and not arithmetic.steps:
        return None
    kept = [] if in_loop else [replace(moved[0], body=head, preserve_cardinality=keeps_length)]
    batches = pipeline.before(start).then(*kept, *crossed, batch)
    # XLA may round the last bit differently, which a later map could turn into another integer.
    may_fuse = maps.is_final(pipeline, end, settings)
    room, cores = buffers.plan(pipeline, settings), limits.cores()
    calls = room.calls

    def per_batch(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        if in_loop:
            flat = batched.loop(head, flat, threads=-(-cores // calls))
        return batched.arithmetic(arithmetic, flat, may_fuse=may_fuse)

    body = Body.trace(
        per_batch,
        datasets.flat_specs(batches.build().element_spec),
        pipeline.before(end + 1).build().element_spec,
    )
    rewritten = batches.then(
        Map(body, keeps_length, calls, "true", is_per_batch=True), *stages[end + 1 :]
    )
    summary = "one map call per batch" if in_loop else "arithmetic per batch"
    return Applied(rewritten, summary, buffer_bytes=calls * room.batch_bytes)


def _first_movable(pipeline: Pipeline, end: int) -> int | None:
    """The index of the earliest map that can move, with all that follow it, behind the batch."""
    stages = pipeline.stages
    candidates: list[int] = []
    for index in reversed(range(end)):
        stage = stages[index]
        if isinstance(stage, Map):
            keeps_its_threads = stage.effect is Effect.SEEDED or stage.overlapped_reads
            if keeps_its_threads and candidates:
                break
            candidates.insert(0, index)
            if keeps_its_threads:
                break
        elif not only_reorders(stage):
            break
    for start in candidates:
        bodies = [stage.body for stage in stages[start:end] if isinstance(stage, Map)]
        if not _is_dense(bodies[-1].output_specs):
            return None
        # Maps that stay ahead of the batch keep their own parallelism, so they are not joined.
        if not _can_loop(bodies[0]):
            if start == candidates[-1]:
                return start
        elif maps.buffers_stay_small(pipeline, start, end):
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
