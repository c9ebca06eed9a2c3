"""The passes that crop by rows, and that scale before the crop."""

import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, plan, png


def _crops(begins, later=lambda crop: crop / 255):
    def load(encoded, begin):
        image = tf.image.resize(tf.io.decode_png(encoded, 3), [50, 60])
        return later(tf.slice(image, begin, [40, 48, 3]))

    return tf.data.Dataset.from_tensor_slices(([png(0)] * len(begins), begins)).map(load)


def test_the_same_numbers():
    dataset = _crops([[0, 0, 0], [10, 12, 0], [3, 7, 0]])
    assert "scale first" in plan(dataset).applied and "kernel" in plan(dataset, 0).applied
    by_rows = plan(dataset, 0, only=frozenset({"crop rows"}))
    assert "crop rows" in by_rows.applied
    assert_same(elements(by_rows.pipeline.build()), elements(dataset))
    for budget in (0, None):
        assert_same(elements(tfpipe.optimize(dataset, memory_budget=budget)), elements(dataset))


def test_pixels_that_are_also_used_unscaled():
    dataset = _crops([[1, 2, 0]], lambda crop: (crop / 255, crop))
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


@pytest.mark.parametrize("begin", [[11, 0, 0], [0, 13, 0], [0, 0, 1], [0, -1, 0]])
def test_a_crop_out_of_range_still_fails(begin):
    with pytest.raises(tf.errors.InvalidArgumentError):
        elements(tfpipe.optimize(_crops([begin]), memory_budget=0))
