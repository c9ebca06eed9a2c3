"""Pipelines that decode JPEG files."""

import os
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from .registry import once, pipeline

Pair = tuple[tf.Tensor, tf.Tensor]
CLASSES = ["common", "rare"]


def photos(folder: Path, count: int, size: tuple[int, int] = (320, 240)) -> Path:
    """A folder of JPEG files, one subfolder a class. A quarter of them are "rare"."""

    def write(root: Path) -> None:
        rng = np.random.default_rng(0)
        for index in range(count):
            label = root / CLASSES[index % 4 == 0]
            label.mkdir(parents=True, exist_ok=True)
            # Enlarged noise compresses about as well as a photograph.
            coarse = rng.integers(0, 256, (size[1] // 8, size[0] // 8, 3), np.uint8)
            picture = Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)
            picture.save(label / f"{index}.jpg", quality=85)

    return once(folder / "photos", write)


def _files(root: Path, *, shuffle: bool = True) -> tf.data.Dataset:
    return tf.data.Dataset.list_files(str(root / "*" / "*.jpg"), shuffle=shuffle)


def _load(path: tf.Tensor) -> Pair:
    label = tf.argmax(tf.strings.split(path, os.sep)[-2] == CLASSES)
    return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), (180, 180)), label


def _thumbnail(jpeg: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(
        tf.image.convert_image_dtype(tf.io.decode_jpeg(jpeg), tf.float32), (128, 128)
    )


@pipeline
def decode_and_resize(folder: Path) -> tf.data.Dataset:
    """TensorFlow guide: Build TensorFlow input pipelines (decoding image data), batched."""

    def load(path: tf.Tensor) -> Pair:
        return _thumbnail(tf.io.read_file(path)), tf.strings.split(path, os.sep)[-2]

    return _files(photos(folder, 650)).map(load).batch(32)


@pipeline
def interleaved_reads(folder: Path) -> tf.data.Dataset:
    """Common idiom: interleave used to read whole files side by side."""
    return (
        _files(photos(folder, 700))
        .interleave(
            lambda path: tf.data.Dataset.from_tensors(tf.io.read_file(path)),
            num_parallel_calls=tf.data.AUTOTUNE,
        )
        .map(_thumbnail, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(32)
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def cached_after_decoding(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Load and preprocess images (using tf.data for finer control)."""
    return (
        _files(photos(folder, 500), shuffle=False)
        .shuffle(500, reshuffle_each_iteration=False)
        .map(_load, num_parallel_calls=tf.data.AUTOTUNE)
        .cache()
        .shuffle(1000)
        .batch(32)
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def from_directory(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Load and preprocess images (the Keras utility, then Rescaling)."""
    rescale = keras.layers.Rescaling(1 / 255)
    batches = keras.utils.image_dataset_from_directory(
        photos(folder, 800), image_size=(180, 180), batch_size=32, seed=1, verbose=False
    )
    return batches.map(lambda images, labels: (rescale(images), labels))


@pipeline
def rejection_resampled(folder: Path) -> tf.data.Dataset:
    """TensorFlow guide: Build TensorFlow input pipelines (rejection resampling), on images."""
    return (
        _files(photos(folder, 300))
        .map(_load)
        .rejection_resample(lambda _, label: label, [0.5, 0.5], initial_dist=[0.75, 0.25])
        .batch(10)
        .map(lambda _, examples: examples)
    )


@pipeline
def pairs(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: pix2pix."""

    def load(path: tf.Tensor) -> Pair:
        sheet = tf.io.decode_jpeg(tf.io.read_file(path))
        middle = tf.shape(sheet)[1] // 2
        halves = [tf.cast(half, tf.float32) for half in (sheet[:, middle:], sheet[:, :middle])]
        enlarged = tf.stack([tf.image.resize(half, (286, 286), "nearest") for half in halves])
        cropped = tf.image.random_crop(enlarged, (2, 256, 256, 3))
        sketch, photo = cropped[0], cropped[1]
        if tf.random.uniform(()) < 0.5:
            sketch, photo = tf.image.flip_left_right(sketch), tf.image.flip_left_right(photo)
        return sketch / 127.5 - 1, photo / 127.5 - 1

    sheets = _files(photos(folder, 110, (512, 256)))
    return sheets.map(load, num_parallel_calls=tf.data.AUTOTUNE).shuffle(400).batch(1)
