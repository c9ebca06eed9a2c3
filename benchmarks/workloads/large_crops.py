"""12-megapixel JPEG files that are randomly cropped first, so only whole images can be cached."""

from pathlib import Path

import tensorflow as tf

from benchmarks import guide, pictures
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 48, 8, 16
BUDGET = 300_000_000  # of 1.7 GB once decoded


def write(folder: Path) -> None:
    pictures.write_files(folder, EXAMPLES, 4000, 3000)


def _load(path: tf.Tensor) -> tf.Tensor:
    image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
    image = tf.image.random_flip_left_right(tf.image.random_crop(image, [512, 512, 3]))
    return tf.cast(image, tf.float32) / 255.0


def by_guide(folder: Path) -> tf.data.Dataset:
    return guide.batches(guide.shuffled(files(folder, "*/*")), _load, BUFFER, BATCH_SIZE)


WORKLOAD = Workload(
    EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide, BUDGET)}
)
