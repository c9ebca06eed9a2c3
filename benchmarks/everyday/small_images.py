"""Pipelines that augment small images held in memory."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from .registry import pipeline

Labelled = tuple[tf.Tensor, tf.Tensor]


def _pictures(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (count, 32, 32, 3), np.uint8), rng.integers(0, 10, count)


@pipeline
def pad_crop_flip(folder: Path) -> tf.data.Dataset:
    """keras.io: SimSiam (the labelled set), with CIFAR's usual padding and normalization."""

    def augment(image: tf.Tensor, label: tf.Tensor) -> Labelled:
        padded = tf.image.resize_with_crop_or_pad(image, 40, 40)
        image = tf.image.random_flip_left_right(tf.image.random_crop(padded, (32, 32, 3)))
        return (tf.cast(image, tf.float32) / 255 - [0.49, 0.48, 0.45]) / [0.25, 0.24, 0.26], label

    return (
        tf.data.Dataset.from_tensor_slices(_pictures(5_000))
        .shuffle(1024)
        .map(augment, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(128)
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def seeded_from_counter(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Data augmentation (stateless draws), with a flip added."""

    def augment(example: Labelled, seed: tuple[tf.Tensor, tf.Tensor]) -> Labelled:
        image, label = example
        flip_seed, light_seed = tf.unstack(tf.random.split(seed, 2))
        image = tf.image.resize(tf.cast(image, tf.float32), (32, 32)) / 255
        image = tf.image.resize_with_crop_or_pad(image, 38, 38)
        image = tf.image.stateless_random_crop(image, (32, 32, 3), seed)
        image = tf.image.stateless_random_flip_left_right(image, flip_seed)
        image = tf.image.stateless_random_brightness(image, 0.5, light_seed)
        return tf.clip_by_value(image, 0, 1), label

    pictures = tf.data.Dataset.from_tensor_slices(_pictures(3_200))
    position = tf.data.Dataset.counter()
    return (
        tf.data.Dataset.zip((pictures, (position, position)))
        .shuffle(1000)
        .map(augment, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(32)
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def colour_jitter(folder: Path) -> tf.data.Dataset:
    """keras.io: Self-supervised contrastive learning with SimSiam."""
    images, _ = _pictures(1_800)

    def distort(image: tf.Tensor) -> tf.Tensor:
        image = tf.image.random_crop(tf.image.random_flip_left_right(image), (32, 32, 3))
        if tf.random.uniform(()) < 0.8:
            image = tf.image.random_contrast(tf.image.random_brightness(image, 0.3), 0.7, 1.3)
            image = tf.image.random_hue(tf.image.random_saturation(image, 0.7, 1.3), 0.02)
            image = tf.clip_by_value(image, 0, 255)
        if tf.random.uniform(()) < 0.2:
            image = tf.tile(tf.image.rgb_to_grayscale(image), (1, 1, 3))
        return image

    def view() -> tf.data.Dataset:
        # One shuffle seed keeps the two views of a picture side by side.
        shuffled = tf.data.Dataset.from_tensor_slices(images).shuffle(1024, seed=1)
        distorted = shuffled.map(distort, num_parallel_calls=tf.data.AUTOTUNE)
        return distorted.batch(128).prefetch(tf.data.AUTOTUNE)

    return tf.data.Dataset.zip((view(), view()))


@pipeline
def mixup(folder: Path) -> tf.data.Dataset:
    """keras.io: MixUp augmentation for image classification."""
    rng = np.random.default_rng(0)
    images = rng.random((24_000, 28, 28, 1), np.float32)
    labels = np.eye(10, dtype=np.float32)[rng.integers(0, 10, len(images))]

    def blend(first: Labelled, second: Labelled) -> Labelled:
        left, right = (tf.random.gamma(tf.shape(first[0])[:1], 0.2) for _ in range(2))
        share = left / (left + right)
        of_image, of_label = tf.reshape(share, (-1, 1, 1, 1)), tf.reshape(share, (-1, 1))
        return (
            of_image * first[0] + (1 - of_image) * second[0],
            of_label * first[1] + (1 - of_label) * second[1],
        )

    def batches() -> tf.data.Dataset:
        return tf.data.Dataset.from_tensor_slices((images, labels)).shuffle(6400).batch(64)

    pairs = tf.data.Dataset.zip((batches(), batches()))
    return pairs.map(blend, num_parallel_calls=tf.data.AUTOTUNE)
