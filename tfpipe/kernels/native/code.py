"""LLVM's assembly language, for numbers that are single or in vectors."""

import itertools
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tfpipe.kernels.accesses import LANES
from tfpipe.kernels.expr import BOOL, F32, I32, Type


@dataclass(frozen=True)
class Value:
    name: str
    dtype: Type
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_name(dtype: Type, lanes: int = 1) -> str:
    bits = 1 if dtype == BOOL else 8 * dtype.itemsize
    single = {32: "float", 64: "double"}[bits] if dtype.kind == "f" else f"i{bits}"
    return single if lanes == 1 else f"<{lanes} x {single}>"


def literal(number: float, dtype: Type = I32, lanes: int = 1) -> Value:
    text = f"0x{struct.pack('>d', number).hex()}" if dtype.kind == "f" else str(int(number))
    return Value(text if lanes == 1 else f"splat ({type_name(dtype)} {text})", dtype, lanes)


def listed(numbers: Iterable[int]) -> Value:
    each = [f"i32 {number}" for number in numbers]
    return Value(f"<{', '.join(each)}>", I32, len(each))


class Code:
    """A function being written. Instructions go to `lines`, which the caller may swap."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._numbers = itertools.count()

    def name(self) -> str:
        return f"%v{next(self._numbers)}"

    def emit(self, instruction: str) -> str:
        self.lines.append(f"{(name := self.name())} = {instruction}")
        return name

    def make(self, instruction: str, dtype: Type, lanes: int = 1) -> Value:
        return Value(self.emit(instruction), dtype, lanes)

    def label(self, name: str) -> None:
        self.lines += [f"br label {name}", f"{name[1:]}:"]

    def require(self, condition: Value, otherwise: str = "%refuse") -> None:
        on = self.name()
        self.lines += [f"br {condition}, label {on}, label {otherwise}", f"{on[1:]}:"]

    def call(self, function: str, dtype: Type, lanes: int, *args: Value) -> Value:
        result = type_name(dtype, lanes)
        self.declarations[f"declare {result} @{function}({', '.join(a.type for a in args)})"] = None
        return self.make(f"call {result} @{function}({', '.join(map(str, args))})", dtype, lanes)

    def intrinsic(self, name: str, *args: Value) -> Value:
        first = args[0]
        suffix = f"{'f' if first.dtype.kind == 'f' else 'i'}{8 * first.dtype.itemsize}"
        suffix = suffix if first.lanes == 1 else f"v{first.lanes}{suffix}"
        return self.call(f"llvm.{name}.{suffix}", first.dtype, first.lanes, *args)

    def binary(self, instruction: str, a: Value, b: Value | float) -> Value:
        other = b if isinstance(b, Value) else literal(b, a.dtype, a.lanes)
        dtype = BOOL if "cmp" in instruction else a.dtype
        return self.make(f"{instruction} {a}, {other.name}", dtype, a.lanes)

    def convert(self, instruction: str, value: Value, dtype: Type) -> Value:
        target = type_name(dtype, value.lanes)
        return self.make(f"{instruction} {value} to {target}", dtype, value.lanes)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.make(f"select {condition}, {a}, {b}", a.dtype, a.lanes)

    def shuffle(self, a: Value, b: Value | None, places: Iterable[int]) -> Value:
        order = listed(places)
        return self.make(
            f"shufflevector {a}, {b or a.type + ' poison'}, {order}", a.dtype, order.lanes
        )

    def lane(self, vector: Value, place: int) -> Value:
        return self.make(f"extractelement {vector}, i32 {place}", vector.dtype)

    def vector(self, numbers: Sequence[Value], lanes: int | None = None) -> Value:
        found = Value("poison", numbers[0].dtype, lanes or len(numbers))
        for place, number in enumerate(numbers):
            found = self.make(
                f"insertelement {found}, {number}, i32 {place}", found.dtype, found.lanes
            )
        return found

    def splat(self, number: Value) -> Value:
        return self.shuffle(self.vector([number], LANES), None, [0] * LANES)

    def compute(self, op: str, dtype: Type, args: Sequence[Value]) -> Value:
        """An op of `expr`. None may trap or give poison, since untaken branches run too."""
        a, kind = args[0], args[0].dtype.kind
        sign = "s" if kind == "i" else "u"
        match op:
            case "same":
                return a
            case "umin":
                return self.intrinsic(op, *args)
            case "select":
                return self.select(*args)
            case "cast":
                return self._cast(a, dtype)
            case "bits":
                return self.convert("bitcast", a, dtype)
            case "lt" | "le" | "eq":
                test = f"fcmp o{op}" if kind == "f" else f"icmp {sign * (op != 'eq')}{op}"
                return self.binary(test, a, args[1])
            case "min" | "max" if kind == "f":
                return self._extreme("olt" if op == "min" else "ogt", a, args[1])
            case "min" | "max":
                return self.intrinsic(sign + op, *args)
            case "add" | "sub" | "mul" | "div" | "and" | "or" | "xor" | "shl":
                return self.binary("f" * (kind == "f") + op, a, args[1])
            case "shr":
                return self.binary("ashr" if kind == "i" else "lshr", a, args[1])
            case "floordiv":
                return self._floor_division(a, args[1], sign)
        return self.intrinsic(op, a)

    def _extreme(self, order: str, a: Value, b: Value) -> Value:
        """The first select is one instruction, and keeps a NaN in `a`."""
        found = self.select(self.binary(f"fcmp {order}", b, a), b, a)
        return self.select(self.binary("fcmp uno", b, b), b, found)

    def _floor_division(self, a: Value, b: Value, sign: str) -> Value:
        b = self.intrinsic(f"{sign}max", b, literal(1, b.dtype, b.lanes))
        quotient = self.binary(f"{sign}div", a, b)
        if sign == "u":
            return quotient
        is_over = self.binary("icmp sgt", self.binary("mul", quotient, b), a)
        return self.binary("sub", quotient, self.convert("zext", is_over, a.dtype))

    def _cast(self, value: Value, dtype: Type) -> Value:
        old, is_signed = value.dtype, value.dtype.kind == "i"
        if old.kind == dtype.kind == "f":
            return self.convert("fpext" if old == F32 else "fptrunc", value, dtype)
        if dtype.kind == "f":
            return self.convert("sitofp" if is_signed else "uitofp", value, dtype)
        if (old, dtype, value.lanes) == (F32, I32, LANES):
            return self.call("llvm.x86.avx.cvtt.ps2dq.256", I32, LANES, value)
        if old.kind == "f":
            limit = 2 ** (8 * dtype.itemsize - 1)
            fits = self.binary("fcmp olt", self.intrinsic("fabs", value), limit)
            least = literal(-limit, dtype, value.lanes)
            return self.select(fits, self.convert("fptosi", value, dtype), least)
        if old != BOOL and old.itemsize >= dtype.itemsize:
            return self.convert(
                "trunc" if old.itemsize > dtype.itemsize else "bitcast", value, dtype
            )
        return self.convert("sext" if is_signed else "zext", value, dtype)
