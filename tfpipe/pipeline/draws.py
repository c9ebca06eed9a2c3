"""Finds the random ops of a body, under conds and calls too, and cuts it into draw and apply."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline import effects
from tfpipe.pipeline.body import Body, Copier, specs_of


class Draws:
    """Of one graph: a body's, a branch's or a called function's."""

    def __init__(self, ops: Sequence[tf.Operation], graph: Any = None) -> None:
        self._ops, self._graph = [op for op in ops if op.type != "Placeholder"], graph
        self.early: set[tf.Operation] = set()  # the draws, and all that they read
        self._draws: set[tf.Operation] = set()
        self._opened: dict[tf.Operation, list[Draws]] = {}  # conds and calls that hold some
        for op in reversed(self._ops):
            if not _is_random(op):
                if op in self.early:
                    self.early.update(tensor.op for tensor in op.inputs)
            elif op not in self.early and (called := graphs.called_by(op, compiled_too=False)):
                inner = self._opened[op] = [Draws(g.get_operations(), g) for g in called]
                operands = graphs.operands(op)
                self.early.update(t.op for t in op.inputs[: len(op.inputs) - len(operands)])
                for each in inner:
                    pairs = zip(operands, each._graph.inputs, strict=True)
                    self.early.update(outer.op for outer, own in pairs if own.op in each.early)
            else:  # also a cond whose result a later draw needs, and a loop
                self._draws.add(op)
                self.early.update([op, *(tensor.op for tensor in op.inputs)])

    def _every(self) -> Iterator["Draws"]:
        yield self
        for op in self._ops:
            for inner in self._opened.get(op, ()):
                yield from inner._every()

    @property
    def op_types(self) -> set[str]:
        """Of all that the draw would run."""
        ops = (op for each in self._every() for op in each.early if op.type != "Const")
        return {node.op for op in ops for node in graphs.nodes_run_by(op)}

    @property
    def calls_a_function_twice(self) -> bool:
        """Whether two calls share its ops, and so their sequences, is up to TensorFlow."""
        calls = (op for each in self._every() for op in (*each._opened, *each._draws))
        names = Counter(name for op in calls for name in graphs.callee_names(op))
        return max(names.values(), default=1) > 1

    def split(self, body: Body) -> tuple[Body, Body]:
        """The draw adds its values to the element, and the apply takes both."""
        count = len(body.inputs)
        draw = Body.trace(lambda flat: [*flat, *self._draw(Copier(body, flat))], body.input_specs)

        def apply(flat: list[tf.Tensor]) -> list[tf.Tensor]:
            self._apply(copier := Copier(body, flat[:count]), deque(flat[count:]))
            return list(map(copier.value, body.outputs))

        return draw, Body.trace(apply, draw.output_specs, body.output_spec)

    @property
    def _specs(self) -> list[tf.TensorSpec]:
        found: list[tf.TensorSpec] = []
        for op in self._ops:
            found += specs_of(op.outputs) if op in self._draws else ()
            found += (spec for inner in self._opened.get(op, ()) for spec in inner._specs)
        return found

    def _enter(self, op: tf.Operation, copier: Copier) -> None:
        for outer, own in zip(graphs.operands(op), self._graph.inputs, strict=True):
            if outer.ref() in copier.values:
                copier.values[own.ref()] = copier.value(outer)

    def _draw(self, copier: Copier) -> list[tf.Tensor]:
        drawn: list[tf.Tensor] = []
        for op in self._ops:
            if op in self._opened:
                drawn += self._draw_in(op, copier)
            elif op in self.early:
                copier.copy(op)
                drawn += map(copier.value, op.outputs if op in self._draws else ())
        return drawn

    def _draw_in(self, op: tf.Operation, copier: Copier) -> list[tf.Tensor]:
        """Only the branch that is taken draws. The others' values are blanks."""

        def branch(taken: Draws) -> list[tf.Tensor]:
            taken._enter(op, copier)
            each = (
                inner._draw(copier) if inner is taken else map(_blank, inner._specs)
                for inner in self._opened[op]
            )
            return [value for values in each for value in values]

        return self._choose(op, copier, branch)

    def _apply(self, copier: Copier, drawn: deque[tf.Tensor]) -> None:
        for op in self._ops:
            if op in self._opened:
                copier.set(op, *self._apply_in(op, copier, drawn))
            elif op in self._draws:
                copier.set(op, *(drawn.popleft() for _ in op.outputs))
            else:
                copier.copy(op)

    def _apply_in(self, op: tf.Operation, copier: Copier, drawn: deque[tf.Tensor]) -> list[Any]:
        values = {inner: [drawn.popleft() for _ in inner._specs] for inner in self._opened[op]}

        def branch(taken: Draws) -> list[tf.Tensor]:
            taken._enter(op, copier)
            taken._apply(copier, deque(map(tf.identity, values[taken])))
            return list(map(copier.value, taken._graph.outputs))

        with copier.after_checks_of(op):
            return self._choose(op, copier, branch)

    def _choose(
        self, op: tf.Operation, copier: Copier, branch: Callable[["Draws"], list[tf.Tensor]]
    ) -> list[tf.Tensor]:
        branches = [lambda inner=inner: branch(inner) for inner in self._opened[op]]
        if op.type.endswith("Call"):
            return branches[0]()
        return graphs.choose(op, copier.value(op.inputs[0]), branches)


def _is_random(op: tf.Operation) -> bool:
    """Draws with no seed count too, since a seeded one may depend on them."""
    return bool(effects.of_ops([op]) & ~effects.Effects.VARIES)


def _blank(spec: tf.TensorSpec) -> tf.Tensor:
    lengths = [0] if spec.shape.rank is None else [n or 0 for n in spec.shape.as_list()]
    return tf.zeros(lengths, spec.dtype)
