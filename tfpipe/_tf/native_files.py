"""TensorFlow's native functions that take paths."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorflow.python.client import _pywrap_events_writer
from tensorflow.python.lib.io import _pywrap_file_io, _pywrap_record_io
from tensorflow.python.training import py_checkpoint_reader

READERS = (
    *("BufferedInputStream", "FileExists", "IsDirectory", "Stat"),
    *("RecordIterator", "RandomRecordReader"),
)

_MODULES = (_pywrap_file_io, _pywrap_record_io, _pywrap_events_writer, py_checkpoint_reader)


def redirect(locators: Mapping[str, Sequence[Callable[[Any], str]]]) -> None:
    """Passes the leading arguments of each named function or class through its locators."""
    for name, locate in locators.items():
        module = _module_of(name)
        real = getattr(module, name)
        if isinstance(real, type):  # it may have subclasses already
            real.__init__ = _located(real.__init__, [lambda self: self, *locate])  # type: ignore[misc]
        else:
            setattr(module, name, _located(real, locate))


def replace(functions: Mapping[str, Callable[..., Any]]) -> None:
    """Each replacement is given the real function first."""
    for name, function in functions.items():
        module = _module_of(name)
        setattr(module, name, functools.partial(function, getattr(module, name)))


def _module_of(name: str) -> Any:
    return next(module for module in _MODULES if hasattr(module, name))


def _located(real: Any, locators: Sequence[Callable[[Any], Any]]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        places = [locate(path) for locate, path in zip(locators, args, strict=False)]
        return real(*places, *args[len(places) :], **kwargs)

    return call
