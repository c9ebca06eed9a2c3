"""What `optimize` does with the rest of what `model.fit` takes: Keras's loaders, and arrays."""

import operator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from rich.filesize import decimal

from tfpipe.hardware import limits
from tfpipe.loaders import keras_loaders
from tfpipe.loaders.read_ahead import ReadAhead, length_of

_MOST_WORKERS, _KERAS_BATCH_SIZE = 1024, 32
_UNDECLARED = (
    "nothing to change, since {} must run one call at a time; if its batches do not depend on each "
    'other, pass workers="auto"'
)


@dataclass(frozen=True)
class Loaded:
    loader: Any
    line: str
    warning: str | None = None
    held_bytes: int = 0


def worker_count(workers: object) -> int | None:
    if workers is None:
        return None
    is_number = hasattr(workers, "__index__") and not isinstance(workers, bool)
    count = operator.index(workers) if is_number else None  # type: ignore[arg-type]
    if count == tf.data.AUTOTUNE or (isinstance(workers, str) and workers.lower() == "auto"):
        return limits.cores()
    if count is None or not 1 <= count <= _MOST_WORKERS:
        raise ValueError(
            f'workers={workers!r} is not "auto" or a whole number from 1 to {_MOST_WORKERS}'
        )
    return count


def of_keras(loader: Any, workers: int | None, buffer_bytes: int) -> Loaded:
    name, workers = type(loader).__name__, workers or keras_loaders.declared_workers(loader)
    if keras_loaders.is_optimized(loader):
        return Loaded(loader, "nothing to change, since it is optimized already")
    if length_of(loader) == 0:
        return Loaded(loader, f"nothing to change, since {name} is empty")
    if workers is None:
        return Loaded(loader, _UNDECLARED.format(name))
    ahead = ReadAhead(loader, workers, buffer_bytes)
    choice = ahead.runner.choice
    return Loaded(
        keras_loaders.in_workers(loader, ahead),
        f"{name} on {choice}; may take {decimal(choice.held_bytes)} of memory",
        choice.warning and f"{name}: {choice.warning}",
        choice.held_bytes,
    )


def of_arrays(data: object, batch_size: int | None, caller: str) -> Loaded:
    """`x`, `(x, y)` or `(x, y, weights)`, where each may be a list or a dict of arrays."""
    parts = data if isinstance(data, tuple) else (data,)
    while parts and parts[-1] is None:
        parts = parts[:-1]
    if not 1 <= len(parts) <= 3 or not _are_arrays(parts):
        raise TypeError(_what_to_write(data, caller))
    size = _KERAS_BATCH_SIZE if batch_size is None else batch_size
    if isinstance(size, bool) or not hasattr(size, "__index__") or size < 1:
        raise ValueError(f"batch_size={batch_size!r} is not a whole number of at least 1")
    arrays = _as_arrays(parts)
    lengths = [len(array) for array in tf.nest.flatten(arrays)]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise ValueError(f"the arrays must have one number of rows, above 0, and have {lengths}")
    floats = np.dtype(tf.keras.backend.floatx())

    def gathered(rows: Any) -> Any:
        def taken(array: Any) -> Any:
            return (
                array[rows].astype(floats, copy=False) if array.dtype.kind == "f" else array[rows]
            )

        return tf.nest.map_structure(taken, arrays)

    loader = keras_loaders.over_arrays(gathered, lengths[0], size, tf.keras.utils.Sequence)
    return Loaded(loader, f"batches of {size}, gathered from the arrays with no copy of them")


def _are_arrays(value: object) -> bool:
    if isinstance(value, tuple | list | dict):
        return bool(value) and all(
            map(_are_arrays, value.values() if isinstance(value, dict) else value)
        )
    return hasattr(value, "__array__") and len(getattr(value, "shape", ())) > 0


def _as_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_arrays(part) for name, part in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(_as_arrays, value))
    array = np.asarray(value)
    if array.dtype == object and hasattr(value, "dtypes"):  # columns of several kinds of number
        with suppress(TypeError, ValueError):
            is_text = any(isinstance(cell, str) for cell in array[:1].flat)
            array = array if is_text else array.astype(tf.keras.backend.floatx())
    is_series = array.ndim == 1 and hasattr(value, "to_frame")  # a column, as Keras has it
    return array[:, None] if is_series else array


def _what_to_write(data: object, caller: str) -> str:
    advice = "Pass arrays as `(x, y)`, each made with `np.asarray`."
    if hasattr(data, "__next__") or callable(data):
        advice = (
            "Wrap a generator: `tf.data.Dataset.from_generator(function, output_signature=...)`."
        )
    elif hasattr(data, "__getitem__") and not isinstance(data, tuple | list | dict | str):
        advice = "Derive a loader that gives batches from `keras.utils.PyDataset`."
    elif hasattr(data, "__iter__") and not isinstance(data, tuple | list | dict | str):
        advice = "Wrap it: `tf.data.Dataset.from_generator(lambda: data, output_signature=...)`."
    return (
        f"tfpipe.{caller} takes a tf.data.Dataset, a Keras PyDataset or Sequence, or arrays, not "
        f"{type(data).__name__}{' with such contents' * isinstance(data, tuple | list | dict)}. "
        f"{advice}"
    )
