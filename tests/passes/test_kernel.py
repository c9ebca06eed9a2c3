"""Whole pipelines with kernels, as people write them. No kernel may hand over to the ops."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from benchmarks.workloads import randaugment, recipe, segmentation
from tests.datasets import elements, plan
from tests.kernels.running import assert_equal, image, no_fallback

layers = tf.keras.layers
IMAGES = np.stack([image(24, 31, dtype=np.uint8, seed=n) for n in range(10)]).astype(np.float32)


@pytest.fixture(autouse=True)
def seeded_boxes(monkeypatch):
    """The global seed does not reach this op."""
    seeded = functools.partial(tf.image.sample_distorted_bounding_box, seed=1)
    monkeypatch.setattr(tf.image, "sample_distorted_bounding_box", seeded)


def _jpegs(count=6):
    pictures = (image(200 + 7 * n, 260 - n, dtype=np.uint8, seed=n) for n in range(count))
    return tf.data.Dataset.from_tensor_slices([tf.io.encode_jpeg(each) for each in pictures])


def _same(make, exact, *passes, budget=0):
    """For two epochs. Each pipeline is made afresh, under the same seed."""
    tf.keras.utils.set_random_seed(3)
    original = make()
    tf.keras.utils.set_random_seed(3)
    with no_fallback():
        made = plan(make(), budget)
    assert set(passes) <= made.applied.keys()
    optimized = made.pipeline.build()
    for _ in range(2):
        assert_equal(elements(optimized), elements(original), exact)
    return made


@pytest.mark.parametrize("budget", [0, 10**9])
def test_the_imagenet_recipe(mode, budget):
    def make():
        return (
            _jpegs().map(lambda jpeg: recipe.augment(tf.io.decode_jpeg(jpeg, 3))).repeat(2).batch(5)
        )

    made = _same(make, False, "kernel loop", "cache" if budget else "decode crop", budget=budget)
    assert made.applied["kernel loop"].summary == "one kernel into the batch"


def test_randaugment_is_exact():
    def make():
        return (
            _jpegs()
            .repeat(8)
            .map(lambda jpeg: randaugment.augment(tf.io.decode_jpeg(jpeg, 3)))
            .batch(16)
        )

    _same(make, True, "kernel loop")


def test_a_mask_moves_with_its_image(tmp_path):
    for n in range(4):
        pixels = image(150 + n, 300, dtype=np.uint8, seed=n)
        tf.io.write_file(str(tmp_path / f"{n}.jpg"), tf.io.encode_jpeg(pixels))
        tf.io.write_file(str(tmp_path / f"{n}.png"), tf.io.encode_png(pixels[..., :1] // 32))
    paths = tuple([str(tmp_path / f"{n}.{kind}") for n in range(4)] for kind in ("jpg", "png"))
    _same(
        lambda: tf.data.Dataset.from_tensor_slices(paths).map(segmentation.load).batch(3),
        False,
        "kernel loop",
    )


def test_a_seeded_draw_that_needs_a_resized_shape_is_split_off():
    def jitter(x):
        x = tf.image.resize(x, tf.random.uniform([2], 40, 80, tf.int32))
        return x[tf.random.uniform([], 0, tf.shape(x)[0] - 24, tf.int32) :][:24, :32] / 2

    _same(
        lambda: tf.data.Dataset.from_tensor_slices(IMAGES).map(jitter),
        True,
        "shapes first",
        "draw",
        "kernel",
    )


KERAS = {
    "warps": (True, lambda: [layers.RandomFlip(), layers.RandomRotation(0.5), layers.RandomZoom(0.5), layers.RandomTranslation(0.9, 0.9, "wrap"), layers.RandomShear(0.2, 0.2)]),
    "sizes": (True, lambda: [layers.Resizing(40, 40), layers.RandomCrop(30, 32), layers.CenterCrop(24, 24), layers.Rescaling(1 / 255)]),
    "colours": (False, lambda: [layers.RandomHue(0.3), layers.RandomSaturation(0.3), layers.RandomBrightness(0.2), layers.RandomContrast(0.3), layers.RandomGrayscale()]),
    "mixes": (False, lambda: [layers.RandomErasing(), layers.CutMix(), layers.MixUp(), layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])]),
}  # fmt: skip


@pytest.mark.parametrize("name", KERAS)
def test_keras_layers(name):
    def make():
        every = KERAS[name][1]()

        def augment(images):
            for layer in every:
                images = layer(images)
            return images

        return tf.data.Dataset.from_tensor_slices(IMAGES).batch(4).map(augment)

    _same(make, KERAS[name][0], "kernel")


def test_cutmix_of_two_datasets():
    def mix(a, b):
        top, left = tf.unstack(tf.random.uniform([2], 0, 12, tf.int32))

        def patch(x):
            crop = tf.image.crop_to_bounding_box(x, top, left, 9, 14)
            return tf.image.pad_to_bounding_box(crop, top, left, 24, 31)

        return a - patch(a) + patch(b)

    def make():
        images = tf.data.Dataset.from_tensor_slices(IMAGES)
        return tf.data.Dataset.zip(images, images.skip(1)).map(mix)

    _same(make, True, "kernel")


def _resized():
    sources = tf.data.Dataset.range(12).map(lambda n: tf.gather(IMAGES, n % 10)[: 12 + n])
    return sources.map(lambda x: tf.image.resize(x, [24, 24]) / 2)


def test_an_iterator_is_saved_and_restored(tmp_path):
    original = _resized().shuffle(5, seed=1).batch(2)
    iterator = iter(tfpipe.optimize(original, memory_budget=0))
    next(iterator)
    path = tf.train.Checkpoint(iterator).write(str(tmp_path / "state"))
    tf.train.Checkpoint(again := iter(tfpipe.optimize(original, memory_budget=0))).read(path)
    assert_equal([[batch.numpy()] for batch in again], elements(original)[1:])


def test_under_a_strategy():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with no_fallback():
        shared = strategy.experimental_distribute_dataset(tfpipe.optimize(_resized().batch(4)))
    batches = [[tf.concat(batch.values, 0).numpy()] for batch in shared]
    assert_equal(batches, elements(_resized().batch(4)))


def test_an_error_that_is_ignored_drops_one_example():
    def crop(n):
        return tf.slice(IMAGES[0], [n, 0, 0], [20, 30, 3]) / 2

    _same(
        lambda: tf.data.Dataset.from_tensor_slices([0, 9, 4]).map(crop).ignore_errors().batch(2),
        True,
        "kernel",
    )


def test_a_batch_is_not_written_over_by_the_next():
    batches = list(tfpipe.optimize(_resized().batch(2), memory_budget=0))
    assert_equal([[batch.numpy()] for batch in batches], elements(_resized().batch(2)))


def test_the_ops_fill_the_rows_that_a_kernel_refuses():
    """One column is less than a kernel reads."""
    pictures = [image(9, width, dtype=np.uint8) for width in (20, 1, 30, 1)]
    dataset = tf.data.Dataset.from_tensor_slices([tf.io.encode_png(each) for each in pictures])
    dataset = dataset.map(lambda png: tf.image.resize(tf.io.decode_png(png, 3), [24, 24])).batch(4)
    made = plan(dataset, 0)
    assert "kernel loop" in made.applied
    assert_equal(elements(made.pipeline.build()), elements(dataset))


def test_a_result_of_half_floats():
    def halved(x):
        return tf.cast(tf.image.resize(x, [64, 64]), tf.float16)

    _same(lambda: _resized().map(halved).batch(4), True, "kernel loop")


def test_optimizing_twice():
    twice = tfpipe.optimize(tfpipe.optimize(_resized()).batch(4))
    for _ in range(2):
        assert_equal(elements(twice), elements(_resized().batch(4)))


def test_small_images_with_ops_that_are_left_are_not_looped_with_a_kernel():
    def summary(size):
        images = tf.data.Dataset.from_tensor_slices(np.ones([4, size, size, 3], np.float32))
        return plan(images.map(lambda x: tf.math.erf(x[::-1] / 3 - 1) * 2 + 1).batch(2), 0).applied

    assert "kernel loop" in summary(64) and "kernel loop" not in summary(32)
