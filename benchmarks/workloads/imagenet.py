"""Medium JPEGs in TFRecords: decode, random crop, flip, cast, scale."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks import dali, guide, hand, limits, pictures, queues
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 1024, 64, 256
CROP = 224
MARGIN = 2  # colour is interpolated from neighbours, so a tighter window decodes differently


def write(folder: Path) -> None:
    pictures.write_records(folder, EXAMPLES, 500, 375)
    dali.write_indexes(folder)


def _decode(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    features = tf.io.parse_single_example(record, pictures.RECORD)
    return tf.io.decode_jpeg(features["image"], channels=3), features["label"]


def _load(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    image, label = _decode(record)
    image = tf.image.random_crop(image, [CROP, CROP, 3])
    image = tf.image.random_flip_left_right(image)
    return tf.cast(image, tf.float32) / 255.0, label


def by_queues(folder: Path) -> Iterator[Any]:
    reader = tf.compat.v1.TFRecordReader
    return queues.batches(files(folder, "*.tfrecord"), reader, _load, BUFFER, BATCH_SIZE)


def by_guide(folder: Path) -> tf.data.Dataset:
    records = guide.records(files(folder, "*.tfrecord"), tf.data.TFRecordDataset)
    return guide.batches(records, _load, BUFFER, BATCH_SIZE)


def _decode_crop(jpeg: tf.Tensor) -> tf.Tensor:
    shape = tf.io.extract_jpeg_shape(jpeg)[:2]
    corner = hand.corner(shape, CROP)
    start, end = tf.maximum(corner - MARGIN, 0), tf.minimum(corner + CROP + MARGIN, shape)
    image = tf.io.decode_and_crop_jpeg(jpeg, tf.concat([start, end - start], 0), channels=3)
    top, left = tf.unstack(corner - start)
    return tf.image.random_flip_left_right(hand.window(image, top, left, CROP))


def by_hand(folder: Path) -> tf.data.Dataset:
    def load(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = tf.io.parse_example(records, pictures.RECORD)
        pixels = tf.map_fn(_decode_crop, features["image"], fn_output_signature=tf.uint8)
        return hand.widen(pixels, features["label"])

    paths = files(folder, "*.tfrecord")
    records = hand.record_batches(paths, tf.data.TFRecordDataset, BUFFER, BATCH_SIZE)
    return hand.tuned(records.map(load, hand.CORES))


def by_hand_cached(folder: Path) -> tf.data.Dataset:
    # One example at a time, because a batch of whole images would be copied only to be cropped.
    def augment(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return hand.widen(hand.crop_and_flip(image, CROP), label)

    decoded = tf.data.TFRecordDataset(files(folder, "*.tfrecord")).map(_decode, hand.CORES)
    examples = decoded.cache().shuffle(EXAMPLES).repeat()
    return hand.tuned(examples.map(augment, hand.CORES).batch(BATCH_SIZE, drop_remainder=True))


def by_dali(folder: Path) -> Iterator[Any]:
    def define(fn: Any) -> tuple[Any, Any]:
        jpeg, label = dali.records(folder, BUFFER)
        pixels = fn.decoders.image_crop(jpeg, **dali.random_window(CROP))
        return dali.scale(pixels, mirror=fn.random.coin_flip()), label

    return dali.batches(define, BATCH_SIZE)


WORKLOAD = Workload(
    EXAMPLES,
    BATCH_SIZE,
    write,
    {
        "queues": by_queues,
        "guide": by_guide,
        "dali": by_dali,
        "hand": by_hand,
        "hand-cached": by_hand_cached,
        **tfpipe_variants(by_guide),
        **limits.variants(by_guide, pictures.encoded, tf.io.decode_jpeg, EXAMPLES // BATCH_SIZE),
    },
)
