"""Joins map bodies, and cuts them where randomness or plain arithmetic begins."""

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfpipe.pipeline import effects
from tfpipe.pipeline.body import Body, ancestors, needs, specs_of
from tfpipe.pipeline.effects import Effect

# Each result depends on one number alone and is rounded the same way at any tensor size.
_ARITHMETIC = {"Identity", "Cast", "Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum"}


def join(bodies: Sequence[Body]) -> Body:
    """One body that does what `bodies` do in turn."""
    if len(bodies) == 1:
        return bodies[0]

    def joined(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        for body in bodies:
            flat = body.inline(flat)
        return flat

    return Body.trace(joined, bodies[0].input_specs, bodies[-1].output_spec)


def split_at_randomness(body: Body) -> tuple[Body, Body] | None:
    """The pure beginning of `body` and the rest, or None if it has no pure beginning."""
    pure = {tensor.op for tensor in body.inputs} | body.constants
    for op in body.ops:
        if pure.issuperset(needs(op)) and effects.of_ops([op]) is Effect.PURE:
            pure.add(op)
    return split(body, pure)


def split(body: Body, early: set[tf.Operation]) -> tuple[Body, Body] | None:
    """The `early` ops, which must include all that they need, and the rest."""
    early = early | {tensor.op for tensor in body.inputs} | body.constants
    first = [op for op in body.ops if op in early and op not in body.constants]
    second = [op for op in body.ops if op not in early]
    crossing = _crossing(body, early, second)
    # A variant may be a list or a dataset, whose type would be lost on the way.
    opaque = any(t.dtype in (tf.variant, tf.resource) for t in crossing)
    if not first or not crossing or opaque:
        return None
    # The checks of constants belong to neither half, and must run in one.
    first += [op for op in body.ops if op in body.constants and not op.outputs]
    head = Body.trace(
        lambda flat: body.replay(first, zip(body.inputs, flat, strict=True), crossing),
        body.input_specs,
    )
    rest = Body.trace(
        lambda flat: body.replay(second, zip(crossing, flat, strict=True), body.outputs),
        specs_of(crossing),
        body.output_spec,
    )
    return head, rest


def _crossing(body: Body, early: set[tf.Operation], late: list[tf.Operation]) -> list[tf.Tensor]:
    read = [tensor for op in late for tensor in op.inputs] + body.outputs
    return unique([t for t in read if t.op in early and t.op not in body.constants])


def up_to(body: Body, wanted: Sequence[tf.Tensor]) -> Body:
    """The part of `body` that computes `wanted`."""
    needed = ancestors(tensor.op for tensor in wanted)
    return Body.trace(
        lambda flat: body.replay(needed, zip(body.inputs, flat, strict=True), wanted),
        body.input_specs,
    )


def split_by_inputs(body: Body, chosen: Sequence[int]) -> tuple[Body, Body] | None:
    """What a pure `body` makes from the `chosen` inputs alone, and the rest.

    The rest takes all the inputs, and then the results of the first part.
    """
    keys = [body.inputs[index] for index in chosen]
    early = {tensor.op for tensor in keys} | body.constants
    for op in body.ops:
        if early.issuperset(needs(op)):
            early.add(op)
    first = [op for op in body.ops if op in early]
    second = [op for op in body.ops if op not in early]
    crossing = _crossing(body, set(first), second)
    if not crossing:
        return None
    head = Body.trace(
        lambda flat: body.replay(first, zip(keys, flat, strict=True), crossing), specs_of(keys)
    )
    given = [*body.inputs, *crossing]
    rest = Body.trace(
        lambda flat: body.replay(second, zip(given, flat, strict=True), body.outputs),
        specs_of(given),
        body.output_spec,
    )
    return head, rest


def is_only_arithmetic(body: Body) -> bool:
    return all(op.type in _ARITHMETIC or op in body.constants for op in body.ops)


@dataclass(frozen=True)
class Arithmetic:
    """The casts and scaling that end a body. They apply to a batch as they do to an example."""

    body: Body
    chains: tuple[tuple[tf.Operation, ...], ...]  # for each output, its ops in order

    @property
    def steps(self) -> list[tf.Operation]:
        return [op for chain in self.chains for op in chain if op.type != "Identity"]

    def apply(self, flat: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return [self.apply_to(index, tensor) for index, tensor in enumerate(flat)]

    def apply_to(self, index: int, tensor: tf.Tensor) -> tf.Tensor:
        for op in self.chains[index]:
            if op.type == "Cast":
                tensor = tf.raw_ops.Cast(
                    x=tensor, DstT=op.outputs[0].dtype, Truncate=op.get_attr("Truncate")
                )
            elif op.type != "Identity":
                x, y = (
                    self.body.replay([], [], [t])[0] if t.op in self.body.constants else tensor
                    for t in op.inputs
                )
                tensor = getattr(tf.raw_ops, op.type)(x=x, y=y)
        return tensor


def split_off_arithmetic(body: Body) -> tuple[Body, Arithmetic]:
    """`body` up to the narrowest form of each output, and the arithmetic that follows."""
    chains = [_narrowest(_arithmetic_before(output, body)) for output in body.outputs]
    roots = [
        _varying_input(chain[0], body) if chain else output
        for chain, output in zip(chains, body.outputs, strict=True)
    ]
    specs = tuple(
        tf.TensorSpec(_shape_before(root, chain, spec.shape, body), root.dtype)
        for root, chain, spec in zip(roots, chains, body.output_specs, strict=True)
    )
    moved = {op for chain in chains for op in chain}
    kept = ancestors([*(t.op for t in roots), *(op for op in body.ops if op not in moved)])

    def head(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        return body.replay(kept, zip(body.inputs, flat, strict=True), roots)

    return Body.trace(head, body.input_specs, specs), Arithmetic(body, tuple(chains))


def _arithmetic_before(tensor: tf.Tensor, body: Body) -> list[tf.Operation]:
    chain: list[tf.Operation] = []
    while tensor.op.type in _ARITHMETIC and tensor.op not in body.constants:
        varying = [t for t in tensor.op.inputs if t.op not in body.constants]
        fixed = [t for t in tensor.op.inputs if t.op in body.constants]
        if len(varying) != 1 or not all(_broadcasts_into(t, varying[0]) for t in fixed):
            break
        if varying[0].dtype in (tf.string, tf.variant):
            break
        chain.insert(0, tensor.op)
        tensor = varying[0]
    return chain


def _broadcasts_into(constant: tf.Tensor, tensor: tf.Tensor) -> bool:
    """Whether `constant` lines up with the trailing axes, leaving the batch axis alone."""
    if not constant.shape.is_fully_defined():
        return False
    return bool(constant.shape.rank <= (tensor.shape.rank or 0))


def _narrowest(chain: list[tf.Operation]) -> tuple[tf.Operation, ...]:
    """The end of `chain`, from the last point where the numbers take the least room."""
    sizes = [op.inputs[0].dtype.size for op in chain] + [
        op.outputs[0].dtype.size for op in chain[-1:]
    ]
    return tuple(chain[len(chain) - sizes[::-1].index(min(sizes)) :]) if chain else ()


def _varying_input(op: tf.Operation, body: Body) -> tf.Tensor:
    return next(tensor for tensor in op.inputs if tensor.op not in body.constants)


def _shape_before(
    root: tf.Tensor, chain: Sequence[tf.Operation], final: tf.TensorShape, body: Body
) -> tf.TensorShape:
    """Carries a `set_shape` on the result back, along the axes that no constant stretches."""
    if final.rank is None:
        return root.shape
    sizes = final.as_list()
    for constant in (t for op in chain for t in op.inputs if t.op in body.constants):
        for axis in range(-constant.shape.rank, 0):
            if constant.shape[axis] != 1:
                sizes[axis] = None
    return root.shape.merge_with(sizes)


def unique(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    return list({tensor.ref(): tensor for tensor in tensors}.values())
