"""Sparse tensors, which a batcher parks in a map and passes through its queue as handles.

In a dataset they travel serialized instead, which has no state and can be cached.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfpipe.queues import wiring

_STORES = {"AddSparseToTensorsMap": False, "AddManySparseToTensorsMap": True}
RESTORE = "TakeManySparseFromTensorsMap"


@dataclass(frozen=True)
class Stored:
    """What an enqueued handle stands for."""

    parts: list[tf.Tensor]  # indices, values, shape, and perhaps which rows are kept
    is_many: bool

    def serialize(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        tensor = tf.SparseTensor(*parts[:3])
        if not self.is_many:
            return tf.io.serialize_sparse(tensor)
        rows = tf.io.serialize_many_sparse(tensor)
        return tf.boolean_mask(rows, parts[3] > 0) if parts[3:] else rows


def stored(handle: tf.Tensor) -> Stored | None:
    op, kept = handle.op, []
    if op.type == "DynamicPartition" and handle.value_index == 1:
        op, kept = op.inputs[0].op, [op.inputs[1]]
    if op.type != "ExpandDims":
        return None
    op = op.inputs[0].op
    # maybe_batch stores only what it keeps.
    for store in [tensor.op for tensor in op.inputs] if op.type == "Merge" else [op]:
        if store.type in _STORES:
            return Stored([*map(wiring.unswitched, store.inputs), *kept], _STORES[store.type])
    return None


def bind(drawn: Sequence[tf.Tensor], values: Sequence[tf.Tensor]) -> dict[Any, tf.Tensor]:
    """The new tensor for each of `drawn`, or for each sparse part that is restored from it."""
    found = {}
    for old, new in zip(drawn, values, strict=True):
        found[old.ref()] = new
        if old.dtype == new.dtype:
            continue
        squeezed = (user for op in old.consumers() for user in wiring.users(op))
        for restore in (op for op in squeezed if op.type == RESTORE):
            parts = tf.raw_ops.DeserializeManySparse(
                serialized_sparse=new, dtype=restore.get_attr("dtype")
            )
            for old_part, part in zip(restore.outputs, parts, strict=True):
                part.set_shape(old_part.shape)
                found[old_part.ref()] = part
    return found
