"""The size of a batch, in any framework."""

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np


def arrays_in(batch: Any, depth: int = 0) -> Iterator[Any]:
    if hasattr(batch, "shape") and hasattr(batch, "dtype"):
        if len(batch.shape):
            yield batch
    elif isinstance(batch, Mapping | list | tuple) and depth < 4:
        for part in batch.values() if isinstance(batch, Mapping) else batch[:64]:
            yield from arrays_in(part, depth + 1)
    elif isinstance(replicas := getattr(batch, "values", None), tuple):
        yield from arrays_in(replicas[0], depth + 1)


def repacked(batch: Any) -> Any:
    """The same arrays in containers of their own, for a step that pops its labels."""
    if isinstance(batch, MutableMapping):
        return copy.copy(batch)
    return type(batch)(map(repacked, batch)) if type(batch) in (list, tuple) else batch


def _bytes(array: Any) -> int:
    size = getattr(array.dtype, "itemsize", None) or getattr(array.dtype, "size", 0)
    return int(np.prod([length or 1 for length in array.shape])) * int(size)


def size_of(batch: Any) -> tuple[int | None, int | None]:
    """Its examples and its bytes."""
    arrays = list(arrays_in(batch))
    if not arrays:
        return None, None
    return max(arrays, key=_bytes).shape[0], sum(map(_bytes, arrays))
