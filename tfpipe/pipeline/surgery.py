"""Joins map bodies, and cuts them where randomness or plain arithmetic begins."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline import effects, shapes
from tfpipe.pipeline.body import Body, Copier, ancestors, needs, specs_of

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


class Inliner(Copier):
    """Opens the tf.functions that a body calls, so that their ops can be seen."""

    def copy(self, op: tf.Operation) -> None:
        called = graphs.called_by(op, compiled_too=False) if op.type.endswith("Call") else []
        if not called:
            return super().copy(op)
        self.set(op, *self.inside(called[0], list(map(self.value, op.inputs))))


def with_calls_opened(body: Body) -> Body:
    """Two calls may share the state of a function's ops, so then none is opened."""
    calls = [op for op in body.ops if op.type.endswith("PartitionedCall")]
    return body.rewritten(Inliner) if calls and effects.of_ops(calls).is_orderless else body


def split_at_randomness(body: Body) -> tuple[Body, Body] | None:
    """The pure beginning of `body` and the rest, or None if it has no pure beginning."""
    pure = {tensor.op for tensor in body.inputs} | body.constants
    for op in body.ops:
        if pure.issuperset(needs(op)) and effects.of_ops([op]).is_pure:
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
        pairs = zip(self.chains, flat, strict=True)
        return [self._run(chain, tensor) for chain, tensor in pairs]

    def _run(self, chain: Sequence[tf.Operation], tensor: tf.Tensor) -> tf.Tensor:
        given = iter(self.body.replay([], [], _constants_in(chain, self.body)))
        for op in chain:
            if op.type == "Cast":
                tensor = tf.raw_ops.Cast(
                    x=tensor, DstT=op.outputs[0].dtype, Truncate=op.get_attr("Truncate")
                )
            elif op.type != "Identity":
                x, y = (next(given) if t.op in self.body.constants else tensor for t in op.inputs)
                tensor = getattr(tf.raw_ops, op.type)(x=x, y=y)
        return tensor


def split_off_arithmetic(body: Body, proven_inputs: shapes.Specs) -> tuple[Body, Arithmetic]:
    """`body` up to the narrowest form of each output, and the arithmetic that follows."""
    chains = [_narrowest(_arithmetic_before(output, body)) for output in body.outputs]
    roots = [
        _varying_input(chain[0], body) if chain else output
        for chain, output in zip(chains, body.outputs, strict=True)
    ]
    specs = tuple(
        tf.TensorSpec(spec.shape, root.dtype)
        for root, spec in zip(roots, body.output_specs, strict=True)
    )
    moved = {op for chain in chains for op in chain}
    kept = ancestors([*(t.op for t in roots), *(op for op in body.ops if op not in moved)])
    stretched = [_stretched_to(chain, body) for chain in chains]
    known = shapes.within(body, proven_inputs) if any(map(any, stretched)) else {}

    def head(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        made = body.replay(kept, zip(body.inputs, flat, strict=True), roots)
        return [
            _broadcast(tensor, known[root.ref()], lengths) if any(lengths) else tensor
            for tensor, root, lengths in zip(made, roots, stretched, strict=True)
        ]

    return Body.trace(head, body.input_specs, specs), Arithmetic(body, tuple(chains))


def _constants_in(chain: Sequence[tf.Operation], body: Body) -> list[tf.Tensor]:
    return [tensor for op in chain for tensor in op.inputs if tensor.op in body.constants]


def _stretched_to(chain: Sequence[tf.Operation], body: Body) -> list[int | None]:
    """The lengths that the chain's constants force on the last axes."""
    every = (tensor.shape for tensor in _constants_in(chain, body))
    lengths = functools.reduce(tf.broadcast_static_shape, every, tf.TensorShape([])).as_list()
    return [None if length == 1 else length for length in lengths]


def _broadcast(tensor: tf.Tensor, proven: tf.TensorShape, lengths: list[int | None]) -> tf.Tensor:
    """`x - [r, g, b]` makes a grey image one of three channels, which it must be to be batched."""
    last = tf.TensorShape(lengths)
    if (proven.rank or 0) >= len(lengths) and proven[-len(lengths) :].is_subtype_of(last):
        return tensor
    least = [length or 1 for length in lengths]
    shape = tf.raw_ops.BroadcastArgs(s0=tf.raw_ops.Shape(input=tensor), s1=least)
    stretched = tf.raw_ops.BroadcastTo(input=tensor, shape=shape)
    return tf.ensure_shape(stretched, [None] * (tensor.shape.rank - len(lengths)) + lengths)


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


def unique(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    return list({tensor.ref(): tensor for tensor in tensors}.values())
