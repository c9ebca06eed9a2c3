"""Resizes. Each works out its positions and weights in float32, as TensorFlow's kernel does."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tfpipe.kernels import expr
from tfpipe.kernels.expr import F32, F64, I32, Expr, const, select
from tfpipe.kernels.fields import Field, Index, Unsupported, replaced
from tfpipe.kernels.rules.reductions import holds_everywhere
from tfpipe.kernels.rules.rule import Node, rule, within

_COSTLY = 7
_LEAST_WEIGHT = 1000 * float(np.finfo(np.float32).tiny)
_CUBIC_STEPS = 1024

Tap = tuple[Expr, Expr]  # a place, and its weight


def floor(position: Expr) -> Expr:
    return expr.apply("floor", position)


def ceil(position: Expr) -> Expr:
    return expr.apply("ceil", position)


def nearest(position: Expr) -> Expr:
    """Halves go away from zero, as in C."""
    size = abs(position)
    whole = select(size - floor(size) >= 0.5, floor(size) + 1, floor(size))
    return select(position < 0, -whole, whole).to(I32)


def output_shape(node: Node, images: Field, size: Field) -> Index:
    lengths = size.lengths()
    if images.rank != 4 or size.rank != 1 or len(lengths) != 2:
        raise Unsupported("its input is not a batch of images")
    node.require(*((n > 0) & (n < 2**23) for n in (*lengths, *images.shape[1:])))
    return (images.shape[0], *lengths, images.shape[3])


class _Resize:
    def __init__(self, node: Node, images: Field, size: Field) -> None:
        self.shape, self.before = output_shape(node, images, size), images.shape
        self.is_aligned = node["align_corners"]
        self.is_centred = node.op.type != "ResizeArea" and node["half_pixel_centers"]
        if self.is_aligned and self.is_centred:
            raise Unsupported("its settings conflict")
        # Versions of TensorFlow differ in how they align one pixel.
        node.require(*(images.shape[axis] > 1 for axis in (1, 2) if self.is_aligned))

    def scale(self, axis: int) -> Expr:
        old, new = self.before[axis], self.shape[axis]
        plain = old.to(F32) / new.to(F32)
        return (
            select(new > 1, (old - 1).to(F32) / (new - 1).to(F32), plain)
            if self.is_aligned
            else plain
        )

    def position(self, index: Index, axis: int, shift: float = 0.5) -> Expr:
        place = index[axis].to(F32)
        if self.is_centred:
            return (place + 0.5) * self.scale(axis) - shift
        return place * self.scale(axis)


def _reader(images: Field, index: Index) -> Callable[[Expr, Expr], Expr]:
    return lambda y, x: images.at((index[0], y, x, index[3])).to(F32)


def _bilinear(read: Callable[[Expr, Expr], Expr], y: Expr, x: Expr, shape: Index) -> Expr:
    def between(position: Expr, length: Expr, value: Callable[[Expr], Expr]) -> Expr:
        near = value(expr.maximum(floor(position).to(I32), 0))
        far = value(expr.minimum(ceil(position).to(I32), length - 1))
        return near + (far - near) * (position - floor(position))

    return between(y, shape[1], lambda row: between(x, shape[2], functools.partial(read, row)))


@rule("ResizeBilinear", work=4)
def _resize_bilinear(node: Node, images: Field, size: Field) -> Field:
    resize = _Resize(node, images.store_if_over(_COSTLY), size)
    is_same = expr.all_of(map(expr.equal, images.shape, resize.shape))

    def number(index: Index) -> Expr:
        read = _reader(images, index)
        y, x = (resize.position(index, axis) for axis in (1, 2))
        mixed = _bilinear(read, y, x, images.shape)
        if images.dtype.kind != "f":
            return mixed
        # At the same size the op only copies, so an infinity does not become NaN.
        corner = (expr.maximum(floor(position).to(I32), 0) for position in (y, x))
        return select(is_same, read(*corner), mixed)

    return Field(F32, resize.shape, number, 10 + 4 * images.cost)


@rule("ResizeNearestNeighbor", work=3)
def _resize_nearest(node: Node, images: Field, size: Field) -> Field:
    resize = _Resize(node, images, size)

    def place(index: Index, axis: int) -> Expr:
        position = resize.position(index, axis, shift=0)
        whole = nearest(position) if resize.is_aligned else floor(position).to(I32)
        return expr.minimum(whole, images.shape[axis] - 1)

    return images.moved(resize.shape, lambda i: (i[0], place(i, 1), place(i, 2), i[3]))


def _weighted(taps: Sequence[Tap], value: Callable[[Expr], Expr]) -> Expr:
    return functools.reduce(Expr.__add__, (value(place) * weight for place, weight in taps))


def _cubic_taps(position: Expr, length: Expr, is_centred: bool) -> list[Tap]:
    a = -0.5 if is_centred else -0.75

    def inner(step: Expr) -> Expr:
        x = step.to(F64) * (1 / _CUBIC_STEPS)
        return (((a + 2) * x - (a + 3)) * x * x + 1).to(F32)

    def outer(step: Expr) -> Expr:
        x = step.to(F64) * (1 / _CUBIC_STEPS) + 1
        return (((a * x - 5 * a) * x + 8 * a) * x - 4 * a).to(F32)

    step = expr.apply("rint", (position - floor(position)) * _CUBIC_STEPS)
    weights = [outer(step), inner(step), inner(_CUBIC_STEPS - step), outer(_CUBIC_STEPS - step)]
    places = [floor(position).to(I32) + offset for offset in (-1, 0, 1, 2)]
    if is_centred:  # places past the edge count for nothing
        weights = [select(within(p, length), w, 0) for p, w in zip(places, weights, strict=True)]
        total = functools.reduce(Expr.__add__, weights)
        weights = [select(abs(total) >= _LEAST_WEIGHT, w * (1 / total), w) for w in weights]
    return [(expr.clamp(p, 0, length - 1), w) for p, w in zip(places, weights, strict=True)]


@rule("ResizeBicubic", work=10)
def _resize_bicubic(node: Node, images: Field, size: Field) -> Field:
    resize = _Resize(node, images.store_if_over(2), size)

    def taps(index: Index, axis: int) -> list[Tap]:
        return _cubic_taps(resize.position(index, axis), images.shape[axis], resize.is_centred)

    # The weights of the columns would otherwise be worked out again for each row.
    def weight(place: Index) -> Expr:
        options = [functools.partial(lambda tap: tap[1], tap) for tap in taps((place[1],) * 3, 2)]
        return expr.pick(place[0], list(options))

    weights = Field(F32, (const(4), resize.shape[2]), weight)
    weights.store()

    def number(index: Index) -> Expr:
        read = _reader(images, index)
        columns = [(x, weights.at((const(n), index[2]))) for n, (x, _) in enumerate(taps(index, 2))]
        return _weighted(columns, lambda x: _weighted(taps(index, 1), lambda y: read(y, x)))

    return Field(F32, resize.shape, number, 40 + 16 * images.cost)


def _along(
    images: Field,
    axis: int,
    length: Expr,
    count: Expr,
    tap: Callable[[Expr, Expr], tuple[Expr, Expr, Expr]],
) -> Field:
    """Resamples one axis. `tap` gives the place and weight of a term, and whether it counts."""

    def term(index: Index) -> Expr:
        place, weight, counts = tap(index[axis], index[-1])
        place = expr.clamp(place, 0, images.shape[axis] - 1)
        return select(counts, images.at(replaced(index[:-1], axis, place)).to(F32) * weight, 0)

    terms = Field(F32, (*replaced(images.shape, axis, length), count), term)
    return Field.of_reduction(terms, 1, "add")


@rule("ResizeArea", work=10)
def _resize_area(node: Node, images: Field, size: Field) -> Field:
    resize, found = _Resize(node, images, size), images.store_if_over(_COSTLY)

    def tap(scale: Expr, place: Expr, offset: Expr) -> tuple[Expr, Expr, Expr]:
        start, end = place.to(F32) * scale, (place + 1).to(F32) * scale
        cell = floor(start) + offset.to(F32)
        is_cut = cell + 1 > end
        first = select(is_cut, scale, cell + 1 - start)
        return (
            cell.to(I32),
            select(cell < start, first, select(is_cut, end - cell, 1)),
            cell < ceil(end),
        )

    for axis in (2, 1):
        scale = resize.scale(axis)
        count = floor(scale * 1.001).to(I32) + 2
        found = _along(found, axis, resize.shape[axis], count, functools.partial(tap, scale))
    share = 1 / (resize.scale(1) * resize.scale(2))
    return Field(F32, resize.shape, lambda index: found.at(index) * share, 1)


def _lanczos(radius: int) -> Callable[[Expr], Expr]:
    def weight(x: Expr) -> Expr:
        pi = const(math.pi, F32)
        wave = radius * expr.apply("sin", pi * x) * expr.apply("sin", pi * x / radius)
        return select(x > radius, 0, select(x.to(F64) <= 1e-3, 1, wave / (pi * pi * x * x)))

    return weight


def _cubic(inner: Sequence[float], outer: Sequence[float]) -> Callable[[Expr], Expr]:
    def at(x: Expr, factors: Sequence[float]) -> Expr:
        return ((factors[0] * x + factors[1]) * x + factors[2]) * x + factors[3]

    return lambda x: select(x >= 2, 0, select(x >= 1, at(x, outer), at(x, inner)))


_FILTERS: dict[str, tuple[float, Callable[[Expr], Expr]]] = {
    **{f"lanczos{radius}": (radius, _lanczos(radius)) for radius in (1, 3, 5)},
    "gaussian": (
        1.5,
        lambda x: select(x >= 1.5, 0, expr.apply("exp", (-x * x).to(F64) * 2).to(F32)),
    ),
    "box": (1, lambda x: select(x < 0.5, 1, select(expr.equal(x, 0.5), const(0.5, F32), 0))),
    "triangle": (1, lambda x: select(x < 1, 1 - x, 0)),
    "keyscubic": (2, _cubic([1.5, -2.5, 0, 1], [-0.5, 2.5, -4, 2])),
    "mitchellcubic": (2, _cubic([7 / 6, -2, 0, 8 / 9], [-7 / 18, 2, -10 / 3, 16 / 9])),
}


@rule("ScaleAndTranslate", work=12)
def _resize_filtered(node: Node, images: Field, size: Field, scales: Field, shifts: Field) -> Field:
    shape, found = output_shape(node, images, size), images.store_if_over(_COSTLY)
    if node["kernel_type"].lower() not in _FILTERS or scales.shape != shifts.shape != size.shape:
        raise Unsupported("its settings are not known")
    for axis, scale, shift in zip((1, 2), scales.numbers(), shifts.numbers(), strict=True):
        node.require(scale > 1e-4, scale < 1e6, abs(shift) < 1e6)
        found = _filtered(node, found, axis, shape[axis], scale, shift)
    return found


def _filtered(
    node: Node, images: Field, axis: int, length: Expr, scale: Expr, shift: Expr
) -> Field:
    radius, weigh = _FILTERS[node["kernel_type"].lower()]
    step, whole = 1 / scale, images.shape[axis]
    width = expr.maximum(step, 1) if node["antialias"] else const(1, F32)
    count = expr.minimum(2 * ceil(radius * width).to(I32) + 1, whole)

    def span(place: Expr) -> tuple[Expr, Expr, Expr, Expr]:
        centre = (place.to(F32) + 0.5) * step + -step * shift
        ends = ceil(centre - radius * width - 0.5), floor(centre + radius * width - 0.5)
        first, last = (expr.clamp(end.to(I32), 0, whole - 1) for end in ends)
        is_inside = (centre >= 0) & (centre <= whole.to(F32))
        return centre, select(is_inside, first, 0), last, is_inside

    def raw(index: Index) -> Expr:
        centre, first, last, is_inside = span(index[0])
        place = first + index[1]
        weight = weigh(abs((place.to(F32) + 0.5 - centre) * (1 / width)))
        return select(is_inside & (place <= last), weight, 0)

    raws = Field(F32, (length, count), raw)
    totals = Field.of_reduction(raws, 1, "add")

    def weight(index: Index) -> Expr:
        total = totals.at(index[1:])
        return select(abs(total) >= _LEAST_WEIGHT, raws.at(index[::-1]) * (1 / total), 0)

    weights = Field(F32, (count, length), weight)
    weights.store()

    def tap(place: Expr, offset: Expr) -> tuple[Expr, Expr, Expr]:
        source = span(place)[1] + offset
        return source, weights.at((offset, place)), source < whole

    return _along(images, axis, length, count, tap)


@rule("CropAndResize", work=6)
def _crop_and_resize(node: Node, images: Field, boxes: Field, which: Field, size: Field) -> Field:
    _, *lengths, channels = output_shape(node, images.store_if_over(_COSTLY), size)
    if (boxes.rank, which.rank) != (2, 1):
        raise Unsupported("its boxes are of another rank")
    count = node.same(boxes.shape[0], which.shape[0])
    is_finite = Field(expr.BOOL, boxes.shape, lambda i: abs(boxes.at(i)) < 1e6)
    is_image = Field(expr.BOOL, which.shape, lambda i: within(which.at(i), images.shape[0]))
    node.require(
        expr.equal(boxes.shape[1], 4), holds_everywhere(is_finite), holds_everywhere(is_image)
    )
    node.require(*(length > 1 for length in lengths))

    def position(index: Index, axis: int) -> tuple[Expr, Expr]:
        start, end = (boxes.at((index[0], const(axis + offset))) for offset in (-1, 1))
        last = (images.shape[axis] - 1).to(F32)
        step = (end - start) * last / (lengths[axis - 1] - 1).to(F32)
        found = start * last + index[axis].to(F32) * step
        return expr.clamp(found, 0, last), (found >= 0) & (found <= last)

    def number(index: Index) -> Expr:
        (y, has_y), (x, has_x) = position(index, 1), position(index, 2)
        read = _reader(images, replaced(index, 0, which.at(index[:1])))
        is_smooth = node["method"] == "bilinear"
        value = _bilinear(read, y, x, images.shape) if is_smooth else read(nearest(y), nearest(x))
        return select(has_y & has_x, value, node["extrapolation_value"])

    return Field(F32, (count, *lengths, channels), number, 12 + 4 * images.cost)
