"""Runs a function in a map, as it is and compiled."""

import contextlib
import os
from unittest import mock

import numpy as np
import tensorflow as tf

from tests.datasets import elements, plan
from tfpipe.kernels.call import Kernel

BOUND = 1e-5  # of the largest number, for a kernel that is not exact


def image(height=40, width=52, channels=3, dtype=np.float32, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, channels))
    return (pixels / 255 if dtype == np.float32 else pixels).astype(dtype)


def dataset_of(function, examples, fixed=False):
    """Unless `fixed`, the height and width of an image are not known ahead."""

    def spec(part):
        shape = list(part.shape)
        if part.ndim >= 3 and not fixed:
            shape[-3:-1] = None, None
        return tf.TensorSpec(shape, part.dtype)

    examples = [tuple(map(np.asarray, example)) for example in examples]
    specs = tuple(map(spec, examples[0]))
    source = tf.data.Dataset.from_generator(lambda: iter(examples), output_signature=specs)
    return source.map(tf.autograph.experimental.do_not_convert(function))


@contextlib.contextmanager
def no_fallback():
    """A kernel that is built meanwhile raises an error where it would hand over to the ops."""
    call = Kernel.call

    def strictly(self, value, otherwise, **more):
        if otherwise.__name__ == "<lambda>" and not more:  # another kernel is tried next
            return call(self, value, otherwise)

        def fail():
            with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=["fell back"])]):
                return [tf.identity(result) for result in otherwise()]

        return call(self, value, fail, **more)

    with mock.patch.object(Kernel, "call", strictly):
        yield


def compiled(dataset, strict=True):
    """The dataset with its bounds checked, and the outcome of the pass."""
    checking = mock.patch.dict(os.environ, TFPIPE_DEBUG="raise,bounds")
    any_size = mock.patch("tfpipe.kernels.worth._LEAST_SAVED", 0)
    with checking, any_size, no_fallback() if strict else contextlib.nullcontext():
        made = plan(dataset, only=frozenset({"kernel"}))
    return made.pipeline.build(), made.applied.get("kernel")


def assert_equal(ours, theirs, exact=True):
    for got, wanted in zip(ours, theirs, strict=True):
        for a, b in zip(got, wanted, strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            if exact or a.dtype.kind != "f":
                np.testing.assert_array_equal(a, b)
            else:
                largest = np.abs(b[np.isfinite(b)]).max(initial=1)
                np.testing.assert_allclose(a, b, rtol=0, atol=BOUND * largest)


def check(function, *examples, exact=True, fixed=False):
    """Returns the outcome of the pass."""
    original = dataset_of(function, examples, fixed)
    dataset, outcome = compiled(original)
    assert outcome is not None
    assert_equal(elements(dataset), elements(original), exact)
    return outcome
