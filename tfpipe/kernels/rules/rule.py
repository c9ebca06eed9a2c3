"""What a rule is, and how the rules of a graph's ops are composed.

A rule must require all that the op checks, and may require more. Where a requirement fails,
TensorFlow's ops run, and raise their own error. Unless it may guess, a rule must also give the op's
shape whenever the op succeeds, whatever it requires.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe.kernels import expr
from tfpipe.kernels.expr import FALSE, ONE, TRUE, Expr, Type, const
from tfpipe.kernels.fields import MOST_LISTED, Buffer, Field, Index, Unsupported
from tfpipe.pipeline import rounding

MOST_AXES = 6
_TYPES = {
    tf.bool,
    tf.uint8,
    tf.uint16,
    tf.int16,
    tf.int32,
    tf.int64,
    tf.uint64,
    tf.float32,
    tf.float64,
}
_USUAL_CHANNELS, _MOST_COST = 3, 200


@dataclass(frozen=True)
class Rule:
    run: Callable[..., Field | list[Field]]
    work: int  # about how many passes over an image TensorFlow's op is worth


RULES: dict[str, Rule] = {}


def rule(*op_types: str, work: int = 1) -> Callable[[Any], Any]:
    """The function is given a `Node`, and then the field of each input."""

    def register(run: Any) -> Any:
        RULES.update(dict.fromkeys(op_types, Rule(run, work)))
        return run

    return register


def is_listed(constant: tf.Tensor) -> bool:
    """Whether its numbers are written into the code."""
    return constant.dtype in _TYPES and constant.shape.num_elements() <= MOST_LISTED


def type_of(tensor: tf.Tensor) -> Type:
    if tensor.dtype not in _TYPES:
        raise Unsupported(f"it works on {tensor.dtype.name}")
    return np.dtype(str(tensor.dtype.name))


class Node:
    """An op whose rule is being applied."""

    def __init__(self, op: tf.Operation, may_guess: bool) -> None:
        self.op, self.may_guess = op, may_guess
        self.requirements: list[Expr] = []
        self.is_exact = True  # bit for bit
        self.work = 0  # that the kernel takes over
        self.wasted = 0  # the cost of branches that are worked out and not taken

    def __getitem__(self, name: str) -> Any:
        value = self.op.get_attr(name)
        return value.decode() if isinstance(value, bytes) else value

    @property
    def dtype(self) -> Type:
        return type_of(self.op.outputs[0])

    def require(self, *conditions: Expr) -> None:
        self.requirements += (each for each in conditions if each is not TRUE)

    def same(self, first: Expr, *others: Expr) -> Expr:
        """Requires lengths to be equal, and returns the best known."""
        self.require(*(expr.equal(first, other) for other in others))
        return next((length for length in others if length.op == "const"), first)

    def broadcast(self, *fields: Field) -> tuple[Index, list[Field]]:
        rank = max(field.rank for field in fields)
        padded = [(ONE,) * (rank - field.rank) + field.shape for field in fields]
        shape = []
        for lengths in zip(*padded, strict=True):
            distinct = [n for n in dict.fromkeys(lengths) if n is not ONE] or [ONE]
            shape.append(
                self.same(*distinct) if self.may_guess else functools.reduce(_longer, distinct)
            )
        return tuple(shape), [_stretched(field, tuple(shape)) for field in fields]

    def each(self, compute: Callable[..., Expr], *fields: Field, cost: int = 1) -> Field:
        """Applies `compute` to the numbers at each place."""
        shape, parts = self.broadcast(*fields)
        cost += sum(field.cost for field in fields if field.is_large)
        return Field(self.dtype, shape, lambda i: compute(*(part.at(i) for part in parts)), cost)


def _longer(a: Expr, b: Expr) -> Expr:
    """TensorFlow also stretches a length that turns out to be 1."""
    return expr.select(expr.equal(a, 1), b, a)


def _stretched(field: Field, shape: Index) -> Field:
    extra = len(shape) - field.rank
    if not extra and not any(
        a is ONE and b is not ONE for a, b in zip(field.shape, shape, strict=True)
    ):
        return field
    return field.moved(shape, lambda index: index[extra:])


def axis_of(field: Field, axis: int, extra: int = 0) -> int:
    rank = field.rank + extra
    if not -rank <= axis < rank:
        raise Unsupported("an axis is out of range")
    return axis % rank


def within(index: Expr, length: Expr) -> Expr:
    return (index >= 0) & (index < length)


class Reader:
    """Applies the rules of ops in turn. Any other tensor that they read becomes an argument."""

    def __init__(
        self, proven: dict[Any, tf.TensorShape] | None = None, guesses: Sequence[int | None] = ()
    ) -> None:
        """With the `proven` shapes of its arguments, it guesses nothing, and gives true shapes.

        `guesses` are the channels of the images that do not declare them. None means that the last
        axis holds no channels.
        """
        self._proven, self._guesses = proven, guesses or [_USUAL_CHANNELS]
        self.guessed = 0
        self.fields: dict[Any, Field] = {}
        self.arguments: dict[Buffer, tf.Tensor] = {}

    def field(self, tensor: tf.Tensor, declared: tf.TensorShape | None = None) -> Field:
        if tensor.ref() not in self.fields:
            buffer = self._argument(tensor, tensor.shape.merge_with(declared))
            self.arguments[buffer], self.fields[tensor.ref()] = tensor, Field.of_buffer(buffer)
        return self.fields[tensor.ref()]

    def _argument(self, tensor: tf.Tensor, declared: tf.TensorShape) -> Buffer:
        shape = declared if self._proven is None else self._proven.get(tensor.ref(), tensor.shape)
        if shape.rank is None or shape.rank > MOST_AXES:
            raise Unsupported("the rank of its input is not known")
        buffer, lengths = Buffer(type_of(tensor)), shape.as_list()
        if self._proven is None and shape.rank > 2 and lengths[-1] is None:
            lengths[-1] = self._guesses[min(self.guessed, len(self._guesses) - 1)]
            self.guessed += 1
        buffer.shape = tuple(
            buffer.length(a) if n is None else const(n) for a, n in enumerate(lengths)
        )
        return buffer

    def read(self, op: tf.Operation) -> Node:
        found, node = RULES.get(op.type), Node(op, may_guess=self._proven is None)
        if found is None:
            raise Unsupported("it has no rule")
        if "GPU" in op.device.upper():
            raise Unsupported("it is placed on a GPU")
        if op.type in ("Identity", "EnsureShape"):  # what is declared of its result holds before it
            self.field(op.inputs[0], op.outputs[0].shape)
        # What an Assert would print is of no use here.
        inputs = [self.field(t) for t in (op.inputs[:1] if op.type == "Assert" else op.inputs)]
        made = found.run(node, *inputs)
        results = made if isinstance(made, list) else [made]
        only_picks = all(field.origin and field.origin[0] in inputs for field in results)
        if node.may_guess:
            results = [_as_declared(node, f, t) for f, t in zip(results, op.outputs, strict=True)]
        if any(field.is_large for field in (results if only_picks else (*inputs, *results))):
            node.work += found.work
        for field in results:  # or its expression could double with each op
            field.store_if_over(_MOST_COST)
        if rounding.may_be_regrouped(op):
            node.is_exact = False
        self.fields.update((t.ref(), f) for t, f in zip(op.outputs, results, strict=True))
        return node

    def has_read(self, op: tf.Operation) -> bool:
        return any(tensor.ref() in self.fields for tensor in op.outputs)

    def forget(self, op: tf.Operation) -> None:
        for tensor in op.outputs:
            self.fields.pop(tensor.ref(), None)


def _as_declared(node: Node, field: Field, tensor: tf.Tensor) -> Field:
    """Takes on the lengths that the graph declares, and requires that they are right."""
    declared: Sequence[int | None] = () if tensor.shape.rank is None else tensor.shape.as_list()
    if tensor.shape.rank not in (None, field.rank) or field.rank > MOST_AXES:
        raise Unsupported("its rank is not as declared")
    shape = list(field.shape)
    for axis, length in enumerate(declared):
        if length is not None:
            if expr.equal(shape[axis], length) is FALSE:
                raise Unsupported("its shape is not as declared")
            shape[axis] = node.same(shape[axis], const(length))
    if tuple(shape) == field.shape:
        return field
    return field.moved(shape, lambda index: index)
