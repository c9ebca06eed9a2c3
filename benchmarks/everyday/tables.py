"""Pipelines over tabular records in TFRecord and CSV files."""

from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from .registry import once, pipeline

Features = dict[str, tf.Tensor]


def _records(
    folder: Path, count: int, make: Callable[[np.random.Generator], bytes]
) -> tf.data.Dataset:
    def write(path: Path) -> None:
        rng = np.random.default_rng(0)
        # Building protos in Python is slow, so a pool of them is drawn from.
        pool = [make(rng) for _ in range(500)]
        with tf.io.TFRecordWriter(str(path)) as writer:
            for index in rng.integers(0, len(pool), count):
                writer.write(pool[index])

    return tf.data.TFRecordDataset(str(once(folder / "rows.tfrecord", write)))


def _basket(rng: np.random.Generator) -> bytes:
    example = tf.train.Example()
    features = example.features.feature
    features["user"].int64_list.value.append(rng.integers(10_000))
    features["items"].int64_list.value.extend(rng.integers(0, 5000, rng.integers(1, 30)))
    features["tags"].bytes_list.value.extend(
        b"tag%d" % tag for tag in rng.integers(0, 99, rng.integers(1, 6))
    )
    return example.SerializeToString()


def _passengers(count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = {f"amount_{i}": rng.uniform(0, 90, count).round(2) for i in range(4)}
    columns |= {f"kind_{i}": rng.choice(list("abcdefgh"), count) for i in range(5)}
    return pd.DataFrame(columns | {"label": rng.integers(0, 2, count)})


@pipeline
def wide_records(folder: Path) -> tf.data.Dataset:
    """GitHub: FrankWork/tf-tutorials, tf_records/dataset.py, widened to 300 features."""
    names = [f"feature_{i}" for i in range(300)]
    schema = {name: tf.io.FixedLenFeature((), tf.float32) for name in names}

    def make(rng: np.random.Generator) -> bytes:
        example = tf.train.Example()
        for name in names:
            example.features.feature[name].float_list.value.append(rng.random())
        return example.SerializeToString()

    records = _records(folder, 1_400, make)
    return records.map(lambda record: tf.io.parse_single_example(record, schema)).batch(128)


@pipeline
def sparse_features(folder: Path) -> tf.data.Dataset:
    """GitHub: google/youtube-8m, readers.py (batch, parse, indicator), moved to tf.data."""
    schema = {
        "user": tf.io.FixedLenFeature((), tf.int64),
        "items": tf.io.VarLenFeature(tf.int64),
        "tags": tf.io.VarLenFeature(tf.string),
    }

    def parse(records: tf.Tensor) -> tuple[Features, tf.Tensor]:
        features = tf.io.parse_example(records, schema)
        bought = tf.sparse.to_indicator(features.pop("items"), 5000)
        return features, bought

    return _records(folder, 100_000, _basket).batch(1024).map(parse)


@pipeline
def ragged_features(folder: Path) -> tf.data.Dataset:
    """Common idiom: RaggedFeature parsed a record at a time, then batched."""
    schema = {
        "user": tf.io.FixedLenFeature((), tf.int64),
        "items": tf.io.RaggedFeature(tf.int64),
        "tags": tf.io.RaggedFeature(tf.string),
    }
    records = _records(folder, 5_500, _basket)
    return records.map(lambda record: tf.io.parse_single_example(record, schema)).ragged_batch(64)


@pipeline
def sequence_examples(folder: Path) -> tf.data.Dataset:
    """GitHub: nosuggest/deep_learning, YoutubeNetwork's read_tfrecords.py."""
    context = {name: tf.io.FixedLenFeature((), tf.int64) for name in ("user", "age", "next")}
    lists = {
        name: tf.io.FixedLenSequenceFeature((), tf.int64) for name in ("seen", "skipped", "liked")
    }

    def make(rng: np.random.Generator) -> bytes:
        example = tf.train.SequenceExample()
        for name in context:
            example.context.feature[name].int64_list.value.append(rng.integers(1000))
        for name in lists:
            steps = example.feature_lists.feature_list[name].feature
            for video in rng.integers(0, 50_000, rng.integers(5, 40)):
                steps.add().int64_list.value.append(video)
        return example.SerializeToString()

    def parse(record: tf.Tensor) -> tuple[Features, Features]:
        return tf.io.parse_single_sequence_example(record, context, lists)

    return _records(folder, 8_000, make).map(parse).padded_batch(64)


@pipeline
def csv_dataset(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Load CSV data (make_csv_dataset)."""
    table = once(folder / "rows.csv", lambda path: _passengers(32_000).to_csv(path, index=False))
    return tf.data.experimental.make_csv_dataset(
        str(table), batch_size=256, label_name="label", num_epochs=1
    )


@pipeline
def click_logs(folder: Path) -> tf.data.Dataset:
    """GitHub: tensorflow/models, the Criteo reader, with its offline log and hashing moved in."""

    def write(path: Path) -> None:
        rng = np.random.default_rng(0)
        words = np.array([f"{word:08x}" for word in rng.integers(0, 2**32, 5000)], object)
        clicks = rng.integers(0, 2, (5000, 1))
        rows = np.hstack([clicks, rng.integers(0, 999, (5000, 13)), rng.choice(words, (5000, 26))])
        lines = ["\t".join(map(str, row)) + "\n" for row in rows]
        path.write_text("".join(lines[index] for index in rng.integers(0, 5000, 90_000)))

    def parse(lines: tf.Tensor) -> tuple[Features, tf.Tensor]:
        clicked, *fields = tf.io.decode_csv(lines, [0.0] * 14 + [""] * 26, field_delim="\t")
        features = {"numbers": tf.math.log1p(tf.stack(fields[:13], axis=1))}
        for index, words in enumerate(fields[13:]):
            features[f"category_{index}"] = tf.strings.to_hash_bucket_fast(words, 100_000)
        return features, clicked

    files = tf.data.Dataset.list_files(str(once(folder / "clicks.tsv", write)), shuffle=False)

    def read_shard(index: tf.Tensor) -> tf.data.Dataset:
        lines = tf.data.TextLineDataset(files.shard(1, index)).batch(1024, drop_remainder=True)
        return lines.map(parse, num_parallel_calls=tf.data.AUTOTUNE)

    shards = tf.data.Dataset.range(1)
    batches = shards.interleave(read_shard, cycle_length=10, num_parallel_calls=tf.data.AUTOTUNE)
    return batches.prefetch(tf.data.AUTOTUNE)


@pipeline
def lookups(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Load CSV data (decode_csv), followed by StringLookup layers."""
    table = once(folder / "rows.csv", lambda path: _passengers(3_500).to_csv(path, index=False))
    encoders = [keras.layers.StringLookup(vocabulary=list("abcdefgh")) for _ in range(5)]

    def encode(*fields: tf.Tensor) -> tuple[Features, tf.Tensor]:
        kinds = [encoder(kind) for encoder, kind in zip(encoders, fields[4:9], strict=True)]
        return {"amounts": tf.stack(fields[:4]), "kinds": tf.stack(kinds)}, fields[9]

    lines = tf.data.TextLineDataset(str(table)).skip(1)
    rows = lines.map(lambda line: tf.io.decode_csv(line, [0.0] * 4 + [""] * 5 + [0]))
    return rows.map(encode).batch(32)
