"""tfpipe.from_queues: a legacy input function, as an ordinary dataset."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import tensorflow as tf

from tfpipe._tf import datasets, graphs, rewiring
from tfpipe.queues import nests, notes, sharing
from tfpipe.queues.maps import Branch
from tfpipe.queues.outside import PrivateSession
from tfpipe.queues.refusal import Refusal
from tfpipe.queues.region import Region
from tfpipe.queues.streams import Builder


@graphs.not_autographed
def from_queues(build: Callable[[], Any]) -> tf.data.Dataset:
    """Returns a dataset of what a TensorFlow 1 input function returns. No queue is run.

    Each element is what one `session.run` of the result would give, with lists as tuples. As
    the queues did, the dataset repeats for ever unless a producer has `num_epochs`.

    Args:
        build: Takes no arguments, builds a queue pipeline with `tf.compat.v1`, and returns a
            nest of its tensors. It is called once, in a graph of its own.

    Raises:
        TypeError: `build` cannot be called.
        ValueError: The data could not be kept the same. The message gives the reason and place.
    """
    if not callable(build):
        raise TypeError(
            f"tfpipe.from_queues takes a function that builds queues, not {type(build).__name__}"
        )
    graph = tf.Graph()
    notes.of(graph).is_private = True
    with (
        graph.as_default(),
        rewiring.v1_behavior(),
        graphs.without_deprecation_warnings(),
    ):
        result = build()
    region = Region(nests.tensors_in(result))
    if not region.draws:
        raise ValueError("tfpipe.from_queues: the function returned no tensor that a queue feeds.")

    def finish(values: list[tf.Tensor]) -> Any:
        rest = iter(values)
        return nests.replaced(result, lambda _: next(rest), lists=tuple)

    with closing(PrivateSession(graph)) as outside, tf.device("/device:CPU:0"):
        builder = Builder(outside)
        try:
            dataset = builder.mapped([Branch(region, finish)])
            sharing.require_no_rivals(builder.draws, builder.runners, graph)
        except Refusal as refusal:
            raise ValueError(f"tfpipe.from_queues: {refusal}") from None
        if builder.has_state:  # optimize never runs state early, but the queues did
            dataset = dataset.prefetch(2)
    return datasets.owning(dataset, outside.owned)
