"""Numbers examples so that equal ones get the same number. Floats are equal to rounding."""

from collections.abc import Iterable, Sequence

import numpy as np

from tfpipe.verify import sketch
from tfpipe.verify.stream import Array, Column

_ROUNDING = {"float16": 4e-3, "bfloat16": 3e-2}
_USUAL_ROUNDING = 1e-5
_NEIGHBOURS = 8


def of_columns(old: Column, *others: Column) -> list[Array]:
    """A value that `old` lacks takes the number of its nearest, if only rounding differs."""
    columns = [old, *others]
    digests = np.concatenate([column.digests for column in columns])
    _, first, numbers = np.unique(digests, return_index=True, return_inverse=True)
    if old.marks is not None and len(old.digests):
        marks = np.concatenate([c.marks for c in columns if c.marks is not None and len(c.marks)])
        rounding = _ROUNDING.get(old.spec.dtype, _USUAL_ROUNDING)
        scale = np.abs(old.marks).mean(0)
        if old.features.shape[1] > sketch.SMALL:  # projections share one error, whatever their size
            scale[:-1] = scale[:-1].max()
        marks = marks[first] / np.where(scale > 0, scale, 1)
        numbers = _nearest(marks, first < len(old.digests), rounding)[numbers]
    return np.split(numbers, np.cumsum([len(column.digests) for column in columns[:-1]]))


def _nearest(marks: Array, is_known: Array, rounding: float) -> Array:
    numbers = np.arange(len(marks))
    keys = marks @ np.random.default_rng(0).uniform(1, 2, marks.shape[1])
    known, unknown = numbers[is_known], numbers[~is_known]
    known = known[np.argsort(keys[known])]
    middle = np.searchsorted(keys[known], keys[unknown])
    best = rounding * np.maximum(1, np.abs(marks[unknown]).max(1))
    for offset in range(-_NEIGHBOURS, _NEIGHBOURS):
        candidate = known[np.clip(middle + offset, 0, len(known) - 1)]
        distance = np.abs(marks[candidate] - marks[unknown]).max(1)
        is_nearer = distance < best
        numbers[unknown[is_nearer]], best[is_nearer] = candidate[is_nearer], distance[is_nearer]
    return numbers


def of_rows(columns: Iterable[Sequence[Array]]) -> list[Array]:
    """Numbers whole examples, given the numbers of each column in each stream."""
    by_stream = [np.column_stack(stream) for stream in zip(*columns, strict=True)]
    numbers = np.unique(np.concatenate(by_stream), axis=0, return_inverse=True)[1].ravel()
    return np.split(numbers, np.cumsum([len(stream) for stream in by_stream[:-1]]))


def distinct(numbers: Array) -> int:
    return len(np.unique(numbers))


def surplus(ours: Array, theirs: Array) -> int:
    """How many of `ours` are left when each of `theirs` has cancelled one."""
    size = int(max(ours.max(initial=0), theirs.max(initial=0))) + 1
    difference = np.bincount(ours, minlength=size) - np.bincount(theirs, minlength=size)
    return int(difference.clip(0).sum())
