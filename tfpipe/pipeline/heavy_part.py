"""The part of a pure body that is worth storing: from reading or decoding to its last costly op.

It is as small as can be, so that labels, scaling and augmentation may change around it. Its
results depend on its inputs, its own ops and the files that it reads, and on nothing else.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline import surgery
from tfpipe.pipeline.body import Body, Copier, ancestors, is_costly, is_heavy, needs, specs_of

_LOOKS_OUTSIDE = re.compile(r"ReadFile|MatchingFiles|Lookup.*|.*Dataset.*")
_SEES_SHAPE = {"Shape", "Size", "Rank", "ExtractJpegShape"}
_MAY_SHRINK = {"Slice", "StridedSlice", "Mean", "Sum", "Max", "Min", "AvgPool", "MaxPool"}


@dataclass(frozen=True)
class HeavyPart:
    body: Body
    ops: list[tf.Operation]
    inputs: list[tf.Tensor]
    results: list[tf.Tensor]

    @property
    def paths(self) -> list[tf.Tensor]:
        return [op.inputs[0] for op in self.ops if op.type == "ReadFile"]

    def alone(self) -> Body:
        """From its inputs to its results, followed by the names of the files that it read."""
        wanted = [*self.results, *self.paths]
        return Body.trace(
            lambda flat: self.body.replay(self.ops, zip(self.inputs, flat, strict=True), wanted),
            specs_of(self.inputs),
        )

    def replaced(self, instead: Callable[[list[tf.Tensor]], Sequence[tf.Tensor]]) -> Body:
        """The whole body, with `instead` to make this part's results from its inputs."""
        early = ancestors(tensor.op for tensor in self.inputs)
        late = set(self.body.ops) - early - set(self.ops)

        def whole(flat: list[tf.Tensor]) -> list[tf.Tensor]:
            copier = Copier(self.body, flat)
            for op in filter(early.__contains__, self.body.ops):
                copier.copy(op)
            made = instead(list(map(copier.value, self.inputs)))
            for old, new in zip(self.results, made, strict=True):
                copier.bind(old, new)
            for op in filter(late.__contains__, self.body.ops):
                copier.copy(op)
            return list(map(copier.value, self.body.outputs))

        return Body.trace(whole, self.body.input_specs, self.body.output_spec)


def find(body: Body, *, inputs_recur: bool) -> HeavyPart | None:
    """With `inputs_recur`, numbers such as a box to crop may be among its inputs."""
    body = body.rewritten(surgery.Inliner)
    candidates = _candidates(body, inputs_recur)
    chosen = ancestors(_worth_saving(candidates)).intersection(candidates)
    # The size of a photograph is often needed later, when its pixels are not.
    others = [op for op in body.ops if op not in chosen and op.type not in _SEES_SHAPE]
    needed = {t.ref() for t in [*(t for op in others for t in op.inputs), *body.outputs]}
    chosen |= {
        op
        for op in candidates
        if op.type in _SEES_SHAPE and op.inputs[0].op in chosen and op.inputs[0].ref() not in needed
    }
    ops, literals = [op for op in body.ops if op in chosen], _literals(body)
    read = [t for op in body.ops if op not in chosen for t in op.inputs] + body.outputs
    needed = {tensor.ref() for tensor in read}
    results = [tensor for op in ops for tensor in op.outputs if tensor.ref() in needed]
    inputs = surgery.unique([t for op in ops for t in op.inputs if t.op not in chosen | literals])
    if not results or any(t.dtype in (tf.variant, tf.resource) for t in (*inputs, *results)):
        return None
    return HeavyPart(body, ops, inputs, results)


def _types(op: tf.Operation) -> list[str]:
    return [op.type] if op.type == "Const" else [node.op for node in graphs.nodes_run_by(op)]


def _literals(body: Body) -> set[tf.Operation]:
    """The constants whose value the graph alone shows."""
    found: set[tf.Operation] = set()
    for op in body.ops:
        is_closed = not any(map(_LOOKS_OUTSIDE.fullmatch, _types(op)))
        if op in body.constants and is_closed and found.issuperset(t.op for t in op.inputs):
            found.add(op)
    return found


def _candidates(body: Body, inputs_recur: bool) -> list[tf.Operation]:
    """The heavy ops and what follows from them, up to anything that bars storing the result."""
    found: dict[tf.Operation, None] = {}
    barred: set[tf.Operation] = set()
    for op in (op for op in body.ops if op not in body.constants):
        types = _types(op)
        if barred.intersection(needs(op)) or any("Random" in name for name in types):
            barred.add(op)  # a stateless random op is augmentation too
        elif any(map(is_heavy, types)) or any(need in found for need in needs(op)):
            is_hidden = op.type != "ReadFile" and any(map(_LOOKS_OUTSIDE.fullmatch, types))
            given = [t for t in op.inputs if t.op not in found and t.op not in body.constants]
            if is_hidden or not (inputs_recur or all(t.dtype == tf.string for t in given)):
                barred.add(op)
            else:
                found[op] = None
    return list(found)


def _worth_saving(candidates: list[tf.Operation]) -> list[tf.Operation]:
    """The ops that work hard on the data, or make it smaller. Ops on its shape are neither."""
    on_data: set[tf.Operation] = set()
    for op in candidates:
        reads_data = any(t.op in on_data for t in op.inputs) or any(map(is_heavy, _types(op)))
        if reads_data and op.type not in _SEES_SHAPE:
            on_data.add(op)
    return [op for op in on_data if any(map(is_costly, _types(op))) or _shrinks(op)]


def _shrinks(op: tf.Operation) -> bool:
    if op.type == "Cast":
        return bool(op.outputs[0].dtype.size < op.inputs[0].dtype.size)
    if op.type not in _MAY_SHRINK:
        return False
    before, after = (tensor.shape.num_elements() for tensor in (op.inputs[0], op.outputs[0]))
    return before is None or after is None or after < before
