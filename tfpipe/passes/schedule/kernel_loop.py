"""Compiles the maps ahead of a batch, and has their kernel write straight into the batch.

    map(decode, augment), batch(64)  ->  batch(64), map(loop of 64: decode, kernel)

No image is then copied, or handed between threads. Inputs that are large or vary in shape are
batched as references. It needs results of a fixed shape, and small ones wholly compiled. It
otherwise leaves the maps to the batch map and kernel passes, whose conditions it shares.
"""

from collections.abc import Sequence

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.kernels import batches, fuse
from tfpipe.pipeline import boxes, surgery
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.stages import Compiled, Inline, Map, Placement, Way
from tfpipe.rewriting import buffers, compiling, maps
from tfpipe.rewriting.rewrite import (
    MAY_MOVE_MAPS,
    Outcome,
    Site,
    rewrite,
)

_SMALL_BYTES = 16_000


@rewrite(
    "kernel loop",
    "one pass over the pixels does the work of many ops",
    MAY_MOVE_MAPS,
    looks_for=maps.has_map_before_batch,
)
def run(site: Site) -> Outcome:
    pipeline, stages = site.pipeline, site.pipeline.stages
    end = maps.first_batch(pipeline)
    assert end is not None
    for start in maps.movable(pipeline, end):
        moved = [stage for stage in stages[start:end] if isinstance(stage, Map)]
        if not _can_loop(moved) or not site.settings.may_compile:
            continue
        room = buffers.with_inputs(site, pipeline.before(start))
        if room and (growth := maps.shuffle_growth(site, start, end)) is not None:
            return _looped(site, start, end, room, growth)
    return None


def _can_loop(moved: list[Map]) -> bool:
    if not all(s.effects.is_orderless and s.placement.way is not Way.WAITING for s in moved):
        return False
    given, made = moved[0].body.input_specs, moved[-1].body.output_specs
    if any(spec.dtype in (tf.variant, tf.resource) for spec in (*given, *made)):
        return False
    return any(map(batches.is_image, made)) and compiling.may_gain([s.body for s in moved])


def _looped(site: Site, start: int, end: int, room: buffers.Buffers, growth: int) -> Outcome:
    pipeline, stages, report = site.pipeline, site.pipeline.stages, fuse.Report()
    moved = [stage for stage in stages[start:end] if isinstance(stage, Map)]
    whole = surgery.join([stage.body for stage in moved])
    fused = compiling.fused(whole, pipeline.before(start), maps.may_round(site, end), report)
    specs = whole.input_specs
    is_boxed = any(spec.shape != [] for spec in specs)
    boxing = [Inline(Body.trace(lambda flat: [boxes.boxed(flat)], specs))] if is_boxed else []
    crossed = (stage for stage in stages[start:end] if not isinstance(stage, Map))
    inputs = pipeline.before(start).then(*crossed, *boxing, stages[end])

    def per_batch(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        def each(place: tf.Tensor, rows: Sequence[batches.Row | None]) -> list[tf.Tensor]:
            example = [tf.raw_ops.GatherV2(params=part, indices=place, axis=0) for part in flat]
            return fused(boxes.unboxed(example[0], specs) if is_boxed else example, rows)

        return batches.loop(each, tf.shape(flat[0])[0], whole.output_specs, room.threads)

    body = Body.trace(
        per_batch,
        datasets.flat_specs(inputs.sketch().element_spec),
        pipeline.before(end + 1).sketch().element_spec,
    )
    # On a small image, a kernel between TensorFlow's ops costs more to call than it saves.
    is_small = (static_bytes(whole.output_specs) or _SMALL_BYTES) < _SMALL_BYTES
    if not report.kernels or (is_small and compiling.notes(report)):
        return None
    keeps_length = all(stage.preserve_cardinality for stage in moved)
    after = inputs.then(
        Compiled(body, Placement.by_batch(room.calls), keeps_length), *stages[end + 1 :]
    )
    return compiling.outcome(pipeline, after, report, " into the batch", room.making_bytes + growth)
