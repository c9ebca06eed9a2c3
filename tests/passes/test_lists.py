"""Words, sparse features and sequences: lists of varying length, made for a batch at once."""

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, plan

Dataset = tf.data.Dataset
LINES = ["a b c", "", "  B  a ", "c", "d a b c d e f", " ", "b, c", "é a", "a a"] * 40


def _table():
    words = tf.lookup.KeyValueTensorInitializer(list("abc"), np.arange(3) + 5)
    return tf.lookup.StaticVocabularyTable(words, 2)


def _hashed(words):
    return tf.strings.to_hash_bucket_fast(words, 9)


def _marked(line):
    words = tf.strings.split(line)
    return tf.concat([["<"], words[:4], words[-1:]], 0), tf.size(words), line


def _padded(line):
    numbers = _hashed(tf.strings.split(line, " "))[1:]
    return tf.pad(
        numbers * tf.size(numbers, tf.int64), [[1, 9 - tf.size(numbers)]], constant_values=3
    )


def _lines():
    return Dataset.from_tensor_slices(LINES)


def _buckets(dataset):
    return dataset.bucket_by_sequence_length(lambda words, *_: tf.size(words), [3, 5], [7, 5, 4])


TEXT = {
    "padded": ("vectorize", lambda: _lines().map(_marked).shuffle(9, 1).padded_batch(7)),
    "padded to a length": ("vectorize", lambda: _lines().map(_marked).padded_batch(7, ([8], [], []), ("-", 0, ""))),
    "ragged": ("vectorize", lambda: _lines().map(_marked).shuffle(9, 1).ragged_batch(7)),
    "ragged, and taken apart": ("vectorize", lambda: _lines().map(_marked).ragged_batch(7, True, tf.int32).unbatch()),
    "equally long": ("vectorize", lambda: _lines().map(_padded).batch(7)),
    "the old split": ("vectorize", lambda: _lines().map(lambda s: tf.compat.v1.string_split([s]).values).padded_batch(7)),
    "filtered": ("chunks", lambda: _lines().map(_marked).prefetch(3).filter(lambda w, n, s: n > 1).map(lambda w, n, s: (_hashed(w), s)).apply(_buckets)),
    "nothing kept": ("chunks", lambda: _lines().map(_marked).filter(lambda w, n, s: n > 99)),
    "a chunk with nothing kept": ("chunks", lambda: Dataset.range(600).filter(lambda n: n > 400).map(lambda n: tf.range(n, n + 3)[2])),
    "not batched": ("chunks", lambda: _lines().map(_marked)),
}  # fmt: skip


@pytest.mark.parametrize("name", TEXT)
def test_text(mode, name):
    applies, make = TEXT[name]
    assert applies in plan(make()).applied
    assert_same(elements(tfpipe.optimize(make())), elements(make()))


def test_words_are_looked_up():
    table, layer = (
        _table(),
        tf.keras.layers.TextVectorization(vocabulary=list("abc"), output_sequence_length=5),
    )
    for dataset in (
        _lines().map(lambda s: table[tf.strings.split(s)]).padded_batch(7),
        Dataset.from_tensor_slices(LINES[2:5] * 9).map(layer).batch(7),
    ):
        assert {"split words", "vectorize"} <= plan(dataset, 0).applied.keys()
        assert_same(
            elements(optimized := tfpipe.optimize(dataset, memory_budget=0)), elements(dataset)
        )
        assert optimized.cardinality() == dataset.cardinality()


@pytest.mark.parametrize(
    "pick", [lambda rows: rows[1:].flat_values, lambda rows: rows[0, 1:], lambda rows: rows[0, :0]]
)
def test_other_parts_of_a_split_are_not_mistaken_for_its_row(pick):
    dataset = _lines().map(lambda line: pick(tf.strings.split([line]))).padded_batch(7)
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


@pytest.mark.parametrize(
    ("finish", "error"),
    [
        (lambda d: d.batch(7), tf.errors.InvalidArgumentError),
        (lambda d: d.padded_batch(7, [3]), tf.errors.OpError),
    ],
)
def test_lists_that_do_not_fit_still_fail(finish, error):
    dataset = finish(_lines().map(tf.strings.split))
    for each in (dataset, tfpipe.optimize(dataset)):
        with pytest.raises(error):
            elements(each)


def test_a_join_of_one_string_with_several():
    dataset = _lines().map(lambda line: tf.strings.join([line, [".jpg", ".png"]])).batch(7)
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


def test_no_chunk_reads_past_a_take():
    dataset = (
        Dataset.from_tensor_slices(["1", "2", "x"])
        .map(lambda s: tf.strings.to_number(s) * 2)
        .take(2)
    )
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


def _example(n):
    example = tf.train.Example()
    example.features.feature["n"].int64_list.value.append(n)
    example.features.feature["items"].int64_list.value.extend(range(n % 4))
    return example.SerializeToString()


def _sequence(n):
    example = tf.train.SequenceExample()
    example.context.feature["n"].int64_list.value.append(n)
    for step in range(1 + n % 4):
        example.feature_lists.feature_list["items"].feature.add().int64_list.value.append(step + 1)
    return example.SerializeToString()


NUMBER = {"n": tf.io.FixedLenFeature([], tf.int64)}


def _parsed(feature):
    records = Dataset.from_tensor_slices(list(map(_example, range(20))))
    return records.map(
        lambda record: tf.io.parse_single_example(record, NUMBER | {"items": feature})
    )


RECORDS = {
    "sparse": lambda: _parsed(tf.io.VarLenFeature(tf.int64)).batch(6),
    "ragged": lambda: _parsed(tf.io.RaggedFeature(tf.int64)).padded_batch(6),
    "sequences": lambda: Dataset.from_tensor_slices(list(map(_sequence, range(20)))).map(
        lambda r: tf.io.parse_single_sequence_example(r, NUMBER, {"items": tf.io.FixedLenSequenceFeature([], tf.int64)})
    ).padded_batch(6, padding_values=np.int64(-1)),
}  # fmt: skip


@pytest.mark.parametrize("name", RECORDS)
def test_records(mode, name):
    dataset = RECORDS[name]()
    assert "vectorize" in plan(dataset).applied
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))
    if name == "sparse":
        assert_same(elements(tfpipe.optimize(dataset).unbatch()), elements(dataset.unbatch()))
