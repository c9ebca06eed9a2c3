"""A rewrite may change the last bit of a float, but that must never turn into another integer."""

from collections.abc import Iterable

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline.body import before_identities

_STEPS = {"Floor", "Ceil", "Round", "Rint", "Sign", "FloorMod", "FloorDiv", "RGBToHSV"}
_SAMPLES = ("ImageProjectiveTransform", "CropAndResize", "ScaleAndTranslate")  # at given positions
_SEES_SHAPE = {"Shape", "Size", "Rank"}
_SUMS = ("Add", "AddV2")


def is_magnified(ops: Iterable[tf.Operation], sources: Iterable[tf.Operation]) -> bool:
    """Whether a result of `sources` reaches an op that rounds, compares or is not understood."""
    inexact = set(sources)
    for op in ops:
        if op.type not in _SEES_SHAPE and any(tensor.op in inexact for tensor in op.inputs):
            is_float = op.outputs and all(tensor.dtype.is_floating for tensor in op.outputs)
            if not is_float or op.type in _STEPS or op.type.endswith(("PyFunc", "Call", "While")):
                return True
            if op.type.startswith(_SAMPLES) and any(t.op in inexact for t in op.inputs[1:]):
                return True
            for branch in graphs.called_by(op):
                given = zip(branch.inputs, graphs.operands(op), strict=True)
                if is_magnified(
                    branch.get_operations(), (a.op for a, b in given if b.op in inexact)
                ):
                    return True
            inexact.add(op)
    return False


def may_be_regrouped(op: tf.Operation) -> bool:
    """Whether TensorFlow's graph optimizer may compute it in other steps than it is written in."""
    if not op.outputs or not op.outputs[0].dtype.is_floating:
        return False
    return _regroups(op) or any(map(_regroups, _readers(op.outputs[0]) if _is_part(op) else ()))


def _is_part(op: tf.Operation) -> bool:
    return op.type in (*_SUMS, "Mul", "RealDiv", "Sqrt")


def _regroups(op: tf.Operation) -> bool:
    """As in (a + b) + c, (a * b) * c, a * c + b * c and a / sqrt(b)."""
    if op.type not in (*_SUMS, "Mul", "RealDiv", "Div"):
        return False
    a, b = (before_identities(tensor).op for tensor in op.inputs)
    if op.type == "Mul":
        return "Mul" in (a.type, b.type)
    if op.type not in _SUMS:
        return bool(b.type == "Sqrt")
    if a.type == b.type and a.type in ("Mul", "RealDiv"):
        return any(_may_be_equal(x, y) for x in a.inputs for y in b.inputs)
    return a.type in _SUMS or b.type in _SUMS


def _may_be_equal(a: tf.Tensor, b: tf.Tensor) -> bool:
    a, b = before_identities(a), before_identities(b)
    if a.op.type == b.op.type == "Const":
        return bool(a.op.get_attr("value") == b.op.get_attr("value"))
    return a is b


def _readers(tensor: tf.Tensor) -> list[tf.Operation]:
    each = (_readers(op.outputs[0]) if op.type == "Identity" else [op] for op in tensor.consumers())
    return [op for ops in each for op in ops]
