"""Two ways from a table's parts to batches, with each epoch in a new random order.

Each returns its stages, and the body that then makes what `finish` makes of a batch.
"""

from collections.abc import Sequence

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.effects import OWN_SCOPE, Effects
from tfpipe.pipeline.stages import Interleave, Map, Method, Pipeline, Stage

SMALLEST_SHUFFLE = 256  # a smaller one may be meant to keep the order roughly
_ROWS = tf.TensorSpec([None], tf.int32)


def sliced(
    columns: Sequence[tf.TensorSpec], rows: int, repeats: Sequence[Stage], cut: Stage, finish: Body
) -> tuple[list[Stage], Body]:
    """Copies the table in the epoch's order, and cuts that up."""

    def shuffled(table: list[tf.Tensor]) -> list[tf.Tensor]:
        order = mixed(tf.range(tf.shape(table[0])[0]))
        return [tf.gather(column, order) for column in table]

    joined, ahead = Method("rebatch", {"batch_size": rows}), Method("prefetch", {"buffer_size": 1})
    return [joined, Map(Body.trace(shuffled, columns)), *repeats, ahead, cut], finish


def gathered(
    columns: Sequence[tf.TensorSpec], rows: int, repeats: Sequence[Stage], cut: Stage, finish: Body
) -> tuple[list[Stage], Body]:
    """Shuffles only row numbers, and takes each batch from the table. Its parts must come once."""
    mix = Map(Body.trace(lambda flat: [mixed(flat[0])], [_ROWS]))

    def numbers_and_table(table: list[tf.Tensor]) -> list[tf.Tensor]:
        in_order = tf.data.Dataset.from_tensors(tf.range(tf.shape(table[0])[0]))
        numbers = Pipeline(in_order, Effects.NONE, (mix, *repeats, cut)).build()
        same_table = tf.data.Dataset.from_tensors(tuple(table)).repeat()
        return [datasets.variant(tf.data.Dataset.zip(numbers, same_table))]

    def batch(flat: list[tf.Tensor]) -> Sequence[tf.Tensor]:
        return finish.inline([tf.gather(column, flat[0]) for column in flat[1:]])

    specs = (tf.TensorSpec(finish.input_specs[0].shape[:1], tf.int32), *columns)
    each_batch = Interleave(Body.trace(numbers_and_table, columns, tf.data.DatasetSpec(specs)))
    joined = Method("rebatch", {"batch_size": max(rows, tf.int32.max)})  # with a file added later
    return [joined, each_batch], Body.trace(batch, specs, finish.output_spec)


def mixed(numbers: tf.Tensor) -> tf.Tensor:
    # The raw op, because the usual one would take up a global seed and repeat its order.
    return tf.raw_ops.RandomShuffle(value=numbers, seed=0, seed2=0, name=OWN_SCOPE)
