"""What the measurements have in common."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

FORMAT, FORMAT_VERSION = "tfpipe-bench", 1

Progress = Callable[[str], None]


class Problem(Exception):
    def __init__(self, cause: str, path: object = None) -> None:
        place = "" if path is None else f"{path}: "
        super().__init__(place + cause)
        self.line = f"{place}error: {cause}"  # as every command prints an error


class BadInput(Problem):
    """The user named a path, device or size that cannot be used."""


class Unmeasurable(Problem):
    """The hardware is absent, or it failed."""


@dataclass(frozen=True)
class Note:
    kind: str  # stable, for programs that read the JSON
    text: str


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float
    samples: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values), len(values))
