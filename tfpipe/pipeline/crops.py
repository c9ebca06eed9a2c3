"""A crop that copies whole rows. TensorFlow's own copies an image number by number."""

import tensorflow as tf

_FAR_OUTSIDE = 2**26


def is_image_crop(op: tf.Operation) -> bool:
    """Whether `op` slices an image and keeps all its channels."""
    if op.type != "Slice" or op.inputs[0].shape.rank != 3 or op.inputs[1].dtype != tf.int32:
        return False
    channels, size = op.inputs[0].shape.as_list()[2], tf.get_static_value(op.inputs[2])
    if not channels or size is None or min(size[:2]) <= 0:
        return False
    begin = tf.get_static_value(op.inputs[1], partial=True)
    return bool(size[2] == channels or (size[2] == -1 and begin is not None and begin[2] == 0))


def by_rows(image: tf.Tensor, begin: tf.Tensor, size: tuple[int, int, int]) -> tf.Tensor:
    height, width, channels = size
    rows = tf.reshape(image, tf.shape(image)[:2] * [1, 0] + [0, -1])
    # Starting at another channel than the first must still be out of range.
    start = tf.reduce_sum(begin * [[1, 0, 0], [0, channels, _FAR_OUTSIDE]], axis=1)
    return tf.reshape(tf.slice(rows, start, [height, width * channels]), size)


def size_of(crop: tf.Operation) -> tuple[int, int, int]:
    height, width, _ = tf.get_static_value(crop.inputs[2]).tolist()
    return height, width, crop.inputs[0].shape.as_list()[2]
