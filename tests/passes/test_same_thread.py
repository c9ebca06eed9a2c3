import numpy as np
import pytest
import tensorflow as tf

from tests.datasets import assert_same, elements, plan


@pytest.mark.parametrize(("width", "is_inline"), [(20, True), (5000, False)])
def test_only_a_small_gather_loses_its_threads(mode, width, is_inline):
    rows = np.random.default_rng(0).random((100, width), np.float32)
    dataset = tf.data.Dataset.from_tensor_slices(rows).shuffle(9, seed=1).batch(32)
    made = plan(dataset)
    assert "vectorize" in made.applied and ("same thread" in made.applied) == is_inline
    assert_same(elements(made.pipeline.build()), elements(dataset))


def test_parsing_keeps_its_threads():
    lines = tf.data.Dataset.from_tensor_slices(["1,2"] * 9)
    made = plan(lines.map(lambda line: tf.io.decode_csv(line, [0, 0])).batch(3), 0)
    assert "vectorize" in made.applied and "same thread" not in made.applied
