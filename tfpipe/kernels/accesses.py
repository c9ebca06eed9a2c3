"""Rewrites a loop's expressions for vectors: how each load is made, and what goes in a table.

Every place that is read is clamped here, first its row and then its column. So a kernel cannot
read out of bounds, whatever its rules compute or forget to require.
"""

from collections.abc import Callable, Iterable

from tfpipe.kernels import expr
from tfpipe.kernels.expr import BOOL, I32, U8, ZERO, Expr, select
from tfpipe.kernels.fields import SPARE_NUMBERS, Buffer, Field

LANES = 8
_WORD = 4  # numbers; a gather reads so many for each pixel


def rewritten(roots: Iterable[Expr], change: Callable[[Expr], Expr]) -> dict[Expr, Expr]:
    """Applies `change` to each expression, after it has been applied to those that it reads."""
    new: dict[Expr, Expr] = {}
    for each in expr.walk(roots):
        args = [new[arg] for arg in each.args]
        is_same = all(a is b for a, b in zip(args, each.args, strict=True))
        new[each] = change(
            each if is_same else expr.node(each.op, each.dtype, *args, payload=each.payload)
        )
    return new


class Accesses:
    """`lane` is the variable of the vector's loop, and `first` its value in the first lane."""

    def __init__(self, lane: Expr | None = None) -> None:
        self.lane, self.first = lane, expr.variable()
        self.requirements: dict[Expr, None] = {}

    def made(self, each: Expr) -> Expr:
        """A load becomes a "run" of pixels that follow each other, or a "gather"."""
        if each.op != "load":
            return each
        (buffer, rows, columns, width, channel), (row, column) = each.payload, each.args
        rows, columns = (rewritten([count], self.made)[count] for count in (rows, columns))
        length = columns * width
        start = self._clamped(row, rows - 1) * length
        first = None if self.lane in row.variables else self._first_of_run(column)
        if first is not None:
            lanes = LANES if self.lane in column.variables else 1
            place = start + self._clamped(first * width, length - width * lanes)
            varying = [self.lane] if self.lane is not None and lanes > 1 else []
            return _number(buffer, "run", (width, lanes), channel, place, *varying)
        is_byte = buffer.dtype.itemsize == 1
        read = _WORD if is_byte or width > 1 else 1
        # A read that would pass the end of a row begins early, and its numbers are shifted.
        is_shifted = read > width and not (buffer.source and read - width <= SPARE_NUMBERS)
        offset = self._clamped(column * width, length - (read if is_shifted else width))
        early = column * width - offset if is_shifted else ZERO
        places = (ZERO, start + offset) if self.lane in row.variables else (start, offset)
        if is_byte:
            word = expr.node("gather", I32, *places, payload=(buffer, (1, LANES), 0))
            word = expr.apply("shr", word, early * 8 & 31) if is_shifted else word
            return expr.apply("shr", word, 8 * channel).to(U8).to(buffer.dtype)
        own, later = (
            _number(buffer, "gather", (read, LANES), min(c, read - 1), *places)
            for c in (channel, channel + read - width)
        )
        return select(early > 0, later, own)

    def _clamped(self, place: Expr, last: Expr) -> Expr:
        self.requirements[last >= 0] = None
        return ZERO if place is ZERO else expr.node("umin", I32, place, last)

    def _first_of_run(self, place: Expr) -> Expr | None:
        """The first lane's place, if each of the others is one more."""
        if self.lane not in place.variables:
            return place
        if place is self.lane:
            return self.first
        varying = [self.lane in arg.variables for arg in place.args]
        if place.op == "same":
            return self._first_of_run(place.args[0])
        if (place.op, sum(varying)) != ("add", 1) and (place.op, varying) != ("sub", [True, False]):
            return None
        a, b = map(self._first_of_run, place.args)
        return None if a is None or b is None else expr.apply(place.op, a, b)

    def in_first_lane(self, place: Expr) -> Expr:
        return rewritten([place], lambda each: self.first if each is self.lane else each)[place]

    def with_tables(self, roots: list[Expr], length: Expr) -> dict[Expr, Expr]:
        """What depends on the column alone is worked out once, and not again for each row."""
        lane = self.lane
        assert lane is not None

        def is_of_column(each: Expr) -> bool:
            return each.variables == {self.lane}

        def table(each: Expr) -> Expr:
            def number(index: tuple[Expr, ...]) -> Expr:
                return rewritten([each], lambda e: index[0] if e is self.lane else e)[each]

            return self.made(Field(each.dtype, (length,), number).store().read((lane,)))

        shared = {
            arg: None
            for each in expr.walk(roots, is_of_column)
            for arg in each.args
            if is_of_column(arg) and _is_worth_a_table(arg)
        }
        tables = {each: table(each) for each in shared}
        new: dict[Expr, Expr] = {}
        for each in expr.walk(roots, tables.__contains__):
            args = (tables.get(arg, new.get(arg, arg)) for arg in each.args)
            new[each] = (
                expr.node(each.op, each.dtype, *args, payload=each.payload) if each.args else each
            )
        return tables | new


def _is_worth_a_table(each: Expr) -> bool:
    ops = [part.op for part in expr.walk([each], lambda part: not part.variables)]
    return len(ops) > 2 and not {"run", "gather"}.intersection(ops) and each.dtype != BOOL


def _number(buffer: Buffer, op: str, size: tuple[int, int], channel: int, *places: Expr) -> Expr:
    stored = U8 if buffer.dtype == BOOL else buffer.dtype
    return expr.node(op, stored, *places, payload=(buffer, size, channel)).to(buffer.dtype)
