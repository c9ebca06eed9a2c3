"""What a worker has in the place of TensorFlow and Keras, which take seconds to import."""

import importlib
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np


class LateModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        return getattr(importlib.import_module(self.__name__), name)


class KerasBase:
    """For `PyDataset` and `Sequence`."""

    def __init__(self, **ignored: Any) -> None:
        pass

    @property
    def num_batches(self: Any) -> int:
        return len(self)


class _NeedsTensor(BaseException):
    """Not an Exception, which the user's code might catch."""


class _Tensor:
    """It serves for `.numpy()`, and gives up at any other use."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def numpy(self) -> Any:
        return self._value

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._value, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        """As a result, it is its value."""
        return operator.getitem, ([self._value], 0)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("__") else _NeedsTensor

    def _give_up(self, *arguments: Any) -> NoReturn:
        raise _NeedsTensor

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = __format__ = __tf_tensor__ = _give_up
    __int__ = __float__ = __index__ = __len__ = __iter__ = __getitem__ = _give_up


@dataclass
class OnTensors:
    """The function of a `tf.py_function`, as one of arrays."""

    function: Callable[..., Any]
    types: list[str]  # of its results

    def __call__(self, *arrays: Any) -> Any:
        if "tensorflow" in sys.modules:
            from tfpipe._tf import python_calls

            return python_calls.call_eagerly(self.function, arrays, self.types)
        try:
            return self.function(*map(_Tensor, arrays))
        except (_NeedsTensor, Exception) as error:
            is_own = not isinstance(error, _NeedsTensor | TypeError)  # an operator raises that
            if is_own and "tensorflow" not in sys.modules:
                raise
        importlib.import_module("tensorflow")
        raise TryAgain


class TryAgain(BaseException):
    """The call must be made anew, with its seeds as they were."""


class _Scope:
    def __init__(self, *ignored: Any, **more: Any) -> None:
        pass

    def __enter__(self) -> "_Scope":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def ret(self, value: Any, did_return: bool) -> Any:
        return None if isinstance(value, _Scope) else value


def _for(
    items: Any, goes_on: Callable[[], bool] | None, body: Callable[[Any], None], *state: Any
) -> None:
    for item in items if goes_on is None or goes_on() else ():
        body(item)
        if goes_on and not goes_on():
            break


def _while(test: Callable[[], bool], body: Callable[[], None], *state: Any) -> None:
    while test():
        body()


def _assert(holds: bool, message: Callable[[], str]) -> None:
    assert holds, message()


def autograph() -> SimpleNamespace:
    """A function that is written inside a map has been rewritten into calls of these."""
    objects = "FunctionScope ConversionOptions STD Undefined UndefinedReturnValue"
    return SimpleNamespace(
        **dict.fromkeys(objects.split(), _Scope),
        **dict.fromkeys(["ld", "autograph_artifact"], lambda value: value),
        converted_call=lambda function, given, named, *scope: function(*given, **named or {}),
        if_stmt=lambda holds, then, otherwise, *state: then() if holds else otherwise(),
        if_exp=lambda holds, then, otherwise, text: then() if holds else otherwise(),
        and_=lambda a, b: a() and b(),
        or_=lambda a, b: a() or b(),
        not_=operator.not_,
        for_stmt=_for,
        while_stmt=_while,
        assert_stmt=_assert,
    )
