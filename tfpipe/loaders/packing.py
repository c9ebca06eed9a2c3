"""Pickles the user's code and data as they are now, and notes what it meets on the way.

The user's own modules go by value. A worker that imported them would run their top level again,
and would miss whatever the script has changed in them since.
"""

import dis
import functools
import gc
import io
import mmap
import pickle
import sys
import threading
import types
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np
from absl import flags

from tfpipe import _whose
from tfpipe.loaders import seeds, stand_ins

_SLOW_TO_IMPORT = {"tensorflow", "keras", "tf_keras"}
_RUN_BETWEEN_CALLS = {"__init__", "on_epoch_begin", "on_epoch_end"}
_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
_CACHED_FUNCTION = type(functools.cache(len))
_LARGEST_BATCH_BYTES = 200_000_000
_IMPORTS = dis.opmap["IMPORT_NAME"]

_sent_classes: dict[tuple[str, str], type] = {}
_registering = threading.Lock()


class Packed:
    """`problem` names the first thing that cannot be sent. The rest is still looked through."""

    def __init__(self, value: object) -> None:
        file = io.BytesIO()
        self.buffers: list[pickle.PickleBuffer] = []
        pickler = _Pickler(file, 5, self.buffers.append)
        try:
            with _by_value():
                pickler.dump(value)
                pickler.dump_imported()
        except Exception as error:
            pickler.problem = pickler.problem or f"{type(error).__name__}: {error}"
        self.pickled, self.problem = file.getvalue(), pickler.problem
        self.generators = [*seeds.GLOBALS, *pickler.generators]
        self.may_draw = pickler.names_chance or bool(pickler.generators)

    def checksum(self) -> list[int]:
        """It leaves out arrays that are too large to be a batch."""
        parts = [memoryview(self.pickled), *(buffer.raw() for buffer in self.buffers)]
        return [zlib.crc32(part) for part in parts if len(part) <= _LARGEST_BATCH_BYTES]


def pickled_answer(answer: object, buffer_callback: Callable[[Any], bool] | None = None) -> bytes:
    _AnswerPickler(file := io.BytesIO(), 5, buffer_callback).dump(answer)
    return file.getvalue()


class _AnswerPickler(cloudpickle.Pickler):
    """A class that came back by value would have its methods replaced by the worker's copies."""

    def reducer_override(self, value: Any) -> Any:
        name = (value.__module__, value.__qualname__) if isinstance(value, type) else None
        if name and _sent_classes.get(name) is value:
            return _sent_class, name
        return super().reducer_override(value)


def _sent_class(module: str, name: str) -> type:
    return _sent_classes[module, name]


def _is_users(module: object) -> bool:
    file = vars(module).get("__file__") if type(module) is types.ModuleType else None
    return isinstance(file, str) and file.endswith(".py") and _whose.is_users(file)


@contextmanager
def _by_value() -> Iterator[None]:
    with _registering:
        theirs = cloudpickle.list_registry_pickle_by_value()
        named = (m for name, m in sys.modules.copy().items() if _is_users(m) and m.__name__ == name)
        modules = [module for module in named if module.__name__ not in theirs]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.generators: list[seeds.Generator] = []
        self.names_chance = False
        self.problem: str | None = None
        self._closed_over: dict[int, str] = {}
        self._imported: list[str] = []  # inside functions

    def dump_imported(self) -> None:
        """The user's modules among them, in rounds, of which the last is empty."""
        done: set[str] = set()
        while True:
            paths = (name.split(".") for name in self._imported)
            names = {".".join(path[: n + 1]) for path in paths for n in range(len(path))} - done
            modules = {n: sys.modules[n] for n in sorted(names) if _is_users(sys.modules.get(n))}
            done |= names
            self.dump(modules)
            if not modules:
                return

    def reducer_override(self, value: Any) -> Any:
        self._note(value)
        found = _special(value) or super().reducer_override(value)
        is_generic = not isinstance(value, type | types.FunctionType)
        if found is not NotImplemented or not is_generic:
            return found
        try:
            if _is_open_file(value):
                raise TypeError
            return found if type(value) in self.dispatch_table else value.__reduce_ex__(5)
        except Exception:
            self.problem = self.problem or self._named(value)
            return tuple, ()

    def _note(self, value: Any) -> None:
        if any(value is each for each in seeds.GLOBALS):
            self.names_chance = True
        elif isinstance(value, seeds.Generator) and type(value).__name__ != "SystemRandom":
            self.generators.append(value)
        elif isinstance(value, types.CodeType) and value.co_name not in _RUN_BETWEEN_CALLS:
            self.names_chance |= any("rand" in name.lower() for name in value.co_names)
            if _IMPORTS in value.co_code[::2]:
                steps = dis.get_instructions(value)
                self._imported += (step.argval for step in steps if step.opcode == _IMPORTS)
        elif isinstance(value, type) and _is_by_value(value):
            _sent_classes[value.__module__, value.__qualname__] = value
        elif isinstance(value, types.FunctionType):
            cells = map(id, value.__closure__ or ())
            self._closed_over.update(zip(cells, value.__code__.co_freevars, strict=True))

    def _named(self, value: object) -> str:
        kind = f"a {type(value).__module__}.{type(value).__qualname__}".replace("builtins.", "")
        holders = gc.get_referrers(value)
        names = [self._closed_over.get(id(holder)) for holder in holders]
        tables = (holder for holder in holders if isinstance(holder, dict))
        names += (name for table in tables for name, held in table.items() if held is value)
        name = next((name for name in names if isinstance(name, str) and name[:2] != "__"), None)
        return f"`{name}`, {kind}" if name else kind


def _is_open_file(value: object) -> bool:
    """cloudpickle would send its text, from which every worker would read the same lines."""
    return type(value) is io.TextIOWrapper and value not in (sys.stdout, sys.stderr)


def _special(value: Any) -> tuple[Any, ...] | None:
    kind = type(value)
    if isinstance(value, types.ModuleType):
        if "converted_call" in vars(value) and ".autograph." in value.__name__:
            return stand_ins.autograph, ()
        if _is_users(value):
            kept = {
                k: v
                for k, v in vars(value).items()
                if not (k[:2] == k[-2:] == "__") or k in ("__file__", "__path__")
            }
            return types.ModuleType, (value.__name__,), kept
        is_slow = value.__name__.partition(".")[0] in _SLOW_TO_IMPORT
        return (stand_ins.LateModule, (value.__name__,)) if is_slow else None
    if isinstance(value, type):
        is_base = value.__name__ in ("PyDataset", "Sequence")
        is_keras = str(value.__module__).partition(".")[0] in _SLOW_TO_IMPORT
        return (_same, (stand_ins.KerasBase,)) if is_base and is_keras else None
    if isinstance(value, np.ndarray):
        return _array(value)
    if kind.__name__ in ("EagerFunc", "FunctionScope") and kind.__module__.startswith("tensorflow"):
        return tuple, ()  # left on the function by TensorFlow, and never used
    if kind is types.FunctionType and value.__code__.co_qualname.startswith("do_not_convert."):
        return _same, (value.__wrapped__,)
    if kind is types.GeneratorType and value.__qualname__ == "Iterator._flow_index":
        return tuple, ()  # ImageDataGenerator's iterators use it only for `next`
    if kind in _LOCKS:
        return _lock, (_LOCKS[kind],)
    if kind is _CACHED_FUNCTION and _is_by_value(value.__wrapped__):
        return _cached, (value.__wrapped__, value.cache_parameters())
    if isinstance(value, flags.FlagValues):
        return types.SimpleNamespace, (), value.flag_values_dict()
    if isinstance(value, flags.FlagHolder):
        return types.SimpleNamespace, (), {"value": value.value}
    place = next((place for place, each in enumerate(seeds.GLOBALS) if value is each), None)
    return None if place is None else (_global_generator, (place,))


def _is_by_value(made: Any) -> bool:
    """In a worker, the user's modules may be absent."""
    module = sys.modules.get(made.__module__)
    return module is None or made.__module__ == "__main__" or _is_users(module)


def _array(array: Any) -> tuple[Any, ...] | None:
    """NumPy would put a mapped file or a strided view into the pickle, for each worker to copy."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    is_whole = array.flags.c_contiguous or array.flags.f_contiguous
    view = array.shape, array.dtype, array.ctypes.data - root.ctypes.data, array.strides
    if (
        isinstance(root, np.memmap)
        and isinstance(root.base, mmap.mmap)
        and root.filename
        and root.mode != "c"
    ):
        return _in_file, (root.filename, root.offset, root.nbytes, *view)
    if array.dtype.hasobject or type(array) not in (np.ndarray, np.memmap):
        return None
    if is_whole:
        return None if type(array) is np.ndarray else (_same, (np.asarray(array),))
    if root.flags.c_contiguous and root.nbytes < 16 * array.nbytes and not root.dtype.hasobject:
        return _view, (root, *view)  # overlapping windows would be far larger as a copy
    return _same, (np.ascontiguousarray(array),)


def _view(root: Any, shape: Any, dtype: Any, start: int, strides: Any) -> Any:
    return np.ndarray(shape, dtype, root, start, strides)


def _in_file(path: str, offset: int, size: int, *view: Any) -> Any:
    return _view(np.memmap(path, np.uint8, "r", offset, (size,)), *view)


def _same(value: Any) -> Any:
    return value


def _lock(name: str) -> Any:
    return getattr(threading, name)()


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _global_generator(place: int) -> seeds.Generator:
    return seeds.GLOBALS[place]
