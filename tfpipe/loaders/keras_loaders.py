"""The loaders that `optimize` returns. Each is of the class that the user's Keras takes."""

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tfpipe.loaders import orders
from tfpipe.loaders.read_ahead import ReadAhead, length_of

_PACKAGES = ("keras", "tf_keras")
_KERAS_OWN = {"workers", "use_multiprocessing", "max_queue_size"}


def base_of(value: object) -> type | None:
    packages = filter(None, map(sys.modules.get, _PACKAGES))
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
        return getattr(self._loader, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.lstrip("_") in _KERAS_OWN:
            return super().__setattr__(name, value)
        self._between_epochs(lambda: setattr(self._loader, name, value))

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
        self._ahead.end_epoch()
        length = self.num_batches
        for index in itertools.count() if length is None else range(length):
            yield self[index]

    def on_epoch_begin(self) -> None:
        self._between_epochs(getattr(self._loader, "on_epoch_begin", lambda: None))

    def on_epoch_end(self) -> None:
        self._between_epochs(self._loader.on_epoch_end)

    def _between_epochs(self, change: Callable[[], object]) -> None:
        with self._ahead.lock:
            self._ahead.end_epoch()
            change()


class _OptimizedArrays:
    """When Keras shuffles the batches, the examples are shuffled too, as it does with arrays."""

    def __init__(self, gather: Callable[[Any], Any], rows: int, size: int) -> None:
        super().__init__()
        self._gather, self._rows, self._size = gather, rows, size
        self._caller: object = None
        self._mixed: Any = None

    def __len__(self) -> int:
        return -(-self._rows // self._size)

    def __getitem__(self, index: int) -> Any:
        start = range(len(self))[index] * self._size
        caller, part = sys._getframe(1), slice(start, start + self._size)
        if caller.f_globals.get("__name__", "").partition(".")[0] not in _PACKAGES:
            return self._gather(part)
        if caller is not self._caller:  # each epoch has a generator of its own
            is_shuffled = _is_shuffled(orders.held_by(caller, len(self)))
            self._caller = caller
            self._mixed = np.random.permutation(self._rows) if is_shuffled else None
        return self._gather(part if self._mixed is None else self._mixed[part])


def _is_shuffled(order: Sequence[int] | None) -> bool:
    return order is not None and list(order) != sorted(order)
