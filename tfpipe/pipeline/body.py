"""The traced function of a map, filter or interleave, and how to replay its ops elsewhere."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tensorflow as tf

from tfpipe._tf import datasets, graphs, starting
from tfpipe.pipeline import as_written, effects
from tfpipe.pipeline.effects import Effects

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
    is_rewritten: bool = False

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
        spec = specs_of(traced.outputs) if output_spec is None else output_spec
        return cls(traced, spec, is_rewritten=True)

    @cached_property
    def runnable(self) -> Any:
        """The function, in the form that an iterator starts soonest."""
        others = (op for op in self.ops if op.type != "PyFunc")  # a variable may be on a GPU
        is_plain = self.is_rewritten and not effects.of_ops(others).has_state
        if is_plain and as_written.may_run(self.function.graph):
            return starting.unoptimized(self.function)
        return self.function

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
    def effects(self) -> Effects:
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
            if found.issuperset(needs(op)) and not effects.of_ops([op]) & ~Effects.VARIES:
                found.add(op)
        return found

    @cached_property
    def proven_shapes(self) -> dict[Any, dict[Any, tf.TensorShape]]:
        """The answers of `shapes.within`."""
        return {}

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
        copier, chosen = Copier(self, None), set(ops)
        copier.values.update((old.ref(), new) for old, new in known)
        read = [need for op in chosen for need in needs(op)] + [t.op for t in wanted]
        chosen |= ancestors(op for op in read if op in self.constants)
        for op in filter(chosen.__contains__, self.ops):
            copier.copy(op)
        # A check that only a later op waited for must still run here.
        with copier.after_checks_of(*(op for op in self.ops if op not in chosen)):
            return [tf.identity(copier.value(tensor)) for tensor in wanted]

    def rewritten(self, copier: Callable[["Body", list[tf.Tensor]], "Copier"]) -> "Body":
        """The same function of the same elements, as `copier` writes it."""
        return Body.trace(lambda flat: copier(self, flat).run(), self.input_specs, self.output_spec)


class Copier:
    """Copies a body's ops into the function being traced. A subclass replaces some of them."""

    def __init__(self, body: Body, inputs: Sequence[tf.Tensor] | None) -> None:
        self.body = body
        self.values = {inner.ref(): outer for outer, inner in body.function.graph.captures}
        if inputs is not None:
            self.values.update(zip((old.ref() for old in body.inputs), inputs, strict=True))
        self._copies: dict[tf.Operation, tf.Operation] = {}

    def run(self) -> list[tf.Tensor]:
        for op in self.body.ops:
            self.copy(op)
        return [self.value(output) for output in self.body.outputs]

    def inside(self, graph: Any, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Copies the ops of a graph that the body calls, in the place of the call."""
        self.values.update(zip((old.ref() for old in graph.inputs), inputs, strict=True))
        for op in graph.get_operations():
            if op.type != "Placeholder":
                self.copy(op)
        return list(map(self.value, graph.outputs))

    def value(self, old: tf.Tensor) -> tf.Tensor:
        return self.values[old.ref()]

    def bind(self, old: tf.Tensor, new: tf.Tensor) -> None:
        new.set_shape(old.shape)
        self.values[old.ref()] = new

    def set(self, op: tf.Operation, *results: tf.Tensor) -> None:
        for old, new in zip(op.outputs, results, strict=True):
            self.bind(old, new)

    def after_checks_of(self, *ops: tf.Operation) -> Any:
        return self.after(*(check for op in ops for check in op.control_inputs))

    def after(self, *ops: tf.Operation) -> Any:
        return tf.control_dependencies([self._copies[op] for op in ops if op in self._copies])

    def copy(self, op: tf.Operation) -> None:
        inputs = [self.value(tensor) for tensor in op.inputs]
        with self.after_checks_of(op):
            self._copies[op] = graphs.copy_op(op, inputs)
        self.set(op, *self._copies[op].outputs)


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
