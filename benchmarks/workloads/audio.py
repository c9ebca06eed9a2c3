"""One-second WAV files of noisy tones: decode, log-mel spectrogram, random time mask."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks import guide
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 2048, 64, 500
RATE, MASKED_FRAMES = 16000, 10


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for i in range(EXAMPLES):
        tone = np.sin(2 * np.pi * rng.uniform(100, 4000) * np.arange(RATE) / RATE)
        samples = (0.5 * tone + rng.normal(0, 0.05, RATE)).astype(np.float32)
        (folder / f"{i}.wav").write_bytes(tf.audio.encode_wav(samples[:, None], RATE).numpy())


def by_guide(folder: Path) -> tf.data.Dataset:
    to_mel = tf.signal.linear_to_mel_weight_matrix(64, 257, RATE, 80, 7600)

    def load(path: tf.Tensor) -> tf.Tensor:
        samples, _ = tf.audio.decode_wav(tf.io.read_file(path), 1, RATE)
        spectrum = tf.abs(tf.signal.stft(tf.squeeze(samples, -1), 400, 160))
        mel = tf.math.log(spectrum @ to_mel + 1e-6)
        start = tf.random.uniform([], 0, mel.shape[0] - MASKED_FRAMES, tf.int32)
        frames = tf.range(mel.shape[0])[:, None]
        return tf.where((frames >= start) & (frames < start + MASKED_FRAMES), 0.0, mel)

    return guide.batches(guide.shuffled(files(folder)), load, BUFFER, BATCH_SIZE)


WORKLOAD = Workload(EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide)})
