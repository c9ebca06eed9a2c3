"""Changes a TensorFlow 1 graph in place, and looks inside its queue runners."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import random_seed, tensor_shape
from tensorflow.python.ops import control_flow_util, resource_variables_toggle


def set_input(op: tf.Operation, index: int, tensor: tf.Tensor) -> None:
    op._update_input(index, tensor)


def set_control_inputs(op: tf.Operation, ops: Sequence[tf.Operation]) -> None:
    op._remove_all_control_inputs()
    op._add_control_inputs(list(ops))


def waiting_for(op: tf.Operation) -> list[tf.Operation]:
    """The ops that have `op` as a control input."""
    return list(op._control_outputs)


def clear_device(op: tf.Operation) -> None:
    op._set_device("")


def is_in_control_flow(op: tf.Operation) -> bool:
    return op._get_control_flow_context() is not None


def automatic_seeds(graph: tf.Graph) -> range:
    """Under a graph seed, ops without a seed of their own are numbered. These numbers are taken."""
    return range(random_seed._graph_to_seed_dict.get(graph, 0))


def has_started(runner: Any) -> bool:
    return bool(runner._runs_per_session)


@contextmanager
def v1_behavior() -> Iterator[None]:
    """The conds, variables and shapes that legacy code expects, until the block ends."""
    switches = [
        (control_flow_util, "ENABLE_CONTROL_FLOW_V2"),
        (resource_variables_toggle, "_DEFAULT_USE_RESOURCE"),
        (tensor_shape, "_TENSORSHAPE_V2_OVERRIDE"),
    ]
    before = [getattr(module, name) for module, name in switches]
    try:
        for module, name in switches:
            setattr(module, name, False)
        yield
    finally:
        for (module, name), value in zip(switches, before, strict=True):
            setattr(module, name, value)
