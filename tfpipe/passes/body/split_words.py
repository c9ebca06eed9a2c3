"""Splits one string with one op. `tf.strings.split` makes a ragged tensor of it, and takes a row.

    57 ops  ->  StringSplitV2([line]).values

Those ops are recognised by comparing them with what this TensorFlow traces for one string.
"""

import functools

import tensorflow as tf

from tfpipe.pipeline.body import Body, Copier, before_identities
from tfpipe.rewriting import maps
from tfpipe.rewriting.rewrite import Applied, Outcome, Site, rewrite

_SPLIT = "StringSplitV2"


@rewrite("split words", "one op does the work of dozens")
def run(site: Site) -> Outcome:
    rewritten = maps.rewrite_each_run(site.pipeline, {_SPLIT}, _rewrite)
    return None if rewritten is None else Applied(rewritten, "split words with one op")


def _rewrite(body: Body) -> Body | None:
    model = Body.trace(lambda flat: [tf.strings.split(flat[0])], [tf.TensorSpec([], tf.string)])
    rows = {
        op: split.outputs[1]
        for op in body.ops
        if op.type == "StridedSlice" and (split := _sliced(op)).type == _SPLIT
        if split.inputs[0].shape == [1] and _is_like(op.outputs[0], model.outputs[0], split)
    }

    class Direct(Copier):
        def copy(self, op: tf.Operation) -> None:
            return self.set(op, self.value(rows[op])) if op in rows else super().copy(op)

    return body.rewritten(Direct) if rows else None


def _sliced(op: tf.Operation) -> tf.Operation:
    return _sliced(before_identities(op.inputs[0]).op) if op.type == "StridedSlice" else op


def _is_like(tensor: tf.Tensor, model: tf.Tensor, split: tf.Operation) -> bool:
    @functools.cache
    def are_alike(op: tf.Operation, other: tf.Operation) -> bool:
        if _SPLIT in (op.type, other.type):
            return op is split and other.type == _SPLIT
        if op.type != other.type or _settings(op) != _settings(other):
            return False
        return len(op.inputs) == len(other.inputs) and all(map(is_like, op.inputs, other.inputs))

    def is_like(a: tf.Tensor, b: tf.Tensor) -> bool:
        a, b = before_identities(a), before_identities(b)
        return bool(a.value_index == b.value_index) and are_alike(a.op, b.op)

    return is_like(tensor, model)


def _settings(op: tf.Operation) -> dict[str, object]:
    return {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
