"""Reads and copies the ops of traced functions."""

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import tensorflow as tf
from tensorflow.core.protobuf import queue_runner_pb2
from tensorflow.python.framework import func_graph, op_def_registry
from tensorflow.python.ops import cond_v2, resource_variable_ops
from tensorflow.python.util import deprecation

_Function = TypeVar("_Function", bound=Callable[..., Any])

without_deprecation_warnings = deprecation.silence

PROBE, LIFT = "probe", "lift"  # marks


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


def trace_aside(function: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> None:
    """Builds `function`'s ops in a graph that is then dropped."""
    with func_graph.FuncGraph("aside").as_default():
        function(*(tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs))


def is_stateful(op_type: str) -> bool:
    """TensorFlow's own flag. An op that it has no record of counts as stateful."""
    definition = op_def_registry.get(op_type)
    return definition is None or bool(definition.is_stateful)


def callees(node: Any, graph: tf.Graph) -> list[Any]:
    names = [node.op]
    for attribute in node.attr.values():
        names += [attribute.func.name, *(function.name for function in attribute.list.func)]
    return [graph._get_function(name) for name in names if name and graph._is_function(name)]


def definition(name: str, graph: tf.Graph) -> Any:
    """The FunctionDef of a function that `graph` calls."""
    return graph._get_function(name).cached_definition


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
        for function in [] if is_opaque(node) else callees(node, op.graph):
            if function.name not in seen:
                seen.add(function.name)
                pending += function.cached_definition.node_def


def captured_as(tensor: tf.Tensor) -> tf.Tensor | None:
    """What `tensor` stands for outside all functions, if a function has captured it."""
    outer = None
    while tf.is_symbolic_tensor(tensor) and tensor.op.type == "Placeholder":
        captures = getattr(tensor.graph, "captures", ())
        if (found := next((o for o, inner in captures if inner is tensor), None)) is None:
            break
        outer = tensor = found
    return outer


def may_change(outer: tf.Tensor) -> bool:
    """Whether it depends on a feed, a variable or chance."""
    pending, seen = [outer.op] if tf.is_symbolic_tensor(outer) else [], set()
    while pending:
        op = pending.pop()
        if op.type.startswith("Placeholder") or (is_stateful(op.type) and op.type != "Assert"):
            return True
        if op not in seen:
            seen.add(op)
            pending += (tensor.op for tensor in op.inputs)
    return False


def resource_name(handle: tf.Tensor) -> str:
    """Of a captured resource: its op's name in a graph. An eager handle shows only its own."""
    outer = captured_as(handle)
    if outer is None or tf.is_symbolic_tensor(outer):
        return "" if outer is None else str(outer.op.name)
    found = re.search(r'name="([^"]*)"', repr(outer))
    return found[1] if found else ""


def reads_static_table(op: tf.Operation) -> bool:
    """Whether `op` looks up a captured table of the kind that is filled once."""
    if op.type not in ("LookupTableFindV2", "LookupTableSizeV2"):
        return False
    outer = captured_as(op.inputs[0])
    handle = op.inputs[0] if outer is None else outer
    if tf.is_symbolic_tensor(handle):
        return bool(handle.op.type == "HashTableV2")
    # The names of mutable tables begin with "table_".
    return re.fullmatch(r"hash_table_.*|\d+", resource_name(op.inputs[0])) is not None


def _traced_branches(op: tf.Operation) -> dict[str, Any]:
    """In order, by the names under which tf.cond and tf.switch_case leave them on their op."""
    names = ["_true_graph", "_false_graph"] if op.type.endswith("If") else []
    if op.type.endswith("Case"):
        names = [f"_branch_graph_{place}" for place in range(len(op.get_attr("branches")))]
    return {name: getattr(op, name) for name in names if hasattr(op, name)}


def called_by(op: tf.Operation, compiled_too: bool = True) -> list[Any]:
    """The graphs of a cond's or a switch's branches, or of a called tf.function. Else none."""
    if op.type in ("If", "StatelessIf", "Case", "StatelessCase"):
        return list(_traced_branches(op).values() or cond_v2.get_func_graphs(op))
    if op.type.endswith("PartitionedCall") and (
        compiled_too or not op.node_def.attr["_XlaMustCompile"].b
    ):
        function = op.graph._get_function(op.get_attr("f").name)
        return [function.graph] if function.graph is not None else []
    return []


def operands(op: tf.Operation) -> list[tf.Tensor]:
    """The inputs of `op` that the graphs of `called_by` are given."""
    return list(op.inputs)[not op.type.endswith("Call") :]


def choose(like: tf.Operation, choice: tf.Tensor, branches: Sequence[Any]) -> list[tf.Tensor]:
    """A cond or a switch, as `like` is."""
    made = (
        tf.cond(choice, *branches) if like.type.endswith("If") else tf.switch_case(choice, branches)
    )
    return list(tf.nest.flatten(made))


def choose_as_call(
    condition: tf.Tensor, *branches: Callable[[], list[tf.Tensor]]
) -> tuple[tf.Operation, list[tf.Tensor]]:
    """A cond that stays one op. As a rule its branches are inlined, and the one that is not taken
    costs a step for each of its ops."""
    marked = [lambda branch=branch: [tf.constant(True), *branch()] for branch in branches]
    marker, *results = tf.nest.flatten(tf.cond(condition, *marked))
    op = marker.op.inputs[0].op
    op._set_attr("_lower_using_switch_merge", tf.compat.v1.AttrValue(b=False))
    return op, results


def callee_names(op: tf.Operation) -> list[str]:
    return [function.name for function in callees(op.node_def, op.graph)]


_marks: weakref.WeakKeyDictionary[Any, set[tuple[str, str]]] = weakref.WeakKeyDictionary()


@contextmanager
def marking(mark: str) -> Iterator[None]:
    """Notes that the ops which are added to the default graph meanwhile are tfpipe's `mark`."""
    graph = tf.compat.v1.get_default_graph()
    before = len(graph.get_operations())
    try:
        yield
    finally:
        added = graph.get_operations()[before:]
        _marks.setdefault(graph, set()).update((mark, op.name) for op in added)


def is_marked(op: tf.Operation, mark: str) -> bool:
    return (mark, op.name) in _marks.get(op.graph, ())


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


def uncolocated(op: tf.Operation) -> Any:
    """Its NodeDef, without the names of the ops that it must be placed with."""
    node = op.node_def
    node.attr.pop("_class", None)
    return node


def copy_op(
    op: tf.Operation, inputs: Sequence[tf.Tensor], dtype: tf.DType | None = None
) -> tf.Operation:
    """Adds a copy of `op` to the graph being traced. Seeds are attributes, so they carry over.

    With `dtype`, the copy works on that type instead of the op's own `T`.
    """
    graph = tf.compat.v1.get_default_graph()
    for function in callees(op.node_def, op.graph):
        graph._add_function_recursive(function)
    attributes = dict(uncolocated(op).attr)
    types = [tensor.dtype for tensor in op.outputs]
    if dtype is not None:
        types = types if op.type == "Shape" else [dtype]
        attributes["T"] = tf.compat.v1.AttrValue(type=dtype.as_datatype_enum)
    with tf.device(op.device or None):
        # The public `create_op` spends more time on checking for deprecated arguments.
        copy = graph._create_op_internal(
            op.type, list(inputs), types, name=op.name, attrs=attributes
        )
    # Or else a cond's branches would be made again from their definitions, without their lines.
    for name, branch in _traced_branches(op).items():
        setattr(copy, name, branch)
    _originals.setdefault(graph, {})[copy.name] = _original_of(op)
    return copy


def idle_queue_runner_def(op: tf.Operation) -> Any:
    """Describes a queue runner that has nothing to enqueue, with `op` for its queue."""
    return queue_runner_pb2.QueueRunnerDef(
        queue_name=op.name, close_op_name=op.name, cancel_op_name=op.name
    )
