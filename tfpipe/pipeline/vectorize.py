"""Turns a map body for one example into one for a batch, op by op.

Every batched tensor is the example's tensor with a new first axis. Random ops get that axis too,
so they still draw once for each example.
"""

from collections.abc import Sequence

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline import batched, rounding, shapes, vector_rules
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.vector_rules import Call, NoRule, Value

_LARGEST_TENSOR_BYTES = 64_000  # for a larger one, the call of an op is a small part of its cost
_MOST_AXES = 4  # kernels broadcast over five at most, and the batch adds one
# These may round the last bit differently for a larger tensor, which must not reach an integer.
_INEXACT = {"Mean", "Sum", "Prod", "Exp", "Log1p", "Rsqrt", "Sqrt", "Tanh", "Sigmoid", "Sin", "Cos"}
_READS_LENGTHS = {"Slice", "StatelessIf"}  # their rules take them from the static shape


def may_apply(body: Body) -> bool:
    """A quick look, before anything is traced."""
    varying = [op for op in body.ops if op not in body.constants]
    tensors = [*body.inputs, *(tensor for op in varying for tensor in op.outputs)]
    has_rules = all(map(vector_rules.may_apply, varying))
    return has_rules and body.effects.is_orderless and all(map(_is_small, tensors))


def over_batch(
    body: Body, batch_specs: Sequence[tf.TensorSpec], output_spec: object, may_round: bool = False
) -> Body | None:
    """`body` for a batch, or None if one of its ops has no rule.

    The shapes of its inputs must be proven. `may_round` says that nothing later reads the results,
    so their last bits may differ.
    """
    varying = (op for op in body.ops if op not in body.constants and op.type in _INEXACT)
    inexact = [op for op in varying if op.outputs[0].dtype.is_floating]
    if not may_apply(body) or (
        inexact and (not may_round or rounding.is_magnified(body.ops, inexact))
    ):
        return None
    if not all(spec.shape.is_fully_defined() for spec in body.input_specs):
        return None
    if measured := [t for op in body.ops if op.type in _READS_LENGTHS for t in op.inputs]:
        known = shapes.within(body, body.input_specs)
        if not all(known[tensor.ref()].is_subtype_of(tensor.shape) for tensor in measured):
            return None
    try:
        return Body.trace(lambda flat: _guarded(body, flat), batch_specs, output_spec)
    except NoRule:
        return None


def _is_small(tensor: tf.Tensor) -> bool:
    if tensor.shape.rank not in range(_MOST_AXES + 1) or tensor.dtype in (tf.variant, tf.resource):
        return False
    return (static_bytes([tf.TensorSpec(tensor.shape, tensor.dtype)]) or 0) <= _LARGEST_TENSOR_BYTES


def _guarded(body: Body, batch: list[tf.Tensor]) -> list[tf.Tensor]:
    """Raw records can be decoded together only if they are equally long."""
    position = {tensor.op: index for index, tensor in enumerate(body.inputs)}
    checks = []
    for op in body.ops:
        if op.type == "DecodeRaw" and op not in body.constants and not _has_one_length(op):
            if op.inputs[0].op not in position:
                raise NoRule
            lengths = tf.strings.length(batch[position[op.inputs[0].op]])
            checks.append(tf.equal(tf.reduce_min(lengths), tf.reduce_max(lengths)))
    if not checks:
        return _vectorized(body, batch)
    results = tf.cond(
        tf.reduce_all(checks),
        lambda: _vectorized(body, batch),
        lambda: batched.loop(body, batch, threads=1),
    )
    return list(results)


def _has_one_length(decode: tf.Operation) -> bool:
    """Whether a record of any other length would fail anyway."""
    for user in decode.outputs[0].consumers():
        target = tf.get_static_value(user.inputs[1]) if user.type == "Reshape" else None
        if target is not None and -1 not in target:
            return True
    return False


def _vectorized(body: Body, batch: list[tf.Tensor]) -> list[tf.Tensor]:
    size = batch[0].shape[0] or tf.shape(batch[0])[0]
    values = {old.ref(): Value(new, True) for old, new in zip(body.inputs, batch, strict=True)}
    for outer, inner in body.function.graph.captures:
        values[inner.ref()] = Value(outer, False)
    for op in body.ops:
        inputs = [values[tensor.ref()] for tensor in op.inputs]
        if op.type in vector_rules.DRAWS or any(value.is_batched for value in inputs):
            results = vector_rules.apply(Call(op, inputs, size))
        elif op in body.constants or not graphs.is_stateful(op.type) or op.type == "Assert":
            results = [
                Value(t, False) for t in graphs.copy_op(op, [v.tensor for v in inputs]).outputs
            ]
        else:
            raise NoRule
        for old, new in zip(op.outputs, results, strict=True):
            values[old.ref()] = new
            new.set_example_shape(old.shape)
    return [values[output.ref()].for_each_of(size) for output in body.outputs]
