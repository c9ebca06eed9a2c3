"""Data in memory: the order moves places, and each batch is gathered at once."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, ids, plan
from tests.kernels.running import assert_equal, image, no_fallback

Dataset = tf.data.Dataset
X = np.random.default_rng(0).random((50, 3), np.float32)
N = np.arange(50)


def _windows(dataset, size=5, drops=True, batch_drops=False, **settings):
    windows = dataset.window(size, drop_remainder=drops, **settings)
    return windows.flat_map(lambda *w: Dataset.zip(*(each.batch(size, batch_drops) for each in w)))


LOOKED_UP = {
    "arrays": lambda: Dataset.from_tensor_slices((N, X)).shuffle(20, seed=1).repeat(2).batch(8),
    "a dict with text": lambda: Dataset.from_tensor_slices({"a": N, "b": N.astype(bytes)}).batch(8),
    "picked": lambda: Dataset.from_tensor_slices(X).skip(3).shard(3, 1).shuffle(9, 1).take(11).batch(4),
    "zipped": lambda: Dataset.zip(Dataset.range(70, 5, -2), Dataset.from_tensor_slices(X)).batch(8),
    "cached": lambda: Dataset.from_tensor_slices(X).map(lambda x: x / 3).cache().shuffle(50, 1).batch(8),
    "seeded noise": lambda: Dataset.from_tensor_slices(X).map(lambda x: x + tf.random.uniform([], seed=1)).batch(8),
    "windows": lambda: _windows(Dataset.from_tensor_slices(X), shift=1).map(lambda w: (w[:-1], w[-1])).batch(8),
    "strided windows": lambda: _windows(Dataset.from_tensor_slices((N, X)), shift=4, stride=3).batch(3),
    "short windows dropped late": lambda: _windows(Dataset.range(50), 7, False, True, shift=2).batch(4),
    "batched twice": lambda: Dataset.from_tensor_slices(N).batch(6, True).map(lambda s: (s[:-1], s[1:])).shuffle(9, 1).batch(3),
    "timeseries": lambda: keras.utils.timeseries_dataset_from_array(X, N, 6, 2, 3, 4, shuffle=True, seed=1),
}  # fmt: skip
LEFT = {
    "windows cut short": lambda: _windows(Dataset.range(50), 7, False, shift=2).padded_batch(4).batch(1),
    "no window fits": lambda: _windows(Dataset.range(3), shift=1).batch(4),
    "filtered": lambda: Dataset.from_tensor_slices(N).filter(lambda n: n > 4).batch(8),
    "ragged": lambda: Dataset.from_tensor_slices(tf.ragged.range([1, 2, 3])).batch(2),
    "a cache of noise": lambda: Dataset.from_tensor_slices(X).map(lambda x: x + tf.random.uniform([])).cache().batch(8),
}  # fmt: skip


@pytest.mark.parametrize("name", LOOKED_UP)
def test_the_same_batches_in_every_epoch(mode, name):
    original, optimized = LOOKED_UP[name](), tfpipe.optimize(LOOKED_UP[name]())
    assert {"keys", "vectorize"} <= plan(LOOKED_UP[name]()).applied.keys()
    assert optimized.element_spec == original.element_spec
    if mode == "eager":
        assert optimized.cardinality() == original.cardinality()
    for _ in range(2):
        assert_same(elements(optimized), elements(original))


@pytest.mark.parametrize("name", LEFT)
def test_what_cannot_be_looked_up_is_left(name):
    dataset = LEFT[name]()
    assert "keys" not in plan(dataset).applied
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


def test_the_data_is_not_copied():
    table = tf.constant(np.ones((300, 7), np.float32))
    looking_up = (
        plan(Dataset.from_tensor_slices(table).batch(8)).applied["vectorize"].pipeline.stages[-1]
    )
    assert [each is table for each in looking_up.body.function.captured_inputs] == [True]


def test_an_unseeded_shuffle_gives_each_epoch_whole_and_in_a_new_order(mode):
    dataset = Dataset.from_tensor_slices(np.arange(1000) * 2).shuffle(300).repeat(2).batch(64)
    assert "key batches" in plan(dataset).applied
    first, second = np.reshape(ids(tfpipe.optimize(dataset)), [2, 1000]).tolist()
    assert sorted(first) == sorted(second) == list(range(0, 2000, 2)) and first != second


@pytest.mark.parametrize(
    "finish", [lambda d: d.shuffle(300).batch(8).take(5), lambda d: d.shuffle(20).batch(8)]
)
def test_a_shuffle_that_keeps_to_the_start_of_the_data_still_does(finish):
    dataset = finish(Dataset.from_tensor_slices(np.arange(5000) + 1))
    assert max(ids(tfpipe.optimize(dataset), 5)) <= 340


def _stateless(x, seed):
    seeds = tf.random.split(tf.cast(seed, tf.int32), 3)
    x = tf.image.stateless_random_crop(
        tf.image.resize_with_crop_or_pad(x, 30, 30), [24, 24, 3], seed
    )
    x = tf.image.stateless_random_flip_left_right(x, seeds[0])
    x = tf.image.rot90(x, tf.random.stateless_uniform([], seeds[1], -2, 9, tf.int32))
    shift = tf.random.stateless_uniform([3], tf.random.split(seed, 1)[0], -5, 2**40, tf.int64)
    x = tf.image.stateless_random_hue(tf.cast(x, tf.float32), 0.3, seeds[2])
    return tf.ensure_shape(x, [24, 24, 3]) + tf.cast(shift % 7, tf.float32)


def _stateful(x, seed):
    x = tf.image.random_crop(tf.pad(x, [[3, 3], [3, 3], [0, 0]]), [24, 24, 3], seed=1)
    return tf.cast(tf.image.random_flip_left_right(x, seed=2), tf.float32) / 255


@pytest.mark.parametrize("augment", [_stateless, _stateful])
def test_small_images_take_one_native_call_a_batch(mode, augment):
    images = np.stack([image(24, 24, dtype=np.uint8, seed=n) for n in range(10)])
    seeds = np.stack([N[:10] * -(2**33) - N[:10], N[:10]], 1)
    dataset = (
        Dataset.from_tensor_slices((images, seeds, N[:10]))
        .map(lambda x, seed, n: (augment(x, seed), n))
        .batch(4)
    )
    with no_fallback():
        made = plan(dataset)
    assert "batch kernel" in made.applied
    assert_equal(elements(made.pipeline.build()), elements(dataset))


def test_a_wrong_window_in_a_batch_raises_the_ops_error():
    dataset = Dataset.from_tensor_slices((np.stack([image()] * 3), [0, 21, 2]))
    dataset = dataset.map(lambda x, top: tf.slice(x, [top, 0, 0], [20, 30, 3]) * 2).batch(3)
    made = plan(dataset)
    assert "batch kernel" in made.applied
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Expected size\[0\] in \[0, 19\]"):
        elements(made.pipeline.build())
