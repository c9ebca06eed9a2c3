"""Ops that compute each number from the numbers at the same place."""

import math
import operator
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfpipe.kernels import expr
from tfpipe.kernels.expr import F32, F64, I32, I64, U8, Expr, const, select
from tfpipe.kernels.fields import Field, Unsupported
from tfpipe.kernels.rules.rule import Node, is_listed, rule


def _shift(op: str) -> Callable[[Expr, Expr], Expr]:
    return lambda x, by: expr.apply(op, x, expr.clamp(by, 0, 8 * x.dtype.itemsize - 1))


_ON_ANY: dict[str, Callable[..., Expr]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Abs": abs,
    "Square": lambda x: x * x,
    "SquaredDifference": lambda a, b: (a - b) * (a - b),
    "Minimum": expr.minimum,
    "Maximum": expr.maximum,
    "Relu": lambda x: expr.maximum(x, 0),
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Equal": expr.equal,
    "NotEqual": lambda a, b: ~expr.equal(a, b),
    "LogicalAnd": operator.and_,
    "LogicalOr": operator.or_,
    "LogicalNot": operator.invert,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "LeftShift": _shift("shl"),
    "RightShift": _shift("shr"),
}
_ON_FLOATS: dict[str, Callable[..., Expr]] = {
    **{"RealDiv": operator.truediv, "Div": operator.truediv},
    **{"IsNan": lambda x: ~expr.equal(x, x), "IsFinite": lambda x: abs(x) < math.inf},
    **{"Floor": lambda x: expr.apply("floor", x), "Ceil": lambda x: expr.apply("ceil", x)},
    **{"Round": lambda x: expr.apply("rint", x), "Rint": lambda x: expr.apply("rint", x)},
    "Sqrt": lambda x: expr.apply("sqrt", x),
    "DivNoNan": lambda a, b: select(expr.equal(b, 0) | expr.equal(a, 0), 0, a / b),
}


@rule(*_ON_ANY)
def _on_any(node: Node, *inputs: Field) -> Field:
    return node.each(_ON_ANY[node.op.type], *inputs)


@rule(*_ON_FLOATS)
def _on_floats(node: Node, *inputs: Field) -> Field:
    if inputs[0].dtype.kind != "f":
        raise Unsupported("it works on integers")
    return node.each(_ON_FLOATS[node.op.type], *inputs)


@rule("FloorDiv", "FloorMod")
def _divide_integers(node: Node, dividend: Field, divisor: Field) -> Field:
    if dividend.dtype.kind == "f":
        raise Unsupported("it works on floats")
    node.require(*(number > 0 for number in divisor.numbers()))
    is_quotient = node.op.type == "FloorDiv"
    return node.each(operator.floordiv if is_quotient else operator.mod, dividend, divisor, cost=8)


@rule("ClipByValue")
def _clip(node: Node, values: Field, low: Field, high: Field) -> Field:
    low.scalar(), high.scalar()  # the op broadcasts nothing else
    return node.each(expr.clamp, values, low, high)


@rule("Cast")
def _cast(node: Node, values: Field) -> Field:
    dtype = node.dtype
    if node["Truncate"]:
        raise Unsupported("it truncates")
    if values.dtype.kind != "f" or dtype.kind in "fb" or dtype in (I32, I64):
        return node.each(lambda x: x.to(dtype), values)
    if (values.dtype, dtype) != (F32, U8) or not values.is_large:
        raise Unsupported("what it gives out of range is up to TensorFlow")
    # TensorFlow leaves that undefined. On an image, its vector instructions saturate.
    return node.each(lambda x: expr.clamp(x.to(I32), 0, 255).to(U8), values)


@rule("Pow", work=8)
def _power(node: Node, base: Field, exponent: Field) -> Field:
    if base.dtype != F32:
        raise Unsupported(f"it works on {base.dtype}")
    node.is_exact = False
    node.require(*((abs(n) < 2**20) & ~expr.equal(n, 0) for n in exponent.numbers()))

    def power(x: Expr, y: Expr) -> Expr:
        size = _exp2(_log2(abs(x).to(F64)) * y.to(F64)).to(F32)
        is_zero, is_finite = expr.equal(x, 0), abs(x) < math.inf
        at_ends = select(expr.equal(is_zero, y > 0), const(0, F32), math.inf)
        size = select(is_zero | ~is_finite, at_ends, size)
        is_whole = expr.equal(expr.apply("floor", y), y)
        is_odd = is_whole & expr.equal(y.to(I32) & 1, 1)
        has_sign = expr.node("bits", I32, x) < 0
        is_nan = ~expr.equal(x, x) | ((x < 0) & is_finite & ~is_whole)
        return select(is_nan, math.nan, select(has_sign & is_odd, -size, size))

    return node.each(power, base, exponent, cost=60)


def _series(x: Expr, factors: list[float]) -> Expr:
    total = const(factors[-1], x.dtype)
    for factor in reversed(factors[:-1]):
        total = total * x + factor
    return total


def _log2(x: Expr) -> Expr:
    """Of a positive double, to 1e-11, so that a power which a float can hold comes out exact."""
    bits = expr.node("bits", I64, x)
    exponent = expr.apply("shr", bits - int(np.float64(0.5**0.5).view(I64)), 52)
    near_one = expr.node("bits", F64, bits - expr.apply("shl", exponent, 52))
    z = (near_one - 1) / (near_one + 1)
    factors = [2 / math.log(2) / (2 * n + 1) for n in range(7)]
    return exponent.to(I32).to(F64) + z * _series(z * z, factors)


def _exp2(x: Expr) -> Expr:
    x = expr.clamp(x, -200, 200)
    whole = expr.apply("rint", x)
    scale = expr.node("bits", F64, expr.apply("shl", whole.to(I32).to(I64) + 1023, 52))
    return scale * _series(x - whole, [math.log(2) ** n / math.factorial(n) for n in range(10)])


@rule("Const", work=0)
def _constant(node: Node) -> Field:
    if not is_listed(node.op.outputs[0]):
        raise Unsupported("it is large, or not numbers")
    return Field.of_array(np.asarray(tf.get_static_value(node.op.outputs[0]), node.dtype))


@rule("Fill")
def _fill(node: Node, shape: Field, value: Field) -> Field:
    lengths, number = shape.lengths(), value.scalar()
    node.require(*(length >= 0 for length in lengths))
    return Field(node.dtype, lengths, lambda index: number)


@rule("ZerosLike", "OnesLike")
def _like(node: Node, values: Field) -> Field:
    number = const(node.op.type == "OnesLike", node.dtype)
    return Field(node.dtype, values.shape, lambda index: number)


@rule("Range", work=0)
def _range(node: Node, *bounds: Field) -> Field:
    start, limit, step = (bound.scalar() for bound in bounds)
    if node.dtype != I32 or (step.known or 0) <= 0:
        raise Unsupported("it does not count upwards in int32")
    node.require(start <= limit, start > -(2**30), limit < 2**30)
    return Field(I32, ((limit - start + (step - 1)) // step,), lambda i: start + i[0] * step)


@rule("Assert", work=0)
def _assert(node: Node, condition: Field) -> list[Field]:
    node.require(condition.scalar())
    return []


@rule("NoOp", work=0)
def _nothing(node: Node) -> list[Field]:
    return []
