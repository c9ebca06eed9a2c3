import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, plan

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 4, 4, 3), np.uint8)


@pytest.mark.parametrize(
    ("later", "applies"),
    [
        (lambda x: tf.transpose(1 - x[1:] * 2, [1, 0, 2]), True),
        (lambda x: (x[::-1], x, tf.shape(x[: tf.cast(x[0, 0, 0] * 3, tf.int32)])), True),
        (lambda x: tf.image.flip_left_right(x), True),
        (lambda x: (x - [1.0, 2.0, 3.0])[..., ::-1], False),
        (lambda x: tf.pad(x - 1, [[1, 1]] * 3)[1:], False),
    ],
)
def test_only_moves_overtake_the_cast(later, applies):
    dataset = tf.data.Dataset.from_tensor_slices(PIXELS).map(lambda x: tf.cast(x, tf.float32) / 255)
    dataset = dataset.map(later)
    assert ("widen last" in plan(dataset).applied) == applies
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))
