"""Which functions start without TensorFlow's graph optimizer, and that it changes no bit."""

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import elements, plan
from tests.kernels.running import assert_equal, image
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import Compiled

X = np.random.default_rng(0).random((40, 50), np.float32)


def _starts_at_once(function):
    body = Body.trace(lambda flat: [function(*flat)], [tf.TensorSpec([None, 50])])
    return body.runnable is not body.function


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.gather(x, tf.range(3) * 2 + 1),
        lambda x: tf.where(tf.random.uniform([], -1, 3) < x, x, 0),
        lambda x: tf.map_fn(tf.abs, x, parallel_iterations=1),
    ],
)
def test_moves_integers_and_draws_need_no_optimizer(function):
    assert _starts_at_once(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / 41,
        tf.shape,
        lambda x: tf.random.uniform([]) * 3 * 7,
        lambda x: tf.cond(x[0, 0] > 0, lambda: x / 41, lambda: x),
        lambda x: tf.map_fn(tf.abs, x, parallel_iterations=4),
        lambda x: tf.py_function(np.abs, [x], tf.float32),
    ],
)
def test_float_arithmetic_parallel_loops_python_and_int32_results_keep_it(function):
    assert not _starts_at_once(function)


def test_a_regrouped_product_rounds_as_it_did(mode):
    dataset = tf.data.Dataset.from_tensor_slices(X).map(lambda x: x * 0.3 * 0.7).batch(8)
    assert not np.array_equal(elements(dataset)[0][0], (X * np.float32(0.3) * np.float32(0.7))[:8])
    assert_equal(elements(tfpipe.optimize(dataset)), elements(dataset))


def test_so_does_a_division_that_a_kernel_hands_back(mode, monkeypatch):
    images = np.stack([image(seed=n) for n in range(6)])
    dataset = tf.data.Dataset.from_tensor_slices(images).map(lambda x: x[::-1] / 41 + 1).batch(3)
    monkeypatch.setattr(
        "tfpipe.kernels.native.op.call", lambda *_: tf.equal(tf.random.uniform([]), 2)
    )
    pipeline = plan(dataset).applied["batch kernel"].pipeline
    (body,) = (stage.body for stage in pipeline.stages if isinstance(stage, Compiled))
    assert body.runnable is not body.function
    assert_equal(elements(pipeline.build()), elements(dataset))
