"""Under which conditions each op of a v1 cond runs."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfpipe.queues import wiring

SWITCHES = {"Switch", "RefSwitch"}
MERGES = {"Merge", "RefMerge"}

Condition = tuple[Any, bool]  # a reference to a predicate, and the value that it must have
Guard = frozenset[Condition]


class Guards:
    def __init__(self, ops: Sequence[tf.Operation]) -> None:
        """Each of `ops` comes after those it needs."""
        self._of: dict[tf.Operation, Guard] = {}
        for op in ops:
            inputs = [self.of_tensor(tensor) for tensor in op.inputs]
            if op.type in MERGES:
                inputs = [frozenset.intersection(*inputs)]
            self._of[op] = frozenset().union(*inputs, *map(self.of, op.control_inputs))

    def of(self, op: tf.Operation) -> Guard:
        return self._of.get(op, frozenset())

    def of_tensor(self, tensor: tf.Tensor) -> Guard:
        if tensor.op.type not in SWITCHES:
            return self.of(tensor.op)
        return self.of(tensor.op) | {(_predicate(tensor.op).ref(), tensor.value_index == 1)}

    def merged_together(self) -> dict[tf.Operation, list[tf.Operation]]:
        """For each Merge, those that share an op of its branches, which must run only once."""
        groups: list[tuple[list[tf.Operation], set[tf.Operation]]] = []
        for merge in (op for op in self._of if op.type in MERGES):
            members, inside = [merge], self._branches(merge)
            for group in list(groups):
                if self.of(group[0][0]) == self.of(merge) and inside & group[1]:
                    groups.remove(group)
                    members, inside = group[0] + members, inside | group[1]
            groups.append((members, inside))
        return {merge: members for members, _ in groups for merge in members}

    def _branches(self, merge: tf.Operation) -> set[tf.Operation]:
        def is_outside(op: tf.Operation) -> bool:
            return self.of(op) <= self.of(merge)

        found = wiring.cone((tensor.op for tensor in merge.inputs), is_outside)
        return {op for op in found if not is_outside(op)}


def is_pivot(op: tf.Operation) -> bool:
    """Whether waiting for `op` only puts another op into a branch."""
    return op.type == "Identity" and op.inputs[0].op.type in SWITCHES and not op.control_inputs


def _predicate(switch: tf.Operation) -> tf.Tensor:
    tensor = switch.inputs[1]
    while tensor.op.type in ("Identity", *SWITCHES):
        tensor = tensor.op.inputs[0]
    return tensor
