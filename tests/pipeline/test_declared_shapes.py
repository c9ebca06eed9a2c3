"""A declared shape may be wrong. The result is then what the original gives."""

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, plan, png
from tfpipe.pipeline import shapes
from tfpipe.pipeline.read import read

Dataset = tf.data.Dataset
MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]


def _decoded(real_shapes, declared=None):
    def decode(data):
        image = tf.io.decode_png(data)
        image.set_shape(declared)
        return image

    return Dataset.from_tensor_slices([png(*each) for each in enumerate(real_shapes)]).map(decode)


def _normalized(image):
    return (tf.cast(image, tf.float32) - MEAN) / STD


def _crop_of_stack(image):
    floats = tf.cast(image, tf.float32)
    return tf.slice(tf.concat([floats, floats], -1), [1, 2, 0], [70, 70, 6])


def _flipped_raw(record):
    numbers = tf.io.decode_raw(record, tf.uint8)
    numbers.set_shape([3])
    return tf.cond(numbers[0] > 98, lambda: tf.reverse(numbers, [0]), lambda: numbers)[:2]


GREY_AMONG_COLOUR = [(8, 8, 3)] * 5 + [(8, 8, 1)]
CASES = {
    "RGBA declared as RGB": lambda: _decoded([(80, 80, 4)] * 4, [80, 80, 3]).map(
        lambda x: tf.slice(x, [8, 8, 0], [64, 64, 3])
    ),
    "RGBA in a stack": lambda: _decoded([(80, 80, 4)] * 4, [80, 80, 3]).map(_crop_of_stack),
    "one grey image": lambda: _decoded(GREY_AMONG_COLOUR).map(_normalized),
    "a grey one declared as colour": lambda: _decoded(GREY_AMONG_COLOUR, [8, 8, 3]).map(
        _normalized
    ),
    "sizes that only a crop makes equal": lambda: (
        _decoded([(8, 8, 3), (9, 11, 3)] * 3, [8, 8, 3])
        .filter(lambda x: True)
        .map(lambda x: tf.slice(x, tf.cast(x[0, 0] % 2, tf.int32) * [1, 1, 0], [4, 4, 3]))
    ),
    "raw records that are longer": lambda: Dataset.from_tensor_slices([b"abcd", b"defg"] * 2).map(
        _flipped_raw
    ),
}


@pytest.mark.parametrize("memory_budget", [None, 0])
@pytest.mark.parametrize("name", CASES)
def test_the_result_is_the_originals(name, memory_budget):
    dataset = CASES[name]().batch(2)
    assert_same(elements(tfpipe.optimize(dataset, memory_budget=memory_budget)), elements(dataset))


def test_no_cache_without_a_cap_rests_on_a_claim():
    small = _decoded([(8, 8, 3)] * 4, [8, 8, 3])
    assert "plain cache" in plan(small.map(lambda x: tf.cast(x, tf.float32))).applied
    cropped = small.map(lambda x: tf.image.random_crop(x, [4, 4, 3]))
    assert "not certain" in plan(cropped).refused["plain cache"]


@pytest.mark.parametrize(
    ("then", "holds"),
    [
        (lambda x: x, False),
        (lambda x: tf.cond(x[0, 0, 0] > 9, lambda: x[::-1], lambda: x), False),
        (tf.function(lambda x: x + 1), False),
        (lambda x: tf.ensure_shape(x, [8, 8, 3]), True),
        (lambda x: tf.image.random_flip_left_right(tf.reshape(x, [8, 8, 3])), True),
    ],
)
def test_what_proves_a_shape(then, holds):
    dataset = _decoded([(8, 8, 3)], [8, 8, 3]).map(then)
    assert shapes.hold(read(dataset)) == shapes.hold(read(dataset.batch(2))) == holds
    assert shapes.hold(read(Dataset.zip(dataset, Dataset.range(2)))) == holds


ARITHMETIC = {
    "divide": lambda x: x / 41,
    "divide twice": lambda x: x / 7 / 3,
    "scale and shift": lambda x: x * (1 / 127.5) - 1,
    "shift, divide, shift": lambda x: (x - MEAN) / STD + 0.3,
    "divide by it": lambda x: 255 / (x + 1),
    "there and back": lambda x: x / 255 * 255,
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_by_batch_is_exact_for_every_byte(name):
    pixels = np.resize(np.arange(256, dtype=np.uint8), [4, 67, 61, 3])
    dataset = Dataset.from_tensor_slices(pixels).map(
        lambda x: ARITHMETIC[name](tf.cast(x, "float32"))
    )
    assert any("kernel" in name for name in plan(dataset.batch(2)).applied)
    np.testing.assert_array_equal(
        elements(tfpipe.optimize(dataset.batch(2))), elements(dataset.batch(2))
    )
