"""What a kernel does: check its requirements, and fill its results, each in a nest of loops."""

import functools
import itertools
import math
from dataclasses import dataclass

from tfpipe.kernels import expr
from tfpipe.kernels.accesses import LANES, Accesses, rewritten
from tfpipe.kernels.expr import F32, ZERO, Expr, const
from tfpipe.kernels.fields import MOST_CHANNELS, Buffer, Field, Index, flat


@dataclass(frozen=True)
class Result:
    field: Field
    buffer: Buffer
    place: Buffer | None = None  # holds the row of `buffer` that it goes to, if that is a batch

    @property
    def row(self) -> Expr | None:
        return None if self.place is None else self.place.read(())

    @property
    def buffers(self) -> list[Buffer]:
        return [self.buffer] if self.place is None else [self.buffer, self.place]


@dataclass(frozen=True)
class Program:
    arguments: list[Buffer]  # the results' among them
    requirements: list[Expr]
    results: list[Result]
    # If any, the program runs for each row of these arguments, and is given only that row.
    batched: list[Buffer]


@dataclass(frozen=True)
class Loop:
    variable: Expr
    length: Expr
    first: Expr | None = None  # if its variable is a vector: the variable of the first lane

    @property
    def is_vector(self) -> bool:
        return self.first is not None


@dataclass(frozen=True)
class Sweep:
    """One pass over a field. Each store is a place, and the numbers that go there, side by side."""

    loops: list[Loop]
    stores: list[tuple[Expr, list[Expr]]]
    requirements: list[Expr]
    reduced: int = 0  # of the innermost loops, over which the numbers are combined
    op: str = ""

    @property
    def expressions(self) -> list[Expr]:
        stored = (each for place, numbers in self.stores for each in (place, *numbers))
        return [*(loop.length for loop in self.loops), *stored]


def sweep(field: Field, row: Expr | None = None) -> Sweep:
    """Channels are unrolled, so that they share their work. The axis before them is a vector."""
    reduction, rank = field.reduction, field.rank
    shape = field.shape if reduction is None else reduction.terms.shape
    kept, tail = list(range(rank)), _unrolled(field.shape)
    inner = list(range(rank, len(shape)))
    # A sum of float32 keeps its order. The others are exact, or made of doubles.
    may_reorder = reduction is not None and (reduction.op, field.dtype) != ("add", F32)
    folded = [rank + axis for axis in _unrolled(shape[rank:])] if may_reorder else []
    vector = (
        next((axis for axis in reversed(kept) if axis not in tail), None)
        if field.is_large
        else None
    )
    if vector is None and may_reorder and reduction is not None and reduction.terms.is_large:
        vector = next((axis for axis in reversed(inner) if axis not in folded), None)
    if vector is not None and (shape[vector].known or LANES) < LANES:
        vector = None
    # Channels may also come ahead of the columns, or of the rows.
    early = () if tail else (axis for axis in kept[-3:-1] if axis != vector)
    planes = [axis for axis in early if 1 < (shape[axis].known or 0) <= MOST_CHANNELS][-1:]
    looped = [axis for axis in (*kept, *inner) if axis not in (*planes, *tail, *folded)]
    variables = {axis: expr.variable() for axis in looped}
    accesses = Accesses(None if vector is None else variables[vector])

    def places(start: dict[int, Expr], axes: list[int]) -> list[dict[int, Expr]]:
        every = itertools.product(*(map(const, range(shape[axis].known)) for axis in axes))
        return [start | dict(zip(axes, each, strict=True)) for each in every]

    def number(place: dict[int, Expr]) -> Expr:
        if reduction is None:
            return field.computed(tuple(place[axis] for axis in kept))
        terms = (reduction.terms.at([p[a] for a in sorted(p)]) for p in places(place, folded))
        return functools.reduce(functools.partial(expr.apply, reduction.op), terms)

    stores = []
    start = ZERO if row is None else row * expr.product(field.shape)
    for place in places(variables, planes):
        first = flat(tuple(place.get(axis, ZERO) for axis in kept), field.shape)
        stores.append([accesses.in_first_lane(start + first), *map(number, places(place, tail))])
    new = rewritten([*itertools.chain(*stores), *shape], accesses.made)
    stores, lengths = [[new[each] for each in group] for group in stores], [new[n] for n in shape]
    if vector is not None and looped[0] != vector:
        new = accesses.with_tables([*itertools.chain(*stores)], shape[vector])
        stores = [[new[each] for each in group] for group in stores]
    return Sweep(
        [Loop(variables[a], lengths[a], accesses.first if a == vector else None) for a in looped],
        [(group[0], group[1:]) for group in stores],
        list(accesses.requirements),
        sum(axis >= rank for axis in looped),
        reduction.op if reduction else "",
    )


def _unrolled(shape: Index) -> list[int]:
    """The short axes at the end."""
    start = len(shape)
    while start and 0 < math.prod(length.known or 0 for length in shape[start - 1 :]) < LANES:
        start -= 1
    return list(range(start, len(shape)))
