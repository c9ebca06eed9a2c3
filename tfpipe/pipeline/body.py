"""The traced function of a map, filter or interleave, and how to replay its ops elsewhere."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfpipe._tf import datasets, graphs
from tfpipe.pipeline import effects
from tfpipe.pipeline.effects import Effect

_COSTLY_OP = re.compile(
    r"(Decode|Parse|Resize|ReadFile|CropAndResize|ScaleAndTranslate|String|Unicode|StaticRegex"
    r"|Regex|AudioSpectrogram|Mfcc|I?R?FFT|Conv|MatMul|BatchMatMul|ImageProjective).*"
)
_HEAVY_OP = re.compile(
    r"ReadFile|Decode(AndCrop)?(Jpeg|Png|Gif|Bmp|WebP|Image|Wav|Compressed)|AudioSpectrogram|Mfcc"
    r"|StringSplit(V2)?|UnicodeDecode"
)


@dataclass(frozen=True, eq=False)
class Body:
    """A function from the flat tensors of one element to the flat tensors of another."""

    function: Any
    output_spec: Any

    @classmethod
    def trace(
        cls,
        function: Callable[[list[tf.Tensor]], Sequence[tf.Tensor]],
        input_specs: Sequence[tf.TensorSpec],
        output_spec: Any = None,
    ) -> "Body":
        """Without `output_spec`, the result is a plain tuple of whatever `function` returns."""

        def rewritten(*flat: tf.Tensor) -> list[tf.Tensor]:
            return list(function(list(flat)))

        traced = graphs.trace(rewritten, input_specs)
        return cls(traced, specs_of(traced.outputs) if output_spec is None else output_spec)

    @property
    def inputs(self) -> list[tf.Tensor]:
        """The element's tensors. Captured ones follow them in the graph's own list."""
        graph = self.function.graph
        return list(graph.inputs[: len(graph.inputs) - len(graph.internal_captures)])

    @property
    def input_specs(self) -> tuple[tf.TensorSpec, ...]:
        return specs_of(self.inputs)

    @property
    def outputs(self) -> list[tf.Tensor]:
        return list(self.function.graph.outputs)

    @property
    def output_specs(self) -> list[tf.TensorSpec]:
        return datasets.flat_specs(self.output_spec)

    @cached_property
    def ops(self) -> list[tf.Operation]:
        """The ops that run, each after those it needs."""
        graph = self.function.graph
        running = ancestors([*(t.op for t in graph.outputs), *graph.control_outputs])
        return [op for op in graph.get_operations() if op in running and op.type != "Placeholder"]

    @cached_property
    def effect(self) -> Effect:
        return effects.of_ops(self.ops)

    @cached_property
    def nodes(self) -> list[Any]:
        """The NodeDefs of all that it runs, in the functions that it calls too."""
        return [node for op in self.ops if op.type != "Const" for node in graphs.nodes_run_by(op)]

    @property
    def is_costly(self) -> bool:
        """Whether it does much more than move numbers about."""
        return any(is_costly(node.op) for node in self.nodes)

    @property
    def is_heavy(self) -> bool:
        """Whether it reads a file, decodes media or splits text: far slower than a look-up."""
        return any(is_heavy(node.op) for node in self.nodes)

    @cached_property
    def constants(self) -> set[tf.Operation]:
        """The ops whose result is the same for every element."""
        found = {tensor.op for tensor in self.function.graph.internal_captures}
        for op in self.ops:
            if found.issuperset(needs(op)) and effects.of_ops([op]) is Effect.PURE:
                found.add(op)
        return found

    def inline(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Copies the whole body into the function being traced."""
        return self.replay(self.ops, zip(self.inputs, inputs, strict=True), self.outputs)

    def replay(
        self,
        ops: Iterable[tf.Operation],
        known: Iterable[tuple[tf.Tensor, tf.Tensor]],
        wanted: Sequence[tf.Tensor],
    ) -> list[tf.Tensor]:
        """Copies `ops`, and the constants they need, and returns the copies of `wanted`.

        `known` pairs the other tensors that they read with the tensors to read instead.
        """
        graph = self.function.graph
        values = {old.ref(): new for old, new in known}
        values.update((inner.ref(), outer) for outer, inner in graph.captures)
        chosen = set(ops)
        read = [need for op in chosen for need in needs(op)] + [t.op for t in wanted]
        chosen |= ancestors(op for op in read if op in self.constants)
        copies: dict[tf.Operation, tf.Operation] = {}
        for op in self.ops:
            if op in chosen:
                copies[op] = _copy(op, values, copies)
                values.update(zip((t.ref() for t in op.outputs), copies[op].outputs, strict=True))
        # A check that only a later op waited for must still run here.
        awaited = [
            copies[check]
            for op in self.ops
            if op not in chosen
            for check in op.control_inputs
            if check in copies
        ]
        results = [values[tensor.ref()] for tensor in wanted]
        with tf.control_dependencies(awaited):
            return [tf.identity(result) for result in results]


class Copier:
    """Copies a whole body into the function being traced. A subclass replaces some of its ops."""

    def __init__(self, body: Body, inputs: Sequence[tf.Tensor]) -> None:
        self.body = body
        self.values = {old.ref(): new for old, new in zip(body.inputs, inputs, strict=True)}
        self.values.update((inner.ref(), outer) for outer, inner in body.function.graph.captures)
        self._copies: dict[tf.Operation, tf.Operation] = {}

    def run(self) -> list[tf.Tensor]:
        for op in self.body.ops:
            self.copy(op)
        return [self.value(output) for output in self.body.outputs]

    def value(self, old: tf.Tensor) -> tf.Tensor:
        return self.values[old.ref()]

    def set(self, op: tf.Operation, *results: tf.Tensor) -> None:
        for old, new in zip(op.outputs, results, strict=True):
            new.set_shape(old.shape)
            self.values[old.ref()] = new

    def after_checks_of(self, op: tf.Operation) -> Any:
        return tf.control_dependencies(
            [self._copies[c] for c in op.control_inputs if c in self._copies]
        )

    def copy(self, op: tf.Operation) -> None:
        inputs = [self.value(tensor) for tensor in op.inputs]
        with self.after_checks_of(op):
            self._copies[op] = graphs.copy_op(op, inputs)
        self.set(op, *self._copies[op].outputs)


def _copy(
    op: tf.Operation, values: Mapping[Any, tf.Tensor], copies: Mapping[tf.Operation, tf.Operation]
) -> tf.Operation:
    with tf.control_dependencies([copies[c] for c in op.control_inputs if c in copies]):
        copy = graphs.copy_op(op, [values[tensor.ref()] for tensor in op.inputs])
    for old, new in zip(op.outputs, copy.outputs, strict=True):
        new.set_shape(old.shape)
    return copy


def is_costly(op_type: str) -> bool:
    return _COSTLY_OP.fullmatch(op_type) is not None


def is_heavy(op_type: str) -> bool:
    return _HEAVY_OP.fullmatch(op_type) is not None


def needs(op: tf.Operation) -> list[tf.Operation]:
    return [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def ancestors(ops: Iterable[tf.Operation]) -> set[tf.Operation]:
    """`ops` and all that must run before them."""
    found = set(ops)
    pending = list(found)
    while pending:
        for op in needs(pending.pop()):
            if op not in found:
                found.add(op)
                pending.append(op)
    return found


def before_identities(tensor: tf.Tensor) -> tf.Tensor:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def batch_specs(
    specs: Iterable[tf.TensorSpec], rows: int | None = None
) -> tuple[tf.TensorSpec, ...]:
    return tuple(tf.TensorSpec([rows, *spec.shape], spec.dtype) for spec in specs)


def specs_of(tensors: Iterable[tf.Tensor]) -> tuple[tf.TensorSpec, ...]:
    return tuple(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors)


def static_bytes(specs: Iterable[tf.TensorSpec]) -> int | None:
    """The size of an element, if its type alone decides it."""
    total = 0
    for spec in specs:
        if spec.dtype in (tf.string, tf.variant) or not spec.shape.is_fully_defined():
            return None
        total += spec.shape.num_elements() * spec.dtype.size
    return total
