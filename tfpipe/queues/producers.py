"""The queues that begin a pipeline: they enqueue one list again and again."""

import tensorflow as tf

from tfpipe._tf import datasets, rewiring
from tfpipe.queues.fills import Fill
from tfpipe.queues.outside import SameGraph


def listed(fill: Fill, epochs: int, outside: SameGraph) -> tf.data.Dataset | None:
    """The producer in a form that `optimize` can count and cache, unless its order is chosen."""
    region = fill.region
    if region.draws or not fill.is_many or fill.conditions or fill.checks:
        return None
    if len(fill.parts) != len(fill.values):
        return None
    lists = [_before_counting(value, region.counters) for value in fill.values]
    first = lists[0].op
    is_shuffled = len(lists) == 1 and first.type == "RandomShuffle" and not first.control_inputs
    if is_shuffled and _order_is_free(first):
        lists = [first.inputs[0]]
    if any(tensor.op in region.varying for tensor in lists):
        return None
    values = tuple(outside.tensor(tensor) for tensor in lists)
    dataset = tf.data.Dataset.from_tensor_slices(values)
    if is_shuffled:
        length = values[0].shape[:1].num_elements() or tf.shape(values[0], tf.int64)[0]
        dataset = shuffled(dataset, length, seeds_of(first))
    return dataset.repeat(epochs)


def shuffled(dataset: tf.data.Dataset, size: object, seeds: tuple[int, int]) -> tf.data.Dataset:
    """Seeded as the queue was, whatever the global seed is now."""
    if any(seeds):
        return dataset.shuffle(size, seed=(seeds[0] * 1_000_003 + seeds[1]) % 2**31)
    with datasets.without_global_seed():
        return dataset.shuffle(size)


def seeds_of(op: tf.Operation) -> tuple[int, int]:
    return op.get_attr("seed"), op.get_attr("seed2")


def partner(shuffle: tf.Operation) -> tf.Operation | None:
    """Another op that may shuffle in step with this one."""
    length = shuffle.outputs[0].shape[:1]
    alike = (op for op in _seeded_like(shuffle) if op.type == shuffle.type)
    return next((op for op in alike if length.is_compatible_with(op.outputs[0].shape[:1])), None)


def _seeded_like(op: tf.Operation) -> list[tf.Operation]:
    others = (each for each in op.graph.get_operations() if each.type != "Const" and each is not op)
    return [o for o in others if "seed2" in o.node_def.attr and seeds_of(o) == seeds_of(op)]


def _order_is_free(shuffle: tf.Operation) -> bool:
    """A seed that the script chose may pair two producers. One from the graph seed cannot."""
    if not any(seeds := seeds_of(shuffle)):
        return True
    # TensorFlow turns a pair of zeros into the largest seed.
    number = 0 if seeds == (0, 2**31 - 1) else seeds[1]
    return number in rewiring.automatic_seeds(shuffle.graph) and not _seeded_like(shuffle)


def _before_counting(tensor: tf.Tensor, counters: list[tf.Operation]) -> tf.Tensor:
    while tensor.op.type == "Identity" and set(tensor.op.control_inputs) <= set(counters):
        tensor = tensor.op.inputs[0]
    return tensor
