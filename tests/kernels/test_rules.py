"""Each rule against TensorFlow's own op. To test a new rule, add a line to a table."""

import numpy as np
import pytest
import tensorflow as tf

from tests.kernels.running import check, dataset_of, image
from tfpipe.kernels.rules import RULES, stateless
from tfpipe.pipeline.read import read

im, v1, raw = tf.image, tf.compat.v1.image, tf.raw_ops


def _bytes(x):
    return tf.cast(x * 255, tf.uint8)


def _warp(x, interpolation="BILINEAR", mode="REFLECT", shift=0.0):
    return raw.ImageProjectiveTransformV3(
        images=x[None],
        transforms=[[1.1, 0.4, shift - 30, -0.3, 0.9, shift / 2, 0.001, -0.002]],
        output_shape=[30, 41],
        fill_value=7.0,
        interpolation=interpolation,
        fill_mode=mode,
    )


def _shifts(interpolation, mode, change=lambda x: x):
    return lambda x, n: _warp(change(x), interpolation, mode, tf.cast(n, tf.float32) * 61.5 - 90)


def _grid(x):
    rows, columns = tf.meshgrid(tf.range(20), tf.range(30), indexing="ij")
    return tf.gather_nd(x, tf.stack([columns // 2, rows], -1))


_FILTERS = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]  # fmt: skip
_BOXES = [[0.1, 0.2, 0.9, 0.7], [-0.2, 1.1, 0.6, 0.0]]

# Each is given an image of floats, and a number from 0 to 3.
EXACT = {
    "arithmetic": lambda x, n: raw.Div(x=raw.Add(x=-x * 3, y=1.0), y=7.0) / (x - [0.1, 0.2, 0.3]),
    "more arithmetic": lambda x, n: tf.math.squared_difference(tf.sqrt(abs(x)), tf.square(x)),
    "no NaN": lambda x, n: tf.math.divide_no_nan(tf.nn.relu(x - 0.5), tf.floor(x * 3)),
    "rounding": lambda x, n: (tf.math.ceil(x * 9), tf.round(x * 127.5), tf.math.rint(x * -127.5)),
    "comparing": lambda x, n: ((x < 0.3) | (x >= 0.8) & ~(x > 0.9), (x <= 0.5) & tf.not_equal(x, 0)),
    "odd numbers": lambda x, n: (tf.math.is_nan(x * x), tf.math.is_finite(1 / x), tf.equal(x, 1)),
    "clip": lambda x, n: tf.saturate_cast(tf.clip_by_value(x * 900 - 300, -9, 500), tf.uint8),
    "bytes": lambda x, n: 255 - _bytes(x) * 3,
    "bits": lambda x, n: tf.bitwise.left_shift(tf.bitwise.right_shift(_bytes(x), 3), 9),
    "masks": lambda x, n: tf.bitwise.bitwise_or(tf.bitwise.bitwise_and(_bytes(x), 15), 64),
    "division": lambda x, n: ((y := tf.cast(_bytes(x), tf.int32) - 99) // (n + 1), y % 7),
    "casts": lambda x, n: [tf.cast(x * 99 - 50, t) for t in (tf.int64, tf.float64, tf.bool)],
    "dtype": lambda x, n: im.convert_image_dtype(im.convert_image_dtype(x, tf.uint8), tf.float32),
    "fills": lambda x, n: tf.zeros_like(x) - tf.fill(tf.shape(x), 2.0) * raw.OnesLike(x=x),
    "sizes": lambda x, n: tf.stop_gradient(x) * tf.cast(raw.Size(input=x) + raw.Rank(input=x), x.dtype),
    "slice": lambda x, n: tf.slice(x, [n, 2 * n, 0], [15 + n, -1, -1]),
    "strides": lambda x, n: (x[n:-3:2, -2:n:-1, ::-1], x[None, -99:99, ..., 1], x[..., :2][n]),
    "crop or pad": lambda x, n: im.resize_with_crop_or_pad(x, 25 + 9 * n, 70 - 9 * n),
    "central crop": lambda x, n: im.central_crop(x, 0.7),
    "pad": lambda x, n: tf.pad(x, [[n, 1], [3, n], [0, 0]], constant_values=0.5),
    "reflect": lambda x, n: tf.pad(x, [[n, 1], [3, n], [0, 0]], "REFLECT"),
    "symmetric": lambda x, n: tf.pad(x, [[n, 1], [3, n], [1, 0]], "SYMMETRIC"),
    "flips": lambda x, n: tf.cond(n > 1, lambda: im.flip_left_right(x), lambda: im.flip_up_down(x)),
    "rot90": lambda x, n: im.rot90(x, n),
    "switch": lambda x, n: tf.switch_case(n, [lambda: x[::-1], lambda: x, lambda: x[:, ::-1]]),
    "either": lambda x, n: tf.cond(n > 1, lambda y=x * 2: y, lambda y=x * 2: 1 - y),
    "planes": lambda x, n: tf.transpose(x, [2, 0, 1]),
    "channels": lambda x, n: tf.concat([c - i for i, c in enumerate(tf.split(x, 3, 2))], 2),
    "stacks": lambda x, n: tf.stack(tf.unstack(x, axis=2)[::-1], 2),
    "halves": lambda x, n: tf.concat(tf.split(x, [9, -1], 1)[::-1], 1),
    "tile": lambda x, n: (tf.tile(x, [2, n + 1, 1]), im.grayscale_to_rgb(x[..., :1])),
    "broadcast": lambda x, n: tf.broadcast_to(x[:1], tf.shape(x)) * x,
    "there and back": lambda x, n: tf.reshape(tf.reshape(x * 2, [-1, 3])[:, ::-1], tf.shape(x)),
    "other rows": lambda x, n: tf.reshape(tf.ensure_shape(x[:20, :30] * 2, [20, 30, 3]), [30, 20, 3]),
    "where": lambda x, n: (tf.where(x > 0.5, x, 0.0), tf.where(x[..., :1] > 0.5, x[::-1], x)),
    "old where": lambda x, n: tf.compat.v1.where(x[:, 0, 0] > 0.5, x, -x),
    "look-up": lambda x, n: tf.gather(np.arange(256, dtype="f")[::-1], tf.cast(_bytes(x), tf.int32)),
    "gather": lambda x, n: tf.gather(x, [2, 0, 0], axis=2),
    "grid": lambda x, n: _grid(x),
    "extremes": lambda x, n: (x - tf.reduce_min(x, [0, 1])) / tf.reduce_max(x),
    "counts": lambda x, n: x * tf.cast(tf.reduce_sum(tf.cast(x > 0.5, tf.int32)), x.dtype),
    "all": lambda x, n: tf.reduce_all(x > 0.1, 2) & tf.reduce_any(x > 0.9, [0, 2]),
    "product": lambda x, n: tf.reduce_prod(tf.cast(x * 9, tf.int32), 2),
    "saturation": lambda x, n: im.adjust_saturation(x - 0.1, tf.cast(n, tf.float32) * 0.6),
    "hue": lambda x, n: im.adjust_hue(x - 0.1, tf.cast(n, tf.float32) * 0.6 - 1),
    "hsv": lambda x, n: (hsv := im.rgb_to_hsv(x), im.hsv_to_rgb(hsv * [1, 0.7, 1])),
    "same size": lambda x, n: im.resize(1 / x, tf.shape(x)[:2]),
    "old warp": lambda x, n: raw.ImageProjectiveTransformV2(
        images=x[None], transforms=[[1, 0.3, 2, 0, 1, 3, 0, 0]], output_shape=[40, 40], interpolation="NEAREST"
    ),
    **{
        f"{method}{' bytes' * is_bytes}": lambda x, n, m=method, b=is_bytes: im.resize(_bytes(x) if b else x, [17 + 20 * n, 90 - 25 * n], m)
        for method in ("bilinear", "nearest", "bicubic", "area")
        for is_bytes in (False, True)
    },
    **{
        f"old {method}{' aligned' * aligns}": lambda x, n, m=method, a=aligns: v1.resize(x, [17 + 20 * n, 90 - 25 * n], m, a)
        for method in range(4)
        for aligns in (False, True)
    },
    **{
        name: lambda x, n, k=name: raw.ScaleAndTranslate(
            images=x[None], size=[24, 70], scale=[0.3 + tf.cast(n, tf.float32), 0.7], translation=[-3.0, 4.5], kernel_type=k
        )
        for name in _FILTERS
    },
    "antialias": lambda x, n: im.resize(x, [17, 20 + n], antialias=True),
    **{m: lambda x, n, m=m: im.crop_and_resize(x[None], _BOXES, [0, 0], [20, 30], m.split()[0], 0.3) for m in ("bilinear boxes", "nearest boxes")},
    **{
        f"warp {how} {mode}": _shifts(how, mode)
        for how in ("BILINEAR", "NEAREST")
        for mode in ("REFLECT", "WRAP", "NEAREST", "CONSTANT")
    },
    "warp bytes": _shifts("BILINEAR", "CONSTANT", _bytes),
}  # fmt: skip
TO_ROUNDING = {
    "contrast": lambda x, n: im.adjust_contrast(x, tf.cast(n, tf.float32)),
    "standardize": lambda x, n: im.per_image_standardization(x),
    "sums": lambda x, n: (x / tf.reduce_sum(x, 0), x - tf.reduce_mean(x, 1, keepdims=True)),
    "gamma": lambda x, n: im.adjust_gamma(x, tf.cast(n, tf.float32) * 0.7 + 0.3),
    "powers": lambda x, n: ((x - 0.5) ** 3, (x - 0.5) ** 0.7, (1 / x) ** -2),
    "grey": lambda x, n: im.rgb_to_grayscale(x),
    "yuv": lambda x, n: im.rgb_to_yuv(x),
    "blur": lambda x, n: tf.nn.depthwise_conv2d(x[None], image(3, 4, 3)[..., None], [1] * 4, "SAME"),
    "inner blur": lambda x, n: tf.nn.depthwise_conv2d(x[None], image(3, 3, 3)[..., None], [1] * 4, "VALID"),
    "regrouped": lambda x, n: (x + 0.1) + 0.7,
}  # fmt: skip
CASES = EXACT | TO_ROUNDING


def _examples():
    sizes = [(40, 52), (33, 31), (64, 47), (21, 80)]
    images = [image(*size, seed=n) for n, size in enumerate(sizes)]
    images[0][0, :8] = [[1, 0, 1e-9], [0, 0, 0], [1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 0], [0, 0, 1]]  # fmt: skip
    return [(pixels, np.int32(n)) for n, pixels in enumerate(images)]


def _with_work(case):
    """One op alone is left to TensorFlow."""
    return lambda x, n: tuple(tf.nest.flatten(case(tf.minimum(tf.maximum(x, 0), 1), n)))


@pytest.mark.parametrize("name", CASES)
def test_a_kernel_gives_what_the_ops_give(name):
    outcome = check(_with_work(CASES[name]), *_examples(), exact=name in EXACT)
    assert outcome.notes == ()  # no op is left to TensorFlow


def test_every_rule_has_a_case():
    datasets = (dataset_of(_with_work(case), _examples()) for case in CASES.values())
    used = {node.op for dataset in datasets for node in read(dataset).stages[-1].body.nodes}
    # Case is StatelessCase with an Assert inside. The draws are in tests/passes/test_keys.py.
    assert set(RULES) - used <= {"Const", "Case", *stateless.OPS}
