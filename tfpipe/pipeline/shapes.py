"""Which static shapes are facts. `set_shape` is never checked, so what it adds is only a claim.

`decode_png(data)` with `set_shape([32, 32, 3])` is declared [32, 32, 3] and proven [None, None,
None]. With `tf.ensure_shape`, `tf.reshape` or `tf.image.resize`, the size is proven too.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfpipe._tf import datasets, graphs
from tfpipe.pipeline import effects
from tfpipe.pipeline.body import Body, Copier
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import CachedReader, Interleave, Map, Method, Pipeline, Remote

Specs = tuple[tf.TensorSpec, ...]

_SIZED_BY_DATA = re.compile(r"Decode(?!CSV).*|.*PyFunc.*|ParseTensor|SparseToDense|Ragged.*")
_DEEPEST_TREE = 8


def proven(pipeline: Pipeline, depth: int = 0) -> Specs:
    """The flat specs of its elements, with only the lengths that cannot be wrong."""
    source = pipeline.source
    specs = tuple(datasets.flat_specs(source.element_spec))
    nodes = (node for f in datasets.functions(source) for node in Body(f, None).nodes)
    branches = (read(branch, effects_too=False) for branch in datasets.inputs(source))
    if _may_claim(nodes) or not all(depth < _DEEPEST_TREE and hold(b, depth + 1) for b in branches):
        specs = _unknown(specs)
    for index, stage in enumerate(pipeline.stages):
        if isinstance(stage, Map):
            specs = of_results(stage.body, specs)
        elif isinstance(stage, CachedReader):
            specs = stage.proven_specs
        elif isinstance(stage, Interleave):
            declared = tuple(datasets.flat_specs(stage.element_spec))
            is_sound = not _may_claim(stage.body.nodes) and _same(specs, stage.body.input_specs)
            specs = declared if is_sound else _unknown(declared)
        elif isinstance(stage, Remote):
            declared = _declared(pipeline.before(index + 1))
            is_sound = hold(pipeline.before(index).then(*stage.work), depth)
            specs = declared if is_sound else _unknown(declared)
        elif isinstance(stage, Method) and stage.name.endswith("batch"):
            is_sound = _same(specs, _declared(pipeline.before(index)))
            declared = _declared(pipeline.before(index + 1))
            specs = declared if is_sound else _unknown(declared)
    return specs


def hold(pipeline: Pipeline, depth: int = 0) -> bool:
    """Whether the shapes of its elements are sure to be as they are declared."""
    return _same(proven(pipeline, depth), _declared(pipeline))


def of_results(body: Body, inputs: Sequence[tf.TensorSpec]) -> Specs:
    known = within(body, inputs)
    return tuple(tf.TensorSpec(known[output.ref()], output.dtype) for output in body.outputs)


def within(body: Body, inputs: Sequence[tf.TensorSpec]) -> dict[Any, tf.TensorShape]:
    """The proven shape of each of its tensors, by `ref()`, given those of its inputs."""
    key = tuple(inputs)
    if key not in body.proven_shapes:

        def infer(*flat: tf.Tensor) -> None:
            (copier := _Unclaiming(body, flat)).run()
            body.proven_shapes[key] = {ref: new.shape for ref, new in copier.values.items()}

        graphs.trace_aside(infer, key)
    return body.proven_shapes[key]


class _Unclaiming(Copier):
    """Its copy has only the shapes that TensorFlow works out from the ops. It is never run."""

    def bind(self, old: tf.Tensor, new: tf.Tensor) -> None:
        self.values[old.ref()] = new

    def copy(self, op: tf.Operation) -> None:
        called = graphs.called_by(op)
        if not called:
            super().copy(op)
            if "While" in op.type:  # its shapes are an attribute, made from claims
                self._bind_shapes(op, [tf.TensorShape(None)] * len(op.outputs))
            return
        operands = list(map(self.value, graphs.operands(op)))
        # A cache's first branch gives back what its second has made.
        branches = called[-1:] if effects.is_cache(op.node_def) else called
        results = zip(*(self.inside(graph, operands) for graph in branches), strict=True)
        either = tf.TensorShape.most_specific_compatible_shape
        self._bind_shapes(op, [functools.reduce(either, (t.shape for t in ts)) for ts in results])

    def _bind_shapes(self, op: tf.Operation, shapes: list[tf.TensorShape]) -> None:
        for old, shape in zip(op.outputs, shapes, strict=True):
            self.bind(old, tf.raw_ops.Placeholder(dtype=old.dtype, shape=shape))


def _may_claim(nodes: Any) -> bool:
    return any(_SIZED_BY_DATA.fullmatch(node.op) for node in nodes)


def _declared(pipeline: Pipeline) -> Specs:
    return tuple(datasets.flat_specs(pipeline.sketch().element_spec))


def _unknown(specs: Specs) -> Specs:
    return tuple(tf.TensorSpec(None, spec.dtype) for spec in specs)


def _same(proven_specs: Sequence[tf.TensorSpec], declared: Sequence[tf.TensorSpec]) -> bool:
    pairs = zip(proven_specs, declared, strict=True)
    return all(a.dtype == tf.variant or a.shape.is_subtype_of(b.shape) for a, b in pairs)
