"""12-megapixel JPEG files: decode, resize, random crop, flip, scale."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks import dali, guide, hand, limits, pictures, queues
from benchmarks.workload import Workload, files, optimized, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 32, 8, 16
SIZE, CROP = 256, 224


def write(folder: Path) -> None:
    pictures.write_files(folder, EXAMPLES, 4000, 3000)


def _decode(jpeg: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(tf.io.decode_jpeg(jpeg, channels=3), [SIZE, SIZE])


def _load(jpeg: tf.Tensor) -> tf.Tensor:
    image = tf.image.random_crop(_decode(jpeg), [CROP, CROP, 3])
    return tf.image.random_flip_left_right(image) / 255.0


def by_queues(folder: Path) -> Iterator[Any]:
    paths, reader = files(folder, "*/*"), tf.compat.v1.WholeFileReader
    return queues.batches(paths, reader, lambda jpeg: [_load(jpeg)], BUFFER, BATCH_SIZE)


def by_guide(folder: Path) -> tf.data.Dataset:
    paths = guide.shuffled(files(folder, "*/*"))
    return guide.batches(paths, lambda path: _load(tf.io.read_file(path)), BUFFER, BATCH_SIZE)


def _scaled(path: tf.Tensor) -> tf.Tensor:
    return _decode(tf.io.read_file(path)) / 255.0


def by_hand(folder: Path) -> tf.data.Dataset:
    paths = guide.shuffled(files(folder, "*/*")).repeat()
    images = paths.map(lambda path: hand.crop_and_flip(_scaled(path), CROP), hand.CORES)
    return hand.tuned(images.batch(BATCH_SIZE, drop_remainder=True))


def by_hand_cached(folder: Path) -> tf.data.Dataset:
    paths = tf.data.Dataset.from_tensor_slices(files(folder, "*/*"))
    images = paths.map(_scaled, hand.CORES).cache().shuffle(EXAMPLES).repeat()
    images = images.map(lambda image: hand.crop_and_flip(image, CROP), hand.CORES)
    return hand.tuned(images.batch(BATCH_SIZE, drop_remainder=True))


def by_dali(folder: Path) -> Iterator[Any]:
    def define(fn: Any) -> tuple[Any]:
        jpeg, _ = fn.readers.file(files=files(folder, "*/*"), shuffle_after_epoch=True)
        # TensorFlow does not antialias either.
        pixels = fn.resize(fn.decoders.image(jpeg), size=(SIZE, SIZE), antialias=False)
        return (dali.scale(pixels, mirror=fn.random.coin_flip(), **dali.random_window(CROP)),)

    return dali.batches(define, BATCH_SIZE)


def _encoded(folder: Path) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(files(folder, "*/*")).map(tf.io.read_file)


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
        **limits.variants(by_guide, _encoded, tf.io.decode_jpeg, EXAMPLES // BATCH_SIZE),
        "tfpipe-approximate": optimized(by_guide, memory_budget=0, approximate=True),
    },
)
