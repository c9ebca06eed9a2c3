"""Finds the stages that tf.data service workers may run, or the reason why none may."""

from dataclasses import dataclass

from tfpipe._tf import datasets, trees
from tfpipe.pipeline import places
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import (
    FunctionStage,
    Interleave,
    Map,
    Pipeline,
    Repeat,
    Shuffle,
    Sleep,
    Stage,
    constant,
    is_method,
    is_sloppy,
    only_reorders,
)
from tfpipe.rewriting.rewrite import Refused, Site

_BEHIND_UNKNOWN = "the costly work is ahead of a cache, or of a stage that tfpipe does not know"


@dataclass(frozen=True)
class Span:
    """`stages[start:end]` may run on workers."""

    start: int
    end: int
    obstacle: str | None  # what keeps later work here


def find(site: Site) -> Span | Refused | None:
    pipeline, stages = site.pipeline, site.pipeline.stages
    if _works_in_its_source(pipeline):  # that work is a branch, which is planned by itself
        is_open = trees.branches(pipeline.source) and not datasets.is_cache(pipeline.source)
        return None if is_open else Refused(_BEHIND_UNKNOWN)
    wanted = [i for i, stage in enumerate(stages) if _is_costly(stage)]
    if not wanted and not site.context.is_branch:
        wanted = [i for i, stage in enumerate(stages) if isinstance(stage, Map)][:1]
    if not wanted:
        return None if site.context.is_branch else Refused("it has no map to send")
    start = next((i for i, stage in enumerate(stages) if _is_heavy(stage)), wanted[0])
    if pipeline.before(start).effects.has_state:
        return Refused(f"{places.first_state(pipeline)} would run an epoch early")
    stop = next((i for i in range(start, len(stages)) if not _can_move(stages[i])), len(stages))
    is_stopped = stop < len(stages) and (wanted[-1] >= stop or isinstance(stages[stop], Map))
    obstacle = _obstacle(stages[stop]) if is_stopped else None
    if not (reached := [i for i in wanted if start <= i < stop]):
        return Refused(obstacle or "it has no map to send")
    end = reached[-1] + 1
    while end < stop and isinstance(stages[end], Map):
        end += 1
    if reason := _why_order_matters(pipeline, start):
        return Refused(reason)
    return Span(start, end, obstacle)


def _is_costly(stage: Stage) -> bool:
    return isinstance(stage, Sleep) or (
        isinstance(stage, Map | Interleave) and stage.body.is_costly
    )


def _is_heavy(stage: Stage) -> bool:
    return isinstance(stage, Sleep | Interleave) or (isinstance(stage, Map) and stage.body.is_heavy)


def _works_in_its_source(pipeline: Pipeline) -> bool:
    below = (read(branch, effects_too=False) for branch in datasets.inputs(pipeline.source))
    return any(any(map(_is_heavy, each.stages)) or _works_in_its_source(each) for each in below)


def _can_move(stage: Stage) -> bool:
    is_known = isinstance(stage, FunctionStage | Sleep) or only_reorders(stage)
    return is_known and stage.effects.is_orderless


def _obstacle(stage: Stage) -> str:
    if isinstance(stage, FunctionStage):
        return f"{places.in_order(stage)} must run here, in order"
    if isinstance(stage, Shuffle):
        return "the order is fixed by a seed"
    return f"what follows {getattr(stage, 'name', 'it')}() must run here"


def _why_order_matters(pipeline: Pipeline, start: int) -> str | None:
    """Workers deliver in the order in which they finish."""
    is_free = datasets.options(pipeline.build()).deterministic is False
    for index, stage in enumerate(pipeline.stages):
        is_ahead = index < start
        if not is_ahead and is_method(stage, "skip", "shard", *["take"] * (not is_free)):
            return f"{getattr(stage, 'name', '')}() picks examples by their place in the order"
        if not is_ahead and not is_free and not isinstance(stage, Repeat) and not _can_move(stage):
            break
        if isinstance(stage, Shuffle):
            is_free |= Effects.DRAWS in stage.effects and constant(stage.buffer_size) != 1
        is_free |= is_sloppy(stage)
    return None if is_free else "the order is fixed; workers need a shuffle with no seed"
