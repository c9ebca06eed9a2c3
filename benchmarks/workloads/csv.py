"""Lines of 20 floats: decode_csv, stack."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks import guide, hand, limits, queues
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 65536, 256, 2000
COLUMNS, SHARDS = 20, 4


def write(folder: Path) -> None:
    shards = np.random.default_rng(0).normal(size=(SHARDS, EXAMPLES // SHARDS, COLUMNS))
    for i, rows in enumerate(shards):
        np.savetxt(folder / f"{i}.csv", rows, fmt="%.5f", delimiter=",")


def _load(line: tf.Tensor) -> tf.Tensor:
    return tf.stack(tf.io.decode_csv(line, [[0.0]] * COLUMNS))


def by_queues(folder: Path) -> Iterator[Any]:
    reader = tf.compat.v1.TextLineReader
    return queues.batches(files(folder), reader, lambda line: [_load(line)], BUFFER, BATCH_SIZE)


def by_guide(folder: Path) -> tf.data.Dataset:
    lines = guide.records(files(folder), tf.data.TextLineDataset)
    return guide.batches(lines, _load, BUFFER, BATCH_SIZE)


def _load_batch(lines: tf.Tensor) -> tf.Tensor:
    return tf.stack(tf.io.decode_csv(lines, [[0.0]] * COLUMNS), axis=1)


def by_hand(folder: Path) -> tf.data.Dataset:
    lines = hand.record_batches(files(folder), tf.data.TextLineDataset, BUFFER, BATCH_SIZE)
    return hand.tuned(lines.map(_load_batch, hand.CORES))


def by_hand_cached(folder: Path) -> tf.data.Dataset:
    lines = tf.data.TextLineDataset(files(folder)).batch(BATCH_SIZE)
    decoded = lines.map(lambda batch: (_load_batch(batch),), hand.CORES)
    return hand.cached_batches(decoded, EXAMPLES, BATCH_SIZE, lambda rows: rows)


def _encoded(folder: Path) -> tf.data.Dataset:
    return tf.data.TextLineDataset(files(folder)).batch(BATCH_SIZE)


WORKLOAD = Workload(
    EXAMPLES,
    BATCH_SIZE,
    write,
    {
        "queues": by_queues,
        "guide": by_guide,
        "hand": by_hand,
        "hand-cached": by_hand_cached,
        **tfpipe_variants(by_guide),
        **limits.variants(by_guide, _encoded, _load_batch, EXAMPLES // BATCH_SIZE),
    },
)
