"""Ops that put tensors side by side."""

import functools

from tfpipe.kernels import expr
from tfpipe.kernels.expr import FALSE, TRUE, ZERO, Expr, const
from tfpipe.kernels.fields import Field, Index, Unsupported, replaced
from tfpipe.kernels.rules.rule import Node, axis_of, rule

_COSTLY = 30
_MOST_PARTS = 4  # along an axis that is not unrolled, every part is worked out at each place


def _common(node: Node, shapes: list[Index], parts: tuple[Field, ...]) -> Index:
    if len({len(shape) for shape in shapes}) > 1:
        raise Unsupported("its parts differ in rank")
    if len(parts) > _MOST_PARTS and any(part.is_large for part in parts):
        raise Unsupported("it has many parts")
    return tuple(node.same(*lengths) for lengths in zip(*shapes, strict=True))


def _cost(parts: tuple[Field, ...], axis: int, rank: int) -> int:
    costs = [part.cost for part in parts]
    return max(costs) if axis == rank - 1 else sum(costs) + 4 * len(costs)


@rule("Pack")
def _pack(node: Node, *parts: Field) -> Field:
    axis, shape = (
        axis_of(parts[0], node["axis"], extra=1),
        _common(node, [p.shape for p in parts], parts),
    )

    def number(index: Index) -> Expr:
        return expr.pick(
            index[axis], [functools.partial(p.at, replaced(index, axis)) for p in parts]
        )

    shape = (*shape[:axis], const(len(parts)), *shape[axis:])
    return Field(node.dtype, shape, number, _cost(parts, axis, len(shape)))


@rule("ConcatV2")
def _concat(node: Node, *inputs: Field) -> Field:
    parts = inputs[:-1]
    axis = axis_of(parts[0], inputs[-1].constants()[0])
    shape = _common(node, [replaced(part.shape, axis, ZERO) for part in parts], parts)
    starts = [ZERO]
    for part in parts:
        starts.append(starts[-1] + part.shape[axis])

    def number(index: Index, first: int = 0) -> Expr:
        part, is_in = parts[first], index[axis] < starts[first + 1]
        is_last = is_in is TRUE or first == len(parts) - 1
        if is_in is FALSE and not is_last:
            return number(index, first + 1)
        place = expr.clamp(index[axis] - starts[first], 0, part.shape[axis] - 1)
        own = part.at(replaced(index, axis, place))
        return own if is_last else expr.select(is_in, own, number(index, first + 1))

    joined = replaced(shape, axis, starts[-1])
    return Field(node.dtype, joined, number, _cost(parts, axis, len(shape))).store_if_over(_COSTLY)
