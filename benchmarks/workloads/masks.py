"""JPEGs with PNG masks, under one random crop and flip."""

import random
from pathlib import Path

import tensorflow as tf
from PIL import ImageFilter

from benchmarks import guide, pictures
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 512, 32, 128


def write(folder: Path) -> None:
    rng = random.Random(0)
    for i in range(EXAMPLES):
        image = pictures.picture(500, 375, rng)
        image.save(folder / f"{i}.jpg", quality=90)
        regions = image.convert("L").filter(ImageFilter.BoxBlur(8)).point(lambda level: level // 64)
        regions.save(folder / f"{i}.png")


def _load(image_path: tf.Tensor, mask_path: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    image = tf.io.decode_jpeg(tf.io.read_file(image_path), channels=3)
    mask = tf.io.decode_png(tf.io.read_file(mask_path), channels=1)
    both = tf.image.random_crop(tf.concat([image, mask], -1), [224, 224, 4])
    both = tf.image.random_flip_left_right(both)
    return tf.cast(both[..., :3], tf.float32) / 255.0, tf.cast(both[..., 3], tf.int32)


def by_guide(folder: Path) -> tf.data.Dataset:
    pairs = guide.shuffled((files(folder, "*.jpg"), files(folder, "*.png")))
    return guide.batches(pairs, _load, BUFFER, BATCH_SIZE)


WORKLOAD = Workload(EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide)})
