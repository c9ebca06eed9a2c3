"""Expressions on single numbers. Equal ones are the same object, and constants are folded.

Nothing is regrouped or fused, so a float is rounded at each step as it is in TensorFlow's ops.
"""

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

Type: TypeAlias = np.dtype[Any]
Number: TypeAlias = "Expr | int | float"

BOOL, U8, I32, I64 = (np.dtype(name) for name in ("bool", "uint8", "int32", "int64"))
F32, F64 = np.dtype("float32"), np.dtype("float64")

_FOLDS: dict[str, Callable[..., Any]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"min": np.minimum, "max": np.maximum, "floordiv": np.floor_divide},
    **{"lt": np.less, "le": np.less_equal, "eq": np.equal},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"floor": np.floor, "ceil": np.ceil, "fabs": np.abs},
}
COMPARISONS = ("lt", "le", "eq")


class Expr:
    """`payload` is a constant's value, or which buffer is read."""

    __slots__ = ("__weakref__", "args", "dtype", "op", "payload", "variables")

    def __init__(self, op: str, dtype: Type, args: tuple["Expr", ...], payload: Any) -> None:
        self.op, self.dtype, self.args, self.payload = op, dtype, args, payload
        own = [self] if op == "variable" else []
        self.variables: frozenset[Expr] = frozenset(own).union(*(a.variables for a in args))

    @property
    def known(self) -> Any:
        """Its value, if it is a constant."""
        return self.payload.item() if self.op == "const" else None

    def __add__(self, other: Number) -> "Expr":
        return apply("add", self, other)

    def __sub__(self, other: Number) -> "Expr":
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> "Expr":
        return apply("sub", other, self)

    def __mul__(self, other: Number) -> "Expr":
        return apply("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Number) -> "Expr":
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Expr":
        return apply("div", other, self)

    def __floordiv__(self, other: Number) -> "Expr":
        """Of integers, by a positive one."""
        return apply("floordiv", self, other)

    def __mod__(self, other: Number) -> "Expr":
        return self - self // other * other

    def __neg__(self) -> "Expr":
        return self * -1 if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> "Expr":
        return apply("fabs", self) if self.dtype.kind == "f" else maximum(self, -self)

    def __lt__(self, other: Number) -> "Expr":
        return apply("lt", self, other)

    def __le__(self, other: Number) -> "Expr":
        return apply("le", self, other)

    def __gt__(self, other: Number) -> "Expr":
        return apply("lt", other, self)

    def __ge__(self, other: Number) -> "Expr":
        return apply("le", other, self)

    def __and__(self, other: Number) -> "Expr":
        return apply("and", self, other)

    def __or__(self, other: Number) -> "Expr":
        return apply("or", self, other)

    def __invert__(self) -> "Expr":
        return apply("xor", self, True)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value until its kernel runs")

    def to(self, dtype: Type) -> "Expr":
        """As C casts. A float that no such integer can hold becomes the least one."""
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return ~equal(self, 0)
        if self.op == "const" and (self.dtype.kind != "f" or dtype.kind == "f"):
            return const(self.payload.astype(dtype), dtype)
        if self.op == "const" and abs(self.known) < np.iinfo(dtype).max:
            return const(int(self.known), dtype)
        if self.op == "cast" and (self.args[0].dtype, self.dtype, dtype) == (I32, I64, I32):
            return self.args[0]
        return node("cast", dtype, self)


_every: weakref.WeakValueDictionary[Any, Expr] = weakref.WeakValueDictionary()


def node(op: str, dtype: Type, *args: Expr, payload: Any = None) -> Expr:
    key = op, dtype, *map(id, args), payload.tobytes() if op == "const" else payload
    found = _every.get(key)
    return _every.setdefault(key, Expr(op, dtype, args, payload)) if found is None else found


def const(value: Any, dtype: Type = I32) -> Expr:
    return node("const", dtype, payload=dtype.type(value))


def variable() -> Expr:
    """The index of a loop."""
    return Expr("variable", I32, (), None)


TRUE, FALSE, ZERO, ONE = const(True, BOOL), const(False, BOOL), const(0), const(1)


def _alike(numbers: Iterable[Number]) -> list[Expr]:
    numbers = list(numbers)
    dtype = next((n.dtype for n in numbers if isinstance(n, Expr)), I32)
    found = [n if isinstance(n, Expr) else const(n, dtype) for n in numbers]
    assert all(each.dtype == dtype for each in found), [each.dtype for each in found]
    return found


def apply(op: str, *numbers: Number) -> Expr:
    args = _alike(numbers)
    dtype = BOOL if op in COMPARISONS else args[0].dtype
    if op in _FOLDS and all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            return const(_FOLDS[op](*(arg.payload for arg in args)), dtype)
    simpler = _simpler(op, *args) if len(args) == 2 else None
    return node(op, dtype, *args) if simpler is None else simpler


def _simpler(op: str, a: Expr, b: Expr) -> Expr | None:
    is_whole = a.dtype.kind != "f"
    if op in ("add", "mul", "and", "or", "eq") and a.op == "const":
        return apply(op, b, a)
    if op in ("mul", "div", "floordiv") and b.known == 1:
        return a
    if op in ("sub", "shr") and b.known == 0:
        return a
    if a is b and op in ("min", "max", "and", "or"):
        return a
    if a.dtype == BOOL and b.op == "const" and op in ("and", "or"):
        return a if b.known == (op == "and") else b
    if is_whole and b.known == 0 and op in ("add", "mul"):
        return a if op == "add" else b
    if is_whole and a is b:
        return {"sub": const(0, a.dtype), "eq": TRUE, "le": TRUE, "lt": FALSE}.get(op)
    return None


def equal(a: Number, b: Number) -> Expr:
    return apply("eq", a, b)


def minimum(a: Number, b: Number) -> Expr:
    """NaN if either is."""
    return apply("min", a, b)


def maximum(a: Number, b: Number) -> Expr:
    return apply("max", a, b)


def clamp(value: Expr, low: Number, high: Number) -> Expr:
    return maximum(minimum(value, high), low)


def select(condition: Expr, chosen: Number, otherwise: Number) -> Expr:
    a, b = _alike([chosen, otherwise])
    if a is b or condition.op == "const":
        return b if condition is FALSE else a
    return node("select", a.dtype, condition, a, b)


def pick(index: Expr, options: list[Callable[[], Expr]]) -> Expr:
    """The last one stands for any other index. With a constant index, only one is worked out."""
    if index.op == "const":
        return options[index.known if 0 <= index.known < len(options) else -1]()
    found = options[-1]()
    for place in reversed(range(len(options) - 1)):
        found = select(equal(index, place), options[place](), found)
    return found


def all_of(conditions: Iterable[Expr]) -> Expr:
    return functools.reduce(Expr.__and__, conditions, TRUE)


def product(lengths: Iterable[Expr], dtype: Type = I32) -> Expr:
    return functools.reduce(Expr.__mul__, (n.to(dtype) for n in lengths), const(1, dtype))


def walk(roots: Iterable[Expr], is_done: Callable[[Expr], bool] | None = None) -> Iterator[Expr]:
    """Each expression under `roots` once, after those that it reads."""
    seen: set[Expr] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        expr, is_ready = pending.pop()
        if is_ready:
            yield expr
        elif expr not in seen and not (is_done and is_done(expr)):
            seen.add(expr)
            pending += [(expr, True), *((arg, False) for arg in reversed(expr.args))]
