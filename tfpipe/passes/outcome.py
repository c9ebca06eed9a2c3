"""What a pass is given and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from tfpipe.pipeline.stages import Pipeline


@dataclass(frozen=True)
class Settings:
    memory_budget: int


@dataclass(frozen=True)
class Applied:
    pipeline: Pipeline
    summary: str
    cache_bytes: int = 0
    buffer_bytes: int = 0


@dataclass(frozen=True)
class Refused:
    """The pass had something to gain, but it was not safe or did not fit."""

    reason: str


# None means that there was nothing to do.
Pass = Callable[[Pipeline, Settings], Applied | Refused | None]
