"""Reduces each example to a digest and a few numbers, so that its size costs no memory."""

import functools
import hashlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfpipe.verify.stream import Array, Column, Spec

SMALL = 8  # an example of up to this many numbers is kept whole

# Where an image is sampled. They are relative, so that an image and its mask agree.
_POINTS = np.random.default_rng(0).random((2, 12))
_PROJECTIONS = 4
_CHANNELS = 3
_LARGEST = 1e15  # its square, summed over an image, still fits a float32
_SUMMARIES = ("mean", "spread", "size", "padded size", "peak position", "tilt", "slope")
FEATURES = (*_SUMMARIES, *["channel mean"] * _CHANNELS, *["value at a point"] * len(_POINTS[0]))


class Sketcher:
    def __init__(self, spec: Spec, is_random: bool, is_batched: bool) -> None:
        self._spec, self._is_random, self._is_batched = spec, is_random, is_batched
        self._is_float = "float" in spec.dtype or "complex" in spec.dtype
        shape = None if spec.shape is None or spec.is_sparse else spec.shape[is_batched:]
        self._is_fixed = shape is not None and None not in shape
        self._is_small = self._is_fixed and 0 < math.prod(n or 0 for n in shape or ()) <= SMALL
        self._digests: list[Array] = []
        self._marks: list[Array] = []
        self._features: list[Array] = []
        self._shapes: list[tuple[int, ...]] = []

    def add(self, value: Any, rows: int) -> None:
        self._shapes.append(shape_of(value))
        padded = math.prod(self._shapes[-1][self._is_batched :])
        for examples, positions in self._groups(value, rows):
            if examples.dtype == object:
                examples = _hashed(examples)
            elif self._is_float:
                examples = examples + examples.dtype.type(0)  # -0 becomes 0
            digests = [_digest(repr(e.shape).encode(), e.tobytes(), positions) for e in examples]
            self._digests.append(np.array(digests, np.uint64))
            numbers = self._numbers(examples)
            flat = numbers.reshape(len(numbers), -1)
            features = flat if self._is_small else _features(numbers, padded)
            self._features.append(features.astype(np.float32))
            if self._is_float:
                shift = _digest(repr(examples.shape[1:]).encode(), positions) / 2**64
                self._marks.append(flat if self._is_small else _projected(flat, shift))

    def column(self) -> Column:
        def joined(parts: list[Array]) -> Array:
            return np.concatenate(parts) if parts else np.zeros((0, 1))

        marks = joined(self._marks) if self._is_float else None
        digests, features = joined(self._digests).ravel(), joined(self._features)
        return Column(self._spec, self._is_random, digests, marks, features, self._shapes)

    def _groups(self, value: Any, rows: int) -> Iterator[tuple[Array, bytes]]:
        """Stacks of examples of one shape, each with the indices that it has if it is sparse."""
        if self._spec.is_sparse:
            indices, values, _ = value
            for row in range(rows):
                own = indices[:, 0] == row if self._is_batched else slice(None)
                yield values[own][None], indices[own, int(self._is_batched) :].tobytes()
            return
        array = np.asarray(value, object if self._spec.dtype == "string" else None)
        if not self._is_batched or array.shape[:1] != (rows,):
            array = np.broadcast_to(array, (rows, *array.shape))
        if self._is_fixed or not self._is_batched:
            # A few at a time, so that they stay in the processor's cache.
            step = max(1, 2**17 // max(1, math.prod(array.shape[1:])))
            yield from ((array[start : start + step], b"") for start in range(0, rows, step))
        else:  # how far an example is padded depends on the others in its batch
            yield from ((_unpadded(array[row : row + 1]), b"") for row in range(rows))

    def _numbers(self, examples: Array) -> Array:
        if self._spec.dtype == "string":
            return examples / 2.0**64
        real = examples.real + 2 * examples.imag if examples.dtype.kind == "c" else examples
        real = real.astype(np.float64 if self._is_small else np.float32, copy=False)
        if real.min(initial=0) > -_LARGEST and real.max(initial=0) < _LARGEST:  # so none is NaN
            return real
        return np.asarray(np.nan_to_num(real, nan=-12345.678).clip(-_LARGEST, _LARGEST))


def shape_of(value: Any) -> tuple[int, ...]:
    """A sparse value is its indices, values and shape."""
    return tuple(map(int, value[2])) if isinstance(value, tuple | list) else np.shape(value)


def _digest(*parts: bytes) -> int:
    hasher = hashlib.sha1(usedforsecurity=False)
    for part in parts:
        hasher.update(part)
    return int.from_bytes(hasher.digest()[:8])


def _hashed(strings: Array) -> Array:
    return np.array([_digest(text) for text in strings.flat], np.uint64).reshape(strings.shape)


def _unpadded(one: Array) -> Array:
    used = np.nonzero(one != (b"" if one.dtype == object else 0))[1:]
    return one[(slice(None), *(slice(places.max(initial=-1) + 1) for places in used))]


@functools.cache
def _weights(length: int) -> Array:
    return np.random.default_rng(1).standard_normal((length, _PROJECTIONS), np.float32)


def _projected(flat: Array, shift: float) -> Array:
    size = flat.shape[1]
    weights = _weights(1 << size.bit_length())[:size]  # every length starts the same
    return np.column_stack([flat @ weights, np.full(len(flat), 1 + shift)])


def _features(examples: Array, padded: int) -> Array:
    count = len(examples)
    if not examples.size:
        return np.zeros((count, len(FEATURES)))
    # Whatever the layout, the two longest axes are taken for the height and the width.
    examples = examples.reshape(*examples.shape, 1, 1)
    longest = sorted(np.argsort([-n for n in examples.shape[1:]], kind="stable")[:2] + 1)
    images = np.moveaxis(examples, longest, [1, 2])
    height, width = images.shape[1:3]
    images = images.reshape(count, height, width, -1)
    flat = images.reshape(count, -1)
    mean = flat.mean(1)
    centred = flat - mean[:, None]
    pixels = images.reshape(count, height * width, -1)
    top, left = (height + 1) // 2 * width, (width + 1) // 2 * images.shape[3]
    channels = np.minimum(range(_CHANNELS), images.shape[3] - 1)
    ys, xs = (_POINTS * [[height], [width]]).astype(int)
    return np.column_stack(
        [
            mean,
            np.sqrt(np.einsum("ij,ij->i", centred, centred) / flat.shape[1]),
            np.full(count, flat.shape[1]),
            np.full(count, padded),
            flat.argmax(1),
            pixels[:, :top].mean((1, 2)) - mean,
            flat.reshape(count, height, -1)[:, :, :left].mean((1, 2)) - mean,
            *(pixels[..., channel].mean(1) - mean for channel in channels),
            images[:, ys, xs].mean(2) - mean[:, None],
        ]
    )
