"""Writes a program as a function in LLVM's language. It returns whether it has done its work.

Each expression is computed once, in the outermost loop that has all it needs. So LLVM's optimizer
is not run, and only its code generator takes time.
"""

import functools
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tfpipe import _bugs
from tfpipe.kernels import expr
from tfpipe.kernels.accesses import LANES, Accesses, rewritten
from tfpipe.kernels.expr import BOOL, F64, I32, I64, Expr, Type
from tfpipe.kernels.fields import SPARE_NUMBERS, Buffer, Unsupported
from tfpipe.kernels.native import op
from tfpipe.kernels.native.code import Code, Value, listed, literal
from tfpipe.kernels.native.memory import Memory, Region
from tfpipe.kernels.program import Loop, Program, Sweep, sweep

MOST_LINES = 20_000
_ACCESSES = ("run", "gather")
_MOST_NUMBERS = 2**30  # in a tensor, so that a place fits in 32 bits


def written(program: Program) -> str:
    """With TFPIPE_DEBUG=bounds, a load or store out of bounds ends the process."""
    return _Writer(checks_bounds=_bugs.is_asked_for("bounds")).function(program)


def _for_each_row(arguments: int, is_batched: bool) -> str:
    """The last argument is a result, and so has as many rows as the batch."""
    return f"""
define i32 @{op.ENTRY}(ptr %arguments, i32 %count) nounwind {{
  %is_right = icmp eq i32 %count, {arguments}
  br i1 %is_right, label %start, label %refuse
start:
  %rows_at = getelementptr i64, ptr %arguments, i32 {(arguments - 1) * op.WORDS + op.LENGTHS}
  %rows = {"load i64, ptr %rows_at" if is_batched else "add i64 0, 1"}
  br label %each
each:
  %row = phi i64 [0, %start], [%next, %done]
  %answer = call i32 @one_row(ptr %arguments, i64 %row)
  %is_done = icmp ne i32 %answer, 0
  br i1 %is_done, label %done, label %refuse
done:
  %next = add i64 %row, 1
  %goes_on = icmp slt i64 %next, %rows
  br i1 %goes_on, label %each, label %end
end:
  ret i32 1
refuse:
  ret i32 0
}}"""


class _Writer:
    def __init__(self, checks_bounds: bool) -> None:
        self._code = Code()
        self._memory = Memory(self._code, checks_bounds)
        self._values: dict[Expr, Value] = {}
        self._vectors: dict[Expr, Value] = {}
        self._pixels: dict[tuple[object, ...], list[Value]] = {}
        self._required: set[Expr] = set()
        self._regions: dict[Buffer, Region] = {}
        self._scratch: list[str] = []  # where each one's address is kept, to be freed
        # Of the sweep that is being written: the lines ahead of each loop, and in the last.
        self._levels: list[list[str]] = [self._code.lines]
        self._depths: dict[Expr, int] = {}
        self._lane: Expr | None = None  # the variable that is a vector

    def function(self, program: Program) -> str:
        code = self._code
        for place, buffer in enumerate(program.arguments):
            self._describe(place, buffer, buffer in program.batched)
        self._require(program.requirements)
        for result in program.results:
            shape, row = result.buffer.shape, result.row
            self._require(map(expr.equal, shape[row is not None :], result.field.shape))
            self._require([] if row is None else [row >= 0, row < shape[0]])
            self._run(sweep(result.field, row), result.buffer)
        if len(code.lines) > MOST_LINES:
            raise Unsupported("it would take too long to compile")
        lines = [f"{slot} = alloca ptr\nstore ptr null, ptr {slot}" for slot in self._scratch]
        lines += [
            *code.lines,
            "br label %done",
            "done:",
            "br label %end",
            "refuse:",
            "br label %end",
        ]
        lines += ["trap:", "call void @llvm.trap()", "unreachable"]
        lines += ["end:", "%result = phi i32 [1, %done], [0, %refuse]"]
        lines += [f"{s}.p = load ptr, ptr {s}\ncall void @free(ptr {s}.p)" for s in self._scratch]
        return "\n".join(
            [
                "declare ptr @malloc(i64)\ndeclare void @free(ptr)\ndeclare void @llvm.trap()",
                *code.declarations,
                _for_each_row(len(program.arguments), bool(program.batched)),
                "define internal i32 @one_row(ptr %arguments, i64 %row) nounwind {",
                *lines,
                "ret i32 %result\n}",
            ]
        )

    def _describe(self, place: int, buffer: Buffer, is_batched: bool) -> None:
        """Checks that an argument is of the type and the shape that the program takes it for."""
        code = self._code

        def word(offset: int) -> Value:
            at = code.emit(f"getelementptr i64, ptr %arguments, i32 {place * op.WORDS + offset}")
            return code.make(f"load i64, ptr {at}", I64)

        code.require(
            code.binary("icmp eq", word(op.TYPE), tf.as_dtype(buffer.dtype).as_datatype_enum)
        )
        code.require(code.binary("icmp eq", word(op.RANK), len(buffer.shape) + is_batched))
        for axis in range(len(buffer.shape)):
            length = word(op.LENGTHS + is_batched + axis)
            code.require(code.binary("icmp ult", length, _MOST_NUMBERS))
            self._values[buffer.length(axis)] = code.convert("trunc", length, I32)
        self._require(expr.equal(buffer.length(axis), n) for axis, n in enumerate(buffer.shape))
        address, count, row = word(op.DATA), self._count(buffer), Value("%row", I64)
        if is_batched:
            code.require(code.binary("icmp ult", row, word(op.LENGTHS)))
            size = code.binary("mul", code.convert("zext", count, I64), buffer.dtype.itemsize)
            address = code.binary("add", address, code.binary("mul", row, size))
        self._regions[buffer] = Region(code.emit(f"inttoptr {address} to ptr"), buffer.dtype, count)

    def _count(self, buffer: Buffer) -> Value:
        self._require(
            [*(n >= 0 for n in buffer.shape), expr.product(buffer.shape, F64) < _MOST_NUMBERS]
        )
        return self._single(expr.product(buffer.shape))

    def _require(self, conditions: Iterable[Expr]) -> None:
        for condition in conditions:
            if condition is expr.FALSE:
                raise Unsupported("its shapes do not fit")
            if condition is not expr.TRUE and condition not in self._required:
                self._required.add(condition)
                self._code.require(self._single(condition))

    def _single(self, root: Expr) -> Value:
        """Outside all loops."""
        accesses = Accesses()
        root = rewritten([root], accesses.made)[root]
        self._fill_scratch_of([root])
        self._require(accesses.requirements)
        return self._value(root)

    def _fill_scratch_of(self, roots: list[Expr]) -> None:
        for each in list(expr.walk(roots, self._values.__contains__)):
            if each.op in _ACCESSES and (buffer := each.payload[0]) not in self._regions:
                code, count = self._code, self._count(buffer)
                count = code.binary("add", count, SPARE_NUMBERS)
                size = code.binary("mul", code.convert("zext", count, I64), buffer.dtype.itemsize)
                pointer, slot = code.emit(f"call ptr @malloc({size})"), code.name()
                code.lines.append(f"store ptr {pointer}, ptr {slot}")
                code.require(code.make(f"icmp ne ptr {pointer}, null", BOOL))
                self._scratch.append(slot)
                self._regions[buffer] = Region(pointer, buffer.dtype, count)
                self._run(sweep(buffer.source), buffer)

    def _value(self, root: Expr) -> Value:
        for each in expr.walk([root], self._values.__contains__):
            if each in self._values:
                continue
            if each.op == "const":
                self._values[each] = literal(each.known, each.dtype)
                continue
            if each.op in _ACCESSES:
                self._values[each] = self._read(each)
                continue
            is_vector = self._is_vector(each)
            args = [self._vector(arg) if is_vector else self._values[arg] for arg in each.args]
            self._move_to(each)
            self._values[each] = self._code.compute(each.op, each.dtype, args)
        return self._values[root]

    def _is_vector(self, each: Expr) -> bool:
        return self._lane in each.variables

    def _move_to(self, each: Expr) -> None:
        self._code.lines = self._levels[
            max(map(self._depths.__getitem__, each.variables), default=0)
        ]

    def _vector(self, each: Expr) -> Value:
        value = self._value(each)
        if each.op == "const":
            return literal(each.known, each.dtype, LANES)
        if value.lanes == 1 and each not in self._vectors:
            self._move_to(each)
            self._vectors[each] = self._code.splat(value)
        return self._vectors.get(each, value)

    def _read(self, access: Expr) -> Value:
        """The channels of a pixel are read together."""
        buffer, (width, lanes), channel = access.payload
        if (key := (access.op, buffer, width, lanes, *access.args)) not in self._pixels:
            region, places = self._regions[buffer], [self._values[arg] for arg in access.args]
            self._move_to(access)
            self._pixels[key] = (
                self._memory.run(region, places[0], width, lanes)
                if access.op == "run"
                else self._memory.gather(region, places[0], places[1], access.dtype, width)
            )
        return self._pixels[key][int(channel)]

    def _run(self, sweep: Sweep, target: Buffer) -> None:
        self._require(loop.length >= (LANES if loop.is_vector else 1) for loop in sweep.loops)
        self._fill_scratch_of(sweep.expressions)
        self._require(sweep.requirements)
        code, top = self._code, self._levels[0]
        self._levels = [top, *([] for _ in sweep.loops)]
        counters = [self._begin(loop, depth + 1) for depth, loop in enumerate(sweep.loops)]
        outer = len(sweep.loops) - sweep.reduced
        is_vector = any(loop.is_vector for loop in sweep.loops)
        numbers = [n for _, group in sweep.stores for n in group]
        values = [self._vector(n) if is_vector else self._value(n) for n in numbers]
        starts = [self._value(place) for place, _ in sweep.stores]
        for loop in sweep.loops:
            self._value(loop.length)

        def nest(depth: int, totals: list[Value]) -> list[Value]:
            """Writes the level's lines and all that is inside it."""
            code.lines += self._levels[depth] if depth else []
            if depth == outer and sweep.reduced:
                totals = [_neutral(sweep.op, value) for value in values]
            if depth < len(sweep.loops):
                inside = functools.partial(nest, depth + 1)
                totals = self._loop(sweep.loops[depth], counters[depth], totals, inside)
            elif sweep.reduced:
                pairs = zip(totals, self._unrepeated(sweep, counters, values), strict=True)
                totals = [code.compute(sweep.op, pair[0].dtype, pair) for pair in pairs]
            if depth != outer:
                return totals
            self._store(sweep, self._regions[target], starts, totals if sweep.reduced else values)
            return []

        code.lines = top
        nest(0, [])
        self._levels, self._lane = [top], None

    def _begin(self, loop: Loop, depth: int) -> Value:
        """The last vector of a row steps back, and does some places again."""
        code, counter = self._code, Value(self._code.name(), I32)
        self._depths[loop.variable], self._values[loop.variable] = depth, counter
        if (first := loop.first) is not None:
            last = self._value(loop.length - LANES)
            code.lines = self._levels[depth]
            self._depths[first], self._values[first] = depth, code.intrinsic("smin", counter, last)
            places = code.binary("add", code.splat(self._values[first]), listed(range(LANES)))
            self._lane, self._values[loop.variable] = loop.variable, places
        return counter

    def _loop(
        self,
        loop: Loop,
        counter: Value,
        totals: list[Value],
        inside: "functools.partial[list[Value]]",
    ) -> list[Value]:
        code = self._code
        before, head, tail, after = (code.name() for _ in range(4))
        code.label(before)
        code.label(head)
        carried, phis_at = [Value(code.name(), t.dtype, t.lanes) for t in totals], len(code.lines)
        results = inside(carried)
        code.label(tail)
        following = code.binary("add", counter, LANES if loop.is_vector else 1)
        goes_on = code.binary("icmp slt", following, self._values[loop.length])
        code.lines += [f"br {goes_on}, label {head}, label {after}", f"{after[1:]}:"]
        triples = zip(
            [counter, *carried], [literal(0), *totals], [following, *results], strict=True
        )
        code.lines[phis_at:phis_at] = [
            f"{own.name} = phi {own.type} [{first.name}, {before}], [{later.name}, {tail}]"
            for own, first, later in triples
        ]
        return results

    def _unrepeated(self, sweep: Sweep, counters: list[Value], terms: list[Value]) -> list[Value]:
        code, outer = self._code, len(sweep.loops) - sweep.reduced
        for loop, counter in zip(sweep.loops[outer:], counters[outer:], strict=True):
            if loop.is_vector:
                is_new = code.binary("icmp sge", self._values[loop.variable], code.splat(counter))
                return [code.select(is_new, term, _neutral(sweep.op, term)) for term in terms]
        return terms

    def _store(
        self, sweep: Sweep, region: Region, starts: list[Value], values: list[Value]
    ) -> None:
        code = self._code
        if any(loop.is_vector for loop in sweep.loops[len(sweep.loops) - sweep.reduced :]):
            lanes = ([code.lane(value, lane) for lane in range(LANES)] for value in values)
            values = [
                functools.reduce(lambda a, b: code.compute(sweep.op, a.dtype, [a, b]), each)
                for each in lanes
            ]
        width = len(values) // len(starts)
        for place, start in enumerate(starts):
            self._memory.write(region, start, values[place * width : (place + 1) * width])


def _neutral(op: str, like: Value) -> Value:
    """The number that leaves any other as it is."""
    number = int(op in ("mul", "and")) if op not in ("min", "max") else _extreme(like.dtype, op)
    return literal(number, like.dtype, like.lanes)


def _extreme(dtype: Type, op: str) -> float:
    if dtype.kind == "f":
        return np.inf if op == "min" else -np.inf
    return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
