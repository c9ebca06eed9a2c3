"""Works out a field's shape with TensorFlow's ops, so that its numbers need not exist."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tfpipe.kernels import expr
from tfpipe.kernels.expr import BOOL, Expr
from tfpipe.kernels.fields import Buffer, Unsupported
from tfpipe.kernels.rules.rule import MOST_AXES

_OPS = {"add": "AddV2", "sub": "Sub", "mul": "Mul", "div": "RealDiv", "min": "Minimum"}
_OPS |= {"max": "Maximum", "lt": "Less", "le": "LessEqual", "eq": "Equal", "floordiv": "FloorDiv"}
_OPS |= {"floor": "Floor", "ceil": "Ceil", "fabs": "Abs", "rint": "Rint", "sqrt": "Sqrt"}
_ON_BOOLS = {"and": "LogicalAnd", "or": "LogicalOr", "xor": "NotEqual"}


def arguments_of(shape: Sequence[Expr]) -> list[Buffer]:
    """Those that it reads. Raises Unsupported if it cannot be worked out."""
    found = []
    for each in expr.walk(shape):
        if each.op in ("length", "load"):
            found.append(each.payload[0])
            found += arguments_of([_place(each)]) if each.op == "load" else []
        elif each.op not in (
            "const",
            "cast",
            "select",
            *_OPS,
            *(_ON_BOOLS if each.dtype == BOOL else ()),
        ):
            raise Unsupported("its shape is hard to work out")
    if any(buffer.source is not None for buffer in found):
        raise Unsupported("its shape depends on its pixels")
    return found


def _place(load: Expr) -> Expr:
    _, _, columns, width, channel = load.payload
    return (load.args[0] * columns + load.args[1]) * width + channel  # type: ignore[no-any-return]


def as_tensor(shape: Sequence[Expr], tensor_of: Callable[[Buffer], tf.Tensor]) -> tf.Tensor:
    """It does not fail where an argument is not as declared, but may then be wrong."""
    values: dict[Expr, tf.Tensor] = {}
    shapes: dict[Buffer, tf.Tensor] = {}
    for each in expr.walk(shape):
        args = [values[arg] for arg in each.args]
        if each.op == "const":
            values[each] = tf.constant(each.payload)
        elif each.op == "length":
            buffer, axis = each.payload
            if buffer not in shapes:
                lengths = tf.raw_ops.Shape(input=tensor_of(buffer))
                shapes[buffer] = tf.pad(lengths, [[0, MOST_AXES]])
            values[each] = tf.raw_ops.GatherV2(params=shapes[buffer], indices=axis, axis=0)
        elif each.op == "load":
            numbers = tf.reshape(tensor_of(each.payload[0]), [-1])
            if (place := _place(each).known) is None:
                place = tf.clip_by_value(
                    as_tensor([_place(each)], tensor_of)[0], 0, tf.size(numbers) - 1
                )
            values[each] = tf.raw_ops.GatherV2(params=numbers, indices=place, axis=0)
        elif each.op == "cast":
            values[each] = tf.cast(args[0], each.dtype)
        elif each.op == "select":
            values[each] = tf.where(*args)
        else:
            if each.op == "floordiv":
                args[1] = tf.maximum(args[1], 1)
            function = getattr(tf.raw_ops, (_OPS | _ON_BOOLS)[each.op])
            values[each] = function(**dict(zip("xy", args, strict=False)))
    return tf.stack([values[length] for length in shape]) if shape else tf.zeros([0], tf.int32)
