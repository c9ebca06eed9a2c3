"""Builds the stage that has tf.data service workers run some other stages.

A dispatcher hands out its source in the source's own order, and a shuffle behind it would pull
the whole list to the first worker. So the list is shuffled here, and each epoch of it becomes a
job of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from tfpipe._tf import datasets, graphs, service
from tfpipe.pipeline.body import Body, batch_specs
from tfpipe.pipeline.stages import Interleave, Map, Method, Stage

_NUMBER = tf.TensorSpec([], tf.int64)


def numbered(stage: Stage) -> Stage:
    """`stage`, for elements that begin with their position in the list."""
    if not isinstance(stage, Map):
        return stage
    body = stage.body
    passing = Body.trace(
        lambda flat: [flat[0], *body.inline(flat[1:])],
        [_NUMBER, *body.input_specs],
        (_NUMBER, *body.output_specs),
    )
    return replace(stage, body=passing)


def client(
    work: Sequence[Stage],
    specs: Sequence[tf.TensorSpec],
    results: Sequence[tf.TensorSpec],
    *,
    address: str,
    list_length: int,
    is_numbered: bool,
) -> list[Stage]:
    """The stages that turn elements of `specs` into what `work` makes, which ends in a batch."""

    def job(*columns: tf.Tensor) -> tf.Tensor:
        count = tf.shape(columns[0], tf.int64)[0]
        dataset = tf.data.Dataset.from_tensor_slices((*[tf.range(count)] * is_numbered, *columns))
        for stage in work:
            dataset = stage.apply(dataset)
        if not is_numbered:
            return datasets.variant(service.served(dataset, address).unbatch())
        # A lost worker's examples never arrive, and its job never ends. So the workers go round
        # the list until every example has come, which as a rule is at the end of the first round.
        chunks = service.served(dataset.repeat(), address)
        new = chunks.scan(tf.zeros([count], tf.bool), graphs.not_autographed(_without_repeats))
        return datasets.variant(new.unbatch().take(count))

    # In a function of its own, where tf.distribute does not take its reader for the one to shard.
    lists = batch_specs(specs) if specs[0].shape.rank is not None else specs
    hidden = graphs.trace(job, lists)
    jobs = Body.trace(lambda flat: [hidden(*flat)], lists, tf.data.DatasetSpec(tuple(results)))
    return [Method("batch", {"batch_size": list_length}), Interleave(jobs)]


def _without_repeats(seen: tf.Tensor, chunk: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, object]:
    numbers, *columns = chunk
    is_new = ~tf.gather(seen, numbers)
    rows = tf.where(is_new)[:, 0]
    new = tf.cond(
        tf.reduce_all(is_new),
        lambda: columns,
        lambda: [tf.gather(column, rows) for column in columns],
    )
    return tf.tensor_scatter_nd_update(seen, numbers[:, None], tf.ones_like(is_new)), tuple(new)


def shard_here(reader: Interleave) -> Interleave:
    """Passes file names on. tf.distribute finds the reader in it, and shards them ahead of it."""

    def passing(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        same = datasets.variant(tf.data.Dataset.from_tensors(tuple(flat)))
        return [tf.gather(tf.stack([same, *reader.body.inline(flat)]), 0)]

    specs = reader.body.input_specs
    return Interleave(Body.trace(passing, specs, tf.data.DatasetSpec(specs)))
