"""A list of its own length for each example of a batch, such as its words, kept end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import tensorflow as tf


@dataclass(frozen=True, eq=False)
class Lists:
    values: tf.Tensor
    lengths: tf.Tensor  # of int64; lists with the same tensor here are known to be equally long

    @classmethod
    def of_rows(cls, rows: tf.Tensor) -> "Lists":
        count, length = tf.unstack(tf.shape(rows, tf.int64), 2)
        return cls(tf.reshape(rows, [-1]), tf.fill([count], length))

    @classmethod
    def of_sparse(cls, indices: tf.Tensor, values: tf.Tensor, count: tf.Tensor) -> "Lists":
        """Whose rows are filled from the left, in order."""
        size, weights = tf.cast(count, tf.int64), tf.zeros([0], tf.int64)
        return cls(
            values, tf.raw_ops.DenseBincount(input=indices[:, 0], size=size, weights=weights)
        )

    @cached_property
    def starts(self) -> tf.Tensor:
        return tf.cumsum(self.lengths, exclusive=True)

    def with_values(self, values: tf.Tensor) -> "Lists":
        return replace(self, values=values)

    def spread(self, each: tf.Tensor) -> tf.Tensor:
        """Each example's number, once for each of its items."""
        return tf.repeat(each, self.lengths)

    def between(self, begin: tf.Tensor | None, end: tf.Tensor | None) -> "Lists":
        """As Python slices."""

        def placed(bound: tf.Tensor) -> tf.Tensor:
            return tf.minimum(
                tf.maximum(tf.where(bound < 0, bound + self.lengths, bound), 0), self.lengths
            )

        first = tf.zeros_like(self.lengths) if begin is None else placed(begin)
        lengths = tf.maximum((self.lengths if end is None else placed(end)) - first, 0)
        return Lists(_taken(self.values, self.starts + first, lengths), lengths)

    def where(self, is_kept: tf.Tensor) -> "Lists":
        starts, lengths = (tf.boolean_mask(each, is_kept) for each in (self.starts, self.lengths))
        return Lists(_taken(self.values, starts, lengths), lengths)

    def padded(self, value: tf.Tensor, length: tf.Tensor | int) -> tf.Tensor:
        """To the longest, if `length` is -1."""
        is_long_enough = (length < 0) | tf.reduce_all(self.lengths <= length)
        with tf.control_dependencies(
            [
                tf.debugging.Assert(
                    is_long_enough, ["Attempted to pad to a smaller size than the input element."]
                )
            ]
        ):
            rows = tf.raw_ops.RaggedTensorToTensor(
                shape=tf.stack([tf.constant(-1, tf.int64), length]),
                values=self.values,
                default_value=value,
                row_partition_tensors=[self.splits],
                row_partition_types=["ROW_SPLITS"],
            )
        return rows

    def stacked(self) -> tf.Tensor:
        are_equal = tf.reduce_all(tf.equal(self.lengths, self.lengths[:1]))
        with tf.control_dependencies(
            [tf.debugging.Assert(are_equal, ["Cannot batch tensors with different shapes"])]
        ):
            return tf.reshape(
                self.values, [tf.size(self.lengths, tf.int64), tf.reduce_sum(self.lengths[:1])]
            )

    @property
    def splits(self) -> tf.Tensor:
        return tf.pad(tf.cumsum(self.lengths), [[1, 0]])

    def boxed(self, splits_type: tf.DType = tf.int64) -> tf.Tensor:
        """One reference for each, which `unboxed` opens."""
        splits = [tf.cast(self.splits, splits_type)]
        return tf.raw_ops.RaggedTensorToVariant(
            rt_nested_splits=splits, rt_dense_values=self.values, batched_input=True
        )


def unboxed(box: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    opened = tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=box, input_ragged_rank=0, output_ragged_rank=0, Tvalues=dtype
    )
    return opened.output_dense_values


def joined(parts: Sequence[Lists]) -> Lists:
    offsets = tf.cumsum([tf.size(part.values, tf.int64) for part in parts], exclusive=True)
    starts = tf.stack([part.starts for part in parts], 1) + offsets
    lengths = tf.stack([part.lengths for part in parts], 1)
    every = tf.concat([part.values for part in parts], 0)
    return Lists(
        _taken(every, tf.reshape(starts, [-1]), tf.reshape(lengths, [-1])),
        tf.reduce_sum(lengths, 1),
    )


def _taken(values: tf.Tensor, starts: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    places = tf.raw_ops.RaggedRange(
        starts=starts, limits=starts + lengths, deltas=tf.constant(1, tf.int64)
    )
    return tf.gather(values, places.rt_dense_values)
