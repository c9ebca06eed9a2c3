"""Ops that only move numbers. A chain of them becomes one mapping of places."""

import functools
from collections.abc import Callable

from tfpipe.kernels import expr
from tfpipe.kernels.expr import ONE, ZERO, Expr, const, select
from tfpipe.kernels.fields import MOST_CHANNELS, Field, Index, Unsupported, replaced
from tfpipe.kernels.rules.reductions import holds_everywhere
from tfpipe.kernels.rules.rule import Node, axis_of, rule, within

_COSTLY = 8


def _offset(values: Field, begin: Index, shape: Index) -> Field:
    return values.moved(shape, lambda index: tuple(map(Expr.__add__, index, begin)))


@rule("Slice", work=2)
def _slice(node: Node, values: Field, *window: Field) -> Field:
    begin, size = (list(each.lengths()) for each in window)
    if not values.rank == len(begin) == len(size):
        raise Unsupported("its window is of another rank")
    shape = []
    for axis, whole in enumerate(values.shape):
        length = select(expr.equal(size[axis], -1), whole - begin[axis], size[axis])
        node.require(begin[axis] >= 0, begin[axis] <= whole, length >= 0)
        node.require(length <= whole - begin[axis])
        # A random box is drawn with its channels, and keeps them all.
        if axis == values.rank - 1 and length.known is None and _are_channels(whole, node):
            length = node.same(length, whole)
        begin[axis] = ZERO if length is whole else begin[axis]
        shape.append(length)
    return _offset(values, tuple(begin), tuple(shape))


def _are_channels(length: Expr, node: Node) -> bool:
    declared = node.op.outputs[0].shape
    is_open = declared.rank is None or declared.as_list()[-1] in (None, length.known)
    return node.may_guess and is_open and 0 < (length.known or 0) <= MOST_CHANNELS


@rule("StridedSlice")
def _strided_slice(node: Node, values: Field, *bounds: Field) -> Field:
    begin, end, steps = bounds[0].lengths(), bounds[1].lengths(), bounds[2].constants()

    def has(mask: str, entry: int) -> bool:
        return bool(node[f"{mask}_mask"] >> entry & 1)

    named = sum(not has("ellipsis", e) and not has("new_axis", e) for e in range(len(steps)))
    if named > values.rank or 0 in steps:
        raise Unsupported("it is not a valid slice")
    shape: list[Expr] = []
    places: list[tuple[Expr, int, int | None]] = []  # a start, a step, and the axis that it follows

    def keep(count: int) -> None:
        for _ in range(count):
            shape.append(values.shape[len(places)])
            places.append((ZERO, 1, len(shape) - 1))

    for entry, step in enumerate(steps):
        if has("ellipsis", entry):
            keep(values.rank - named)
        elif has("new_axis", entry):
            shape.append(ONE)
        elif has("shrink_axis", entry):
            whole = values.shape[len(places)]
            start = select(begin[entry] < 0, begin[entry] + whole, begin[entry])
            node.require(within(start, whole), const(step) > 0)
            places.append((start, 0, None))
        else:
            first = None if has("begin", entry) else begin[entry]
            last = None if has("end", entry) else end[entry]
            start, length = _span(values.shape[len(places)], first, last, step)
            shape.append(length)
            places.append((start, step, len(shape) - 1))
    keep(values.rank - len(places))
    return values.moved(
        shape, lambda i: tuple(at if a is None else i[a] * step + at for at, step, a in places)
    )


def _span(whole: Expr, first: Expr | None, last: Expr | None, step: int) -> tuple[Expr, Expr]:
    """The start and length of `range(whole)[first:last:step]`."""
    low, high = (ZERO, whole) if step > 0 else (const(-1), whole - 1)
    start, stop = (low, high) if step > 0 else (high, low)
    if first is None and last is None and abs(step) == 1:
        return start, whole
    if first is not None and (first is not ZERO or step < 0):
        start = expr.clamp(select(first < 0, first + whole, first), low, high)
    if last is not None:
        stop = expr.clamp(select(last < 0, last + whole, last), low, high)
    distance = expr.maximum(stop - start if step > 0 else start - stop, 0)
    return start, (distance + (abs(step) - 1)) // abs(step)


@rule("Unpack")
def _unpack(node: Node, values: Field) -> list[Field]:
    axis = axis_of(values, node["axis"])
    node.require(expr.equal(values.shape[axis], node["num"]))

    def part(place: Expr) -> Field:
        return values.moved(replaced(values.shape, axis), lambda i: (*i[:axis], place, *i[axis:]))

    return [part(const(place)) for place in range(node["num"])]


@rule("Split")
def _split(node: Node, along: Field, values: Field) -> list[Field]:
    axis, count = axis_of(values, along.constants()[0]), node["num_split"]
    return _parts(node, values, axis, [values.shape[axis] // count] * count)


@rule("SplitV")
def _split_by_sizes(node: Node, values: Field, sizes: Field, along: Field) -> list[Field]:
    axis, lengths = axis_of(values, along.constants()[0]), sizes.constants()
    if min(lengths) < -1 or lengths.count(-1) > 1:
        raise Unsupported("its sizes are not valid")
    rest = values.shape[axis] - (sum(lengths) + 1)
    return _parts(node, values, axis, [rest if n == -1 else const(n) for n in lengths])


def _parts(node: Node, values: Field, axis: int, lengths: list[Expr]) -> list[Field]:
    found, start = [], ZERO
    for length in lengths:
        begin = replaced((ZERO,) * values.rank, axis, start)
        found.append(_offset(values, begin, replaced(values.shape, axis, length)))
        start += length
    node.require(expr.equal(start, values.shape[axis]), *(length >= 0 for length in lengths))
    return found


@rule("ReverseV2")
def _reverse(node: Node, values: Field, along: Field) -> Field:
    axes = [axis_of(values, axis) for axis in along.constants()]
    if len(set(axes)) < len(axes):
        raise Unsupported("an axis is given twice")
    return values.moved(
        values.shape,
        lambda index: tuple(
            values.shape[a] - 1 - i if a in axes else i for a, i in enumerate(index)
        ),
    )


@rule("Transpose")
def _transpose(node: Node, values: Field, order: Field) -> Field:
    axes = order.constants()
    if sorted(axes) != list(range(values.rank)):
        raise Unsupported("its axes are not a permutation")
    shape = [values.shape[axis] for axis in axes]
    return values.moved(shape, lambda i: tuple(i[axes.index(a)] for a in range(values.rank)))


@rule("Tile")
def _tile(node: Node, values: Field, multiples: Field) -> Field:
    times = multiples.lengths()
    if len(times) != values.rank:
        raise Unsupported("its multiples are of another rank")
    node.require(*((count >= 0) & (count < 2**15) for count in times))
    node.require(
        *(n < 2**16 for n, count in zip(values.shape, times, strict=True) if count is not ONE)
    )

    def place(each: Expr, length: Expr, count: Expr) -> Expr:
        return each if count is ONE else each % expr.maximum(length, 1)

    shape = list(map(Expr.__mul__, values.shape, times))
    return values.moved(shape, lambda index: tuple(map(place, index, values.shape, times)))


@rule("BroadcastTo")
def _broadcast_to(node: Node, values: Field, target: Field) -> Field:
    shape = target.lengths()
    if (extra := len(shape) - values.rank) < 0:
        raise Unsupported("its shape is of too low a rank")
    pairs = list(zip(values.shape, shape[extra:], strict=True))
    node.require(*(n >= 0 for n in shape), *(expr.equal(a, b) | expr.equal(a, 1) for a, b in pairs))

    def place(each: Expr, lengths: tuple[Expr, Expr]) -> Expr:
        return each if lengths[0] is lengths[1] else expr.minimum(each, lengths[0] - 1)

    return values.moved(shape, lambda index: tuple(map(place, index[extra:], pairs)))


def _padded(node: Node, values: Field, paddings: Field) -> tuple[list[Expr], Index, Index]:
    margins = paddings.lengths()
    if paddings.rank != 2 or len(margins) != 2 * values.rank:
        raise Unsupported("its margins are of another rank")
    node.require(*((margin >= 0) & (margin < 2**29) for margin in margins))
    before, after = margins[::2], margins[1::2]
    return [n + a + b for n, a, b in zip(values.shape, before, after, strict=True)], before, after


@rule("Pad", "PadV2")
def _pad(node: Node, values: Field, paddings: Field, fill: Field | None = None) -> Field:
    shape, before, after = _padded(node, values, paddings)
    blank = const(0, values.dtype) if fill is None else fill.scalar()
    if values.rank and _are_channels(values.shape[-1], node) and shape[-1].known is None:
        shape[-1] = node.same(shape[-1], values.shape[-1])
        before, after = (*before[:-1], ZERO), (*after[:-1], ZERO)
    axes = [a for a in range(values.rank) if before[a] is not ZERO or after[a] is not ZERO]

    def number(index: Index) -> Expr:
        place = tuple(map(Expr.__sub__, index, before))
        is_inside = expr.all_of(within(place[a], values.shape[a]) for a in axes)
        for axis in axes:
            place = replaced(place, axis, expr.clamp(place[axis], 0, values.shape[axis] - 1))
        return select(is_inside, values.at(place), blank)

    return Field(values.dtype, tuple(shape), number, values.cost + 1)


@rule("MirrorPad", work=4)
def _mirror_pad(node: Node, values: Field, paddings: Field) -> Field:
    shape, before, after = _padded(node, values, paddings)
    skip = int(node["mode"] == "REFLECT")  # the edge itself
    for margins in (before, after):
        node.require(*(m <= n - skip for m, n in zip(margins, values.shape, strict=True)))

    def place(each: Expr, margin: Expr, length: Expr, padded: Expr) -> Expr:
        if padded is length:
            return each
        each -= margin
        beyond = select(each < length, each, length * 2 - (1 + skip) - each)
        return select(each < 0, (skip - 1) - each, beyond)

    return values.moved(shape, lambda i: tuple(map(place, i, before, values.shape, shape)))


def _checked(node: Node, indices: Field, length: Callable[[Index], Expr]) -> None:
    def is_valid(index: Index) -> Expr:
        place = indices.at(index)
        return (place >= 0) & (place < length(index).to(place.dtype))

    if indices.dtype.kind != "i" or indices.dtype.itemsize < 4:
        raise Unsupported(f"its indices are {indices.dtype}")
    indices.store_if_over(_COSTLY)
    node.require(holds_everywhere(Field(expr.BOOL, indices.shape, is_valid)))


@rule("GatherV2")
def _gather(node: Node, values: Field, indices: Field, along: Field) -> Field:
    if node["batch_dims"]:
        raise Unsupported("it has batch axes")
    axis = axis_of(values, along.constants()[0])
    end = axis + indices.rank
    _checked(node, indices, lambda index: values.shape[axis])
    node.work += indices.is_large  # else TensorFlow copies whole rows
    if indices.is_large and not values.is_large:  # a table is looked up, and not worked out anew
        values.store()
    found = values.moved(
        replaced(values.shape, axis, *indices.shape),
        lambda i: (*i[:axis], indices.at(i[axis:end]).to(expr.I32), *i[end:]),
    )
    found.cost += indices.cost + 2
    return found


@rule("GatherNd", work=4)
def _gather_places(node: Node, values: Field, indices: Field) -> Field:
    depth = indices.shape[-1].known if indices.rank else None
    if not depth or depth > values.rank:
        raise Unsupported("the length of its indices is not fixed")
    lengths = [functools.partial(values.shape.__getitem__, axis) for axis in range(depth)]
    _checked(node, indices, lambda index: expr.pick(index[-1], list(lengths)))
    outer = indices.rank - 1

    def place(index: Index) -> Index:
        given = (indices.at((*index[:outer], const(a))).to(expr.I32) for a in range(depth))
        return (*given, *index[outer:])

    found = values.moved((*indices.shape[:-1], *values.shape[depth:]), place)
    found.cost += indices.cost + 2
    return found
