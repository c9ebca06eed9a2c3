"""Crops, however they are written, and one that copies whole rows and not number by number."""

import tensorflow as tf


def is_image_crop(op: tf.Operation) -> bool:
    """Whether `op` slices an image and keeps all its channels."""
    if op.type != "Slice" or op.inputs[0].shape.rank != 3 or op.inputs[1].dtype != tf.int32:
        return False
    channels, size = op.inputs[0].shape.as_list()[2], tf.get_static_value(op.inputs[2])
    if not channels or size is None or min(size[:2]) <= 0:
        return False
    begin = tf.get_static_value(op.inputs[1], partial=True)
    return bool(size[2] == channels or (size[2] == -1 and begin is not None and begin[2] == 0))


def by_rows(image: tf.Tensor, begin: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """`tf.slice`, for a positive height and width. The image may not have its declared channels."""
    shape = tf.raw_ops.Shape(input=image)  # tf.shape would take the declared one on trust
    ones = tf.pad(shape[2:], [[1, 0]], constant_values=1)
    rows = tf.slice(tf.reshape(image, shape[:2] * ones), begin[:2] * ones, size[:2] * ones)
    pixels = tf.reshape(rows, tf.concat([size[:2], shape[2:]], 0))
    return tf.slice(pixels, begin * [0, 0, 1], size)  # which as a rule is all, and no copy


def size_of(crop: tf.Operation) -> tuple[int, int, int]:
    height, width, _ = tf.get_static_value(crop.inputs[2]).tolist()
    return height, width, crop.inputs[0].shape.as_list()[2]


def is_window(op: tf.Operation) -> bool:
    """Whether it slices a box out of an image, or out of a batch of that one image."""
    rank = op.inputs[0].shape.rank if op.inputs else None
    if op.type == "StridedSlice":
        masks = (op.get_attr(f"{name}_mask") for name in ("ellipsis", "new_axis", "shrink_axis"))
        steps = tf.get_static_value(op.inputs[3])
        return rank == 3 and not any(masks) and steps is not None and all(steps == 1)
    return op.type == "Slice" and rank in (3, 4)


def window(
    op: tf.Operation, bounds: list[tf.Tensor], shape: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Its begin and size as `tf.slice` takes them, given its other inputs and the image's shape."""
    first, second = (tf.saturate_cast(tensor, tf.int32) for tensor in bounds[:2])
    if op.type == "Slice":
        return (first, second) if op.inputs[0].shape.rank == 3 else (first[1:], second[1:])

    def placed(given: tf.Tensor, mask: str, otherwise: tf.Tensor | int) -> tf.Tensor:
        count = given.shape[0]
        is_open = [axis >= count or bool(op.get_attr(mask) >> axis & 1) for axis in range(3)]
        given = tf.pad(given, [[0, 3 - count]])
        return tf.where(
            is_open,
            otherwise,
            tf.clip_by_value(tf.where(given < 0, given + shape, given), 0, shape),
        )

    begin = placed(first, "begin_mask", 0)
    return begin, tf.maximum(placed(second, "end_mask", shape) - begin, 0)
