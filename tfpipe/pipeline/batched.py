"""Applies the parts of a map body to a whole batch."""

import sys
from collections.abc import Sequence

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline.body import Body, before_identities
from tfpipe.pipeline.surgery import Arithmetic

_FUSE_FROM_NUMBERS = 4096  # per example; below this XLA's call costs more than it saves


def loop(body: Body, batch: Sequence[tf.Tensor], threads: int) -> list[tf.Tensor]:
    """Runs `body` on each example of `batch`."""
    if all(op.type == "Identity" for op in body.ops):
        position = {tensor.op: index for index, tensor in enumerate(body.inputs)}
        return [batch[position[before_identities(output).op]] for output in body.outputs]
    results = tf.map_fn(
        graphs.not_autographed(lambda example: tuple(body.inline(example))),
        tuple(batch),
        fn_output_signature=tuple(body.output_specs),
        parallel_iterations=threads,
    )
    return list(results)


def arithmetic(steps: Arithmetic, batch: Sequence[tf.Tensor], may_fuse: bool) -> list[tf.Tensor]:
    return [
        _fused(steps, index, tensor)
        if may_fuse and _gains_from_xla(steps.chains[index], tensor)
        else steps.apply_to(index, tensor)
        for index, tensor in enumerate(batch)
    ]


def has_xla() -> bool:
    return sys.platform == "linux" and bool(tf.test.is_built_with_xla())


def _gains_from_xla(chain: Sequence[tf.Operation], batch: tf.Tensor) -> bool:
    """True for pixels that become floats: XLA widens and scales them in one pass over memory."""
    if not has_xla():
        return False
    example = batch.shape[1:]
    if not example.is_fully_defined():  # XLA would compile again for every shape
        return False
    steps = [op for op in chain if op.type != "Identity"]
    return (
        example.num_elements() >= _FUSE_FROM_NUMBERS
        and batch.dtype == tf.uint8
        and bool(steps)
        and all(op.outputs[0].dtype == tf.float32 for op in steps)
        and not any(op.type in ("Maximum", "Minimum") for op in steps)  # they differ on NaN
    )


def _fused(steps: Arithmetic, index: int, batch: tf.Tensor) -> tf.Tensor:
    compiled = tf.function(
        lambda tensor: steps.apply_to(index, tensor), autograph=False, jit_compile=True
    ).get_concrete_function(tf.TensorSpec(batch.shape, batch.dtype))
    return compiled(batch)
