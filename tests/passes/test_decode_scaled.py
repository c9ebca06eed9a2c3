import numpy as np
import pytest
import tensorflow as tf
from skimage import data

import tfpipe
from tests.datasets import assert_same, elements, plan


def _resized(images, size, method="bilinear"):
    return tf.data.Dataset.from_tensor_slices(images).map(
        lambda encoded: tf.image.resize(tf.io.decode_jpeg(encoded, 3), [size, size], method)
    )


@pytest.mark.parametrize("size", [32, 64, 128])
@pytest.mark.parametrize("photograph", [data.astronaut, data.chelsea, data.coffee, data.rocket])
def test_the_stated_bound(photograph, size):
    dataset = _resized([tf.io.encode_jpeg(photograph())], size)
    ((exact,),) = elements(dataset)
    ((near,),) = elements(tfpipe.optimize(dataset, memory_budget=0, approximate=True))
    assert 0 < np.abs(near - exact).mean() < 16


def test_only_when_asked():
    assert "reduced scale" not in plan(_resized([tf.io.encode_jpeg(data.coffee())], 32)).applied


def test_masks_pngs_and_small_images_stay_exact():
    jpeg, png = tf.io.encode_jpeg(data.coffee()), tf.io.encode_png(data.coffee())
    for dataset in (_resized([jpeg], 32, "nearest"), _resized([png], 32), _resized([jpeg], 224)):
        assert_same(elements(tfpipe.optimize(dataset, approximate=True)), elements(dataset))


def test_a_size_that_boxes_are_scaled_by_stays_true():
    def load(encoded):
        image = tf.io.decode_jpeg(encoded, 3)
        return tf.image.resize(image, [32, 32]), tf.shape(image)

    dataset = tf.data.Dataset.from_tensors(tf.io.encode_jpeg(data.coffee())).map(load)
    assert_same(elements(tfpipe.optimize(dataset, approximate=True)), elements(dataset))
