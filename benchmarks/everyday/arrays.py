"""Pipelines over arrays and tables that are already in memory."""

from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf

from .registry import pipeline


def _digits(count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (count, 28, 28), np.uint8), rng.integers(0, 10, count)


def _normalize(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.cast(image, tf.float32) / 255, label


def _patients(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = {f"count_{i}": rng.integers(0, 200, count) for i in range(8)}
    columns |= {f"level_{i}": rng.normal(size=count) for i in range(3)}
    columns |= {f"kind_{i}": rng.choice(["low", "normal", "high"], count) for i in range(2)}
    return pd.DataFrame(columns | {"ill": rng.integers(0, 2, count)})


@pipeline
def numpy_pairs(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Load NumPy data."""
    return tf.data.Dataset.from_tensor_slices(_digits(120_000)).shuffle(100).batch(64)


@pipeline
def mnist(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Distributed training with Keras (the evaluation set)."""
    return tf.data.Dataset.from_tensor_slices(_digits(25_000)).map(_normalize).batch(64)


@pipeline
def mnist_cached(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Distributed training with Keras (the training set)."""
    digits = tf.data.Dataset.from_tensor_slices(_digits(15_000))
    return digits.map(_normalize).cache().shuffle(10_000).batch(64)


@pipeline
def dataframe(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Load a pandas DataFrame."""
    patients = _patients(45_000)
    ill = patients.pop("ill")
    return tf.data.Dataset.from_tensor_slices((dict(patients), ill)).batch(32)


@pipeline
def dict_of_columns(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Classify structured data using Keras preprocessing layers."""
    patients = _patients(40_000)
    ill = patients.pop("ill")
    columns = {name: patients[name].to_numpy().reshape(-1, 1) for name in patients}
    rows = tf.data.Dataset.from_tensor_slices((columns, ill))
    return rows.shuffle(len(patients)).batch(256).prefetch(256)


@pipeline
def zip_of_two(folder: Path) -> tf.data.Dataset:
    """TensorFlow guide: Build TensorFlow input pipelines (simple batching)."""
    rng = np.random.default_rng(0)
    features = tf.data.Dataset.from_tensor_slices(rng.random((120_000, 20), np.float32))
    targets = tf.data.Dataset.from_tensor_slices(rng.random(120_000, np.float32))
    return tf.data.Dataset.zip((features, targets)).batch(64)


@pipeline
def balanced_classes(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Classification on imbalanced data."""
    rng = np.random.default_rng(0)

    def endless(label: int, count: int) -> tf.data.Dataset:
        rows = rng.random((count, 29)), np.full(count, label)
        return tf.data.Dataset.from_tensor_slices(rows).shuffle(100_000).repeat()

    classes = [endless(1, 300), endless(0, 40_000)]
    mixed = tf.data.Dataset.sample_from_datasets(classes, weights=[0.5, 0.5])
    # take() stands for the original's steps_per_epoch.
    return mixed.batch(2048).prefetch(2).take(8)
