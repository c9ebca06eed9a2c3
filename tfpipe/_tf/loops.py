"""Steps into the calls that a training loop makes, and swaps its iterators.

The hooks cannot be undone, so they are only for a child process.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.client.session import BaseSession
from tensorflow.python.data.ops import dataset_ops, iterator_ops
from tensorflow.python.distribute import input_lib
from tensorflow.python.eager import backprop
from tensorflow.python.eager.polymorphic_function import polymorphic_function
from tensorflow.python.ops import gradients_util

from tfpipe._tf import datasets, graphs, on_device, python_calls
from tfpipe._tf.patching import Around
from tfpipe._tf.patching import around as around

Iterator = iterator_ops.OwnedIterator
DistributedIterator = input_lib.DistributedIterator


def around_next(handler: Around) -> None:
    around(Iterator, "_next_internal", handler)
    around(DistributedIterator, "get_next", handler)
    around(input_lib.DistributedDataset, "__iter__", _note_dataset)


def _note_dataset(real: Any, distributed: Any) -> Any:
    iterator = real(distributed)
    iterator._tfpipe_dataset = distributed._original_dataset
    return iterator


def around_optional_next(handler: Around) -> None:
    around(Iterator, "get_next_as_optional", handler)
    around(DistributedIterator, "get_next_as_optional", handler)


def around_functions(handler: Around) -> None:
    around(polymorphic_function.Function, "__call__", handler)


def around_gradients(handler: Around) -> None:
    around(backprop.GradientTape, "gradient", handler)
    around(gradients_util, "_GradientsHelper", handler)


def around_tapes(handler: Around) -> None:
    around(backprop.GradientTape, "__enter__", handler)


def around_session_runs(handler: Around) -> None:
    around(BaseSession, "run", handler)


def around_session_callables(handler: Around) -> None:
    around(BaseSession, "make_callable", handler)


def before_graph_iterators(
    change: Callable[[tf.data.Dataset], tf.data.Dataset], made: Callable[[Any, Any], None]
) -> None:
    """A graph's iterator gets `change(dataset)`. `made` is told its resource and that dataset."""

    def make(real: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        dataset = change(dataset)
        is_old = isinstance(dataset, dataset_ops.DatasetV1)
        iterator = real(
            dataset if is_old else dataset_ops.DatasetV1Adapter(dataset), *args, **kwargs
        )
        made(iterator._iterator_resource, dataset)
        return iterator

    def initialize(real: Any, iterator: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        made(iterator._iterator_resource, dataset := change(dataset))
        return real(iterator, dataset, *args, **kwargs)

    def make_on_device(real: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        return real(change(dataset), *args, **kwargs)  # before the stages that copy are added

    around(on_device._OnDevice, "_make_initializable_iterator", make_on_device)
    around(dataset_ops.DatasetV1, "_make_one_shot_iterator", make)
    around(dataset_ops.DatasetV1, "_make_initializable_iterator", make)
    around(iterator_ops.Iterator, "make_initializer", initialize)


def dataset_of(iterator: Any) -> tf.data.Dataset | None:
    if isinstance(iterator, DistributedIterator):
        return getattr(iterator, "_tfpipe_dataset", None)  # its own are each replica's share
    dataset = getattr(iterator, "_dataset", None)
    return None if dataset is None else before_the_copy(dataset)


def before_the_copy(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The pipeline on the host, without the stages that take its batches to a device."""
    stage = datasets.unwrap(dataset)
    while datasets.class_name(stage) in ("_PrefetchDataset", "_OptionsDataset"):
        stage = datasets.unwrap(stage._input_dataset)
    is_copy = datasets.class_name(stage) == "_CopyToDeviceDataset"
    return stage._input_dataset if is_copy else dataset


def untraced(function: Any) -> Any:
    """The same tf.function, to be traced anew."""
    return function._clone(function.python_function)


def _gpu_of(iterator: Any) -> str | None:
    device = iterator._iterator_resource.device
    return None if tf.DeviceSpec.from_string(device).device_type == "CPU" else str(device)


def prefetches_to_gpu(iterator: Any) -> bool:
    if isinstance(iterator, DistributedIterator):
        return any("GPU" in device for device in iterator._strategy.extended.worker_devices)
    return _gpu_of(iterator) is not None


def is_made_eagerly(iterator: Any) -> bool:
    return isinstance(iterator, Iterator) and not tf.is_symbolic_tensor(iterator._iterator_resource)


def has_cache(dataset: tf.data.Dataset) -> bool:
    stages = datasets.everything_under(dataset)
    return is_optimized(dataset) or any(map(datasets.is_cache, stages))


def has_generator(dataset: tf.data.Dataset) -> bool:
    functions = (
        f for stage in datasets.everything_under(dataset) for f in datasets.functions(stage)
    )
    return any(op.type == "GeneratorDataset" for f in functions for op in f.graph.get_operations())


def has_python_map(dataset: tf.data.Dataset) -> bool:
    maps = (s for s in datasets.everything_under(dataset) if "Flat" not in datasets.class_name(s))
    ops = (op for s in maps for f in datasets.functions(s) for op in f.graph.get_operations())
    return any(n.op in python_calls.OP_TYPES for op in ops for n in graphs.nodes_run_by(op))


def is_optimized(dataset: tf.data.Dataset) -> bool:
    pending = [dataset]
    for stage in pending:
        if isinstance(getattr(stage, "_tfpipe_owned", None), tuple):
            return True
        pending += (
            [stage._dataset]
            if isinstance(stage, dataset_ops.DatasetV1Adapter)
            else datasets.inputs(stage)
        )
    return False


def _beside(dataset: tf.data.Dataset, iterator: Any) -> tf.data.Dataset:
    """`dataset`, delivered to the device that `iterator` is on."""
    gpu = _gpu_of(iterator)
    return (
        on_device.prefetching(dataset, gpu) if gpu and on_device.can_prefetch(dataset) else dataset
    )


def iterator_like(iterator: Any, dataset: tf.data.Dataset) -> Any:
    """An iterator of `dataset` that a function takes for `iterator`, with no new trace."""
    if isinstance(iterator, DistributedIterator):
        return iter(iterator._strategy.experimental_distribute_dataset(dataset))
    fresh = iter(_beside(dataset, iterator))
    twin = Iterator(components=(fresh._iterator_resource,), element_spec=iterator.element_spec)
    twin._dataset, twin._owner = dataset, fresh
    return twin


def as_one_batch(iterator: Any, element: Any) -> Any:
    """Joins the parts that a distributed iterator hands to its replicas."""
    if not isinstance(iterator, DistributedIterator):
        return element
    parts = iterator._strategy.experimental_local_results(element)
    return tf.nest.map_structure(lambda *tensors: tf.concat(tensors, 0), *parts)


def point_at(iterator: Any, other: Any) -> None:
    """Restarts `iterator` on the dataset of `other`, for a function that has captured it."""
    variant = datasets.variant(other._owner._dataset)
    tf.raw_ops.MakeIterator(dataset=variant, iterator=iterator._iterator_resource)


def batch_size(dataset: tf.data.Dataset) -> int | None:
    """From the static shape, or else from the last stage that batches."""
    shape = getattr(tf.nest.flatten(dataset.element_spec)[0], "shape", None)
    if shape is not None and shape.rank and shape.as_list()[0]:
        return int(shape.as_list()[0])
    stages = datasets.everything_under(dataset)
    sizes = (tf.get_static_value(s._batch_size) for s in stages if hasattr(s, "_batch_size"))
    return next((int(size) for size in sizes if size is not None), None)
