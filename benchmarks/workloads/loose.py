"""100,000 small JPEG files, from the page cache."""

from pathlib import Path

import tensorflow as tf

from benchmarks import guide, pictures
from benchmarks.workload import Workload, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 100_000, 100, 1000
SIZE = 32


def write(folder: Path) -> None:
    pictures.write_files(folder, EXAMPLES, SIZE, SIZE, classes=100)


def _load(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    image = tf.ensure_shape(tf.io.decode_jpeg(tf.io.read_file(path), channels=3), [SIZE, SIZE, 3])
    return tf.cast(tf.image.random_flip_left_right(image), tf.float32) / 255.0, label


def by_guide(folder: Path) -> tf.data.Dataset:
    return guide.batches(guide.shuffled(pictures.labelled_files(folder)), _load, BUFFER, BATCH_SIZE)


WORKLOAD = Workload(
    EXAMPLES,
    BATCH_SIZE,
    write,
    {"guide": by_guide, **tfpipe_variants(by_guide)},
    short_epoch=10_000,
)
