"""The shape of pipeline that the tf.data performance guide advises."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

AUTOTUNE = tf.data.AUTOTUNE


def shuffled(items: Any) -> tf.data.Dataset:
    dataset = tf.data.Dataset.from_tensor_slices(items)
    return dataset.shuffle(len(dataset))


def records(paths: list[str], reader: Callable[..., tf.data.Dataset]) -> tf.data.Dataset:
    return shuffled(paths).interleave(reader, num_parallel_calls=AUTOTUNE)


def batches(
    source: tf.data.Dataset, load: Callable[..., Any], buffer: int, batch_size: int
) -> tf.data.Dataset:
    examples = source.map(load, num_parallel_calls=AUTOTUNE)
    return examples.shuffle(buffer).repeat().batch(batch_size).prefetch(AUTOTUNE)
