"""A rewrite may change the last bit of a float, but that must never turn into another integer."""

from collections.abc import Iterable

import tensorflow as tf

from tfpipe.pipeline.body import Body

_STEPS = {"Floor", "Ceil", "Round", "Rint", "Sign", "FloorMod", "FloorDiv"}


def is_magnified(body: Body, sources: Iterable[tf.Operation]) -> bool:
    """Whether a result of `sources` reaches an op that rounds, compares or is not understood."""
    inexact = set(sources)
    for op in body.ops:
        if op.type != "Shape" and any(tensor.op in inexact for tensor in op.inputs):
            is_float = op.outputs and all(tensor.dtype.is_floating for tensor in op.outputs)
            if not is_float or op.type in _STEPS or op.type.endswith(("PyFunc", "Call", "While")):
                return True
            inexact.add(op)
    return False
