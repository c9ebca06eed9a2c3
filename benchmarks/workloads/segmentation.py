"""JPEGs with PNG masks: scale jitter, pad, crop, flip and colour, as DeepLab is trained."""

from pathlib import Path

import tensorflow as tf

from benchmarks import guide
from benchmarks.workload import Workload, files, tfpipe_variants
from benchmarks.workloads.masks import BATCH_SIZE, EXAMPLES, write

SIZE, IGNORED = 320, 255


def load(image_path: tf.Tensor, mask_path: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    image = tf.io.decode_jpeg(tf.io.read_file(image_path), channels=3)
    mask = tf.cast(tf.io.decode_png(tf.io.read_file(mask_path), channels=1), tf.int32)
    size = tf.cast(
        tf.cast(tf.shape(image)[:2], tf.float32) * tf.random.uniform([], 0.5, 2), tf.int32
    )
    image, mask = tf.image.resize(image, size) / 255, tf.image.resize(mask, size, "nearest")

    height, width = tf.maximum(size[0], SIZE), tf.maximum(size[1], SIZE)
    image = tf.image.pad_to_bounding_box(image, 0, 0, height, width)
    mask = tf.image.pad_to_bounding_box(mask - IGNORED, 0, 0, height, width) + IGNORED
    top, left = (tf.random.uniform([], 0, n - SIZE + 1, tf.int32) for n in (height, width))
    image = tf.image.crop_to_bounding_box(image, top, left, SIZE, SIZE)
    mask = tf.image.crop_to_bounding_box(mask, top, left, SIZE, SIZE)
    if tf.random.uniform([]) < 0.5:
        image, mask = tf.image.flip_left_right(image), tf.image.flip_left_right(mask)

    image = tf.image.random_brightness(image, 0.2)
    image = tf.image.random_contrast(image, 0.7, 1.3)
    image = tf.image.random_saturation(image, 0.7, 1.3)
    return tf.clip_by_value(image, 0, 1), mask


def by_guide(folder: Path) -> tf.data.Dataset:
    pairs = guide.shuffled((files(folder, "*.jpg"), files(folder, "*.png"))).repeat()
    return pairs.map(load, guide.AUTOTUNE).batch(BATCH_SIZE).prefetch(guide.AUTOTUNE)


WORKLOAD = Workload(EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide)})
