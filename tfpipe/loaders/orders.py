"""The order in which a loader's batches will be asked for.

Keras shuffles the indices itself, and tells the loader nothing. Its list is a variable of the
function that asks.
"""

import inspect
from collections.abc import Iterator, Sequence
from itertools import count
from types import FrameType
from typing import Any

import numpy as np

KERAS_PACKAGES = ("keras", "tf_keras")
_MOST_HOSTS = 64


def is_keras(caller: FrameType) -> bool:
    return caller.f_globals.get("__name__", "").partition(".")[0] in KERAS_PACKAGES


def is_a_pass(caller: FrameType) -> bool:
    """Keras has a generator for each pass over a loader."""
    return is_keras(caller) and bool(caller.f_code.co_flags & inspect.CO_GENERATOR)


def is_shuffled(caller: FrameType) -> bool:
    """Of a pass, by its adapter's setting in Keras 3 or in tf_keras."""
    adapter = _variables(caller).get("self")
    return bool(getattr(adapter, "shuffle", None) or getattr(adapter, "_shuffle_sequence", None))


def _variables(caller: FrameType) -> dict[str, object]:
    found = dict(own := caller.f_locals)
    if type(own) is dict and caller.f_code.co_flags & inspect.CO_OPTIMIZED:
        own.clear()  # before Python 3.13 it is a copy, which would keep them all alive
    return found


def held_by(caller: FrameType, length: int | None) -> Sequence[int] | None:
    """A list of all the indices among its variables."""
    value: Any
    for value in _variables(caller).values():
        is_list = type(value) is list or (type(value) is np.ndarray and value.ndim == 1)
        is_whole = is_list and length and len(value) == length
        if (
            is_whole
            and all(isinstance(n, int | np.integer) for n in value)
            and set(value) == set(range(length or 0))
        ):
            return value  # type: ignore[no-any-return]
    return None


def after(
    index: int, last: int | None, order: Sequence[int] | None, length: int | None
) -> Iterator[int]:
    """A guess. Each host of a cluster takes every n-th, which shows in the `last` one."""
    listed = None if order is None else list(map(int, order))
    here, before = (listed.index(n) if listed and n is not None else n for n in (index, last))
    assert here is not None
    step = here - before if before is not None and 0 < here - before <= _MOST_HOSTS else 1
    if listed:
        return iter(listed[here + step :: step])
    return count(here + step, step) if length is None else iter(range(here + step, length, step))
