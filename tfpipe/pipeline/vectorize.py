"""Turns a map body for one example into one for a batch, op by op.

Every batched tensor is the example's tensor with a new first axis. Random ops get that axis too,
so they still draw once for each example.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline import batched, effects, list_rules, rounding, shapes, vector_rules
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.list_rules import Held
from tfpipe.pipeline.lists import Lists
from tfpipe.pipeline.stages import Filter, FunctionStage
from tfpipe.pipeline.vector_rules import Call, NoRule, Value

LARGEST_TENSOR_BYTES = 64_000  # for a larger one, the call of an op is a small part of its cost
_MOST_AXES = 4  # kernels broadcast over five at most, and the batch adds one
# These may round the last bit differently for a larger tensor, which must not reach an integer.
_INEXACT = {"Mean", "Sum", "Prod", "Exp", "Log1p", "Rsqrt", "Sqrt", "Tanh", "Sigmoid", "Sin", "Cos"}
_MAY_BOX = {"SerializeSparse", "RaggedTensorToVariant", "Identity"}
_READS_LENGTHS = {"Slice", "StatelessIf"}  # their rules take them from the static shape

Padding = tuple[Sequence[Any], Sequence[Any]]  # for each tensor, its lengths and its value


def has_rules(body: Body) -> bool:
    varying = (op for op in body.ops if op not in body.constants)
    return all(vector_rules.may_apply(op) or list_rules.may_apply(op) for op in varying)


def may_apply(body: Body) -> bool:
    """A quick look, before anything is traced."""
    varying = (op for op in body.ops if op not in body.constants)
    made = (t for op in varying if op.type not in _MAY_BOX for t in op.outputs)
    is_small = all(map(_is_small, (*body.inputs, *made)))
    return has_rules(body) and body.effects.is_orderless and is_small


def over_batch(
    body: Body,
    batch_specs: Sequence[tf.TensorSpec],
    output_spec: object,
    may_round: bool = False,
    padding: Padding | None = None,
) -> Body | None:
    """`body` for a batch, or None if one of its ops has no rule.

    The shapes of its inputs must be proven. `may_round` says that nothing later reads the results,
    so their last bits may differ. With `padding`, they are as `padded_batch` makes them.
    """
    try:
        require_fit([body], may_round)
        return Body.trace(lambda flat: _guarded(body, flat, padding), batch_specs, output_spec)
    except NoRule:
        return None


def require_fit(bodies: Sequence[Body], may_round: bool) -> None:
    """Each of `bodies` follows the one before, or is a filter's. Raises NoRule."""
    if not all(spec.shape.is_fully_defined() for spec in bodies[0].input_specs):
        raise NoRule
    for body in bodies:
        varying = [op for op in body.ops if op not in body.constants]
        inexact = [op for op in varying if op.type in _INEXACT and op.outputs[0].dtype.is_floating]
        if not may_apply(body) or (
            inexact and (not may_round or rounding.is_magnified(body.ops, inexact))
        ):
            raise NoRule
        if measured := [t for op in body.ops if op.type in _READS_LENGTHS for t in op.inputs]:
            known = shapes.within(body, body.input_specs)
            if body is not bodies[0] or not all(
                known[t.ref()].is_subtype_of(t.shape) for t in measured
            ):
                raise NoRule


def _is_small(tensor: tf.Tensor) -> bool:
    if tensor.shape.rank not in range(_MOST_AXES + 1) or tensor.dtype in (tf.variant, tf.resource):
        return False
    return (static_bytes([tf.TensorSpec(tensor.shape, tensor.dtype)]) or 0) <= LARGEST_TENSOR_BYTES


def _guarded(body: Body, batch: list[tf.Tensor], padding: Padding | None) -> list[tf.Tensor]:
    """Raw records can be decoded together only if they are equally long."""

    def at_once() -> list[tf.Tensor]:
        held = _vectorized(body, [Value(tensor, True) for tensor in batch], size := _size(batch))
        if padding is None:
            return [stacked(each, size) for each in held]
        return [_padded(*parts, size) for parts in zip(held, body.outputs, *padding, strict=True)]

    position = {tensor.op: index for index, tensor in enumerate(body.inputs)}
    checks = []
    for op in filter(lambda op: _needs_equal_records(op, body), body.ops):
        if op.inputs[0].op not in position or padding is not None:
            raise NoRule
        lengths = tf.strings.length(batch[position[op.inputs[0].op]])
        checks.append(tf.equal(tf.reduce_min(lengths), tf.reduce_max(lengths)))
    if not checks:
        return at_once()
    return list(
        tf.cond(tf.reduce_all(checks), at_once, lambda: batched.loop(body, batch, threads=1))
    )


def _needs_equal_records(op: tf.Operation, body: Body) -> bool:
    return op.type == "DecodeRaw" and op not in body.constants and not _has_one_length(op)


def _has_one_length(decode: tf.Operation) -> bool:
    """Whether a record of any other length would fail anyway."""
    for user in decode.outputs[0].consumers():
        target = tf.get_static_value(user.inputs[1]) if user.type == "Reshape" else None
        if target is not None and -1 not in target:
            return True
    return False


def _size(batch: Sequence[tf.Tensor]) -> Any:
    return batch[0].shape[0] or tf.shape(batch[0])[0]


def through(stages: Sequence[FunctionStage], batch: Sequence[tf.Tensor]) -> tuple[list[Held], Any]:
    """What maps and filters leave of a batch, and how many examples that is."""
    held: list[Held] = [Value(tensor, True) for tensor in batch]
    size = _size(batch)
    for stage in stages:
        if any(_needs_equal_records(op, stage.body) for op in stage.body.ops):
            raise NoRule
        made = _vectorized(stage.body, held, size)
        if isinstance(stage, Filter):
            is_kept = stacked(made[0], size)
            made = [_where(each, is_kept, size) for each in held]
            size = tf.reduce_sum(tf.cast(is_kept, tf.int32))
        held = made
    return held, size


def _where(held: Held, is_kept: tf.Tensor, size: Any) -> Held:
    if isinstance(held, Lists):
        return held.where(is_kept)
    if not isinstance(held, Value):
        raise NoRule
    return Value(tf.boolean_mask(held.for_each_of(size), is_kept), True)


def stacked(held: Held, size: Any) -> tf.Tensor:
    """As `batch` makes it."""
    if isinstance(held, Value):
        return held.for_each_of(size)
    if isinstance(held, Lists):
        return held.stacked()
    if isinstance(held, list_rules.Whole):
        return held.tensor
    raise NoRule


def _padded(held: Held, old: tf.Tensor, lengths: Any, value: Any, size: Any) -> tf.Tensor:
    if isinstance(held, Lists):
        return held.padded(tf.constant(value, old.dtype), tf.constant(lengths[0], tf.int64))
    is_as_asked = old.shape.rank == len(lengths) and all(
        asked in (-1, length) for asked, length in zip(lengths, old.shape.as_list(), strict=True)
    )
    if not isinstance(held, Value) or not is_as_asked:
        raise NoRule
    return held.for_each_of(size)


def _vectorized(body: Body, given: Sequence[Held], size: Any) -> list[Held]:
    values = {old.ref(): new for old, new in zip(body.inputs, given, strict=True)}
    for outer, inner in body.function.graph.captures:
        values[inner.ref()] = Value(outer, False)
    for op in body.ops:
        inputs: list[Any] = [values[tensor.ref()] for tensor in op.inputs]
        results: Sequence[Held] | None
        if op.type in vector_rules.DRAWS or not all(
            isinstance(v, Value) and not v.is_batched for v in inputs
        ):
            call = Call(op, inputs, size)
            if (results := list_rules.apply(call)) is None:
                results = vector_rules.apply(call)
        elif op in body.constants or effects.of_ops([op]).is_pure:
            copies = graphs.copy_op(op, [value.tensor for value in inputs]).outputs
            results = [Value(tensor, False) for tensor in copies]
        else:
            raise NoRule
        for old, new in zip(op.outputs, results, strict=True):
            values[old.ref()] = new
            if isinstance(new, Value):
                new.set_example_shape(old.shape)
    return [values[output.ref()] for output in body.outputs]
