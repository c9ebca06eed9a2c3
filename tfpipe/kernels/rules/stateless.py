"""A few stateless random numbers. They are Philox-4x32-10 of a counter, as in TensorFlow."""

import functools

import numpy as np

from tfpipe.kernels import expr
from tfpipe.kernels.expr import F32, I32, I64, Expr, const
from tfpipe.kernels.fields import Field, Unsupported
from tfpipe.kernels.rules.rule import Node, rule

OPS = (
    "StatelessRandomGetKeyCounter",
    "StatelessRandomUniformV2",
    "StatelessRandomUniformIntV2",
    "StatelessRandomUniformFullIntV2",
)

_U64 = np.dtype("uint64")
_SCRAMBLING_KEY = 0x02461E29_3EC8F720
_PHILOX, _AUTOMATIC, _MOST_NUMBERS = 1, 3, 16


def _halves(number: Expr) -> tuple[Expr, Expr]:
    return number & 0xFFFFFFFF, expr.apply("shr", number, 32)


def _joined(low: Expr, high: Expr) -> Expr:
    return low | expr.apply("shl", high, 32)


def _block(key: Expr, lower: Expr, upper: Expr) -> list[Expr]:
    """Four words of 32 bits."""
    keys, words = _halves(key), [*_halves(lower), *_halves(upper)]
    xor = functools.partial(expr.apply, "xor")
    for _ in range(10):
        (low_0, high_0), (low_2, high_2) = (
            _halves(words[0] * 0xD2511F53),
            _halves(words[2] * 0xCD9E8D57),
        )
        words = [
            xor(xor(high_2, words[1]), keys[0]),
            low_2,
            xor(xor(high_0, words[3]), keys[1]),
            low_0,
        ]
        keys = (keys[0] + 0x9E3779B9) & 0xFFFFFFFF, (keys[1] + 0xBB67AE85) & 0xFFFFFFFF
    return words


@rule(OPS[0], work=0)
def _key_and_counter(node: Node, seed: Field) -> list[Field]:
    if len(numbers := seed.numbers()) != 2 or seed.rank != 1:
        raise Unsupported("its seed is not two numbers")
    mixed = _block(const(_SCRAMBLING_KEY, _U64), *(n.to(I64).to(_U64) for n in numbers))
    key, counter = [_joined(*mixed[:2])], [const(0, _U64), _joined(*mixed[2:])]
    return [Field.listing(key, [1], _U64), Field.listing(counter, [2], _U64)]


@rule(*OPS[1:], work=0)
def _uniform(
    node: Node, shape: Field, keys: Field, counter: Field, how: Field, *bounds: Field
) -> Field:
    lengths, dtype = shape.constants(), node.dtype
    count, each = int(np.prod(lengths)), dtype.itemsize // 4
    is_usual = how.scalar().known in (_PHILOX, _AUTOMATIC) and dtype in (F32, I32, I64)
    if not is_usual or not 0 < count <= _MOST_NUMBERS or counter.numbers()[0].known != 0:
        raise Unsupported("it draws many numbers, or in an unusual way")
    key, upper = keys.numbers()[0], counter.numbers()[1]
    words = [w for n in range(-(-count * each // 4)) for w in _block(key, const(n, _U64), upper)]
    bits = words[:count] if each == 1 else list(map(_joined, words[::2], words[1::2]))[:count]
    if dtype == F32:  # the last 23 bits are the fraction
        return Field.listing(
            [(n & 2**23 - 1).to(I32).to(F32) * 2.0**-23 for n in bits], lengths, F32
        )
    if bounds:
        least, limit = (bound.scalar() for bound in bounds)
        node.require(least < limit)
        start = least.to(I64).to(_U64)
        bits = [start + n % (limit.to(I64).to(_U64) - start) for n in bits]
    return Field.listing([n.to(dtype) for n in bits], lengths, dtype)
