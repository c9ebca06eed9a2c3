"""A field is a tensor that is not stored: a shape, and an expression for the number at an index."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tfpipe.kernels import expr
from tfpipe.kernels.expr import I32, ONE, ZERO, Expr, Type, const

Index: TypeAlias = tuple[Expr, ...]  # a place in a tensor, or its shape

MOST_CHANNELS = 4
SPARE_NUMBERS = 3  # at the end of scratch, so that a pixel may be read as if it had four channels
MOST_LISTED = 64  # numbers of a tensor that may each have an expression of their own
_GUESSED_LENGTH, _LEAST_LARGE = 64, 512


class Unsupported(Exception):
    """TensorFlow's own op must run. The message completes "It is not compiled, since ..."."""


@dataclass(eq=False)
class Buffer:
    """Memory: an argument of the kernel, or scratch that holds `source`."""

    dtype: Type
    shape: Index = ()
    source: "Field | None" = None

    def length(self, axis: int) -> Expr:
        """Of an argument, as it turns out to be."""
        return expr.node("length", I32, payload=(self, axis))

    def read(self, index: Index) -> Expr:
        """The channels of a pixel are read together, and the pixels of a row share its address."""
        shape, width = self.shape, self.shape[-1].known if len(self.shape) > 1 else None
        if width and width <= MOST_CHANNELS:
            shape, index, channel = shape[:-1], index[:-1], index[-1]
        else:
            width, channel = 1, ZERO
        place = flat(index[:-1], shape[:-1]), flat(index[-1:], shape[-1:])
        layout = self, expr.product(shape[:-1]), expr.product(shape[-1:]), width
        loads = (expr.node("load", self.dtype, *place, payload=(*layout, c)) for c in range(width))
        return expr.pick(channel, [lambda load=load: load for load in loads])  # type: ignore[misc]

    def read_flat(self, place: Expr) -> Expr:
        layout = self, ONE, expr.product(self.shape), 1
        return expr.node("load", self.dtype, ZERO, place, payload=(*layout, 0))


def flat(index: Index, shape: Index) -> Expr:
    place = ZERO
    for each, length in zip(index, shape, strict=True):
        place = place * length + each
    return place


@dataclass(frozen=True)
class Reduction:
    """Combines `terms` along its last `axes` axes, in order, with an op of `expr`."""

    terms: "Field"
    axes: int
    op: str


@dataclass(eq=False)
class Field:
    dtype: Type
    shape: Index
    _compute: Callable[[Index], Expr]
    cost: int = 0  # roughly the instructions that one number takes
    # If it only moves numbers: the field that they are from, and where in it.
    origin: "tuple[Field, Callable[[Index], Index]] | None" = None
    reduction: Reduction | None = None
    buffer: Buffer | None = None
    _is_planar: bool = False
    _known: dict[Index, Expr] = field(default_factory=dict)

    @classmethod
    def of_buffer(cls, buffer: Buffer) -> "Field":
        return cls(buffer.dtype, buffer.shape, buffer.read, buffer=buffer)

    @classmethod
    def listing(cls, numbers: Sequence[Expr], shape: Sequence[int], dtype: Type) -> "Field":
        lengths = tuple(map(const, shape))
        options = [lambda n=n: n for n in numbers or [const(0, dtype)]]
        return cls(dtype, lengths, lambda index: expr.pick(flat(index, lengths), options))  # type: ignore[arg-type]

    @classmethod
    def of_array(cls, array: Any) -> "Field":
        array = np.asarray(array)
        return cls.listing([const(n, array.dtype) for n in array.flat], array.shape, array.dtype)

    @classmethod
    def of_reduction(cls, terms: "Field", axes: int, op: str) -> "Field":
        buffer = Buffer(terms.dtype, terms.shape[:-axes])
        buffer.source = cls.of_buffer(buffer)
        buffer.source.reduction = Reduction(terms, axes, op)
        return buffer.source

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_stored(self) -> bool:
        return self.buffer is not None and self.buffer.source is not None

    @cached_property
    def is_large(self) -> bool:
        guessed = (_GUESSED_LENGTH if n.known is None else n.known for n in self.shape)
        return math.prod(guessed) >= _LEAST_LARGE

    def unstretched(self, index: Sequence[Expr]) -> Index:
        """An axis of length 1 serves every place along it."""
        return tuple(ZERO if n is ONE else i for i, n in zip(index, self.shape, strict=True))

    def at(self, index: Sequence[Expr]) -> Expr:
        index = self.unstretched(index)
        if self.buffer is None:
            return self.computed(index)
        return self.buffer.read(_swapped(index) if self._is_planar else index)

    def computed(self, index: Index) -> Expr:
        if index not in self._known:
            self._known[index] = self._compute(index)
        return self._known[index]

    def store(self) -> Buffer:
        """From now on it is worked out once, in a pass of its own, and then read from memory."""
        if self.buffer is None:
            self.buffer, self.cost, self.origin = Buffer(self.dtype, self.shape, self), 0, None
        return self.buffer

    def store_if_over(self, cost: int, in_order: bool = False) -> "Field":
        """For a field whose numbers are about to be read more than once.

        To be read `in_order`, each row is stored channel by channel, which needs no shuffling.
        """
        if self.cost > cost and self.is_large:
            buffer = self.store()
            if in_order and self.rank > 2 and 1 < (self.shape[-1].known or 0) <= MOST_CHANNELS:
                buffer.shape, self._is_planar = _swapped(self.shape), True
                buffer.source = Field(
                    self.dtype, buffer.shape, lambda i: self.computed(_swapped(i))
                )
        return self

    def moved(self, shape: Sequence[Expr], place: Callable[[Index], Index]) -> "Field":
        return Field(
            self.dtype, tuple(shape), lambda i: self.at(place(i)), self.cost, origin=(self, place)
        )

    def numbers(self) -> list[Expr]:
        """Each of a few."""
        lengths = [n.known for n in self.shape]
        if None in lengths or math.prod(lengths) > MOST_LISTED:
            raise Unsupported("the length of an argument is not fixed")
        return [self.at(i) for i in itertools.product(*(map(const, range(n)) for n in lengths))]

    def scalar(self) -> Expr:
        if self.shape:
            raise Unsupported("an argument is not one number")
        return self.at(())

    def lengths(self) -> Index:
        """Its numbers as places or lengths. One that is too large stays out of range."""
        numbers = self.numbers()
        if self.dtype.itemsize > I32.itemsize:
            numbers = [_narrowed(number) for number in numbers]
        return tuple(number.to(I32) for number in numbers)

    def constants(self) -> list[int]:
        found = [number.known for number in self.numbers()]
        if None in found:
            raise Unsupported("its axes are not fixed")
        return found


def _swapped(index: Index) -> Index:
    return (*index[:-2], index[-1], index[-2])


def _narrowed(number: Expr) -> Expr:
    was_narrow = number.op == "cast" and number.args[0].dtype == I32
    return number if was_narrow else expr.clamp(number, -(2**31) + 1, 2**31 - 1)


def replaced(index: Index, axis: int, *others: Expr) -> Index:
    return (*index[:axis], *others, *index[axis + 1 :])
