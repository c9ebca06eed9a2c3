"""What TensorFlow's stock sources were made from."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe._tf.datasets import class_name


class Window(NamedTuple):
    size: int
    shift: int
    stride: int
    drops_remainder: int


def _known(*tensors: tf.Tensor) -> list[int] | None:
    values = list(map(tf.get_static_value, tensors))
    return None if any(value is None for value in values) else list(map(int, values))


def slices_of(source: Any) -> list[tf.Tensor] | None:
    return list(source._tensors) if class_name(source) == "_TensorSliceDataset" else None


def tensors_of(source: Any) -> list[tf.Tensor] | None:
    return list(source._tensors) if class_name(source) == "_TensorDataset" else None


def range_of(source: Any) -> range | None:
    if class_name(source) != "_RangeDataset" or not source.element_spec.dtype.is_integer:
        return None
    bounds = _known(source._start, source._stop, source._step)
    return range(*bounds) if bounds and bounds[2] and max(map(abs, bounds)) < 2**62 else None


def counter_of(source: Any) -> range | None:
    """Of `Dataset.counter`, which is a scan of an endless stream that adds a step to its state."""
    if class_name(source) != "_ScanDataset" or source.element_spec != tf.TensorSpec([], tf.int64):
        return None
    repeat, graph = datasets.unwrap(source._input_dataset), source._scan_func.function.graph
    if (
        class_name(repeat) != "_RepeatDataset"
        or _known(repeat._count) != [-1]
        or len(graph.outputs) != 2
    ):
        return None
    state, (later, yielded) = graph.inputs[0], (output.op.inputs[0] for output in graph.outputs)
    is_counting = later.op.type == "AddV2" and later.op.inputs[0] is state and yielded is state
    is_plain = all(
        op.type in ("Placeholder", "Const", "AddV2", "Identity") for op in graph.get_operations()
    )
    if not (is_counting and is_plain) or tensors_of(datasets.unwrap(repeat._input_dataset)) is None:
        return None
    found = _known(source._initial_state, later.op.inputs[1])
    return range(found[0], found[0] + found[1] * 2**62, found[1]) if found and found[1] else None


def window_of(source: Any) -> Window | None:
    if class_name(source) != "_WindowDataset":
        return None
    found = _known(source._size, source._shift, source._stride, source._drop_remainder)
    return Window(*found) if found and min(found[:3]) > 0 else None


def is_zip(source: tf.data.Dataset) -> bool:
    return class_name(source) == "_ZipDataset"


def is_cache_in_memory(source: Any) -> bool:
    return datasets.is_cache(source) and tf.get_static_value(source._filename) == b""


def one_by_one(source: Any) -> tuple[tf.data.Dataset, Any] | None:
    """The input and the function of the old parallel interleave, if it reads as `flat_map` does."""
    if class_name(source) != "ParallelInterleaveDataset" or _known(source._cycle_length) != [1]:
        return None
    return source._input_dataset, source._map_func.function


def csv_reader(source: Any) -> tuple[tf.Tensor, Any] | None:
    """The files of a `CsvDataset`, and a function that reads one as it does."""
    if class_name(source) != "CsvDatasetV2":
        return None
    names = "compression_type buffer_size header field_delim use_quote_delim na_value select_cols"
    settings = {name: getattr(source, f"_{name}") for name in (*names.split(), "exclude_cols")}
    defaults = source._record_defaults

    def read(path: tf.Tensor) -> tf.Tensor:
        shapes = [tf.TensorShape([])] * len(defaults)
        return tf.raw_ops.CSVDatasetV2(
            filenames=path, record_defaults=defaults, output_shapes=shapes, **settings
        )

    return tf.reshape(source._filenames, [-1]), read
