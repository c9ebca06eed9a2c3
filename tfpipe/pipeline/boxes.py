"""Tensors as one reference. To batch those copies nothing, and any shapes will do."""

from collections.abc import Sequence

import tensorflow as tf


def boxed(flat: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.raw_ops.OptionalFromValue(components=flat)


def unboxed(box: tf.Tensor, specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
    types = [spec.dtype for spec in specs]
    flat = tf.raw_ops.OptionalGetValue(
        optional=box, output_types=types, output_shapes=[None] * len(specs)
    )
    for tensor, spec in zip(flat, specs, strict=True):
        tensor.set_shape(spec.shape)  # the op would check it, and the original did not
    return list(flat)


def first_of(flat: Sequence[tf.Tensor], width: int, count: tf.Tensor) -> tf.Tensor:
    """A box for each of the first `count` elements, which have `width` tensors each."""
    every = [boxed(flat[start : start + width]) for start in range(0, len(flat), width)]
    return tf.raw_ops.GatherV2(params=tf.stack(every), indices=tf.range(count), axis=0)
