"""The variables that a pipeline may read: those that are set once, and counters of epochs."""

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.queues import wiring
from tfpipe.queues.refusal import Refusal

VARIABLES = {"VariableV2", "Variable", "VarHandleOp"}
COUNTERS = {"CountUpTo", "ResourceCountUpTo"}
_ASSIGNS = {"Assign", "AssignVariableOp"}
_WRITES = ("Assign", "Scatter", "Apply", "CountUpTo")
_PASSES_ON = {"Switch", "RefSwitch", "Enter", "RefEnter"}


def require_set_once(variable: tf.Operation) -> None:
    """A checkpoint may be restored at any time, and a scalar is a step count or a switch."""
    keys, collection = tf.compat.v1.GraphKeys, variable.graph.get_collection
    saved = [*collection(keys.GLOBAL_VARIABLES), *collection(keys.TRAINABLE_VARIABLES)]
    is_scalar = tf.TensorShape(variable.get_attr("shape")).rank == 0
    if is_scalar or any(each.op is variable for each in saved) or later_writer(variable):
        raise Refusal(variable, "may change while the data is read")


def later_writer(variable: tf.Operation) -> tf.Operation | None:
    """An op that changes it, other than its initializer and a saver."""
    pending, writers = wiring.users(variable), []
    while pending:
        op = pending.pop()
        if op.type in _PASSES_ON:
            pending += wiring.users(op)
        elif _writes(op) and not _restores(op):
            writers.append(op)
    initializer = f"{variable.name}/Assign"
    return next((op for op in writers if op.name != initializer), None)


def epochs(counter: tf.Operation) -> int:
    """How often `limit_epochs` lets its tensor through."""
    variable = counter.inputs[0].op
    writers = [op for op in wiring.users(variable) if _writes(op) and not _restores(op)]
    starts = [tf.get_static_value(op.inputs[1]) for op in writers if op.type in _ASSIGNS]
    if starts != [0] or len(writers) != 2 or counter.outputs[0].consumers():
        raise Refusal(counter, "does more than count epochs from zero")
    return int(counter.get_attr("limit"))


def _writes(op: tf.Operation) -> bool:
    return any(word in node.op for node in graphs.nodes_run_by(op) for word in _WRITES)


def _restores(op: tf.Operation) -> bool:
    if op.type not in _ASSIGNS:
        return False
    value = op.inputs[1].op
    return bool((value.inputs[0].op if value.type == "Identity" else value).type == "RestoreV2")
