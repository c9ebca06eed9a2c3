"""Makes the seeded numbers of a whole batch in one call.

    draw(3 numbers), batch(128)  ->  batch(128), draw(128 times 3 numbers)

Each example gets the values that it got, computed from its place in the sequence. It applies to a
few uniform numbers of fixed shape. No shuffle may stand ahead of the batch, and the batch may drop
no examples, since both change which place an example has.
"""

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline import philox
from tfpipe.pipeline.body import Body, before_identities
from tfpipe.pipeline.stages import (
    BatchDraw,
    Draw,
    Method,
    Repeat,
    Shuffle,
    batch_size,
    constant,
    only_reorders,
)
from tfpipe.rewriting import maps
from tfpipe.rewriting.rewrite import (
    ERRORS_PROPAGATE,
    MAY_READ_AHEAD,
    Applied,
    Outcome,
    Site,
    rewrite,
)

_SMALLEST_BATCH = 24  # computing the numbers costs about as much as this many draws


@rewrite(
    "batch draws",
    "one call draws for the whole batch",
    ERRORS_PROPAGATE,
    MAY_READ_AHEAD,
    looks_for=lambda pipeline: any(type(stage) is Draw for stage in pipeline.stages),
)
def run(site: Site) -> Outcome:
    pipeline, stages = site.pipeline, site.pipeline.stages
    if (end := maps.first_batch(pipeline)) is None:
        return None
    start, batch = end - 1, stages[end]
    assert isinstance(batch, Method)
    while start > 0 and only_reorders(stages[start]) and not isinstance(stages[start], Shuffle):
        start -= 1
    draw = stages[start]
    if type(draw) is not Draw or (batch_size(batch) or 0) < _SMALLEST_BATCH:
        return None
    is_endless = any(isinstance(s, Repeat) and constant(s.count) == -1 for s in stages[start:end])
    if constant(batch.arguments["drop_remainder"]) != 0 and not is_endless:
        return None
    drawn = [before_identities(t).op for t in draw.body.outputs]
    ops = [op for op in draw.body.ops if op not in draw.body.constants and op.type != "Identity"]
    if not all(map(philox.can_compute, ops)) or not {*drawn} <= {*ops, *_inputs(draw.body)}:
        return None
    if any(tensor.dtype == tf.variant for tensor in draw.body.inputs):
        return None

    def for_batch(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        values = [*flat, *philox.results(ops, _next_places(tf.shape(flat[0], tf.int64)[0]))]
        return list(map(dict(zip([*_inputs(draw.body), *ops], values, strict=True)).get, drawn))

    batches = pipeline.before(start).then(*stages[start + 1 : end + 1])
    specs = datasets.flat_specs(batches.sketch().element_spec)
    body = Body.trace(for_batch, specs, pipeline.before(end + 1).sketch().element_spec)
    moved = BatchDraw(body, preserve_cardinality=draw.preserve_cardinality, each=draw)
    return Applied(batches.then(moved, *stages[end + 1 :]), "one draw per batch")


def _inputs(body: Body) -> list[tf.Operation]:
    return [tensor.op for tensor in body.inputs]


def _next_places(count: tf.Tensor) -> tf.Tensor:
    """A table with no name belongs to its kernel, so it starts afresh when a random op would."""
    table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.int64)
    zero = tf.constant(0, tf.int64)
    first = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=zero, default_value=zero)
    first = tf.reshape(first, [])
    stored = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=zero, values=first + count)
    with tf.control_dependencies([stored]):
        return tf.range(first, first + count)
