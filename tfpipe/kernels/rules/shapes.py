"""Ops that read a shape, or change it and leave the numbers in their order."""

from tfpipe.kernels import expr
from tfpipe.kernels.expr import I64, ONE, ZERO, Expr, const
from tfpipe.kernels.fields import Field, Index, Unsupported, flat, replaced
from tfpipe.kernels.rules.rule import Node, axis_of, rule


@rule("Identity", "StopGradient", work=0)
def _identity(node: Node, values: Field) -> Field:
    return values


@rule("EnsureShape", work=0)
def _ensure_shape(node: Node, values: Field) -> Field:
    return values  # every rule's result is required to be of its declared shape


@rule("Shape", work=0)
def _shape(node: Node, values: Field) -> Field:
    return Field.listing([n.to(node.dtype) for n in values.shape], [values.rank], node.dtype)


@rule("Size", work=0)
def _size(node: Node, values: Field) -> Field:
    return Field.listing([expr.product(values.shape, node.dtype)], [], node.dtype)


@rule("Rank", work=0)
def _rank(node: Node, values: Field) -> Field:
    return Field.listing([const(values.rank)], [], node.dtype)


@rule("ExpandDims", work=0)
def _expand(node: Node, values: Field, axis: Field) -> Field:
    new = axis_of(values, axis.constants()[0], extra=1)
    return values.moved((*values.shape[:new], ONE, *values.shape[new:]), lambda i: replaced(i, new))


@rule("Squeeze", work=0)
def _squeeze(node: Node, values: Field) -> Field:
    axes = {axis_of(values, axis) for axis in node["squeeze_dims"]}
    if not axes:
        axes = {axis for axis, length in enumerate(values.shape) if length is ONE}
        node.require(*(length > 1 for length in values.shape if length.known is None))
        if not node.may_guess and any(length.known is None for length in values.shape):
            raise Unsupported("its rank is not known")
    node.require(*(expr.equal(values.shape[axis], 1) for axis in sorted(axes)))
    kept = [axis for axis in range(values.rank) if axis not in axes]
    return values.moved([values.shape[axis] for axis in kept], lambda i: _spread(i, kept, values))


def _spread(index: Index, axes: list[int], values: Field) -> Index:
    given = dict(zip(axes, index, strict=True))
    return tuple(given.get(axis, ZERO) for axis in range(values.rank))


@rule("Reshape", work=0)
def _reshape(node: Node, values: Field, target: Field) -> Field:
    asked = target.lengths()
    given = [length for length in asked if length.known != -1]
    node.require(*(length > 0 for length in given))
    if len(asked) - len(given) > 1:
        raise Unsupported("its shape has two gaps")
    shape = tuple(_gap(values.shape, given) if n.known == -1 else n for n in asked)
    if not node.may_guess:  # any length may turn out to be -1
        gap = expr.product(values.shape) // abs(expr.product(asked))
        shape = tuple(expr.select(n < 0, gap, n) if n.op != "length" else n for n in asked)
    node.require(expr.equal(expr.product(shape, I64), expr.product(values.shape, I64)))
    old, new = ([a for a, n in enumerate(s) if n is not ONE] for s in (values.shape, shape))
    if (
        node.may_guess
        and len(old) == len(new)
        and all(
            expr.equal(values.shape[a], shape[b]) is not expr.FALSE
            for a, b in zip(old, new, strict=True)
        )
    ):  # as a rule, only to declare the shape
        node.require(
            *(expr.equal(values.shape[a], shape[b]) for a, b in zip(old, new, strict=True))
        )
        return values.moved(shape, lambda i: _spread(tuple(i[b] for b in new), old, values))
    shared = 0  # of the last axes
    while shared < min(len(old), len(new)) and values.shape[old[~shared]] is shape[new[~shared]]:
        shared += 1
    split, joined = old[: len(old) - shared], new[: len(new) - shared]

    copy = (
        values
        if values.buffer and not values.is_stored
        else Field(values.dtype, values.shape, values.at)
    )

    def number(index: Index) -> Expr:
        place = _joined(tuple(index[b] for b in joined), tuple(shape[b] for b in joined))
        parts = _split(place, tuple(values.shape[a] for a in split), values.is_large)
        if parts is None:
            return copy.store().read_flat(flat(index, shape))
        return values.at(_spread((*parts, *(index[b] for b in new[len(joined) :])), old, values))

    return Field(values.dtype, shape, number, values.cost)


def _gap(shape: Index, given: list[Expr]) -> Expr:
    rest, divisors = list(shape), []
    for length in given:
        if length in rest:
            rest.remove(length)
        else:
            divisors.append(length)
    return expr.product(rest) // expr.maximum(expr.product(divisors), 1)


def _joined(index: Index, shape: Index) -> Expr:
    """A flat place that remembers its parts, so that a reshape there and back needs no division."""
    place = flat(index, shape)
    if len(index) < 2 or place.op == "const":
        return place
    return expr.node("same", place.dtype, place, payload=(index, shape))


def _split(place: Expr, shape: Index, is_large: bool) -> Index | None:
    """None where it would take a division for each number of a large tensor."""
    if len(shape) < 2:
        return (place,) * len(shape)
    if place.op == "same" and place.payload[1] == shape:
        return tuple(place.payload[0])
    if is_large:
        return None
    lengths = [expr.maximum(length, 1) for length in shape]
    return tuple(place // expr.product(lengths[a + 1 :]) % n for a, n in enumerate(lengths))
