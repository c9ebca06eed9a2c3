"""Reads and copies the ops of traced functions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import tensorflow as tf
from tensorflow.core.protobuf import queue_runner_pb2
from tensorflow.python.framework import op_def_registry
from tensorflow.python.util import deprecation

_Function = TypeVar("_Function", bound=Callable[..., Any])

without_deprecation_warnings = deprecation.silence


def not_autographed(function: _Function) -> _Function:
    """Keeps AutoGraph from rewriting `function` when it is called inside a tf.function."""
    return cast(_Function, tf.autograph.experimental.do_not_convert(function))


def trace(function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> Any:
    """Traces `function` the way that tf.data traces a map function."""
    traced = tf.function(
        function,
        input_signature=specs,
        autograph=False,
        experimental_attributes={"_tf_data_function": True},
    ).get_concrete_function()
    if not tf.executing_eagerly():
        traced.add_to_graph(tf.compat.v1.get_default_graph())
    return traced


def is_stateful(op_type: str) -> bool:
    """TensorFlow's own flag. An op that it has no record of counts as stateful."""
    definition = op_def_registry.get(op_type)
    return definition is None or bool(definition.is_stateful)


def _callees(node: Any, graph: tf.Graph) -> list[Any]:
    names = [node.op]
    for attribute in node.attr.values():
        names += [attribute.func.name, *(function.name for function in attribute.list.func)]
    return [graph._get_function(name) for name in names if name and graph._is_function(name)]


def nodes_run_by(op: tf.Operation) -> Iterator[Any]:
    """The NodeDef of `op`, and of every op in the functions that it calls, however deep."""
    pending, seen = [op.node_def], set()
    while pending:
        node = pending.pop()
        yield node
        for function in _callees(node, op.graph):
            if function.name not in seen:
                seen.add(function.name)
                pending += function.cached_definition.node_def


def copy_op(op: tf.Operation, inputs: Sequence[tf.Tensor]) -> tf.Operation:
    """Adds a copy of `op` to the graph being traced. Seeds are attributes, so they carry over."""
    graph = tf.compat.v1.get_default_graph()
    for function in _callees(op.node_def, op.graph):
        graph._add_function_recursive(function)
    attributes = {
        name: value for name, value in op.node_def.attr.items() if name != "_class"
    }  # _class names a neighbour in the old graph
    with tf.device(op.device or None):
        return graph.create_op(
            op.type, list(inputs), [t.dtype for t in op.outputs], name=op.name, attrs=attributes
        )


def idle_queue_runner_def(op: tf.Operation) -> Any:
    """Describes a queue runner that has nothing to enqueue, with `op` for its queue."""
    return queue_runner_pb2.QueueRunnerDef(
        queue_name=op.name, close_op_name=op.name, cancel_op_name=op.name
    )
