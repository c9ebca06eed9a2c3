"""What the measurements have in common."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Progress = Callable[[str], None]


class BadInput(Exception):
    """The user named a path, device or size that cannot be used."""


class Unmeasurable(Exception):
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
