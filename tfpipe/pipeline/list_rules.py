"""How ops that make or read lists of varying length are applied to a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline import lists
from tfpipe.pipeline.lists import Lists
from tfpipe.pipeline.vector_rules import ELEMENTWISE, Call, NoRule, Value


@dataclass(frozen=True)
class Sparse:
    """Stands for the indices or the shape of a parsed feature. Only they and its values fit."""

    items: Lists
    parts: tuple[tf.Tensor, tf.Tensor, tf.Tensor]  # of the whole batch


@dataclass(frozen=True)
class Whole:
    """A batch as one sparse or ragged tensor, serialized. It can only be a result."""

    tensor: tf.Tensor


Held = Value | Lists | Sparse | Whole | None  # None: an output that no rule can read


def _as_lists(call: Call, value: Held, old: tf.Tensor) -> Lists:
    if isinstance(value, Value) and old.shape.rank == 1:
        return Lists.of_rows(value.for_each_of(call.size))
    if not isinstance(value, Lists):
        raise NoRule
    return value


def _plain(call: Call, index: int) -> Value:
    if not isinstance(value := call.inputs[index], Value):
        raise NoRule
    return value


def _split(call: Call) -> list[Held]:
    if call.op.inputs[0].shape != [1]:
        raise NoRule
    lines = _plain(call, 0).for_each_of(call.size)[:, 0]
    indices, values, _ = graphs.copy_op(call.op, [lines, call.shared(1)]).outputs
    return [None, Lists.of_sparse(indices, values, call.size), None]


def _parse(call: Call) -> list[Held]:
    op, count = call.op, call.op.get_attr("num_sparse")
    dense = len(op.get_attr("dense_shapes"))
    is_fixed = all(t.shape.is_fully_defined() for t in op.outputs[3 * count : 3 * count + dense])
    if op.inputs[0].shape.rank or op.inputs[1].shape != [0] or not is_fixed:
        raise NoRule
    made = call.on_first()
    sparse = []
    for parts in zip(made[:count], made[count : 2 * count], made[2 * count :], strict=False):
        sparse.append(Sparse(Lists.of_sparse(parts[0], parts[1], call.size), parts))
    ragged = made[3 * count + dense :]
    pairs = zip(ragged, ragged[len(ragged) // 2 :], strict=False)
    listed = [Lists(values, tf.cast(ends[1:] - ends[:-1], tf.int64)) for values, ends in pairs]
    fixed = (Value(tensor, True) for tensor in made[3 * count : 3 * count + dense])
    return [
        *sparse,
        *(each.items for each in sparse),
        *sparse,
        *fixed,
        *listed,
        *[None] * len(listed),
    ]


def _parse_sequences(call: Call) -> list[Held]:
    """A feature's steps come padded, with their count."""
    op = call.op
    count = op.get_attr("Nfeature_list_dense")
    fixed = len(op.outputs) - 2 * count
    is_dense = fixed == len(op.get_attr("context_dense_shapes")) and op.inputs[0].shape == []
    if not is_dense or not all(tensor.shape.is_fully_defined() for tensor in op.outputs[:fixed]):
        raise NoRule
    if any(len(shape.dim) for shape in op.get_attr("feature_list_dense_shapes")) or op.inputs[
        1
    ].shape != [0]:
        raise NoRule
    made = call.on_first()
    pairs = zip(made[fixed:], lengths := made[fixed + count :], strict=False)
    steps = [
        Lists(tf.boolean_mask(rows, tf.sequence_mask(n, tf.shape(rows, tf.int64)[1])), n)
        for rows, n in pairs
    ]
    return [*(Value(t, True) for t in made[:fixed]), *steps, *(Value(n, True) for n in lengths)]


def _sparse(indices: Any, values: Any, shape: Any) -> tuple[Sparse, Lists]:
    if not (isinstance(indices, Sparse) and isinstance(values, Lists) and shape is indices):
        raise NoRule
    if values.lengths is not indices.items.lengths:
        raise NoRule
    return indices, values


def _to_dense(call: Call) -> Held:
    indices, shape, values, _ = call.inputs
    return _sparse(indices, values, shape)[1]


def _serialize(call: Call) -> Held:
    sparse, values = _sparse(*call.inputs)
    if call.op.outputs[0].dtype != tf.variant:
        raise NoRule
    return Whole(
        graphs.copy_op(call.op, [sparse.parts[0], values.values, sparse.parts[2]]).outputs[0]
    )


def _to_ragged(call: Call) -> Held:
    if len(call.inputs) > 1 or call.op.get_attr("batched_input"):
        raise NoRule
    return Whole(
        _as_lists(call, call.inputs[0], call.op.inputs[0]).boxed(call.op.get_attr("Tsplits"))
    )


def _elementwise(call: Call) -> Held:
    first = next((value for value in call.inputs if isinstance(value, Lists)), None)
    given = []
    for old, value in zip(call.op.inputs, call.inputs, strict=True):
        if first and isinstance(value, Lists) and value.lengths is first.lengths:
            given.append(value.values)
        elif first and isinstance(value, Value) and old.shape == []:
            given.append(first.spread(value.tensor) if value.is_batched else value.tensor)
        else:
            raise NoRule
    assert first is not None
    return first.with_values(graphs.copy_op(call.op, given).outputs[0])


def _look_up(call: Call) -> Held:
    keys = _as_lists(call, call.inputs[1], call.op.inputs[1])
    if call.op.inputs[2].shape != [] or call.op.outputs[0].shape.rank != 1:
        raise NoRule
    (found,) = graphs.copy_op(call.op, [call.shared(0), keys.values, call.shared(2)]).outputs
    return keys.with_values(found)


def _length(call: Call) -> Held:
    lengths = _as_lists(call, call.inputs[0], call.op.inputs[0]).lengths
    lengths = tf.cast(lengths, call.op.outputs[0].dtype)
    return Value(lengths if call.op.type == "Size" else lengths[:, None], True)


def _slice(call: Call) -> Held:
    op, items = call.op, _as_lists(call, call.inputs[0], call.op.inputs[0])
    entry = op.get_attr("ellipsis_mask")  # with [..., a:b], the second
    has_other_axes = op.get_attr("new_axis_mask") or op.get_attr("shrink_axis_mask")
    if has_other_axes or entry > 1 or list(call.static(3)) != [1] * (entry + 1):
        raise NoRule

    def bound(index: int, mask: str) -> tf.Tensor | None:
        is_open = op.get_attr(mask) >> entry & 1
        return None if is_open else tf.cast(_plain(call, index).tensor[..., entry], tf.int64)

    return items.between(bound(1, "begin_mask"), bound(2, "end_mask"))


def _concat(call: Call) -> Held:
    pairs = zip(call.inputs[:-1], call.op.inputs, strict=False)
    return lists.joined([_as_lists(call, value, old) for value, old in pairs])


def _pad(call: Call) -> Held:
    items = _as_lists(call, call.inputs[0], call.op.inputs[0])
    margins = tf.cast(_plain(call, 1).for_each_of(call.size)[:, 0], tf.int64)
    check = tf.debugging.Assert(tf.reduce_all(margins >= 0), ["Paddings must be non-negative"])
    fill = call.shared(2) if call.op.type == "PadV2" else tf.zeros([], items.values.dtype)
    with tf.control_dependencies([check]):
        before, after = (
            Lists(tf.fill([tf.reduce_sum(n)], fill), n) for n in tf.unstack(margins, 2, 1)
        )
    return lists.joined([before, items, after])


_MAKERS: dict[str, Callable[[Call], Any]] = {
    "ParseSequenceExampleV2": _parse_sequences,
    "StringSplit": _split,
    "StringSplitV2": _split,
}
_READERS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(["Pad", "PadV2"], _pad),
    **dict.fromkeys(["Shape", "Size"], _length),
    "ConcatV2": _concat,
    "Identity": lambda call: call.inputs[0],
    "LookupTableFindV2": _look_up,
    "RaggedTensorToVariant": _to_ragged,
    "SerializeSparse": _serialize,
    "SparseToDense": _to_dense,
    "StridedSlice": _slice,
}


def may_apply(op: tf.Operation) -> bool:
    return op.type in _MAKERS or op.type in _READERS


def apply(call: Call) -> list[Held] | None:
    """None if the op has nothing to do with lists."""
    op = call.op
    if op.type == "ParseExampleV2" and (
        op.get_attr("num_sparse") or op.get_attr("ragged_value_types")
    ):
        return _parse(call)
    if all(isinstance(value, Value) for value in call.inputs):
        return list(_MAKERS[op.type](call)) if op.type in _MAKERS else None
    if op.type not in _READERS:
        raise NoRule
    return [_READERS[op.type](call)]
