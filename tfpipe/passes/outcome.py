"""What a pass is given and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfpipe.pipeline.dispatcher import Service
from tfpipe.pipeline.stages import Pipeline

_DEFAULT_BUFFER_BYTES = 512_000_000


@dataclass(frozen=True)
class Settings:
    memory_budget: int  # for caches and buffers together; 0 means no cache, and default buffers
    approximate: bool = False
    is_shared: bool = False  # the budget is the default pool, which later datasets need too
    cache_dir: Path | None = None
    service: Service | None = None
    # What the stages behind a branch of a tree do with it.
    is_branch: bool = False
    is_repeated: bool = False
    skips_errors: bool = False

    @property
    def buffer_bytes(self) -> int:
        return min(_DEFAULT_BUFFER_BYTES, self.memory_budget // 2 or _DEFAULT_BUFFER_BYTES)


@dataclass(frozen=True)
class Applied:
    pipeline: Pipeline
    summary: str
    cache_bytes: int = 0
    buffer_bytes: int = 0
    # For a cache: a pipeline that can be timed, and runs as this one does from the second epoch.
    when_full: Callable[[], Pipeline] | None = None
    owned: object = None  # what must live as long as the dataset
    warning: str | None = None
    start: Callable[[], None] | None = None  # called if the dataset is to be used


@dataclass(frozen=True)
class Refused:
    """The pass had something to gain, but it was not safe or did not fit."""

    reason: str


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Pipeline, Settings], Applied | Refused | None]  # None: nothing to do
    reason: str  # why it helps
    may_not_pay: bool = False  # so it is timed, and dropped if it is slower
