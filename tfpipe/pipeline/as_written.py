"""Whether a function gives the same results, as fast, without TensorFlow's graph optimizer.

The optimizer regroups sums and products, so float arithmetic needs it to round as it did.
"""

import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs, starting

_REGROUPED = re.compile(
    r"Add(V2|N)?|BiasAdd|Sub|Mul|(Real)?Div.*|Xdivy|Reciprocal|Pow|Log|Exp|Neg|Square|Sum|Mean|Prod"
    r"|(Batch)?MatMul.*|.*Conv.*|Einsum|FusedBatchNorm.*"
)
_DRAWS = {"RandomUniform", "RandomStandardNormal", "TruncatedNormal", "StatelessRandomUniformV2"}


def may_run(graph: Any) -> bool:
    return not any(map(_needs_optimizer, _ops(graph)))


def _ops(graph: Any) -> Iterator[tf.Operation | None]:
    """None stands for those that cannot be seen."""
    for op in graph.get_operations():
        yield op
        if op.type != "Const" and not starting.is_deferred(op):
            for function in graphs.callees(op.node_def, graph):
                yield from [None] if function.graph is None else _ops(function.graph)


def _needs_optimizer(op: tf.Operation | None) -> bool:
    if op is None or "GPU" in op.device:
        return True
    if op.type.endswith("While"):
        return bool(op.get_attr("parallel_iterations") > 1)
    if not _REGROUPED.fullmatch(op.type):
        return False
    dtype = op.outputs[0].dtype
    is_fixed = all(tensor.op.type == "Const" for tensor in op.inputs)
    return (dtype.is_floating or dtype.is_complex) and not is_fixed and not _scales_a_draw(op)


def _scales_a_draw(op: tf.Operation) -> bool:
    """`u * width + least` is left as it is."""
    first = op.inputs[0].op
    if op.type == "AddV2" and first.type == "Mul":
        return _scales_a_draw(first)
    return op.type == "Mul" and first.type in _DRAWS
