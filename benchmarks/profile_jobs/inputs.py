"""The examples that the jobs train on: 32x32 colour images in ten classes."""

import numpy as np
import tensorflow as tf
from harness import FLAGS

Example = tuple[tf.Tensor, tf.Tensor]

BATCH_SIZE = 32
SHAPE = (32, 32, 3)


def arrays(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.random((count, *SHAPE), np.float32), rng.integers(0, 10, count)


def in_memory(batches: int) -> tf.data.Dataset:
    examples = tf.data.Dataset.from_tensor_slices(arrays(batches * BATCH_SIZE))
    return examples.batch(BATCH_SIZE).cache()


def decode_photo(record: tf.Tensor) -> Example:
    features = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    example = tf.io.parse_single_example(record, features)
    image = tf.io.decode_jpeg(example["image"], channels=3)
    return tf.image.resize(image, SHAPE[:2]) / 255.0, example["label"]


def decode_raw(records: tf.Tensor) -> Example:
    """Each record of the batch starts with a byte for its label, and then its pixels."""
    values = tf.io.decode_raw(tf.strings.substr(records, 0, 1 + 32 * 32 * 3), tf.uint8)
    images = tf.reshape(tf.cast(values[:, 1:], tf.float32) / 255.0, [-1, *SHAPE])
    return images, tf.cast(values[:, 0], tf.int64)


def equalize(image: np.ndarray, passes: int) -> np.ndarray:
    """Smooths an image's values one by one, as code that was never vectorized does."""
    values = image.ravel().tolist()
    for _ in range(passes):
        for i in range(1, len(values)):
            values[i] = 0.9 * values[i] + 0.1 * values[i - 1]
    return np.array(values, np.float32).reshape(image.shape)


def optimized_if_fixed(dataset: tf.data.Dataset) -> tf.data.Dataset:
    if not FLAGS.fixed:
        return dataset
    import tfpipe

    return tfpipe.optimize(dataset)


def without_tuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """As is done to bound a job's memory. It also removes the prefetch that tf.data would add."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def constant_if_asked(dataset: tf.data.Dataset) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensors(next(iter(dataset))).repeat() if FLAGS.constant else dataset
