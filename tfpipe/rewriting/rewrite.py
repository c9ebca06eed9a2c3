"""What a pass is: a function of a `Site`, with a name and the conditions under which it is safe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tfpipe.kernels.native import compiler
from tfpipe.pipeline.dispatcher import Service
from tfpipe.pipeline.stages import Map, Pipeline
from tfpipe.rewriting.context import Context

_DEFAULT_BUFFER_BYTES = 512_000_000
_COMPILING = ("kernel", "kernel loop", "batch kernel")


@dataclass(frozen=True)
class Settings:
    """The user's choices."""

    memory_budget: int  # for caches and buffers together; 0 means no cache, and default buffers
    approximate: bool = False
    is_shared: bool = False  # the budget is the default pool, which later datasets need too
    cache_dir: Path | None = None
    service: Service | None = None
    workers: int | None = None
    # To make an earlier plan again: the passes that it had. Nothing is then dropped as too slow.
    only: frozenset[str] | None = None

    @property
    def may_compile(self) -> bool:
        """An earlier plan is made again even where its kernels cannot run, since its ops can."""
        return (
            compiler.why_none() is None
            if self.only is None
            else not self.only.isdisjoint(_COMPILING)
        )

    @property
    def buffer_bytes(self) -> int:
        return min(_DEFAULT_BUFFER_BYTES, self.memory_budget // 2 or _DEFAULT_BUFFER_BYTES)


@dataclass(frozen=True)
class Site:
    """The pipeline as the earlier passes left it, and what surrounds it."""

    pipeline: Pipeline
    settings: Settings
    context: Context

    def at(self, pipeline: Pipeline) -> "Site":
        return replace(self, pipeline=pipeline)


@dataclass(frozen=True)
class Applied:
    pipeline: Pipeline
    summary: str
    cache_bytes: int = 0
    buffer_bytes: int = 0
    owned: object = None  # what must live as long as the dataset
    warning: str | None = None
    start: Callable[[], None] | None = None  # called if the dataset is to be used
    notes: tuple[str, ...] = ()  # for `explain`


@dataclass(frozen=True)
class Refused:
    """The pass had something to gain, but it was not safe or did not fit."""

    reason: str


Outcome = Applied | Refused | None  # None: nothing to do


@dataclass(frozen=True)
class Requirement:
    holds: Callable[[Site], bool]
    otherwise: str | None = None  # the refusal; without one, the pass is skipped in silence


def _has_a_map(pipeline: Pipeline) -> bool:
    return any(isinstance(stage, Map) for stage in pipeline.stages)


@dataclass(frozen=True)
class Pass:
    """Calling it is the only way to run it, so its requirements hold for every caller."""

    name: str
    helps_because: str
    _run: Callable[[Site], Outcome]
    requires: tuple[Requirement, ...] = ()
    looks_for: Callable[[Pipeline], bool] = lambda pipeline: True  # else it has nothing to refuse
    may_not_pay: bool = False  # so it is timed, and dropped if it is slower

    def __call__(self, site: Site) -> Outcome:
        unmet = [need.otherwise for need in self.requires if not need.holds(site)]
        if None in unmet or not self.looks_for(site.pipeline):
            return None
        return Refused(str(unmet[0])) if unmet else self._run(site)


def rewrite(
    name: str,
    helps_because: str,
    *requires: Requirement,
    looks_for: Callable[[Pipeline], bool] = _has_a_map,
    may_not_pay: bool = False,
) -> Callable[[Callable[[Site], Outcome]], Pass]:
    return lambda run: Pass(name, helps_because, run, requires, looks_for, may_not_pay)


ERRORS_PROPAGATE = Requirement(
    lambda site: not site.context.errors_are_skipped,
    "ignore_errors() must drop the very examples that it did",
)
MAY_READ_AHEAD = Requirement(
    lambda site: not site.context.cuts_draws_short,
    "reading ahead of where an epoch is cut short would use up the next one's seeded draws",
)
# Both, for a pass that leaves it to a simpler one to give the reason.
MAY_MOVE_MAPS = Requirement(lambda s: ERRORS_PROPAGATE.holds(s) and MAY_READ_AHEAD.holds(s))
READ_AGAIN = Requirement(lambda site: site.context.is_read_again, "the data is read only once")
NO_SYMBOLIC_CHECKPOINT = Requirement(
    lambda site: not site.context.options.experimental_symbolic_checkpoint,
    "a symbolic checkpoint cannot hold a cache",
)
NO_BRANCH = Requirement(lambda site: not site.context.is_branch)
MAY_CACHE = Requirement(lambda s: s.settings.memory_budget > 0 and not s.pipeline.has_cache)
