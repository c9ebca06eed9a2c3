"""Writes the benchmarks' images, as files or records."""

import io
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from examples.pictures import picture

SHARDS = 4


def jpegs(count: int, width: int, height: int) -> Iterator[bytes]:
    rng = random.Random(0)
    for _ in range(count):
        jpeg = io.BytesIO()
        picture(width, height, rng).save(jpeg, "JPEG", quality=90)
        yield jpeg.getvalue()


def write_files(folder: Path, count: int, width: int, height: int, classes: int = 2) -> None:
    """As CLASS/NUMBER.jpg."""
    for label in range(classes):
        (folder / str(label)).mkdir()
    for i, jpeg in enumerate(jpegs(count, width, height)):
        (folder / f"{i % classes}/{i}.jpg").write_bytes(jpeg)


def labelled_files(folder: Path) -> tuple[list[str], np.ndarray]:
    paths = sorted(map(str, folder.glob("*/*.jpg")))
    return paths, np.array([int(path.rsplit("/", 2)[1]) for path in paths])


RECORD = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def write_records(folder: Path, count: int, width: int, height: int) -> None:
    images = jpegs(count, width, height)
    for shard in range(SHARDS):
        with tf.io.TFRecordWriter(str(folder / f"{shard}.tfrecord")) as writer:
            for i in range(count // SHARDS):
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(next(images))
                example.features.feature["label"].int64_list.value.append(i % 10)
                writer.write(example.SerializeToString())


def encoded(folder: Path) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(sorted(map(str, folder.glob("*.tfrecord"))))
    return records.map(lambda record: tf.io.parse_single_example(record, RECORD)["image"])
