"""Labelled lines of made-up words: lower, strip punctuation, split, look up, pad."""

import itertools
import random
from pathlib import Path

import tensorflow as tf

from benchmarks import guide
from benchmarks.guide import AUTOTUNE
from benchmarks.workload import Workload, files, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 16384, 64, 2000
SHARDS, VOCABULARY = 4, 10_000
WORDS = ["".join(letters) for letters in itertools.product("aeinorst", repeat=5)]


def write(folder: Path) -> None:
    rng = random.Random(0)
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))

    def line(label: int) -> str:
        words = rng.choices(WORDS, cum_weights=zipf, k=rng.randint(5, 60))
        return f"{label}\t{' '.join(words).capitalize()}.\n"

    for shard in range(SHARDS):
        (folder / f"{shard}.txt").write_text(
            "".join(line(i % 2) for i in range(EXAMPLES // SHARDS))
        )


def by_guide(folder: Path) -> tf.data.Dataset:
    ids = tf.lookup.KeyValueTensorInitializer(WORDS[:VOCABULARY], tf.range(VOCABULARY) + 2)
    table = tf.lookup.StaticHashTable(ids, default_value=1)

    def load(line: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        label, text = tf.io.decode_csv(line, [[0], [""]], field_delim="\t")
        text = tf.strings.regex_replace(tf.strings.lower(text), "[[:punct:]]", "")
        return table.lookup(tf.strings.split(text)), label

    lines = guide.records(files(folder), tf.data.TextLineDataset)
    examples = lines.map(load, num_parallel_calls=AUTOTUNE)
    return examples.shuffle(BUFFER).repeat().padded_batch(BATCH_SIZE).prefetch(AUTOTUNE)


WORKLOAD = Workload(EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide)})
