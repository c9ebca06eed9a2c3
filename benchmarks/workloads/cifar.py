"""CIFAR-10's binary records: transpose, cast, random crop, flip, brightness, standardize."""

import functools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks import guide, hand, limits, pictures, queues
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 10240, 128, 2000
SIZE, CROP, BRIGHTNESS = 32, 24, 63
RECORD_BYTES, SHARDS = 3073, 4


def write(folder: Path) -> None:
    rng = random.Random(0)
    for shard in range(SHARDS):
        with open(folder / f"{shard}.bin", "wb") as file:
            for i in range(EXAMPLES // SHARDS):
                planes = np.asarray(pictures.picture(SIZE, SIZE, rng)).transpose(2, 0, 1)
                file.write(bytes([i % 10]) + planes.tobytes())


def _records(path: Any) -> tf.data.Dataset:
    return tf.data.FixedLengthRecordDataset(path, RECORD_BYTES)


def _load(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    data = tf.io.decode_raw(record, tf.uint8)
    image = tf.transpose(tf.reshape(data[1:], [3, SIZE, SIZE]), [1, 2, 0])
    image = tf.image.random_crop(tf.cast(image, tf.float32), [CROP, CROP, 3])
    image = tf.image.random_flip_left_right(image)
    image = tf.image.random_brightness(image, BRIGHTNESS)
    return tf.image.per_image_standardization(image), tf.cast(data[0], tf.int32)


def by_queues(folder: Path) -> Iterator[Any]:
    reader = functools.partial(tf.compat.v1.FixedLengthRecordReader, RECORD_BYTES)
    return queues.batches(files(folder), reader, _load, BUFFER, BATCH_SIZE)


def by_guide(folder: Path) -> tf.data.Dataset:
    return guide.batches(guide.records(files(folder), _records), _load, BUFFER, BATCH_SIZE)


def _decode_batch(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    data = tf.io.decode_raw(records, tf.uint8)
    pixels = tf.transpose(tf.reshape(data[:, 1:], [-1, 3, SIZE, SIZE]), [0, 2, 3, 1])
    return pixels, tf.cast(data[:, 0], tf.int32)


def _augment_batch(pixels: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Crops and flips by gathering, with one draw for each example."""
    rows, columns = tf.unstack(
        tf.random.uniform([2, BATCH_SIZE, 1], 0, SIZE - CROP + 1, tf.int32) + tf.range(CROP)
    )
    columns = tf.where(tf.random.uniform([BATCH_SIZE, 1]) < 0.5, columns[:, ::-1], columns)
    rows += SIZE * tf.range(BATCH_SIZE)[:, None]
    crops = tf.gather(tf.reshape(pixels, [-1, 3]), rows[:, :, None] * SIZE + columns[:, None, :])
    values = tf.cast(tf.reshape(crops, [BATCH_SIZE, -1]), tf.float32)
    values += tf.random.uniform([BATCH_SIZE, 1], -BRIGHTNESS, BRIGHTNESS)
    values -= tf.reduce_mean(values, 1, keepdims=True)
    variance = tf.reduce_mean(tf.square(values), 1, keepdims=True)
    values *= tf.math.rsqrt(tf.maximum(variance, 1 / (CROP * CROP * 3)))
    return tf.reshape(values, [BATCH_SIZE, CROP, CROP, 3]), labels


def by_hand(folder: Path) -> tf.data.Dataset:
    records = hand.record_batches(files(folder), _records, BUFFER, BATCH_SIZE)
    return hand.tuned(records.map(lambda batch: _augment_batch(*_decode_batch(batch)), hand.CORES))


def by_hand_cached(folder: Path) -> tf.data.Dataset:
    decoded = _records(files(folder)).batch(BATCH_SIZE).map(_decode_batch, hand.CORES)
    return hand.cached_batches(decoded, EXAMPLES, BATCH_SIZE, _augment_batch)


def _encoded(folder: Path) -> tf.data.Dataset:
    return _records(files(folder)).batch(BATCH_SIZE)


WORKLOAD = Workload(
    EXAMPLES,
    BATCH_SIZE,
    write,
    {
        "queues": by_queues,
        "guide": by_guide,
        "hand": by_hand,
        "hand-cached": by_hand_cached,
        **tfpipe_variants(by_guide),
        **limits.variants(by_guide, _encoded, _decode_batch, EXAMPLES // BATCH_SIZE),
    },
)
