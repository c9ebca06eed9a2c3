"""Writes the jobs' data. What is under slow/ takes 20 ms to open, through slow_opens.c."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks import pictures

_EXAMPLE_BYTES = 1 + 32 * 32 * 3


def write(folder: Path) -> None:
    (folder / "photos").mkdir()
    pictures.write_records(folder / "photos", 1024, 640, 480)
    _write_raw(folder / "slow/half_batches", shards=64, examples=16)
    _write_raw(folder / "slow/batches", shards=32, examples=32)
    _write_raw(folder / "slow/long", shards=8, examples=6 * 32)
    _write_raw(folder / "repacked", shards=4, examples=128)
    _write_raw(folder / "gzip", shards=4, examples=128, size=128_000, compression="GZIP")


def _write_raw(
    folder: Path, shards: int, examples: int, size: int = _EXAMPLE_BYTES, compression: str = ""
) -> None:
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for shard in range(shards):
        with tf.io.TFRecordWriter(str(folder / f"{shard:02}.tfrecord"), compression) as writer:
            for _ in range(examples):
                values = rng.integers(0, 128, size, np.uint8)
                values[0] %= 10  # the label
                writer.write(values.tobytes())
