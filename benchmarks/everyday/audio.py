"""Pipelines that turn WAV files into spectrograms."""

import string
import wave
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from .registry import once, pipeline


def _clips(folder: Path, count: int, longest: int) -> Path:
    def write(root: Path) -> None:
        rng = np.random.default_rng(0)
        for index in range(count):
            label = root / f"command_{index % 8}"
            label.mkdir(parents=True, exist_ok=True)
            samples = rng.integers(-9000, 9000, rng.integers(longest * 3 // 4, longest), np.int16)
            with wave.open(str(label / f"{index}.wav"), "wb") as clip:
                clip.setparams((1, 2, 16_000, 0, "NONE", ""))
                clip.writeframes(samples.tobytes())

    return once(folder / "clips", write)


def _spectrogram(samples: tf.Tensor) -> tf.Tensor:
    return tf.abs(tf.signal.stft(samples, 255, 128))


@pipeline
def keywords(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Simple audio recognition."""
    clips = keras.utils.audio_dataset_from_directory(
        _clips(folder, 800, 16_000),
        batch_size=64,
        seed=1,
        output_sequence_length=16_000,
        verbose=False,
    )
    return (
        clips.map(lambda sounds, labels: (tf.squeeze(sounds, -1), labels), tf.data.AUTOTUNE)
        .map(lambda sounds, labels: (_spectrogram(sounds)[..., None], labels), tf.data.AUTOTUNE)
        .cache()
        .shuffle(10_000)
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def transcribed_speech(folder: Path) -> tf.data.Dataset:
    """keras.io: Automatic Speech Recognition using CTC."""
    longest = 64_000
    paths = sorted(map(str, _clips(folder, 256, longest).glob("*/*.wav")))
    alphabet = list(string.ascii_lowercase + " ")
    rng = np.random.default_rng(0)
    transcripts = ["".join(rng.choice(alphabet, 80)) for _ in paths]
    letter_ids = keras.layers.StringLookup(vocabulary=alphabet)

    def load(path: tf.Tensor, transcript: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        samples = tf.squeeze(tf.audio.decode_wav(tf.io.read_file(path)).audio, -1)
        padded = tf.concat([samples, tf.zeros(longest - tf.shape(samples))], 0)
        return _spectrogram(padded), letter_ids(tf.strings.unicode_split(transcript, "UTF-8"))

    clips = tf.data.Dataset.from_tensor_slices((paths, transcripts))
    return clips.map(load, tf.data.AUTOTUNE).batch(128).prefetch(tf.data.AUTOTUNE)
