from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import FEATURES, assert_same, elements, plan

# Every axis is as long as the batch, so that a mix-up raises no error.
CUBES = np.random.default_rng(0).integers(0, 256, (7, 3, 3, 3)).astype(np.int32)

SAME = {
    "broadcast": lambda x: x * x[0, 0, 0] + x[1] - tf.reshape(tf.range(81), [3, 3, 3, 3]),
    "shapes": lambda x: tf.squeeze(tf.expand_dims(tf.reshape(x, [-1, 3]), -2), [1])[None, ..., 1:],
    "axes": lambda x: tf.reverse(tf.transpose(x, [2, 0, 1]), [0, -1]),
    "reduce": lambda x: (tf.reduce_max(x, -1), tf.reduce_sum(x, [0], True), tf.argmin(x, 1)),
    "stack": lambda x: tf.stack([*tf.unstack(x, axis=1), tf.ones([3, 3], tf.int32)], -1),
    "concat": lambda x: tf.pad(
        tf.concat([x, tf.zeros_like(CUBES[0])], 0), [[1, 0], [0, 2], [0, 0]]
    ),
    "slice": lambda x: (tf.slice(x, [1, 0, 1], [1, -1, 2]), tf.slice(x, x[0, 0] % 2, [2, 2, 2])),
    "look up": lambda x: (tf.gather(tf.range(256) * 2, x), tf.one_hot(x[0] % 4, 4)),
    "choose": lambda x: tf.where(x[0, 0, 0] > 99, x, -x[0]),
    "flip": lambda x: tf.cond(x[0, 0, 0] > 99, lambda: tf.reverse(x, [1]), lambda: x),
    "constant result": lambda x: (x[0], tf.constant("same")),
    "standardize": lambda x: tf.image.per_image_standardization(x[::-1]),
}


def _check(dataset, is_vectorized=True):
    assert ("vectorize" in plan(dataset, 0).applied) == is_vectorized
    optimized = tfpipe.optimize(dataset, memory_budget=0)
    assert optimized.element_spec == dataset.element_spec
    assert_same(elements(optimized), elements(dataset))


@pytest.mark.parametrize("name", SAME)
def test_each_rule(name):
    _check(tf.data.Dataset.from_tensor_slices(CUBES).map(SAME[name]).batch(3))


def test_csv_and_examples(files, mode):
    rows = tf.data.Dataset.from_tensor_slices(['1,,"a,b"', "2,0.5,", "3,1e3,c"])
    _check(rows.map(lambda row: tf.io.decode_csv(row, [0, 9.0, "none"])).batch(2))
    records = tf.data.TFRecordDataset(files)
    _check(records.map(lambda r: tf.io.parse_single_example(r, FEATURES)).batch(4, True))


def test_raw_records_of_unequal_length(mode):
    records = tf.data.Dataset.from_tensor_slices([b"abc", b"def", b"gh", b"ijkl"])
    _check(records.map(lambda record: tf.io.decode_raw(record, tf.uint8)[-1]).batch(2))


def test_rounding_does_not_reach_an_integer():
    means = tf.data.Dataset.from_tensor_slices(CUBES / 7).map(
        lambda x: tf.cast(tf.reduce_mean(x), tf.int32)
    )
    _check(means.batch(3), is_vectorized=False)


def test_a_failed_check_is_raised():
    def checked(x):
        tf.debugging.Assert(x[0, 0, 0] != CUBES[4, 0, 0, 0], ["bad cube"])
        return x[0]

    dataset = tf.data.Dataset.from_tensor_slices(CUBES).map(checked).batch(3)
    assert "vectorize" in plan(dataset, 0).applied
    with pytest.raises(tf.errors.InvalidArgumentError, match="bad cube"):
        elements(tfpipe.optimize(dataset))


def test_each_example_draws_its_own_crop_flip_and_brightness(mode):
    def augment(x):
        x = tf.image.random_crop(tf.cast(x, tf.float32), [2, 2, 3])
        return tf.image.random_brightness(tf.image.random_flip_left_right(x), 0.4)

    dataset = tf.data.Dataset.from_tensors(CUBES[0].astype(np.uint8)).repeat(4000).map(augment)
    assert "vectorize" in plan(dataset.batch(1000), 0).applied
    ((theirs,),) = elements(dataset.batch(4000))
    (ours,) = elements(tfpipe.optimize(dataset.batch(1000)))[0]
    counts = Counter(image.astype(float).round().astype(int).tobytes() for image in ours)
    assert counts.keys() == {image.round().astype(int).tobytes() for image in theirs}
    assert len(counts) == 8 and min(counts.values()) > 70  # 125 each are expected
    assert 0.2 < np.std(ours[:, 0, 0, 0] - ours[:, 0, 0, 0].round()) < 0.26


def test_seeded_ops_keep_their_draws():
    def draws(finish):
        tf.random.set_seed(3)
        dataset = tf.data.Dataset.range(9).map(lambda n: tf.random.uniform([], seed=1)[None])
        found = elements(finish(dataset.batch(3)))
        tf.random.set_seed(None)
        return found

    assert_same(draws(tfpipe.optimize), draws(lambda dataset: dataset))


def test_rounding_does_not_reach_an_integer_behind_the_batch():
    logs = tf.data.Dataset.from_tensor_slices(np.log1p(np.arange(1, 2000, dtype=np.float32)))
    dataset = logs.map(lambda x: tf.exp(x) - 1).batch(64).map(lambda x: tf.cast(x, tf.int32))
    _check(dataset, is_vectorized=False)


def test_examples_with_too_many_axes():
    wide = tf.data.Dataset.range(5).map(lambda n: tf.ones([2, 1, 2, 1, 2], tf.int64) * n)
    wide = wide.map(lambda x: x * tf.ones([1, 2, 1, 2, 1], tf.int64))
    _check(wide.batch(2), is_vectorized=False)
