"""Which ops of a graph a kernel can take over, and what that would save."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfpipe.kernels import lengths
from tfpipe.kernels.fields import Index, Unsupported
from tfpipe.kernels.rules import RULES, Reader, stateless
from tfpipe.kernels.rules.rule import Node
from tfpipe.pipeline import rounding
from tfpipe.pipeline.body import needs

_MOST_WASTED = 45  # instructions for each number, in a branch that may not be taken

Proven = Callable[[], dict[Any, tf.TensorShape]]


class Survey:
    def __init__(
        self, ops: Sequence[tf.Operation], may_round: bool, proven: Proven, draws_too: bool = False
    ) -> None:
        """With `draws_too`, the few numbers of a stateless draw are compiled as well."""
        self.ops, self.reader, self._proven = ops, Reader(), proven
        self.nodes: dict[tf.Operation, Node] = {}
        self.left: dict[tf.Operation, str] = {}  # to TensorFlow, and why
        for op in ops:
            try:
                if op.type in stateless.OPS and not draws_too:
                    raise Unsupported("it draws")
                node = self.reader.read(op)
                if not (node.is_exact or node.work or draws_too):
                    raise Unsupported("its rounding is up to TensorFlow")
                if not node.is_exact and (not may_round or rounding.is_magnified(ops, [op])):
                    raise Unsupported("its rounding could change an integer or a comparison")
                if node.wasted and not self._is_worth_wasting(node):
                    raise Unsupported("its branches are compiled each by itself")
                self.nodes[op] = node
            except Unsupported as reason:
                self.reader.forget(op)
                self.left[op] = str(reason)

    def _is_worth_wasting(self, node: Node) -> bool:
        """Both branches are worked out only to keep a kernel in one piece."""
        before = self.behind([tensor.op for tensor in node.op.inputs], lambda tensor: False)
        return node.wasted <= _MOST_WASTED and self.work(before) > 0

    def can_defer(self, op: tf.Operation) -> bool:
        return op in self.nodes or op.type == "Const"

    def behind(
        self, ops: Iterable[tf.Operation], is_given: Callable[[tf.Tensor | tf.Operation], bool]
    ) -> set[tf.Operation]:
        """Those of `ops` that can be deferred, and all such that they need and are not given."""
        found: set[tf.Operation] = set()
        pending = list(ops)
        while pending:
            if (op := pending.pop()) not in found and self.can_defer(op):
                found.add(op)
                pending += (tensor.op for tensor in op.inputs if not is_given(tensor))
                pending += (check for check in op.control_inputs if not is_given(check))
        return found

    def work(self, ops: Iterable[tf.Operation]) -> int:
        return sum(self.nodes[op].work for op in ops if op in self.nodes)

    def is_large(self, tensor: tf.Tensor) -> bool:
        field = self.reader.fields.get(tensor.ref())
        return field is not None and field.is_large

    def sure_shape(self, tensor: tf.Tensor) -> Index | None:
        """Of a deferred tensor, if it follows from the ops and from nothing only declared."""
        if tensor.op not in self.nodes:
            return None
        needed = self.behind([tensor.op], lambda need: isinstance(need, tf.Operation))
        try:
            for op in self.ops:
                if op in needed and op in self.nodes and not self.sure.has_read(op):
                    self.sure.read(op)
            lengths.arguments_of(shape := self.sure.field(tensor).shape)
        except Unsupported:
            return None
        return shape

    @cached_property
    def sure(self) -> Reader:
        return Reader(self._proven())

    def splitters(self) -> dict[tf.Operation, str]:
        """The ops on images that are left to TensorFlow, and why."""
        return {
            op: reason
            for op, reason in self.left.items()
            if any(self.is_large(tensor) for tensor in op.inputs)
            and (
                RULES[op.type].work
                if op.type in RULES
                else not op.type.startswith(("Lookup", "DeepCopy"))
            )
        }


def sinks(ops: Iterable[tf.Operation]) -> list[tf.Operation]:
    """Those that no other needs."""
    ops = list(ops)
    needed = {need for op in ops for need in needs(op)}
    return [op for op in ops if op not in needed]
