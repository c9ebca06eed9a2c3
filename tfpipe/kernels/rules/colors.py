"""Contrast, saturation and hue, in the steps that TensorFlow takes, so that they round alike."""

import functools
from collections.abc import Callable, Sequence

from tfpipe.kernels import expr
from tfpipe.kernels.expr import F32, F64, I32, Expr, const, equal, select
from tfpipe.kernels.fields import Field, Index, Unsupported
from tfpipe.kernels.rules import reductions
from tfpipe.kernels.rules.rule import Node, rule

Pixel = Sequence[Expr]
_COSTLY = 6


def _require_images(images: Field) -> None:
    if images.dtype != F32 or images.rank < 3:
        raise Unsupported("its input is not an image of float32")


def _per_pixel(node: Node, images: Field, change: Callable[[Pixel], Pixel], cost: int) -> Field:
    _require_images(images)
    shape = (*images.shape[:-1], node.same(images.shape[-1], const(3)))

    @functools.cache
    def pixel(place: Index) -> Pixel:
        return change([images.at((*place, const(channel))) for channel in range(3)])

    def number(index: Index) -> Expr:
        return expr.pick(
            index[-1], [functools.partial(pixel(index[:-1]).__getitem__, c) for c in range(3)]
        )

    return Field(F32, shape, number, images.cost + cost)


@rule("AdjustContrastv2", work=4)
def _contrast(node: Node, images: Field, by: Field) -> Field:
    _require_images(images)
    factor, axes = by.scalar(), [images.rank - 3, images.rank - 2]
    means = reductions.total(node, images.store_if_over(_COSTLY, in_order=True), axes, is_mean=True)

    def number(index: Index) -> Expr:
        mean = means.at((*index[:-3], index[-1]))
        return (images.at(index) - mean) * factor + mean

    return Field(F32, images.shape, number, images.cost + 3)


def _greater(a: Expr, b: Expr) -> Expr:
    """C++'s `max`, which gives its first argument if either is NaN."""
    return select(a < b, b, a)


def _lesser(a: Expr, b: Expr) -> Expr:
    return select(b < a, b, a)


def _by_sector(sector: Expr, top: Expr, middle: Expr, bottom: Expr) -> Pixel:
    """The wheel begins at red, and passes yellow, green, cyan, blue and magenta."""

    def channel(tops: tuple[int, int], middles: tuple[int, int]) -> Expr:
        is_top, is_middle = (equal(sector, a) | equal(sector, b) for a, b in (tops, middles))
        return select(is_top, top, select(is_middle, middle, bottom))

    return channel((0, 5), (1, 4)), channel((1, 2), (0, 3)), channel((3, 4), (2, 5))


@rule("AdjustSaturation", work=12)
def _saturation(node: Node, images: Field, by: Field) -> Field:
    scale, zero = by.scalar(), const(0, F32)

    def change(pixel: Pixel) -> Pixel:
        red, green, blue = pixel
        value = _greater(red, _greater(green, blue))
        spread = value - _lesser(red, _lesser(green, blue))
        is_red, is_green = equal(red, value), equal(green, value)
        turn = (
            1
            / (6 * spread)
            * select(is_red, green - blue, select(is_green, blue - red, red - green))
        )
        start = select(is_green, const(2 / 6, F64), 4 / 6)  # TensorFlow adds it as a double
        hue = select(spread <= 0, 0, select(is_red, turn, (turn.to(F64) + start).to(F32)))
        hue = select(hue < 0, hue + 1, hue) * 6
        saturation = select(value > 0, spread / value, 0) * scale
        chroma = _lesser(const(1, F32), _greater(zero, saturation)) * value
        in_pair = hue - 2 * expr.apply("floor", hue * 0.5)
        parts = _by_sector(hue.to(I32), chroma, chroma * (1 - abs(in_pair - 1)), zero)
        return [part + (value - chroma) for part in parts]

    return _per_pixel(node, images, change, cost=20)


@rule("AdjustHue", work=12)
def _hue(node: Node, images: Field, by: Field) -> Field:
    delta = by.scalar()
    node.require(abs(delta) <= 1)

    def change(pixel: Pixel) -> Pixel:
        red, green, blue = pixel
        rises = red < green
        low, high = select(rises, red, green), select(rises, green, red)
        is_least = blue < low
        is_most = ~is_least & (blue > high)
        top, bottom = select(is_most, blue, high), select(is_least, blue, low)
        middle = select(is_least, low, select(is_most, high, blue))
        sector = select(
            is_least,
            select(rises, 1, 0),
            select(is_most, select(rises, 3, 4), select(rises, 2, 5)),
        )
        hue = sector.to(F32) + _forwards(sector, (middle - bottom) / (top - bottom))
        hue = select(equal(top, bottom), 0, hue) + delta * 6
        hue = select(hue < 0, hue + 6, hue)
        for _ in range(2):
            hue = select(hue >= 6, hue - 6, hue)
        sector = hue.to(I32)
        middle = bottom + _forwards(sector, hue - sector.to(F32)) * (top - bottom)
        return _by_sector(select(sector < 0, 5, sector), top, middle, bottom)  # NaN is the least

    return _per_pixel(node, images, change, cost=20)


def _forwards(sector: Expr, share: Expr) -> Expr:
    """The middle channel falls in every other sector."""
    return select(equal(sector & 1, 0), share, 1 - share)


@rule("RGBToHSV", work=8)
def _to_hsv(node: Node, images: Field) -> Field:
    def change(pixel: Pixel) -> Pixel:
        red, green, blue = pixel
        value = _greater(_greater(red, green), blue)
        spread = value - _lesser(_lesser(red, green), blue)
        scale = 1 / spread * (1 / 6)
        past_red = select(
            equal(green, value), scale * (blue - red) + 2 / 6, scale * (red - green) + 4 / 6
        )
        hue = select(spread > 0, select(equal(red, value), scale * (green - blue), past_red), 0)
        return select(hue < 0, hue + 1, hue), select(value > 0, spread / value, 0), value

    return _per_pixel(node, _without_nan(node, images), change, cost=10)


@rule("HSVToRGB", work=8)
def _from_hsv(node: Node, images: Field) -> Field:
    def change(pixel: Pixel) -> Pixel:
        turn, saturation, value = pixel[0] * 6, pixel[1], pixel[2]
        shares = abs(turn - 3) - 1, 2 - abs(turn - 2), 2 - abs(turn - 4)
        return [(1 - saturation + saturation * expr.clamp(s, 0, 1)) * value for s in shares]

    return _per_pixel(node, _without_nan(node, images), change, cost=8)


def _without_nan(node: Node, images: Field) -> Field:
    """What these ops make of it depends on its place in the tensor."""
    images.store_if_over(_COSTLY, in_order=True)
    is_number = Field(expr.BOOL, images.shape, lambda i: equal(images.at(i), images.at(i)))
    node.require(reductions.holds_everywhere(is_number))
    return images
