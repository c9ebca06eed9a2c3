"""Calls the maps ahead of a batch once for the whole batch.

    map(decode, / 255), batch(64)  ->  batch(64), map(loop of 64 decodes, / 255)

Handing an element between threads costs about as much as decoding a small image. So the
elements are batched first, a loop inside one call handles each, and the casts and scaling at
the end apply to the batch at once. Random ops stay in the loop and draw once per example.

Only that arithmetic moves when the ops are seeded, or the inputs are large or of varying shape.
A map crosses a shuffle only if the shuffle's buffer does not grow much. Maps with state or
that take over a millisecond, and sparse or ragged elements, are left alone.
"""

from dataclasses import replace

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline import batched, shapes, surgery
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.stages import Map, Pipeline, Placement, Way
from tfpipe.rewriting import buffers, maps
from tfpipe.rewriting.buffers import Buffers
from tfpipe.rewriting.rewrite import (
    ERRORS_PROPAGATE,
    MAY_READ_AHEAD,
    Applied,
    Outcome,
    Site,
    rewrite,
)

_LARGEST_LOOPED_INPUT = 64_000  # above this, copying into the batch costs more than a hand-off
_LONGEST_LOOPED_S = 0.001


@rewrite(
    "batch map",
    "fewer hand-offs between threads",
    ERRORS_PROPAGATE,
    MAY_READ_AHEAD,
    looks_for=maps.has_map_before_batch,
    may_not_pay=True,
)
def run(site: Site) -> Outcome:
    pipeline = site.pipeline
    end, stages = maps.first_batch(pipeline), pipeline.stages
    assert end is not None
    starts = maps.movable(pipeline, end)
    for start in starts:
        moved = [stage for stage in stages[start:end] if isinstance(stage, Map)]
        inputs = pipeline.before(start)
        if not _is_dense(moved[-1].body.output_specs):
            return None
        if _can_loop(inputs, moved) and (room := buffers.with_inputs(site, inputs)):
            if _is_slow(site):
                return None
            if (growth := maps.shuffle_growth(site, start, end)) is not None:
                return _moved(site, start, end, room, growth)
        elif start == starts[-1]:  # earlier maps keep their own parallelism, so they are not joined
            return _moved(site, start, end, None, 0)
    return None


def _moved(site: Site, start: int, end: int, looping: Buffers | None, growth: int) -> Outcome:
    """Without `looping`, only the arithmetic at the end of the map moves."""
    pipeline, stages = site.pipeline, site.pipeline.stages
    moved = [stage for stage in stages[start:end] if isinstance(stage, Map)]
    crossed = [stage for stage in stages[start:end] if not isinstance(stage, Map)]
    whole = surgery.join([stage.body for stage in moved])
    head, arithmetic = surgery.split_off_arithmetic(whole, shapes.proven(pipeline.before(start)))
    if not looping and not arithmetic.steps:
        return None
    keeps_length = all(stage.preserve_cardinality for stage in moved)
    kept = [] if looping else [replace(moved[0], body=head)]
    batches = pipeline.before(start).then(*kept, *crossed, stages[end])
    room = looping or buffers.plan(site)

    def per_batch(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        return arithmetic.apply(batched.loop(head, flat, room.threads) if looping else flat)

    body = Body.trace(
        per_batch,
        datasets.flat_specs(batches.sketch().element_spec),
        pipeline.before(end + 1).sketch().element_spec,
    )
    mapped = Map(body, Placement.by_batch(room.calls), keeps_length)
    return Applied(
        batches.then(mapped, *stages[end + 1 :]),
        "one map call per batch" if looping else "arithmetic per batch",
        buffer_bytes=room.making_bytes + growth,
    )


def _is_dense(specs: list[tf.TensorSpec]) -> bool:
    return all(spec.dtype not in (tf.variant, tf.resource) for spec in specs)


def _can_loop(inputs: Pipeline, moved: list[Map]) -> bool:
    specs = list(moved[0].body.input_specs)
    if not moved[0].effects.is_orderless or moved[0].placement.way is Way.WAITING:
        return False
    if not _is_dense(specs) or not all(spec.shape.is_fully_defined() for spec in specs):
        return False
    numbers = static_bytes(spec for spec in specs if spec.dtype != tf.string) or 0
    # Examples that are not of their declared size may become equal only in the map.
    return numbers <= _LARGEST_LOOPED_INPUT and (shapes.hold(inputs) or _keep_sizes(inputs, moved))


def _is_slow(site: Site) -> bool:
    """Beside so much work a hand-off is nothing, and whole batches share the cores out coarsely."""
    sample = site.context.sample_of_examples() if site.settings.only is None else None
    return sample is not None and sample.seconds_each > _LONGEST_LOOPED_S


def _keep_sizes(inputs: Pipeline, moved: list[Map]) -> bool:
    whole = surgery.join([stage.body for stage in moved])
    head, _ = surgery.split_off_arithmetic(whole, shapes.proven(inputs))
    return all(op.type == "Identity" for op in head.ops)
