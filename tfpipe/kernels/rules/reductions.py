"""Sums, means and extremes. A few terms are written out, and many start a pass of their own."""

import functools
import itertools
import math

from tfpipe.kernels import expr
from tfpipe.kernels.expr import F32, F64, I32, ONE, ZERO, Expr, Type, const
from tfpipe.kernels.fields import Field, Index, Unsupported
from tfpipe.kernels.rules.rule import Node, axis_of, rule

_COMBINED_BY = {"Sum": "add", "Mean": "add", "Prod": "mul", "Min": "min", "Max": "max"}
_COMBINED_BY |= {"All": "and", "Any": "or"}
_FEW_TERMS, _COSTLY = 16, 6


def reduced(values: Field, axes: list[int], op: str) -> Field:
    """Without those axes."""
    kept = [axis for axis in range(values.rank) if axis not in axes]
    order = [*kept, *axes]
    terms = values.moved(
        [values.shape[axis] for axis in order],
        lambda index: tuple(index[order.index(axis)] for axis in range(values.rank)),
    )
    lengths = [values.shape[axis].known for axis in axes]
    if None in lengths or not 0 < math.prod(lengths) <= _FEW_TERMS:
        return Field.of_reduction(terms, len(axes), op)
    places = list(itertools.product(*(map(const, range(length)) for length in lengths)))

    def number(index: Index) -> Expr:
        each = (terms.at((*index, *place)) for place in places)
        return functools.reduce(functools.partial(expr.apply, op), each)

    return Field(values.dtype, terms.shape[: len(kept)], number, (values.cost + 1) * len(places))


def holds_everywhere(conditions: Field) -> Expr:
    if ZERO in conditions.shape:
        return expr.TRUE
    return reduced(conditions, list(range(conditions.rank)), "and").scalar()


def total(node: Node, values: Field, axes: list[int], is_mean: bool, dtype: Type = F64) -> Field:
    """Added as `dtype`."""
    node.is_exact = False
    wide = Field(dtype, values.shape, lambda index: values.at(index).to(dtype), values.cost)
    sums = reduced(wide, axes, "add")
    count = expr.product((values.shape[axis] for axis in axes if is_mean), I32).to(dtype)
    return Field(
        values.dtype, sums.shape, lambda i: (sums.at(i) / count).to(values.dtype), sums.cost + 1
    )


@rule(*_COMBINED_BY, work=2)
def _reduce(node: Node, values: Field, along: Field) -> Field:
    kind, axes = node.op.type, sorted({axis_of(values, axis) for axis in along.constants()})
    if len(axes) < len(along.constants()):
        raise Unsupported("an axis is given twice")
    if not axes:
        return values
    is_float = values.dtype.kind == "f"
    if (kind, is_float) in (("Mean", False), ("Prod", True)):
        raise Unsupported(f"it works on {values.dtype}")
    if any(
        values.shape[axis].known is None or values.shape[axis].known > _FEW_TERMS for axis in axes
    ):
        values.store_if_over(_COSTLY, in_order=True)
    if is_float and kind in ("Sum", "Mean"):
        # Along the last axis, TensorFlow adds pairwise. Along the others it adds in order, and a
        # sum of many pale pixels then drifts by a thousandth.
        is_in_order = any(length is not ONE for length in values.shape[axes[-1] + 1 :])
        found = total(node, values, axes, kind == "Mean", values.dtype if is_in_order else F64)
    else:
        found = reduced(values, axes, _COMBINED_BY[kind])
    if not node["keep_dims"]:
        return found
    shape = [ONE if axis in axes else length for axis, length in enumerate(values.shape)]
    return found.moved(shape, lambda index: tuple(i for a, i in enumerate(index) if a not in axes))


@rule("MatMul", work=3)
def _mix_channels(node: Node, rows: Field, weights: Field) -> Field:
    """As `tensordot` does for grey and for other colour spaces."""
    depth = weights.shape[0].known if weights.rank == rows.rank == 2 else None
    is_plain = not (node["transpose_a"] or node["transpose_b"]) and rows.dtype == F32
    if not is_plain or not depth or depth > 4 or weights.is_large:
        raise Unsupported("it does more than mix channels")
    node.is_exact = False
    node.require(expr.equal(rows.shape[1], depth))

    def number(index: Index) -> Expr:
        terms = (
            rows.at((index[0], c)) * weights.at((c, index[1])) for c in map(const, range(depth))
        )
        return functools.reduce(Expr.__add__, terms)

    return Field(F32, (rows.shape[0], weights.shape[1]), number, rows.cost + 2 * depth)


@rule("DepthwiseConv2dNative", work=8)
def _filter(node: Node, images: Field, weights: Field) -> Field:
    """A small blur or sharpening."""
    size = [length.known for length in weights.shape]
    is_plain = node["strides"] == node["dilations"] == [1] * 4 and node["data_format"] == "NHWC"
    is_small = len(size) == images.rank == 4 and all(size) and size[0] * size[1] <= 32
    if not (is_plain and is_small) or size[3] != 1 or node["padding"] == "EXPLICIT":
        raise Unsupported("it is more than a small filter")
    node.is_exact, is_padded = False, node["padding"] == "SAME"
    count, height, width, channels = images.store_if_over(1).shape
    node.require(expr.equal(channels, size[2]))

    def term(index: Index, row: int, column: int) -> Expr:
        y, x = index[1] + row, index[2] + column
        weight = weights.at((const(row), const(column), index[3], ZERO))
        if not is_padded:
            return images.at((index[0], y, x, index[3])) * weight
        y, x = y - (size[0] - 1) // 2, x - (size[1] - 1) // 2
        near_y, near_x = expr.clamp(y, 0, height - 1), expr.clamp(x, 0, width - 1)
        is_inside = expr.equal(y, near_y) & expr.equal(x, near_x)
        return expr.select(is_inside, images.at((index[0], near_y, near_x, index[3])), 0) * weight

    def number(index: Index) -> Expr:
        taps = itertools.product(range(size[0]), range(size[1]))
        return functools.reduce(Expr.__add__, (term(index, *tap) for tap in taps))

    if not is_padded:
        height, width = height - (size[0] - 1), width - (size[1] - 1)
        node.require(height > 0, width > 0)
    return Field(images.dtype, (count, height, width, channels), number, 3 * size[0] * size[1])
