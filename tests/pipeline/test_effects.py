import pytest
import tensorflow as tf

from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.read import read


@tf.function
def _noise(x):
    return x + tf.random.uniform([])


@pytest.mark.parametrize(
    ("function", "effect"),
    [
        (lambda x: tf.debugging.check_numerics(x, "x"), Effect.PURE),
        (lambda x: tf.io.read_file(tf.as_string(x)), Effect.PURE),
        (lambda x: tf.cond(x > 0, lambda: x, lambda: -x), Effect.PURE),
        (lambda x: tf.random.stateless_uniform([], [1, 2]), Effect.PURE),
        (lambda x: _noise(x), Effect.RANDOM),
        (lambda x: tf.cond(x > 0, lambda: x, lambda: _noise(x)), Effect.RANDOM),
        (lambda x: tf.while_loop(lambda y: y < 9, lambda y: [_noise(y)], [x]), Effect.RANDOM),
        (lambda x: tf.random.uniform([], seed=1), Effect.SEEDED),
        (lambda x: tf.numpy_function(abs, [x], tf.float32, stateful=False), Effect.STATE),
        (lambda x: tf.timestamp(), Effect.STATE),
        (lambda x: (tf.print(x), x)[1], Effect.STATE),
    ],
)
def test_effect_is_read_from_the_graph(function, effect):
    assert read(tf.data.Dataset.from_tensors(1.0).map(function)).effect is effect
