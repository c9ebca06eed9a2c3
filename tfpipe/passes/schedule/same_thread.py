"""Runs a light map of whole batches on the thread that asks for its result.

    batch(64), map(gather, cores), prefetch  ->  batch(64), map(gather), prefetch

Handing a batch to another thread and back takes longer than a few gathers. The map must be so
light that the loop which takes the batches is slower still, however many cores there are.
"""

from dataclasses import replace

import tensorflow as tf

from tfpipe.pipeline.stages import Inline, Map, Pipeline, Stage, Way
from tfpipe.rewriting.rewrite import Applied, Outcome, Site, rewrite

# In the time of a `next`, about this much is copied. An op's call counts as some bytes.
_MOST_BYTES, _BYTES_PER_OP, _BYTES_PER_STRING = 200_000, 3_000, 200
_COPIES_NOTHING = {"Identity", "Reshape", "ExpandDims", "Squeeze"}


def _is_by_batch(stage: Stage) -> bool:
    return type(stage) is Map and stage.placement.way is Way.BY_BATCH


def _has_one(pipeline: Pipeline) -> bool:
    return any(map(_is_by_batch, pipeline.stages))


@rewrite("same thread", "a hand-off costs more than the work", looks_for=_has_one)
def run(site: Site) -> Outcome:
    rows = site.context.examples_in_batch

    def placed(stage: Stage) -> Stage:
        if isinstance(stage, Map) and _is_by_batch(stage) and rows and _is_light(stage, rows):
            return Inline(stage.body, preserve_cardinality=stage.preserve_cardinality)
        return stage

    after = replace(site.pipeline, stages=tuple(map(placed, site.pipeline.stages)))
    return None if after == site.pipeline else Applied(after, "no hand-off")


def _is_light(stage: Map, rows: int) -> bool:
    body = stage.body
    if body.is_costly or not Inline(body).can_run_inline:
        return False
    working = [op for op in body.ops if op not in body.constants and op.type not in _COPIES_NOTHING]
    sizes = [_bytes(tensor, rows) for op in working for tensor in op.outputs]
    return sum(sizes) + _BYTES_PER_OP * len(working) <= _MOST_BYTES


def _bytes(tensor: tf.Tensor, rows: int) -> float:
    if tensor.shape.rank is None or not tensor.shape[1:].is_fully_defined():
        return float("inf")
    count = tensor.shape.num_elements() or rows * tensor.shape[1:].num_elements()
    return float(count * (_BYTES_PER_STRING if tensor.dtype == tf.string else tensor.dtype.size))
