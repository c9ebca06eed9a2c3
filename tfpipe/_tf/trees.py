"""Stock stages that passes do not look into, rebuilt on other inputs.

A copy of a `cache` does not hold what the original has stored. `snapshot` is absent on purpose.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, directed_interleave_op
from tensorflow.python.data.util import nest, structure

from tfpipe._tf import datasets

_Inputs = Sequence[tf.data.Dataset]


def _from_op(old: Any, op: Any, upstream: tf.data.Dataset, **arguments: Any) -> tf.data.Dataset:
    return datasets.RebuiltDataset(op, upstream, old.element_spec, old, **arguments)


def _sample(old: Any, new: _Inputs) -> tf.data.Dataset:
    return directed_interleave_op._DirectedInterleaveDataset(
        old._selector_input, new, old._stop_on_empty_dataset
    )


def _ignore_errors(old: Any, new: _Inputs) -> tf.data.Dataset:
    return new[0].ignore_errors(log_warning=datasets.op_of(old).attr["log_warning"].b)


def _take_while(old: Any, new: _Inputs) -> tf.data.Dataset:
    test = old._predicate.function
    op = tf.raw_ops.TakeWhileDataset
    return _from_op(old, op, new[0], other_arguments=test.captured_inputs, predicate=test)


def _scan(old: Any, new: _Inputs) -> tf.data.Dataset:
    return _from_op(
        old,
        tf.raw_ops.ScanDataset,
        new[0],
        initial_state=structure.to_tensor_list(old._state_structure, old._initial_state),
        other_arguments=old._scan_func.function.captured_inputs,
        f=old._scan_func.function,
        preserve_cardinality=True,
    )


def _group_by_window(old: Any, new: _Inputs) -> tf.data.Dataset:
    arguments = {}
    for name in ("key_func", "reduce_func", "window_size_func"):
        arguments[name] = getattr(old, f"_{name}").function
        arguments[f"{name}_other_arguments"] = arguments[name].captured_inputs
    return _from_op(old, tf.raw_ops.GroupByWindowDataset, new[0], **arguments)


def _rebatch(old: Any, new: _Inputs) -> tf.data.Dataset:
    sizes = {"batch_sizes": old._batch_sizes, "drop_remainder": old._drop_remainder}
    return _from_op(old, tf.raw_ops.RebatchDatasetV2, new[0], **sizes)


def _restructure(old: Any, new: _Inputs) -> tf.data.Dataset:
    return dataset_ops._RestructuredDataset(new[0], old.element_spec)


_BUILDERS: dict[str, Callable[[Any, _Inputs], tf.data.Dataset]] = {
    "_ZipDataset": lambda old, new: tf.data.Dataset.zip(nest.pack_sequence_as(old._datasets, new)),
    "_ConcatenateDataset": lambda old, new: new[0].concatenate(new[1]),
    "_DirectedInterleaveDataset": _sample,
    "_IgnoreErrorsDataset": _ignore_errors,
    "_TakeWhileDataset": _take_while,
    "_ScanDataset": _scan,
    "_GroupByWindowDataset": _group_by_window,
    "_RebatchDataset": _rebatch,
    "_RestructuredDataset": _restructure,
    "CacheDataset": lambda old, new: new[0].cache(old._filename),
    "_UniqueDataset": lambda old, new: new[0].unique(),
    "_WindowDataset": lambda old, new: new[0].window(
        old._size, old._shift, old._stride, old._drop_remainder
    ),
    "_AssertCardinalityDataset": lambda old, new: new[0].apply(
        tf.data.experimental.assert_cardinality(old._expected_cardinality)
    ),
}


def branches(dataset: Any) -> list[tf.data.Dataset]:
    """The inputs that `with_branches` can replace. None if it cannot rebuild this stage."""
    match datasets.class_name(dataset):
        case "_DirectedInterleaveDataset":
            return list(dataset._data_inputs)
        case name:
            return datasets.inputs(dataset) if name in _BUILDERS else []


def with_branches(dataset: tf.data.Dataset, new: _Inputs) -> tf.data.Dataset:
    return _BUILDERS[datasets.class_name(dataset)](dataset, new)


def shared(dataset: tf.data.Dataset) -> list[tf.data.Dataset]:
    """The stages that feed two of its inputs."""
    under = [s for branch in datasets.inputs(dataset) for s in datasets.everything_under(branch)]
    counts = Counter(map(id, under))
    return [stage for stage in under if counts[id(stage)] > 1]


def may_stop_early(dataset: tf.data.Dataset) -> bool:
    """Whether it may end before one of its inputs has."""
    stoppers = ("_TakeWhileDataset", "_DirectedInterleaveDataset")
    if datasets.class_name(dataset) == "_ZipDataset":  # enumerate() is a zip with an endless count
        ending = [
            each for each in datasets.inputs(dataset) if not datasets.is_counter_of_enumerate(each)
        ]
        return len(ending) > 1
    return datasets.class_name(dataset) in stoppers


def skips_errors(dataset: tf.data.Dataset) -> bool:
    return datasets.class_name(dataset) == "_IgnoreErrorsDataset"
