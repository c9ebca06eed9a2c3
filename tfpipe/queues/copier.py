"""Copies a region into the function being traced, with v1 conds rebuilt as `tf.cond`.

The passes of `optimize` then see the same body that a map written by hand would have.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfpipe._tf import graphs, moving, rewiring
from tfpipe.pipeline.body import needs, specs_of
from tfpipe.queues import guards, wiring
from tfpipe.queues.guards import Condition, Guard
from tfpipe.queues.outside import SameGraph
from tfpipe.queues.refusal import Refusal
from tfpipe.queues.region import Region


class Copier:
    def __init__(self, region: Region, given: Mapping[Any, tf.Tensor], outside: SameGraph) -> None:
        self._region, self._outside = region, outside
        self._values = dict(given)
        self._done: set[tf.Operation] = region.given | region.captured
        self._copies: dict[tf.Operation, tf.Operation] = {}  # in the current branch
        self._assumed: Guard = frozenset()
        self._merging: set[tf.Operation] = set()
        self._groups = {} if region.has_loop else region.guards.merged_together()

    def results(self) -> list[tf.Tensor]:
        region = self._region
        if region.has_loop:
            return self._call_whole()
        self._copies = {}  # what was copied earlier lies outside this branch
        self.run(region.roots)
        guarded = [tensor.op for tensor in region.wanted if region.guards.of_tensor(tensor)]
        for op in [*guarded, *filter(region.guards.of, region.checks)]:
            raise Refusal(op, "runs only inside a cond")
        values = [self.value(tensor) for tensor in region.wanted]
        if not (checks := self._copied(region.checks)):
            return values
        with tf.control_dependencies(checks):
            return [tf.identity(value) for value in values]

    def value(self, tensor: tf.Tensor) -> tf.Tensor:
        if tensor.op in self._region.captured:
            return self._outside.tensor(tensor)
        if tensor.ref() not in self._values:
            raise Refusal(tensor.op, "gives a value that tf.data cannot supply")
        return self._values[tensor.ref()]

    def adopt(self, op: tf.Operation, values: Sequence[tf.Tensor]) -> None:
        """Takes `values` for the results of `op`, instead of copying it."""
        self._done.add(op)
        self._values.update(zip((tensor.ref() for tensor in op.outputs), values, strict=False))

    def known(self, op: tf.Operation) -> list[tf.Tensor]:
        return [self._values[t.ref()] for t in op.outputs if t.ref() in self._values]

    def run(self, roots: Iterable[tf.Operation]) -> None:
        """Copies all that `roots` need, as far as it runs under the conditions assumed."""
        for op in wiring.cone(roots, self._done.__contains__):
            if op in self._done or not self._region.guards.of(op) <= self._assumed:
                continue
            if op.type in guards.MERGES:
                self._merge(self._groups[op])
            elif op.type in guards.SWITCHES:
                self.adopt(op, [self.value(op.inputs[0])] * 2)
            else:
                self._copy(op)

    def _copied(self, ops: Iterable[tf.Operation]) -> list[tf.Operation]:
        # A check outside this branch has state, so the traced function runs it unasked.
        return [self._copies[op] for op in ops if op in self._copies and not guards.is_pivot(op)]

    def _copy(self, op: tf.Operation) -> None:
        inputs = [self.value(tensor) for tensor in op.inputs]
        for old, new in zip(op.inputs, inputs, strict=True):
            if old.dtype.base_dtype != new.dtype:
                raise Refusal(op, "uses the handle of a sparse tensor")
        with tf.control_dependencies(self._copied(op.control_inputs)):
            if op.type == "PlaceholderWithDefault":  # a runner feeds nothing
                made = tf.identity(inputs[0]).op
            else:
                made = graphs.copy_op(op, inputs)
        rewiring.clear_device(made)
        for old, new in zip(op.outputs, made.outputs, strict=True):
            new.set_shape(old.shape)
        self._copies[op] = made
        self.adopt(op, made.outputs)

    def _merge(self, merges: list[tf.Operation]) -> None:
        if merges[0] in self._merging:
            raise Refusal(merges[0], "belongs to conds that depend on each other")
        self._merging.add(merges[0])
        results = iter(self._choose(merges))
        self._merging.remove(merges[0])
        for merge in merges:
            values = [tf.identity(next(results)) for _ in _used_outputs(merge)]
            values[0].set_shape(merge.outputs[0].shape)
            self._copies[merge] = values[0].op
            self.adopt(merge, values)

    def _choose(self, merges: list[tf.Operation]) -> list[tf.Tensor]:
        """Branches on one predicate after another, until each Merge has a live input."""
        self.run(need for merge in merges for need in needs(merge))
        results = []
        for merge in merges:
            options = [self._region.guards.of_tensor(t) - self._assumed for t in merge.inputs]
            if all(options):
                return self._branch(merges, merge, options)
            index = options.index(frozenset())
            results.append(self.value(merge.inputs[index]))
            results += [tf.constant(index) for _ in _used_outputs(merge)[1:]]
        return results

    def _branch(
        self, merges: list[tf.Operation], merge: tf.Operation, options: list[Guard]
    ) -> list[tf.Tensor]:
        possible = [g for g in options if not any((p, not v) in self._assumed for p, v in g)]
        ready = [
            (ref, value)
            for guard in possible[:1]
            for ref, value in guard
            if self._region.guards.of_tensor(ref.deref()) <= self._assumed
        ]
        if not ready:
            raise Refusal(merge, "may have no input")
        ref, value = min(ready, key=lambda condition: str(condition[0].deref().name))
        predicate = self.value(ref.deref())
        if all((ref, value) in guard for guard in possible):
            holds = predicate if value else tf.logical_not(predicate)
            check = tf.debugging.Assert(holds, [f"No input of {merge.name} was computed."])
            with tf.control_dependencies([check]):
                return [tf.identity(t) for t in self._assuming((ref, value))._choose(merges)]
        chosen = tf.cond(
            predicate,
            lambda: self._assuming((ref, True))._choose(merges),
            lambda: self._assuming((ref, False))._choose(merges),
        )
        return list(tf.nest.flatten(chosen))

    def _assuming(self, condition: Condition) -> "Copier":
        inner = copy.copy(self)
        inner._values, inner._done, inner._copies = dict(self._values), set(self._done), {}
        inner._assumed = self._assumed | {condition}
        return inner

    def _call_whole(self) -> list[tf.Tensor]:
        """A v1 loop cannot be copied op by op, so the region becomes one function call."""
        region = self._region
        ops = [op for op in region.ops if op not in self._done]
        read = [*(tensor for op in ops for tensor in op.inputs), *region.wanted]
        inputs = list({t.ref(): t for t in read if t.op in self._done}.values())
        values = [self.value(tensor) for tensor in inputs]
        function = moving.as_function(ops, inputs, specs_of(values), region.wanted, region.checks)
        results = list(function(*values))
        for old, new in zip(region.wanted, results, strict=True):
            if old.dtype == new.dtype:
                new.set_shape(old.shape)
        return results


def _used_outputs(merge: tf.Operation) -> list[tf.Tensor]:
    return list(merge.outputs if merge.outputs[1].consumers() else merge.outputs[:1])
