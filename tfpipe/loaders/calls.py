"""Makes some calls of the user's function, in the trainer or in a worker."""

import copy
import pickle
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfpipe.loaders import seeds
from tfpipe.loaders.packing import pickled_answer
from tfpipe.loaders.seeds import Seeding
from tfpipe.loaders.stand_ins import TryAgain

Call = tuple[int, Sequence[Any]]  # its place in the epoch, and its arguments
_FIXED = {int, float, bool, str, bytes}


@dataclass(frozen=True)
class Failure:
    """In the place of a result."""

    error: BaseException
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(error, "".join(traceback.format_exception(error)).rstrip())

    @property
    def summary(self) -> str:
        return f"{type(self.error).__name__}: {self.error}".partition("\n")[0]

    def text(self, what: str) -> str:
        return f"{what} failed in tfpipe's workers:\n{self.traceback}"

    def raised(self, what: str) -> BaseException:
        """The user's own exception, so that their handlers catch it."""
        error = self.error
        if error.args == (str(error),):
            error.args = (f"{error}\n{self.text(what)}",)
        else:
            error.add_note(self.text(what))
        return error

    def portable(self) -> "Failure":
        try:
            pickle.loads(pickled_answer(self.error))
        except Exception:
            return Failure(RuntimeError(self.summary), self.traceback)
        return self


@dataclass
class Job:
    function: Callable[..., Any]
    generators: Sequence[seeds.Generator]

    def run(self, calls: Sequence[Call], seeding: Seeding, copying: bool = True) -> list[Any]:
        """`copying`, since a function may fill one buffer again and again."""
        results = []
        for index, arguments in calls:
            result = self._call(index, arguments, seeding)
            results.append(copied(result) if copying else result)
        return results

    def _call(self, index: int, arguments: Sequence[Any], seeding: Seeding) -> Any:
        seeding.set_for_call(self.generators, index)
        try:
            return self.function(*arguments)
        except TryAgain:
            return self._call(index, arguments, seeding)
        except (Exception, SystemExit) as error:
            own = error.__traceback__
            return Failure.of(error.with_traceback(own and own.tb_next))

    def states(self) -> list[bytes]:
        return list(map(seeds.state, self.generators))


def copied(result: Any) -> Any:
    if isinstance(result, np.ndarray):
        return result.copy()
    if type(result) in (tuple, list):
        is_flat = _FIXED.issuperset(map(type, result))  # such as a thousand word ids
        return type(result)(result if is_flat else map(copied, result))
    return copy.deepcopy(result) if isinstance(result, tuple | list | dict | bytearray) else result
