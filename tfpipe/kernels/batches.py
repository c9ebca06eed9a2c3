"""The tensors that kernels write into. In a loop over a batch, that is the batch itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline.effects import KERNEL_SCOPE

_RESULT_TYPES = {tf.bool, tf.uint8, tf.int32, tf.int64, tf.float32, tf.float64}  # of `Empty`
_LEAST_NUMBERS = 512  # in an example; fewer are as quick to copy


@dataclass(frozen=True)
class Row:
    batch: tf.Tensor
    place: tf.Tensor

    def filled(self, value: tf.Tensor) -> tf.Tensor:
        with tf.name_scope(KERNEL_SCOPE):
            batch = tf.raw_ops.InplaceUpdate(x=self.batch, i=self.place[None], v=value[None])
            # Nothing reads the result, so without an op that has state it would be pruned.
            return tf.raw_ops.Print(input=batch, data=[], first_n=0)


def can_be_result(tensor: tf.Tensor | tf.TensorSpec) -> bool:
    return tensor.dtype in _RESULT_TYPES


def can_be_row(spec: tf.TensorSpec) -> bool:
    return can_be_result(spec) and is_image(spec)


def is_image(spec: tf.TensorSpec) -> bool:
    """Of a fixed size."""
    return bool((spec.shape.num_elements() or 0) >= _LEAST_NUMBERS)


def empty(shape: tf.Tensor | Sequence[int], dtype: tf.DType) -> tf.Tensor:
    with tf.name_scope(KERNEL_SCOPE):
        return tf.raw_ops.Empty(shape=shape, dtype=dtype)


def loop(
    each: Callable[[tf.Tensor, Sequence[Row | None]], list[tf.Tensor]],
    count: tf.Tensor,
    specs: Sequence[tf.TensorSpec],
    threads: int,
) -> list[tf.Tensor]:
    """`each` is given a place, and the rows that it must fill. Its other results are stacked."""
    made = [empty([count, *s.shape], s.dtype) if can_be_row(s) else None for s in specs]

    def step(place: tf.Tensor) -> tuple[tf.Tensor, ...]:
        results = each(place, [None if batch is None else Row(batch, place) for batch in made])
        with tf.control_dependencies(results):
            others = (result for result, batch in zip(results, made, strict=True) if batch is None)
            return tf.identity(place), *others

    places, *stacked = tf.map_fn(
        graphs.not_autographed(step),
        tf.range(count),
        fn_output_signature=(tf.int32, *(spec for spec in specs if not can_be_row(spec))),
        parallel_iterations=threads,
    )
    with tf.control_dependencies([places]):
        return [stacked.pop(0) if batch is None else tf.identity(batch) for batch in made]
