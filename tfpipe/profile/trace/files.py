"""The files that a pipeline reads, as far as its constants show them. Nothing is run."""

import glob
import os
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import tensorflow as tf

from tfpipe._tf import datasets, traces
from tfpipe.profile.trace import queue_parts
from tfpipe.queues import wiring

_MOST = 1000


def of_dataset(dataset: tf.data.Dataset) -> list[str]:
    pending, tensors = [dataset], []
    for stage in pending:
        stage = datasets.unwrap(traces.without_adapters(stage))
        tensors += traces.held_tensors(stage)
        pending += datasets.inputs(stage)
    return _existing(names for tensor in tensors for names in _strings(tensor))


def of_queues(draws: list[tf.Operation]) -> list[str]:
    fillers, resources = queue_parts.fillers(draws[0].graph), wiring.reach(draws)
    roots = [root for queue in fillers if queue in resources for root in fillers[queue]]
    return _existing(_constants_behind(roots))


def _strings(tensor: tf.Tensor) -> Iterator[Iterable[bytes]]:
    if tensor.dtype != tf.string:
        return
    if tf.is_symbolic_tensor(tensor):
        yield from _constants_behind([tensor.op])
    else:
        yield tf.reshape(tensor, [-1])[:_MOST].numpy()


def _constants_behind(roots: list[tf.Operation]) -> Iterator[Iterable[bytes]]:
    for op in wiring.cone(roots):
        if op.type in ("VariableV2", "VarHandleOp"):  # as of match_filenames_once
            assigns = (user for user in wiring.users(op) if user.type.startswith("Assign"))
            values = [user.inputs[1].op for user in assigns]
            yield from map(_names, wiring.cone(values))
        else:
            yield _names(op)


def _names(op: tf.Operation) -> Iterable[bytes]:
    if op.type == "MatchingFiles":
        patterns = tf.get_static_value(op.inputs[0])
        listed: Iterable[bytes] = [] if patterns is None else np.ravel(np.asarray(patterns, object))
        return sorted(name for pattern in listed for name in islice(glob.iglob(pattern), _MOST))
    if op.type == "Const" and op.outputs[0].dtype == tf.string:
        return list(np.ravel(np.asarray(tf.get_static_value(op.outputs[0]), object))[:_MOST])
    return []


def _existing(groups: Iterable[Iterable[bytes]]) -> list[str]:
    """Labels and messages are strings too."""
    names = dict.fromkeys(name for group in groups for name in group)
    found = (os.path.abspath(os.fsdecode(name)) for name in names if os.path.isfile(name))
    return list(islice(found, _MOST))
