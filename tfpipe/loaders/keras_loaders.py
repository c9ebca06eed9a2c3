"""The loaders that `optimize` returns. Each is of the class that the user's Keras takes."""

import functools
import inspect
import itertools
import operator
import sys
import warnings
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from tfpipe.loaders import orders
from tfpipe.loaders.read_ahead import ReadAhead, length_of

_PASSES_AT_ONCE = 4  # as when it serves for validation too
_NOT_MIXED = "With Keras's own workers, only the batches are shuffled, and not their examples."
_KERAS_OWN = {"workers", "use_multiprocessing", "max_queue_size"}


def base_of(value: object) -> type | None:
    packages = filter(None, map(sys.modules.get, orders.KERAS_PACKAGES))
    bases = (package.utils.Sequence for package in packages)
    return next((base for base in bases if isinstance(value, base)), None)


def declared_workers(loader: Any) -> int | None:
    """Those that the user has given Keras. Its property would warn where there are none."""
    count: int = vars(loader).get("_workers", 1)
    return count if count > 1 else None


@functools.cache
def _for_keras(own: type, base: type) -> type:
    return type(own.__name__.lstrip("_"), (own, base), {})


def in_workers(loader: Any, ahead: ReadAhead) -> Any:
    return _for_keras(_OptimizedLoader, base_of(loader))(loader, ahead)


def over_arrays(gather: Callable[[Any], Any], rows: int, size: int, base: type) -> Any:
    return _for_keras(_OptimizedArrays, base)(gather, rows, size)


def name_of(loader: Any) -> str:
    return type(
        vars(loader).get("_loader") if isinstance(loader, _OptimizedLoader) else loader
    ).__name__


def is_optimized(loader: object) -> bool:
    return isinstance(loader, _OptimizedLoader | _OptimizedArrays)


class _OptimizedLoader:
    """Its other attributes, such as `classes`, are the loader's."""

    def __init__(self, loader: Any, ahead: ReadAhead) -> None:
        vars(self).update(_loader=loader, _ahead=ahead)
        super().__init__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._loader, name)
        if not inspect.ismethod(found):
            return found
        return lambda *given, **named: self._ahead.changing(lambda: found(*given, **named))

    def __setattr__(self, name: str, value: Any) -> None:
        if name.lstrip("_") in _KERAS_OWN:
            return super().__setattr__(name, value)
        self._ahead.changing(lambda: setattr(self._loader, name, value))

    def __len__(self) -> int:
        length = length_of(self._loader)
        return len(self._loader) if length is None else length

    def __bool__(self) -> bool:
        return length_of(self._loader) != 0

    @property
    def num_batches(self) -> int | None:
        return length_of(self._loader)

    def __getitem__(self, index: Any) -> Any:
        if not hasattr(index, "__index__"):
            return self._loader[index]
        return self._ahead.get(operator.index(index), sys._getframe(1))

    def __iter__(self) -> Iterator[Any]:
        self._ahead.end_pass()
        length = self.num_batches
        for index in itertools.count() if length is None else range(length):
            yield self[index]

    def __next__(self) -> Any:
        """For ImageDataGenerator's iterators."""
        return self._ahead.changing(lambda: next(self._loader))

    def on_epoch_begin(self) -> None:
        self._ahead.changing(getattr(self._loader, "on_epoch_begin", lambda: None), ends_epoch=True)

    def on_epoch_end(self) -> None:
        self._ahead.changing(self._loader.on_epoch_end, ends_epoch=True)


class _OptimizedArrays:
    """When Keras shuffles the batches, the examples are shuffled too, as it does with arrays."""

    def __init__(self, gather: Callable[[Any], Any], rows: int, size: int) -> None:
        super().__init__()
        self._gather, self._rows, self._size = gather, rows, size
        self._order_for = functools.lru_cache(_PASSES_AT_ONCE)(self._new_order)

    def __len__(self) -> int:
        return -(-self._rows // self._size)

    def __getitem__(self, index: int) -> Any:
        start = range(len(self))[index] * self._size
        caller, part = sys._getframe(1), slice(start, start + self._size)
        if orders.is_keras(caller) and caller.f_code.co_name == "get_index":
            warnings.warn(_NOT_MIXED, stacklevel=1)
        order = self._order_for(caller) if orders.is_a_pass(caller) else None
        return self._gather(part if order is None else order[part])

    def _new_order(self, caller: FrameType) -> Any:
        return np.random.permutation(self._rows) if orders.is_shuffled(caller) else None
