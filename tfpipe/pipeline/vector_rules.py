"""How each op is applied to a batch. A rule raises NoRule for a use that it does not cover."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline import flips
from tfpipe.pipeline.body import before_identities

DRAWS = {"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal"}
# Pow and Log are absent, since they round a batch otherwise, and 2 ** n must stay a whole number.
ELEMENTWISE = """
    Abs Add AddV2 AsString BitwiseAnd BitwiseOr BitwiseXor Cast Ceil Cos DeepCopy DivNoNan Equal Exp
    Floor FloorDiv FloorMod Greater GreaterEqual IsFinite IsNan LeftShift Less LessEqual Log1p
    LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual RealDiv Relu RightShift
    Round Rsqrt SelectV2 Sigmoid Sign Sin Sqrt Square SquaredDifference StaticRegexReplace
    StringLength StringLower StringStrip StringToHashBucketFast StringToNumber Sub Tanh
    Bucketize OnesLike StaticRegexFullMatch StringJoin StringToHashBucket StringToHashBucketStrong
    StringUpper ZerosLike
""".split()  # noqa: SIM905


class NoRule(Exception):
    pass


@dataclass(frozen=True)
class Value:
    """A tensor for each example, or one that all share.

    `picks` holds, for some axes, the positions that each example takes. They are applied late,
    so that a crop and a flip cost one copy.
    """

    source: tf.Tensor
    is_batched: bool
    picks: Mapping[int, tf.Tensor] = field(default_factory=dict)

    @cached_property
    def tensor(self) -> tf.Tensor:
        tensor = self.source
        if self.picks.keys() == {0, 1} and tensor.shape[1:].is_fully_defined():
            return _pixels(tensor, self.picks[0], self.picks[1])
        for axis, positions in sorted(self.picks.items()):
            tensor = tf.gather(tensor, positions, axis=axis + 1, batch_dims=1)
        return tensor

    def set_example_shape(self, shape: tf.TensorShape) -> None:
        if not self.picks:
            self.source.set_shape([None, *shape.as_list()] if self.is_batched else shape)

    def for_each_of(self, size: Any) -> tf.Tensor:
        return self.tensor if self.is_batched else tf.repeat(self.tensor[None], size, axis=0)


@dataclass(frozen=True)
class Call:
    op: tf.Operation
    inputs: list[Value]
    size: Any  # of the batch

    @property
    def first(self) -> tf.Tensor:
        return self.inputs[0].for_each_of(self.size)

    def shared(self, index: int) -> tf.Tensor:
        if not isinstance(self.inputs[index], Value) or self.inputs[index].is_batched:
            raise NoRule
        return self.inputs[index].tensor

    def static(self, index: int) -> Any:
        if (value := tf.get_static_value(self.op.inputs[index])) is None:
            raise NoRule
        return value

    def on_first(self) -> list[tf.Tensor]:
        """For an op that treats a batch in its first input as it does an example."""
        rest = map(self.shared, range(1, len(self.inputs)))
        return list(graphs.copy_op(self.op, [self.first, *rest]).outputs)


def _pixels(images: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """One gather from a flat list of pixels, which is faster than one for each axis."""
    _, height, width, *rest = images.shape.as_list()
    for positions, length in ((rows, height), (columns, width)):
        is_inside = tf.reduce_all((positions >= 0) & (positions < length))
        tf.debugging.Assert(is_inside, ["A slice is out of range"])
    rows += height * tf.range(tf.shape(images)[0])[:, None]
    return tf.gather(
        tf.reshape(images, [-1, *rest]), rows[:, :, None] * width + columns[:, None, :]
    )


def _shifted(axes: Any) -> Any:
    """The same axes, behind the batch's. Those that count from the end stay."""
    return np.where(np.asarray(axes) >= 0, np.asarray(axes) + 1, axes).tolist()


def _elementwise(call: Call) -> Any:
    rank, aligned = call.op.outputs[0].shape.rank, []
    for old, value in zip(call.op.inputs, call.inputs, strict=True):
        tensor = value.tensor
        if call.op.type == "StringJoin" and old.shape.rank != rank * value.is_batched:
            raise NoRule  # it stretches only a true scalar
        for _ in range(rank - old.shape.rank if value.is_batched else 0):
            tensor = tf.expand_dims(tensor, 1)
        aligned.append(tensor)
    return list(graphs.copy_op(call.op, aligned).outputs)


def _draw(call: Call) -> Any:
    shape = tf.concat([[call.size], tf.cast(call.shared(0), tf.int32)], 0)
    shape = tf.cast(shape, call.op.inputs[0].dtype)
    return list(
        graphs.copy_op(call.op, [shape, *map(call.shared, range(1, len(call.inputs)))]).outputs
    )


def _along_axes(call: Call) -> Any:
    axes = tf.constant(_shifted(call.static(1)), call.op.inputs[1].dtype)
    return list(graphs.copy_op(call.op, [call.first, axes]).outputs)


def _strided_slice(call: Call) -> Any:
    if not call.inputs[0].is_batched and call.op.inputs[1].shape == [1]:
        return _row(call)

    def behind_batch(index: int, first: int) -> tf.Tensor:
        return tf.concat([tf.constant([first], call.op.inputs[index].dtype), call.shared(index)], 0)

    masks = {
        f"{name}_mask": call.op.get_attr(f"{name}_mask") << 1 | (name in ("begin", "end"))
        for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    }
    bounds = behind_batch(1, 0), behind_batch(2, 0), behind_batch(3, 1)
    return tf.strided_slice(call.first, *bounds, **masks)


def _row(call: Call) -> Any:
    """`table[i]`, with a place for each example."""
    if call.op.get_attr("shrink_axis_mask") != 1 or call.static(3)[0] != 1:
        raise NoRule
    table, places = call.shared(0), call.inputs[1].for_each_of(call.size)[:, 0]
    return tf.gather(table, tf.where(places < 0, places + tf.shape(table, places.dtype)[0], places))


def _range(call: Call) -> Any:
    """`range(x, x + n)` is equally long for each example."""
    start, limit = map(before_identities, call.op.inputs[:2])
    if limit.op.type != "AddV2" or not start.dtype.is_integer:
        raise NoRule
    if not _is_same(start, limit.op.inputs[0]) or not _is_fixed(limit.op.inputs[1]):
        raise NoRule
    length = _copied(limit.op.inputs[1])
    return call.first[:, None] + tf.range(0, length, call.shared(2), start.dtype)


def _is_fixed(tensor: tf.Tensor) -> bool:
    if tensor.op.type == "Placeholder":
        return graphs.captured_as(tensor) is not None
    return not graphs.is_stateful(tensor.op.type) and all(map(_is_fixed, tensor.op.inputs))


def _copied(fixed: tf.Tensor) -> tf.Tensor:
    if fixed.op.type == "Placeholder":
        return graphs.captured_as(fixed)
    return graphs.copy_op(fixed.op, list(map(_copied, fixed.op.inputs))).outputs[fixed.value_index]


def _is_same(a: tf.Tensor, b: tf.Tensor) -> bool:
    a, b = before_identities(a), before_identities(b)
    if a is b or a.op.type == "Placeholder" or graphs.is_stateful(a.op.type):
        return a is b
    is_alike = (a.op.type, a.value_index) == (b.op.type, b.value_index)
    return (
        is_alike
        and a.op.node_def.attr == b.op.node_def.attr
        and all(map(_is_same, a.op.inputs, b.op.inputs))
    )


def _look_up(call: Call) -> Any:
    if call.op.inputs[1].shape != call.op.outputs[0].shape or call.op.inputs[2].shape != []:
        raise NoRule
    return list(
        graphs.copy_op(call.op, [call.shared(0), call.inputs[1].tensor, call.shared(2)]).outputs
    )


def _slice(call: Call) -> Any:
    if not call.inputs[1].is_batched:
        begin, size = (tf.cast(call.shared(index), tf.int32) for index in (1, 2))
        return tf.slice(call.first, tf.concat([[0], begin], 0), tf.concat([[-1], size], 0))
    sizes = list(call.static(2))
    if -1 in sizes:
        raise NoRule
    starts, picks = tf.cast(call.inputs[1].tensor, tf.int32), {}
    for axis, (size, whole) in enumerate(
        zip(sizes, call.op.inputs[0].shape.as_list(), strict=True)
    ):
        if size == whole:
            tf.debugging.Assert(
                tf.reduce_all(tf.equal(starts[:, axis], 0)), ["A slice is out of range"]
            )
        else:
            picks[axis] = starts[:, axis : axis + 1] + tf.range(size, dtype=tf.int32)
    return Value(call.first, True, picks)


def _flip(call: Call) -> Any:
    flip = flips.as_flip(call.op)
    if flip is None or (length := flip.image.shape.as_list()[flip.axis]) is None:
        raise NoRule
    image = call.inputs[1]
    positions = image.picks.get(flip.axis, tf.range(length)[None])
    positions = tf.where(call.first[:, None], positions[:, ::-1], positions)
    source = image.source if image.is_batched else image.for_each_of(call.size)
    return Value(source, True, {**image.picks, flip.axis: positions})


def _parse(call: Call) -> Any:
    op = call.op
    is_dense = not op.get_attr("num_sparse") and not op.get_attr("ragged_value_types")
    if not is_dense or not all(tensor.shape.is_fully_defined() for tensor in op.outputs):
        raise NoRule
    if op.inputs[0].shape.rank or op.inputs[1].shape != [0]:
        raise NoRule
    return call.on_first()


def _squeeze(call: Call) -> Any:
    axes = call.op.get_attr("squeeze_dims")
    if not axes:  # a batch of one would lose its own axis
        raise NoRule
    return tf.squeeze(call.first, _shifted(axes))


def _gather(call: Call) -> Any:
    if call.static(2) != 0 or call.op.get_attr("batch_dims"):
        raise NoRule
    return tf.gather(call.shared(0), call.inputs[1].tensor)


def _clip(call: Call) -> Any:
    if any(bound.shape != [] for bound in call.op.inputs[1:]):
        raise NoRule
    return call.on_first()


def _one_hot(call: Call) -> Any:
    if call.op.get_attr("axis") != -1:
        raise NoRule
    return call.on_first()


def _assert(call: Call) -> Any:
    tf.debugging.Assert(tf.reduce_all(call.first), [value.tensor for value in call.inputs[1:]])
    return []


def _each(call: Call, values: list[Value]) -> list[tf.Tensor]:
    return [value.for_each_of(call.size) for value in values]


_RULES: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(DRAWS, _draw),
    **dict.fromkeys(
        ["All", "Any", "ArgMax", "ArgMin", "Max", "Mean", "Min", "Prod", "Sum"], _along_axes
    ),
    **dict.fromkeys(["ExpandDims", "ReverseV2"], _along_axes),
    **dict.fromkeys(["DecodeCSV", "DecodeRaw"], Call.on_first),
    "Assert": _assert,
    "ClipByValue": _clip,
    "ConcatV2": lambda c: tf.concat(_each(c, c.inputs[:-1]), _shifted(c.static(-1))),
    "EnsureShape": lambda c: tf.ensure_shape(c.first, [None, *c.op.outputs[0].shape.as_list()]),
    "GatherV2": _gather,
    "Identity": lambda c: c.inputs[0],
    "LookupTableFindV2": _look_up,
    "OneHot": _one_hot,
    "Pack": lambda c: tf.stack(_each(c, c.inputs), _shifted(c.op.get_attr("axis"))),
    "Pad": lambda c: tf.pad(c.first, tf.pad(c.shared(1), [[1, 0], [0, 0]])),
    "ParseExampleV2": _parse,
    "Range": _range,
    "Reshape": lambda c: tf.reshape(
        c.first, tf.concat([[c.size], tf.cast(c.shared(1), "int32")], 0)
    ),
    "Shape": lambda c: Value(tf.shape(c.first, c.op.outputs[0].dtype)[1:], False),
    "Slice": _slice,
    "Split": lambda c: tf.split(c.inputs[1].tensor, len(c.op.outputs), _shifted(c.static(0))),
    "Squeeze": _squeeze,
    "StatelessIf": _flip,
    "StridedSlice": _strided_slice,
    "Transpose": lambda c: tf.transpose(c.first, [0, *(c.static(1) % len(c.static(1)) + 1)]),
    "Unpack": lambda c: tf.unstack(c.first, len(c.op.outputs), _shifted(c.op.get_attr("axis"))),
}


def may_apply(op: tf.Operation) -> bool:
    return op.type in _RULES or op.type in ("NoOp", "LookupTableSizeV2")


def apply(call: Call) -> list[Value]:
    if call.op.type not in _RULES:
        raise NoRule
    results = _RULES[call.op.type](call)
    listed = results if isinstance(results, list) else [results]
    return [result if isinstance(result, Value) else Value(result, True) for result in listed]
