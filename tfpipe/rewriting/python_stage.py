"""Cuts a call of Python out of a map, and makes many such calls in one crossing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import graphs, python_calls
from tfpipe.loaders.calls import Call, Failure
from tfpipe.loaders.stand_ins import OnTensors
from tfpipe.pipeline import boxes, effects, surgery
from tfpipe.pipeline.body import Body, ancestors, needs, specs_of
from tfpipe.pipeline.stages import Inline, Map, Method, Pipeline, Placement, Stage, Unbatch

_BOX, _TEXT = tf.TensorSpec([], tf.variant), tf.TensorSpec([], tf.string)
_BOXES = tf.TensorSpec([None], tf.variant)
_COPIES_NOTHING = {"Identity", "Const", "NoOp", "EnsureShape", "Reshape"}

Run = Callable[[Sequence[Call], bytes], list[Any]]


def is_python(node: Any) -> bool:
    return node.op in python_calls.OP_TYPES


def has_python(stage: Stage) -> bool:
    return type(stage) is Map and any(map(is_python, stage.body.nodes))


def is_all_that_varies(pipeline: Pipeline) -> bool:
    """Whether it would be pure without the Python in its maps."""
    others = (s for s in pipeline.stages if not has_python(s))
    ops = (op for s in pipeline.stages if isinstance(s, Map) and has_python(s) for op in s.body.ops)
    impure = (op for op in ops if not effects.of_ops([op]).is_pure)
    nodes = (node for op in impure for node in graphs.nodes_run_by(op) if not is_python(node))
    return pipeline.before(0).then(*others).effects.is_pure and not any(map(effects.of_node, nodes))


def function_of(op: tf.Operation) -> Callable[..., Any] | None:
    """It takes arrays."""
    function = python_calls.function_of(op)
    types = [tensor.dtype.name for tensor in op.outputs]
    return OnTensors(function, types) if function and op.type == "EagerPyFunc" else function


def around_the_call(stage: Map) -> tuple[Map, Map, Map] | None:
    """What leads to its first call of Python, that call, and the rest.

    The second takes the call's arguments and then what passes by, and gives its results and that.
    """
    body = stage.body
    if not any(op.type in python_calls.OP_TYPES for op in body.ops):
        body = body.rewritten(surgery.Inliner)
    call = next((op for op in body.ops if op.type in python_calls.OP_TYPES), None)
    if call is None or not call.outputs or function_of(call) is None:
        return None
    early = ancestors(needs(call)) | {tensor.op for tensor in body.inputs}
    late = [op for op in body.ops if op not in early and op is not call]
    read = [*(tensor for op in late for tensor in op.inputs), *body.outputs]
    passing = surgery.unique([t for t in read if t.op in early and t.op not in body.constants])
    passing = passing or body.inputs[: not call.inputs]  # an element needs some tensor
    given, made = [*call.inputs, *passing], [*call.outputs, *passing]
    inner = (t for t in passing if t.op.type != "Placeholder")
    if any(t.dtype in (tf.variant, tf.resource) for t in (*call.inputs, *inner)):
        return None

    def calling(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        results = graphs.copy_op(call, flat[: len(call.inputs)]).outputs
        for new, old in zip(results, call.outputs, strict=True):
            new.set_shape(old.shape)
        return [*results, *flat[len(call.inputs) :]]

    before = Body.trace(
        lambda flat: body.replay(early, zip(body.inputs, flat, strict=True), given),
        body.input_specs,
    )
    after = Body.trace(
        lambda flat: body.replay(late, zip(made, flat, strict=True), body.outputs),
        specs_of(made),
        body.output_spec,
    )

    def placed(part: Body) -> Map:
        is_light = all(op.type in _COPIES_NOTHING for op in part.ops)
        return Inline(part) if is_light else replace(stage, body=part)

    return placed(before), replace(stage, body=Body.trace(calling, specs_of(given))), placed(after)


def call_in(stage: Map) -> tf.Operation:
    return next(op for op in stage.body.ops if op.type in python_calls.OP_TYPES)


def in_chunks(
    stage: Map,
    name: str,
    size: int,
    run: Run,
    begin_epoch: Callable[[], bytes],
    placement: Placement,
) -> list[Stage]:
    """Stages that do what the middle one of `around_the_call` does, `size` calls at a time.

    A Failure among the results of `run` is raised only when its example is reached.
    """
    call, specs = call_in(stage), stage.body.input_specs
    arity, result_specs = len(call.inputs), specs_of(call.outputs)
    results_of = python_calls.results_of(call)
    nothing = [np.zeros(0, spec.dtype.as_numpy_dtype) for spec in result_specs]

    def in_python(of_epoch: bytes, first: int, count: int, *flat: Any) -> list[Any]:
        calls = [(int(first) + n, flat[n * arity : (n + 1) * arity]) for n in range(count)]
        errors, made = [b""] * count, list[Any]()
        for place, result in enumerate(run(calls, bytes.fromhex(of_epoch.decode()))):
            try:
                made += nothing if isinstance(result, Failure) else results_of(result)
            except (TypeError, ValueError) as error:
                made, result = made + nothing, Failure.of(error.with_traceback(None))
            if isinstance(result, Failure):
                errors[place] = result.text(f"Example {calls[place][0]} of {name}").encode(
                    errors="replace"
                )
        return [np.array(errors, object), *made, *nothing * (size - count)]

    def calling(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        of_epoch, first, given = flat
        count = tf.size(given)
        filled = tf.raw_ops.GatherV2(
            params=given, indices=tf.minimum(tf.range(size), count - 1), axis=0
        )
        arguments = (
            t for box in tf.unstack(filled, size) for t in boxes.unboxed(box, specs)[:arity]
        )
        types = [tf.string, *[spec.dtype for spec in result_specs] * size]
        errors, *made = tf.numpy_function(in_python, [of_epoch, first, count, *arguments], types)
        return [given, boxes.first_of(made, len(result_specs), count), tf.reshape(errors, [count])]

    def opened(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        given, made, error = flat
        check = tf.raw_ops.Assert(condition=tf.equal(error, ""), data=[error], summarize=1)
        with tf.control_dependencies([check]):
            return [*boxes.unboxed(made, result_specs), *boxes.unboxed(given, specs)[arity:]]

    return [
        Inline(Body.trace(lambda flat: [boxes.boxed(flat)], specs, _BOX)),
        Method("batch", {"batch_size": size, "drop_remainder": False}),
        _numbering(begin_epoch),
        Map(Body.trace(calling, [_TEXT, tf.TensorSpec([], tf.int64), _BOXES]), placement),
        Unbatch(),
        Inline(Body.trace(opened, [_BOX, _BOX, _TEXT], stage.body.output_spec)),
    ]


def _numbering(begin_epoch: Callable[[], bytes]) -> Stage:
    """Gives each chunk its epoch's seeds and its first example's place. They are checkpointed."""

    def begun() -> tf.Tensor:
        return tf.reshape(
            tf.numpy_function(lambda: begin_epoch().hex().encode(), [], tf.string), []
        )

    @graphs.not_autographed
    def step(state: tuple[tf.Tensor, tf.Tensor], given: tf.Tensor) -> tuple[Any, Any]:
        of_epoch, first = tf.cond(tf.equal(state[1], 0), begun, lambda: state[0]), state[1]
        return (of_epoch, first + tf.size(given, tf.int64)), (of_epoch, first, given)

    return Method("scan", {"initial_state": ("", np.int64(0)), "scan_func": step})
