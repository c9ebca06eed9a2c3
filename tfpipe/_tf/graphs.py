"""Reads and copies the ops of traced functions."""

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import tensorflow as tf
from tensorflow.core.protobuf import queue_runner_pb2
from tensorflow.python.framework import op_def_registry
from tensorflow.python.ops import cond_v2, resource_variable_ops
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


def definition(name: str, graph: tf.Graph) -> Any:
    """The FunctionDef of a function that `graph` calls."""
    return graph._get_function(name).cached_definition


def called_graph(op: tf.Operation) -> Any:
    """The graph of the tf.function that `op` calls, unless XLA compiles it. Otherwise None."""
    if not op.type.endswith("PartitionedCall") or op.node_def.attr["_XlaMustCompile"].b:
        return None
    return op.graph._get_function(op.get_attr("f").name).graph


def call_on_this_thread(function: Callable[..., tf.Tensor], inputs: list[tf.Tensor]) -> tf.Tensor:
    """An op that reads a dataset would hand all its calls to one thread of its own."""
    traced = tf.function(
        function, autograph=False, experimental_attributes={"_noinline": True}
    ).get_concrete_function(*(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in inputs))
    traced.add_to_graph(tf.compat.v1.get_default_graph())
    (result,) = tf.raw_ops.StatefulPartitionedCall(
        args=inputs,
        Tout=[traced.outputs[0].dtype],
        f=traced,
        executor_type="SINGLE_THREADED_EXECUTOR",
    )
    return result


def nodes_run_by(
    op: tf.Operation, is_opaque: Callable[[Any], bool] = lambda node: False
) -> Iterator[Any]:
    """The NodeDef of `op`, and of every op in the functions that it calls, however deep."""
    pending, seen = [op.node_def], set()
    while pending:
        node = pending.pop()
        yield node
        for function in [] if is_opaque(node) else _callees(node, op.graph):
            if function.name not in seen:
                seen.add(function.name)
                pending += function.cached_definition.node_def


def reads_static_table(op: tf.Operation) -> bool:
    """Whether `op` looks up a captured table of the kind that is filled once."""
    if op.type not in ("LookupTableFindV2", "LookupTableSizeV2"):
        return False
    handle = op.inputs[0]
    while tf.is_symbolic_tensor(handle) and handle.op.type == "Placeholder":
        captures = getattr(handle.graph, "captures", ())
        if (handle := next((outer for outer, inner in captures if inner is handle), None)) is None:
            return False
    if tf.is_symbolic_tensor(handle):
        return bool(handle.op.type == "HashTableV2")
    # An eager handle shows only its name. Those of mutable tables begin with "table_".
    return re.search(r'name="(hash_table_[^"]*|\d+)"', repr(handle)) is not None


def branches(conditional: tf.Operation) -> list[Any]:
    """The graphs of an If's two branches."""
    return list(cond_v2.get_func_graphs(conditional))


# For each graph, the original of each op that is a copy. A traceback must not be kept instead:
# its Python object does not own its memory.
_originals: weakref.WeakKeyDictionary[Any, dict[str, tf.Operation]] = weakref.WeakKeyDictionary()


def _original_of(op: tf.Operation) -> tf.Operation:
    return _originals.get(op.graph, {}).get(op.name, op)


def frames_of(op: tf.Operation) -> list[tuple[str, int]]:
    """The files and lines that led to `op`, or to the op that it is a copy of."""
    return [(frame.filename, frame.lineno) for frame in _original_of(op).traceback or ()]


def deleter(resource: tf.Tensor) -> object:
    """An object that destroys an eager resource when it is collected."""
    return resource_variable_ops.EagerResourceDeleter(resource, resource.device)


def copy_op(
    op: tf.Operation, inputs: Sequence[tf.Tensor], dtype: tf.DType | None = None
) -> tf.Operation:
    """Adds a copy of `op` to the graph being traced. Seeds are attributes, so they carry over.

    With `dtype`, the copy works on that type instead of the op's own `T`.
    """
    graph = tf.compat.v1.get_default_graph()
    for function in _callees(op.node_def, op.graph):
        graph._add_function_recursive(function)
    attributes = dict(op.node_def.attr)
    attributes.pop("_class", None)  # it names a neighbour in the old graph
    types = [tensor.dtype for tensor in op.outputs]
    if dtype is not None:
        types = types if op.type == "Shape" else [dtype]
        attributes["T"] = tf.compat.v1.AttrValue(type=dtype.as_datatype_enum)
    with tf.device(op.device or None):
        copy = graph.create_op(op.type, list(inputs), types, name=op.name, attrs=attributes)
    _originals.setdefault(graph, {})[copy.name] = _original_of(op)
    return copy


def idle_queue_runner_def(op: tf.Operation) -> Any:
    """Describes a queue runner that has nothing to enqueue, with `op` for its queue."""
    return queue_runner_pb2.QueueRunnerDef(
        queue_name=op.name, close_op_name=op.name, cancel_op_name=op.name
    )
