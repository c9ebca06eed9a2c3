"""The order in which a loader's batches will be asked for.

Keras shuffles the indices itself, and tells the loader nothing. Its list is a variable of the
function that asks.
"""

import inspect
from collections.abc import Iterator, Sequence
from itertools import count
from types import FrameType

import numpy as np

_MOST_HOSTS = 64


def held_by(caller: FrameType, length: int | None) -> Sequence[int] | None:
    """A list of all the indices among its variables."""
    variables = caller.f_locals
    values = list(variables.values())
    if type(variables) is dict and caller.f_code.co_flags & inspect.CO_OPTIMIZED:
        variables.clear()  # before Python 3.13 it is a copy, which would keep them all alive
    for value in values:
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
