"""The ImageNet recipe with RandAugment: two of fourteen changes, each under a cond, on bytes."""

import math
from collections.abc import Callable

import tensorflow as tf

from benchmarks.workload import Workload, tfpipe_variants
from benchmarks.workloads import recipe

LAYERS, STRENGTH, GREY = 2, 0.9, 128

Change = Callable[[tf.Tensor], tf.Tensor]


def _bytes(pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.clip_by_value(pixels, 0, 255), tf.uint8)


def _away_from(plain: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    start, end = tf.cast(plain, tf.float32), tf.cast(image, tf.float32)
    return _bytes(start + (0.1 + 1.8 * STRENGTH) * (end - start))


def _by_channel(change: Change) -> Change:
    return lambda image: tf.stack([change(image[:, :, channel]) for channel in range(3)], 2)


def _stretch(channel: tf.Tensor) -> tf.Tensor:
    low, high = (tf.cast(end(channel), tf.float32) for end in (tf.reduce_min, tf.reduce_max))
    return tf.cond(
        high > low,
        lambda: _bytes((tf.cast(channel, tf.float32) - low) * (255 / (high - low))),
        lambda: channel,
    )


def _equalize(channel: tf.Tensor) -> tf.Tensor:
    levels = tf.cast(channel, tf.int32)
    counts = tf.histogram_fixed_width(levels, [0, 255], 256)
    step = (tf.reduce_sum(counts) - tf.boolean_mask(counts, counts > 0)[-1]) // 255

    def spread() -> tf.Tensor:
        table = (tf.cumsum(counts, exclusive=True) + step // 2) // step
        return tf.gather(tf.clip_by_value(table, 0, 255), levels)

    return tf.cast(tf.cond(step > 0, spread, lambda: levels), tf.uint8)


def _grey(image: tf.Tensor) -> tf.Tensor:
    return tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(image))


def _contrast(image: tf.Tensor) -> tf.Tensor:
    levels = tf.cast(tf.image.rgb_to_grayscale(image), tf.int32)
    mean = tf.cast(tf.reduce_sum(levels) // tf.size(levels), tf.uint8)
    return _away_from(tf.ones_like(image) * mean, image)


def _sharpen(image: tf.Tensor) -> tf.Tensor:
    weights = tf.reshape(tf.constant([1.0, 1, 1, 1, 5, 1, 1, 1, 1]) / 13, [3, 3, 1, 1])
    pixels = tf.cast(image, tf.float32)[None]
    blurred = tf.nn.depthwise_conv2d(pixels, tf.tile(weights, [1, 1, 3, 1]), [1] * 4, "VALID")
    blurred, border = _bytes(blurred)[0], [[1, 1], [1, 1], [0, 0]]
    is_inside = tf.equal(tf.pad(tf.ones_like(blurred), border), 1)
    return _away_from(tf.where(is_inside, tf.pad(blurred, border), image), image)


def _warp(image: tf.Tensor, matrix: list[tf.Tensor | float]) -> tf.Tensor:
    """A fourth channel of ones shows what has come from outside."""
    marked = tf.concat([image, tf.ones_like(image[..., :1])], 2)
    warped = tf.raw_ops.ImageProjectiveTransformV3(
        images=marked[None],
        transforms=[[*matrix, 0.0, 0.0]],
        output_shape=image.shape[:2],
        fill_value=0.0,
        interpolation="NEAREST",
    )[0]
    return tf.where(tf.equal(warped[..., 3:], 0), tf.cast(GREY, tf.uint8), warped[..., :3])


def _rotate(image: tf.Tensor, angle: tf.Tensor) -> tf.Tensor:
    cos, sin, centre = tf.cos(angle), tf.sin(angle), (recipe.SIZE - 1) / 2
    return _warp(image, [cos, -sin, centre * (1 - cos + sin), sin, cos, centre * (1 - cos - sin)])


def _cut_out(image: tf.Tensor) -> tf.Tensor:
    centre, reach = tf.random.uniform([2], 0, recipe.SIZE, tf.int32), int(40 * STRENGTH)
    before, after = tf.maximum(centre - reach, 0), tf.maximum(recipe.SIZE - centre - reach, 0)
    hole = tf.zeros(recipe.SIZE - before - after, tf.uint8)
    kept = tf.pad(hole, tf.stack([before, after], 1), constant_values=1)
    return tf.where(tf.equal(kept[..., None], 0), tf.cast(GREY, tf.uint8), image)


def _changes(amount: tf.Tensor) -> list[Change]:
    return [
        _by_channel(_stretch),
        _by_channel(_equalize),
        lambda image: tf.bitwise.left_shift(tf.bitwise.right_shift(image, 4), 4),
        lambda image: tf.where(image < 230, image, 255 - image),
        lambda image: _away_from(_grey(image), image),
        _contrast,
        lambda image: _away_from(tf.zeros_like(image), image),
        _sharpen,
        _cut_out,
        lambda image: _rotate(image, amount * math.pi / 6),
        lambda image: _warp(image, [1.0, 0.3 * amount, 0.0, 0.0, 1.0, 0.0]),
        lambda image: _warp(image, [1.0, 0.0, 0.0, 0.3 * amount, 1.0, 0.0]),
        lambda image: _warp(image, [1.0, 0.0, 100 * amount, 0.0, 1.0, 0.0]),
        lambda image: _warp(image, [1.0, 0.0, 0.0, 0.0, 1.0, 100 * amount]),
    ]


@tf.autograph.experimental.do_not_convert
def augment(image: tf.Tensor) -> tf.Tensor:
    image = _bytes(recipe.crop_and_flip(image))
    for _ in range(LAYERS):
        changes = _changes(tf.where(tf.random.uniform([]) < 0.5, -STRENGTH, STRENGTH))
        chosen = tf.random.uniform([], 0, len(changes), tf.int32)
        for place, change in enumerate(changes):
            image = tf.cond(
                tf.equal(chosen, place), lambda c=change, x=image: c(x), lambda x=image: x
            )
            image.set_shape([recipe.SIZE, recipe.SIZE, 3])
    return (tf.cast(image, tf.float32) / 255 - recipe.MEAN) / recipe.STD


by_guide = recipe.with_augmentation(augment)

WORKLOAD = Workload(
    recipe.EXAMPLES,
    recipe.BATCH_SIZE,
    recipe.write,
    {"guide": by_guide, **tfpipe_variants(by_guide)},
)
