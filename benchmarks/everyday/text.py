"""Pipelines that turn text into word ids."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from .registry import once, pipeline

WORDS = [f"word{i}" for i in range(5000)]
Pair = tuple[tf.Tensor, tf.Tensor]


def _sentences(count: int, longest: int) -> list[str]:
    rng = np.random.default_rng(0)
    ranks = (rng.zipf(1.2, rng.integers(3, longest)) % len(WORDS) for _ in range(count))
    return [" ".join(WORDS[rank] for rank in row).capitalize() + "." for row in ranks]


def _lines(folder: Path, count: int, longest: int) -> tf.data.Dataset:
    corpus = once(
        folder / "corpus.txt", lambda path: path.write_text("\n".join(_sentences(count, longest)))
    )
    return tf.data.TextLineDataset(str(corpus))


def _word_ids() -> tf.lookup.StaticVocabularyTable:
    ids = tf.range(len(WORDS), dtype=tf.int64)
    return tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(WORDS, ids), 1)


def _vectorizer(length: int) -> keras.layers.TextVectorization:
    return keras.layers.TextVectorization(vocabulary=WORDS, output_sequence_length=length)


@pipeline
def split_and_look_up(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Load text (the Iliad's translators), split at spaces."""
    table = _word_ids()
    return (
        _lines(folder, 4_000, 20)
        .map(lambda line: (line, tf.constant(0, tf.int64)))
        .map(lambda line, label: (table.lookup(tf.strings.split(tf.strings.lower(line))), label))
        .skip(500)
        .shuffle(50_000)
        .padded_batch(64)
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def vectorize_before_batch(folder: Path) -> tf.data.Dataset:
    """Common idiom: TextVectorization mapped over single lines."""
    return (
        _lines(folder, 3_000, 40)
        .map(_vectorizer(40))
        .shuffle(1000)
        .batch(32)
        .prefetch(tf.data.AUTOTUNE)
    )


@pipeline
def vectorize_after_batch(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Load text (the IMDB reviews), from memory."""
    vectorize = _vectorizer(250)
    reviews = tf.data.Dataset.from_tensor_slices((_sentences(14_000, 250), np.arange(14_000) % 2))
    batches = reviews.batch(32).map(lambda texts, labels: (vectorize(texts), labels))
    return batches.cache().prefetch(tf.data.AUTOTUNE)


@pipeline
def from_directory(folder: Path) -> tf.data.Dataset:
    """TensorFlow tutorial: Basic text classification."""

    def write(root: Path) -> None:
        for index, review in enumerate(_sentences(6_000, 300)):
            label = root / ("good" if index % 2 else "bad")
            label.mkdir(parents=True, exist_ok=True)
            (label / f"{index}.txt").write_text(review)

    vectorize = _vectorizer(250)
    reviews = keras.utils.text_dataset_from_directory(
        once(folder / "reviews", write), batch_size=32, seed=1, verbose=False
    )
    batches = reviews.map(lambda texts, labels: (vectorize(texts[:, None]), labels))
    return batches.cache().prefetch(tf.data.AUTOTUNE)


@pipeline
def bucketed_translation(folder: Path) -> tf.data.Dataset:
    """GitHub: tensorflow/nmt, iterator_utils.py, with bucket_by_sequence_length as its buckets."""
    table = _word_ids()
    start, end = tf.constant([1], tf.int64), tf.constant([2], tf.int64)

    def split(source: tf.Tensor, target: tf.Tensor) -> Pair:
        return tf.strings.split(source), tf.strings.split(target)

    lines = _lines(folder, 2_500, 50)
    pairs = tf.data.Dataset.zip((lines, lines.skip(1))).shuffle(64_000)
    pairs = pairs.map(split, num_parallel_calls=4).prefetch(64_000)
    pairs = pairs.filter(lambda source, target: (tf.size(source) > 0) & (tf.size(target) > 0))
    for step in (
        lambda source, target: (table.lookup(source), table.lookup(target)),
        lambda source, target: (source, tf.concat([start, target], 0), tf.concat([target, end], 0)),
        lambda source, given, wanted: (source, given, wanted, tf.size(source), tf.size(given)),
    ):
        pairs = pairs.map(step, num_parallel_calls=4).prefetch(64_000)
    return pairs.bucket_by_sequence_length(
        lambda *parts: tf.maximum(parts[3], parts[4]), [10, 20, 30, 40], [64] * 5
    )


@pipeline
def word_stream(folder: Path) -> tf.data.Dataset:
    """Common idiom: lines flattened into one stream of words for a language model."""
    table = _word_ids()
    return (
        _lines(folder, 500, 40)
        .flat_map(lambda line: tf.data.Dataset.from_tensor_slices(tf.strings.split(line)))
        .map(lambda word: table.lookup(word))
        .batch(36, drop_remainder=True)
        .batch(20)
    )
