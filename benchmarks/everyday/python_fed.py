"""Pipelines whose elements pass through Python before a pure, costly map."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from .images import photos
from .registry import once, pipeline


@pipeline
def behind_generator(folder: Path) -> tf.data.Dataset:
    """Common idiom: from_generator yields paths and labels, and a map decodes them."""
    paths = sorted(photos(folder, 550).glob("*/*.jpg"))

    def examples() -> Iterator[tuple[str, int]]:
        for path in paths:
            yield str(path), int(path.parent.name == "rare")

    def load(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        image = tf.io.decode_jpeg(tf.io.read_file(path), 3)
        return tf.image.resize(image, (160, 160)) / 255, label

    signature = tf.TensorSpec((), tf.string), tf.TensorSpec((), tf.int32)
    labelled = tf.data.Dataset.from_generator(examples, output_signature=signature)
    return labelled.map(load).batch(32).prefetch(tf.data.AUTOTUNE)


@pipeline
def behind_py_function(folder: Path) -> tf.data.Dataset:
    """Common idiom: py_function loads .npy files, and a map makes spectrograms of them."""

    def write(root: Path) -> None:
        root.mkdir()
        rng = np.random.default_rng(0)
        for index in range(420):
            np.save(root / f"{index}.npy", rng.standard_normal(32_000, np.float32))

    def load(path: tf.Tensor) -> tf.Tensor:
        signal = tf.py_function(lambda name: np.load(name.numpy().decode()), [path], tf.float32)
        return tf.ensure_shape(signal, (32_000,))

    def log_spectrogram(signal: tf.Tensor) -> tf.Tensor:
        return tf.math.log(tf.abs(tf.signal.stft(signal, 512, 160)) + 1e-6)

    paths = sorted(map(str, once(folder / "signals", write).iterdir()))
    signals = tf.data.Dataset.from_tensor_slices(paths).map(load)
    return signals.map(log_spectrogram).batch(32).prefetch(tf.data.AUTOTUNE)
