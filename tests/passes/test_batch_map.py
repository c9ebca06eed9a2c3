import numpy as np
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, decode, elements, plan, without


def _summary(dataset):
    applied = plan(dataset, memory_budget=0, only=without("kernel", "keys")).applied
    assert_same(elements(tfpipe.optimize(dataset, memory_budget=0)), elements(dataset))
    return applied["batch map"].summary if "batch map" in applied else None


def test_small_records_are_mapped_in_one_call(files):
    assert _summary(tf.data.TFRecordDataset(files).map(decode).batch(4)) == "one map call per batch"


def test_large_inputs_move_only_their_arithmetic():
    images = np.random.default_rng(0).integers(0, 256, (5, 200, 200, 3), np.uint8)
    dataset = tf.data.Dataset.from_tensor_slices(images)
    dataset = dataset.map(lambda x: (tf.cast(x[::-1], tf.float32) - [1.0, 2.0, 3.0]) / 255)
    assert _summary(dataset.batch(2)) == "arithmetic per batch"


def test_inputs_of_varying_length_are_not_batched_first():
    dataset = tf.data.Dataset.range(1, 9).map(tf.range).filter(lambda x: tf.size(x) > 0)
    assert _summary(dataset.map(tf.reduce_sum).batch(4)) is None


def test_a_constant_of_higher_rank_does_not_meet_the_batch_axis():
    dataset = tf.data.Dataset.range(8).map(lambda n: n + tf.constant([1, 2, 3, 4], tf.int64))
    assert _summary(dataset.batch(4)) is None  # it is vectorized


def test_slow_work_is_not_looped_over(trials):
    def slow(n):
        return tf.reduce_sum(tf.linalg.inv(tf.eye(400) + tf.cast(n, tf.float32)))

    dataset = tf.data.Dataset.range(8).map(slow).batch(4)
    assert "batch map" in plan(dataset, 0, only=without("keys")).applied
    assert "batch map" not in plan(dataset, 0).applied


def test_a_map_that_shrinks_its_input_stays_ahead_of_a_large_shuffle():
    dataset = tf.data.Dataset.from_tensor_slices(np.ones((6, 5000), np.float32))
    assert _summary(dataset.map(tf.reduce_sum).shuffle(100_000).batch(2)) is None


def test_seeded_ops_stay_out_of_the_loop():
    dataset = tf.data.Dataset.range(8).map(lambda n: tf.random.uniform([], seed=1)[None])
    *_, draw, batch, looped = plan(dataset.batch(4)).applied["vectorize"].pipeline.stages
    assert "RandomUniform" in {node.op for node in draw.body.nodes}
    assert batch.name == "batch" and looped.effects.is_pure
