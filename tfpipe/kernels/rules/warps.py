"""Projective warps, which is how images are rotated, zoomed, sheared and shifted."""

import functools
from collections.abc import Callable

from tfpipe.kernels import expr
from tfpipe.kernels.expr import F32, I32, ONE, U8, ZERO, Expr, const, select
from tfpipe.kernels.fields import Field, Index, Unsupported
from tfpipe.kernels.rules.reductions import holds_everywhere
from tfpipe.kernels.rules.resizes import floor, nearest, output_shape
from tfpipe.kernels.rules.rule import Node, rule, within

_COSTLY = 5
_FARTHEST = 2**22  # pixels; up to here a float holds each whole number


def _reflected(position: Expr, length: Expr) -> Expr:
    period = 2 * length
    folded = position - period * select(position < 0, -1, const(1, F32)) * floor(
        abs(position) / period
    )
    below = select(folded < -length, folded + period, -folded - 1)
    above = select(folded >= length, period - folded - 1, folded)
    return select(position < 0, below, select(position > length - 1, above, position))


def _wrapped(position: Expr, length: Expr) -> Expr:
    turns = floor(abs(position) / expr.maximum(length - 1, 1))
    above = select(position > length - 1, position - length * turns, position)
    return select(position < 0, position + length * (turns + 1), above)


_INTO_IMAGE: dict[str, Callable[[Expr, Expr], Expr] | None] = {
    "REFLECT": _reflected,
    "WRAP": _wrapped,
    "NEAREST": lambda position, length: position,
    "CONSTANT": None,
}


@rule("ImageProjectiveTransformV2", "ImageProjectiveTransformV3", work=20)
def _warp(
    node: Node, images: Field, transforms: Field, size: Field, fill: Field | None = None
) -> Field:
    shape, is_smooth = output_shape(node, images, size), node["interpolation"] == "BILINEAR"
    is_known = node["fill_mode"] in _INTO_IMAGE and (
        is_smooth or node["interpolation"] == "NEAREST"
    )
    if not is_known or transforms.rank != 2 or images.dtype not in (U8, I32, F32):
        raise Unsupported("its settings or its type are not usual")
    into_image, count = _INTO_IMAGE[node["fill_mode"]], transforms.shape[0]
    node.require(
        expr.equal(transforms.shape[1], 8), expr.equal(count, 1) | expr.equal(count, shape[0])
    )
    blank = const(0, F32) if fill is None else fill.scalar()
    if images.dtype != F32:
        node.require(blank >= (0 if images.dtype == U8 else -_FARTHEST), blank <= 255)
    blank = blank.to(I32).to(images.dtype) if images.dtype != F32 else blank
    images.store_if_over(_COSTLY if is_smooth else 4 * _COSTLY)

    def terms(image: Expr) -> list[Expr]:
        row = ZERO if count is ONE else expr.minimum(image, count - 1)
        return [transforms.at((row, const(column))) for column in range(8)]

    is_tame = Field(expr.BOOL, (count,), lambda index: _is_tame(terms(index[0]), shape))
    node.require(holds_everywhere(is_tame))

    @functools.cache
    def position(image: Expr, row: Expr, column: Expr) -> list[Expr]:
        a, b, c, d, e, f, g, h = terms(image)
        y, x = row.to(F32), column.to(F32)
        is_affine = g.known == 0 and h.known == 0
        depth = const(1, F32) if is_affine else g * x + h * y + 1
        found = [(d * x + e * y + f) / depth, (a * x + b * y + c) / depth]
        if into_image is None:
            return found
        lengths = (length.to(F32) for length in images.shape[1:3])
        return [expr.clamp(into_image(p, n), 0, n - 1) for p, n in zip(found, lengths, strict=True)]

    def number(index: Index) -> Expr:
        def read(row: Expr, column: Expr) -> Expr:
            pairs = zip((row, column), images.shape[1:3], strict=True)
            is_inside = expr.all_of(within(*pair) for pair in pairs if pair[0] not in sure)
            return select(is_inside, images.at((index[0], row, column, index[3])), blank)

        y, x = position(*index[:3])
        sure = (
            [f(p) for p in (y, x) for f in (nearest, lambda p: floor(p).to(I32))]
            if into_image
            else []
        )
        if not is_smooth:
            return read(nearest(y), nearest(x))
        mixed = _between(y, lambda row: _between(x, lambda column: read(row, column).to(F32)))
        return mixed if images.dtype == F32 else mixed.to(I32).to(images.dtype)

    return Field(
        images.dtype, shape, number, 25 + 4 * images.cost if is_smooth else 10 + images.cost
    )


def _between(position: Expr, value: Callable[[Expr], Expr]) -> Expr:
    low = floor(position)
    return (low + 1 - position) * value(low.to(I32)) + (position - low) * value(low.to(I32) + 1)


def _is_tame(terms: list[Expr], shape: Index) -> Expr:
    """Whether the horizon is outside the image, and no position is far from it, or NaN."""
    a, b, c, d, e, f, g, h = terms
    height, width = (length.to(F32) for length in shape[1:3])
    least_depth = 1 + expr.minimum(g * width, 0) + expr.minimum(h * height, 0)
    reach = (abs(a) + abs(d)) * width + (abs(b) + abs(e)) * height + abs(c) + abs(f)
    return (least_depth > 0.01) & (reach < least_depth * _FARTHEST) & (abs(g) + abs(h) < _FARTHEST)
