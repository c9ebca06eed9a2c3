"""Pipelines that cut a long series into windows."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from .registry import pipeline


def _series(steps: int, channels: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((steps, channels), np.float32)


def _characters(count: int) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(np.random.default_rng(0).integers(0, 65, count))


@pipeline
def next_note(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Generate music with an RNN."""
    count, width = 5_000, 26

    def history_and_next(notes: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        last = notes[-1]
        target = {"pitch": last[0], "step": last[1], "duration": last[2]}
        return notes[:-1] / [128.0, 1.0, 1.0], target

    return (
        tf.data.Dataset.from_tensor_slices(_series(count, 3))
        .window(width, shift=1, drop_remainder=True)
        .flat_map(lambda notes: notes.batch(width, drop_remainder=True))
        .map(history_and_next, num_parallel_calls=tf.data.AUTOTUNE)
        .shuffle(count)
        .batch(64, drop_remainder=True)
        .cache()
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def sliding_characters(folder: Path) -> tf.data.Dataset:
    """GitHub: sonersteiner/20231009_LLM_webinar_EuroCC, prepare_dataset.py."""
    return (
        _characters(4_000)
        .window(101, shift=1, drop_remainder=True)
        .flat_map(lambda characters: characters.batch(101))
        .shuffle(100_000)
        .batch(32)
        .map(lambda texts: (texts[:, :-1], texts[:, 1:]))
        .prefetch(1)
    )


@pipeline
def window_and_zip(folder: Path) -> tf.data.Dataset:
    """Common idiom: windows of features and of targets, zipped inside flat_map."""
    series = _series(5_000, 8)

    def gather(features: tf.data.Dataset, targets: tf.data.Dataset) -> tf.data.Dataset:
        return tf.data.Dataset.zip((features.batch(24), targets.batch(24)))

    steps = tf.data.Dataset.from_tensor_slices((series[:, 1:], series[:, 0]))
    return steps.window(24, shift=1, drop_remainder=True).flat_map(gather).batch(32)


@pipeline
def keras_timeseries(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Time series forecasting."""
    days = keras.utils.timeseries_dataset_from_array(
        _series(6_500, 19), None, sequence_length=25, shuffle=True, batch_size=32
    )

    def inputs_and_temperature(hours: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return hours[:, :24, :], tf.stack([hours[:, 1:, :][:, :, 1]], axis=-1)

    return days.map(inputs_and_temperature)


@pipeline
def batch_twice(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Text generation with an RNN."""
    return (
        _characters(400_000)
        .batch(101, drop_remainder=True)
        .map(lambda text: (text[:-1], text[1:]))
        .shuffle(10_000)
        .batch(64, drop_remainder=True)
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def dense_forecast(folder: Path) -> tf.data.Dataset:
    """TensorFlow guide: Build TensorFlow input pipelines (time series windowing), batched."""
    steps = tf.data.Dataset.from_tensor_slices(_series(150_000, 4))
    spans = steps.batch(15, drop_remainder=True)
    return spans.map(lambda span: (span[:10], span[10:])).batch(32)
