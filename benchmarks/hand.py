"""The parts that the hand-tuned pipelines share."""

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from benchmarks.guide import shuffled

CORES = os.cpu_count() or 1


def record_batches(
    paths: list[str], reader: Callable[..., tf.data.Dataset], buffer: int, batch_size: int
) -> tf.data.Dataset:
    """Reads in one thread, and shuffles before anything is decoded."""
    records = shuffled(paths).interleave(reader, cycle_length=len(paths))
    return records.shuffle(buffer).repeat().batch(batch_size, drop_remainder=True)


def cached_batches(
    decoded: tf.data.Dataset, examples: int, batch_size: int, finish: Callable[..., Any]
) -> tf.data.Dataset:
    """Caches an epoch's batches as one element, and gathers from it in a new order each epoch."""

    def order(_: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.random.shuffle(tf.range(examples)), [-1, batch_size])

    def gather(rows: tf.Tensor, columns: tuple[tf.Tensor, ...]) -> Any:
        return finish(*(tf.gather(column, rows) for column in columns))

    rows = tf.data.Dataset.range(1).repeat().map(order).unbatch()
    whole = decoded.rebatch(examples, drop_remainder=True).cache().repeat()
    return tuned(tf.data.Dataset.zip(rows, whole).map(gather, CORES))


def tuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False  # it times every element at every stage
    return dataset.prefetch(2).with_options(options)


def widen(pixels: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.cast(pixels, tf.float32) * (1 / 255), labels


def window(image: tf.Tensor, top: tf.Tensor, left: tf.Tensor, size: int) -> tf.Tensor:
    """Slices in two dimensions, where TensorFlow copies whole rows."""
    rows = tf.reshape(image, [tf.shape(image)[0], -1])
    return tf.reshape(tf.slice(rows, [top, left * 3], [size, size * 3]), [size, size, 3])


def corner(shape: tf.Tensor, size: int) -> tf.Tensor:
    return tf.random.uniform([2], maxval=tf.int32.max, dtype=tf.int32) % (shape[:2] - size + 1)


def crop_and_flip(image: tf.Tensor, size: int) -> tf.Tensor:
    top, left = tf.unstack(corner(tf.shape(image), size))
    return tf.image.random_flip_left_right(window(image, top, left, size))
