"""Applies a map body to a whole batch."""

from collections.abc import Sequence

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline.body import Body, before_identities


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
