"""Changes a TensorFlow 1 graph in place, and looks inside its queue runners."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import control_flow_util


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


def has_started(runner: Any) -> bool:
    return bool(runner._runs_per_session)


@contextmanager
def control_flow(*, functional: bool) -> Iterator[None]:
    """Chooses between If and Switch. Inside a traced function it is If either way."""
    before = control_flow_util.ENABLE_CONTROL_FLOW_V2
    control_flow_util.ENABLE_CONTROL_FLOW_V2 = functional
    try:
        yield
    finally:
        control_flow_util.ENABLE_CONTROL_FLOW_V2 = before
