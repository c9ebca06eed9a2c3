"""Small JPEGs in TFRecords: decode, cast, scale."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks import dali, guide, hand, limits, pictures, queues
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 8192, 128, 2000
HEIGHT, WIDTH = 66, 200


def write(folder: Path, examples: int = EXAMPLES) -> None:
    pictures.write_records(folder, examples, WIDTH, HEIGHT)
    dali.write_indexes(folder)


def _decode(jpeg: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.io.decode_jpeg(jpeg, channels=3), [HEIGHT, WIDTH, 3])


def _load(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    features = tf.io.parse_single_example(record, pictures.RECORD)
    return tf.cast(_decode(features["image"]), tf.float32) / 255.0, features["label"]


def by_queues(folder: Path) -> Iterator[Any]:
    reader = tf.compat.v1.TFRecordReader
    return queues.batches(files(folder, "*.tfrecord"), reader, _load, BUFFER, BATCH_SIZE)


def by_guide(folder: Path) -> tf.data.Dataset:
    records = guide.records(files(folder, "*.tfrecord"), tf.data.TFRecordDataset)
    return guide.batches(records, _load, BUFFER, BATCH_SIZE)


def _decode_batch(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    features = tf.io.parse_example(records, pictures.RECORD)
    pixels = tf.map_fn(_decode, features["image"], fn_output_signature=tf.uint8)
    return pixels, features["label"]


def by_hand(folder: Path) -> tf.data.Dataset:
    paths = files(folder, "*.tfrecord")
    records = hand.record_batches(paths, tf.data.TFRecordDataset, BUFFER, BATCH_SIZE)
    return hand.tuned(records.map(lambda batch: hand.widen(*_decode_batch(batch)), hand.CORES))


def by_hand_cached(folder: Path) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(files(folder, "*.tfrecord")).batch(BATCH_SIZE)
    decoded = records.map(_decode_batch, hand.CORES)
    return hand.cached_batches(decoded, EXAMPLES, BATCH_SIZE, hand.widen)


def by_dali(folder: Path) -> Iterator[Any]:
    def define(fn: Any) -> tuple[Any, Any]:
        jpeg, label = dali.records(folder, BUFFER)
        return dali.scale(fn.decoders.image(jpeg)), label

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
