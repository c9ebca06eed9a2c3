"""The queues that begin a pipeline: they enqueue one list again and again."""

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.queues.fills import Fill
from tfpipe.queues.outside import SameGraph


def listed(fill: Fill, epochs: int, outside: SameGraph) -> tf.data.Dataset | None:
    """The producer in the form that `optimize` can count and cache, unless it has a seed."""
    region = fill.region
    if region.draws or not fill.is_many or fill.conditions or fill.checks:
        return None
    if len(fill.parts) != len(fill.values):
        return None
    lists = [_before_counting(value, region.counters) for value in fill.values]
    first = lists[0].op
    is_shuffled = len(lists) == 1 and first.type == "RandomShuffle" and not first.control_inputs
    if is_shuffled and not first.get_attr("seed") and not first.get_attr("seed2"):
        lists = [first.inputs[0]]
    if any(tensor.op in region.varying for tensor in lists):
        return None
    values = tuple(outside.tensor(tensor) for tensor in lists)
    dataset = tf.data.Dataset.from_tensor_slices(values)
    if is_shuffled:
        length = values[0].shape[:1].num_elements() or tf.shape(values[0], tf.int64)[0]
        dataset = shuffled(dataset, length, (0, 0))
    return dataset.repeat(epochs)


def shuffled(dataset: tf.data.Dataset, size: object, seeds: tuple[int, int]) -> tf.data.Dataset:
    """Seeded as the queue was, whatever the global seed is now."""
    if any(seeds):
        return dataset.shuffle(size, seed=(seeds[0] * 1_000_003 + seeds[1]) % 2**31)
    with datasets.without_global_seed():
        return dataset.shuffle(size)


def _before_counting(tensor: tf.Tensor, counters: list[tf.Operation]) -> tf.Tensor:
    while tensor.op.type == "Identity" and set(tensor.op.control_inputs) <= set(counters):
        tensor = tensor.op.inputs[0]
    return tensor
