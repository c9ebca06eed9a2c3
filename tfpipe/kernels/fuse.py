"""Copies a body, and puts kernels in the place of the ops that have rules.

Such an op is deferred until an op with no rule, or the body's end, needs its result. All that is
then outstanding becomes one kernel, unless TensorFlow would have little to do.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.kernels import worth
from tfpipe.kernels.batches import Row
from tfpipe.kernels.call import Kernel, for_any_channels
from tfpipe.kernels.fields import Unsupported
from tfpipe.kernels.shapes_ahead import ShapesAhead
from tfpipe.kernels.survey import Proven, Survey, sinks
from tfpipe.pipeline import effects, rounding
from tfpipe.pipeline.body import Body, Copier

_WORTH_KEEPING = 8  # instructions for each number, which a later kernel would repeat

Need: TypeAlias = tf.Tensor | tf.Operation


@dataclass
class Report:
    kernels: list[tuple[Kernel, Future[str | None]]] = field(default_factory=list)
    splitters: dict[tf.Operation, str] = field(default_factory=dict)


def _is_view(op: tf.Operation) -> bool:
    if op.type != "Reshape":
        return bool(op.type == "Identity")
    return (op.outputs[0].shape.rank or 0) < (op.inputs[0].shape.rank or 0)


class Fuser(ShapesAhead):
    def __init__(
        self,
        body: Body,
        ops: Sequence[tf.Operation],
        may_round: bool,
        proven: Proven,
        report: Report,
    ) -> None:
        super().__init__(body, None, Survey(ops, may_round, proven))
        self._may_round, self._proven, self._report = may_round, proven, report
        self._deferred: dict[tf.Operation, None] = {}  # and not yet run, or checked by a kernel

    def fused(
        self, outputs: Sequence[tf.Tensor], rows: Sequence[Row | None] | None = None
    ) -> list[tf.Tensor]:
        """An output that has a row is written there, and the whole batch is returned for it."""
        for op in self._survey.ops:
            if self._survey.can_defer(op):
                self._deferred[op] = None
            else:
                self._provide([*op.inputs, *op.control_inputs])
                self._run(op)
        self._report.splitters |= self._survey.splitters()
        pairs = list(zip(outputs, rows or [None] * len(outputs), strict=True))
        refs = [tensor.ref() for tensor in outputs]
        into = {t.ref(): row for t, row in pairs if row and refs.count(t.ref()) == 1}
        checks = [op for op in sinks(self._deferred) if all(op is not t.op for t in outputs)]
        batches = self._provide([*outputs, *checks], into)
        with self.after(*checks):
            made = [batches.get(t.ref()) if t.ref() in batches else self.value(t) for t, _ in pairs]
            return [
                row.filled(value) if row and t.ref() not in batches else tf.identity(value)
                for value, (t, row) in zip(made, pairs, strict=True)
            ]

    def _has(self, need: Need) -> bool:
        return need in self._copies if isinstance(need, tf.Operation) else need.ref() in self.values

    def _missing(self, wanted: Sequence[Need], shapes_too: bool = True) -> list[tf.Operation]:
        """The deferred ops that TensorFlow would have to run, in order."""
        found: set[tf.Operation] = set()
        pending = list(wanted)
        while pending:
            need = pending.pop()
            op = need if isinstance(need, tf.Operation) else need.op
            if not self._has(need) and op not in found:
                found.add(op)
                if op.type != "Shape" or (shapes_too and not self._skips_pixels(op)):
                    pending += [*op.inputs, *op.control_inputs]
        return [op for op in self._survey.ops if op in found]

    def _skips_pixels(self, op: tf.Operation) -> bool:
        return (
            op.type == "Shape" and not self._has(op.inputs[0]) and self._sure_shape(op) is not None
        )

    def _argument(self, tensor: tf.Tensor) -> tf.Tensor:
        self._provide([tensor])  # a constant is deferred too
        return self.value(tensor)

    def _provide(
        self, wanted: Sequence[Need], into: dict[Any, Row] | None = None
    ) -> dict[Any, Any]:
        """Returns the batches that a kernel has written into."""
        into, batches = into or {}, {}
        if worth.pays(self._at_stake(wanted, worth.LEAST_WORK), self._survey):
            needs = self._under_views(wanted, into)
            heavy = [
                n for n in needs if not tf.is_tensor(n) or self._survey.work(self._at_stake([n]))
            ]
            try:
                batches = self._call_kernel(heavy, into)
            except Unsupported as reason:
                working = (op for op in self._missing(heavy) if self._survey.work([op]))
                self._report.splitters[next(working)] = str(reason)
        for op in self._missing(
            [n for n in wanted if not (tf.is_tensor(n) and n.ref() in batches)]
        ):
            self._run(op)
        return batches

    def _at_stake(self, wanted: Sequence[Need], enough: int = 1) -> list[tf.Operation]:
        """What is missing, or `enough` work of it. To see if a shape needs pixels takes time."""
        quick = self._missing(wanted, shapes_too=False)
        return quick if self._survey.work(quick) >= enough else self._missing(wanted)

    def _under_views(self, wanted: Sequence[Need], into: dict[Any, Row]) -> list[Need]:
        """TensorFlow flattens for nothing, and a kernel's loops suit an image's own shape."""
        found: dict[Any, Need] = {}
        pending = list(reversed(wanted))
        while pending:
            need = pending.pop()
            key = need if isinstance(need, tf.Operation) else need.ref()
            if self._has(need):
                continue
            if tf.is_tensor(need) and _is_view(need.op) and key not in into:
                pending += [*need.op.control_inputs, *reversed(need.op.inputs)]
            else:
                found[key] = need
        return list(found.values())

    def _call_kernel(self, wanted: list[Need], into: dict[Any, Row]) -> dict[Any, tf.Tensor]:
        survey = self._survey

        def is_given(need: Need) -> bool:
            """A few numbers are worked out again, since the rules may need them as constants."""
            is_own = tf.is_tensor(need) and not survey.is_large(need) and not survey.work([need.op])
            return self._has(need) and not is_own

        roots = [need if isinstance(need, tf.Operation) else need.op for need in wanted]
        chosen = survey.behind([*roots, *(op for op in self._deferred if not op.outputs)], is_given)
        ops = [op for op in survey.ops if op in chosen]
        tensors = [need for need in wanted if tf.is_tensor(need)]
        tensors += self._read_later(ops, {tensor.ref() for tensor in tensors})
        rows = [into.get(tensor.ref()) for tensor in tensors]
        kernels = for_any_channels(ops, tensors, rows)
        self._provide([argument for kernel in kernels for argument in kernel.arguments])

        def by_tensorflow() -> list[tf.Tensor]:
            copier = Copier(self.body, None)
            copier.values.update(self.values)
            for op in ops:
                copier.copy(op)
            with copier.after(*sinks(ops)):
                made = [tf.identity(copier.value(tensor)) for tensor in tensors]
            return [row.filled(each) if row else each for each, row in zip(made, rows, strict=True)]

        def attempt(place: int) -> tuple[tf.Operation, list[tf.Tensor]]:
            is_last = place == len(kernels) - 1
            return kernels[place].call(
                self.value, by_tensorflow if is_last else lambda: attempt(place + 1)[1]
            )

        with self.after_checks_of(*ops):
            call, results = attempt(0)
        self._report.kernels += ((kernel, kernel.compile()) for kernel in kernels)
        for op in ops:
            self._deferred.pop(op, None)
            self._copies.setdefault(op, call)
        batches = {}
        for tensor, result, row in zip(tensors, results, rows, strict=True):
            if row:
                batches[tensor.ref()] = result
            else:
                self.bind(tensor, result)
        return batches

    def _read_later(self, ops: list[tf.Operation], wanted: set[Any]) -> list[tf.Tensor]:
        """Its costly results that other ops will read."""
        inside, fields = set(ops), self._survey.reader.fields
        others = (op for op in self._survey.ops if op not in inside and op not in self._copies)
        read = {t.ref(): t for op in others if op.type != "Shape" for t in op.inputs}
        return [
            tensor
            for ref, tensor in read.items()
            if tensor.op in inside and ref not in wanted and self._survey.is_large(tensor)
            if not self._has(tensor)
            and (fields[ref].cost > _WORTH_KEEPING or fields[ref].is_stored)
        ]

    def _run(self, op: tf.Operation) -> None:
        """By TensorFlow."""
        self._deferred.pop(op, None)
        if self._skips_pixels(op):
            self._copy_shape(op)
        elif self._has_branches_to_fuse(op):
            self._fuse_branches(op)
        else:
            Copier.copy(self, op)

    def _has_branches_to_fuse(self, op: tf.Operation) -> bool:
        """A cache's cond must keep its names, and a seeded op its place."""
        if not op.type.endswith(("If", "Case")) or not op.outputs or effects.is_cache(op.node_def):
            return False
        is_free = effects.of_ops([op]).is_orderless
        return is_free and any(
            worth.may_gain(graph.get_operations(), or_planes=True) for graph in graphs.called_by(op)
        )

    def _fuse_branches(self, op: tf.Operation) -> None:
        may_round = self._may_round and not rounding.is_magnified(self._survey.ops, [op])

        def branch(graph: Any) -> list[tf.Tensor]:
            ops = [each for each in graph.get_operations() if each.type != "Placeholder"]
            fuser = Fuser(self.body, ops, may_round, self._proven, self._report)
            given = zip(graph.inputs, graphs.operands(op), strict=True)
            fuser.values.update((own.ref(), self.value(outer)) for own, outer in given)
            return fuser.fused(graph.outputs)

        branches = [functools.partial(branch, graph) for graph in graphs.called_by(op)]
        with self.after_checks_of(op):
            made = graphs.choose(op, self.value(op.inputs[0]), branches)
        self.set(op, *made)
        self._copies[op] = made[0].op
