"""JPEG files on storage that takes 20 ms for each open. The latency is simulated."""

from pathlib import Path

import tensorflow as tf

from benchmarks import guide, pictures, slow_opens
from benchmarks.workload import Workload, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 192, 32, 64


def write(folder: Path) -> None:
    pictures.write_files(folder, EXAMPLES, 500, 375)


def _load(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    image = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), channels=3), [128, 128])
    return tf.image.random_flip_left_right(image) / 255.0, label


def by_guide(folder: Path) -> tf.data.Dataset:
    return guide.batches(guide.shuffled(pictures.labelled_files(folder)), _load, BUFFER, BATCH_SIZE)


WORKLOAD = Workload(
    EXAMPLES,
    BATCH_SIZE,
    write,
    {"guide": by_guide, **tfpipe_variants(by_guide)},
    set_up=lambda _: slow_opens.check(),
)
