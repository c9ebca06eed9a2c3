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


def test_a_crop_is_decoded_at_the_least_scale_that_serves():
    def load(encoded, side):
        crop = tf.slice(tf.io.decode_jpeg(encoded, 3), [9, 35, 0], [side, side + 20, -1])
        return tf.image.resize(crop, [40, 40])

    jpeg = tf.io.encode_jpeg(data.coffee())
    dataset = tf.data.Dataset.from_tensor_slices(([jpeg] * 4, [79, 80, 200, 391])).map(load)
    near = elements(tfpipe.optimize(dataset, memory_budget=0, approximate=True))
    errors = [np.abs(a - b).mean() for (a,), (b,) in zip(near, elements(dataset), strict=True)]
    assert errors[0] == 0 and all(0 < error < 16 for error in errors[1:])
