"""Finds the maps that a pass may join, or move behind a shuffle or a batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from tfpipe.pipeline import rounding, surgery
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import (
    FunctionStage,
    Map,
    Pipeline,
    Shuffle,
    Stage,
    Way,
    constant,
    is_method,
    only_reorders,
)
from tfpipe.rewriting import probe
from tfpipe.rewriting.rewrite import Site

_MOST_BUFFER_GROWTH = 64_000_000
_SHORT_STRING = 1_000  # a buffer of paths or lines is small at any length


def joined(maps: Sequence[Map], body: Body | None = None) -> Map:
    """One map for `maps`, as parallel as the first parallel one and as ordered as the strictest."""
    parallel = [stage.placement for stage in maps if stage.placement.is_parallel]
    waiting = (placement for placement in parallel if placement.way is Way.WAITING)
    placement = next(waiting, parallel[0] if parallel else maps[0].placement)
    if len({each.deterministic for each in parallel}) > 1:
        placement = replace(placement, deterministic="true")
    return replace(
        maps[0],
        body=body or surgery.join([stage.body for stage in maps]),
        placement=placement,
        preserve_cardinality=all(stage.preserve_cardinality for stage in maps),
    )


def runs(pipeline: Pipeline) -> Iterator[tuple[int, int]]:
    """The start and end of each run of maps that may be joined. Any other stage is its own run.

    So is a seeded map, since joining would make the others serial too.
    """

    def run_of(index: int) -> int | None:
        stage = pipeline.stages[index]
        return None if type(stage) is Map and stage.effects.is_orderless else index

    for _, group in groupby(range(len(pipeline.stages)), run_of):
        indices = list(group)
        yield indices[0], indices[-1] + 1


def rewrite_each_run(
    pipeline: Pipeline, holds: set[str], rewrite: Callable[[Body], Body | None]
) -> Pipeline | None:
    """Applies `rewrite` to each run of maps that has an op in `holds`, as one body."""
    stages: list[Stage] = []
    for start, end in runs(pipeline):
        run = pipeline.stages[start:end]
        maps = [s for s in run if type(s) is Map and not s.effects.has_state]
        is_candidate = any(op.type in holds for stage in maps for op in stage.body.ops)
        body = rewrite(surgery.join([stage.body for stage in maps])) if is_candidate else None
        stages += run if body is None else [joined(maps, body)]
    return None if tuple(stages) == pipeline.stages else replace(pipeline, stages=tuple(stages))


def first_batch(pipeline: Pipeline, kind: str = "batch") -> int | None:
    """Its index, unless something ahead of it has state, which moving a map would reach early."""
    end = next((i for i, stage in enumerate(pipeline.stages) if is_method(stage, kind)), None)
    return None if end is None or pipeline.before(end).effects.has_state else end


def has_map_before_batch(pipeline: Pipeline, kind: str = "batch") -> bool:
    return any(
        isinstance(stage, Map) for stage in pipeline.stages[: first_batch(pipeline, kind) or 0]
    )


def movable(pipeline: Pipeline, end: int) -> list[int]:
    """The indices of the maps that might move, with all that follow them, behind the batch."""
    found: list[int] = []
    for index in reversed(range(end)):
        stage = pipeline.stages[index]
        if isinstance(stage, Map):
            keeps_its_threads = not stage.effects.is_orderless or stage.placement.way is Way.WAITING
            if keeps_its_threads:
                return found or [index]
            found.insert(0, index)
        elif not only_reorders(stage):
            break
    return found


def may_round(site: Site, index: int) -> bool:
    """Whether no later function could magnify the rounding of the stage at `index`."""
    for stage in site.pipeline.stages[index + 1 :]:
        if isinstance(stage, FunctionStage):
            floats = (tensor.op for tensor in stage.body.inputs if tensor.dtype.is_floating)
            if not isinstance(stage, Map) or rounding.is_magnified(stage.body.ops, floats):
                return False
    return not site.context.is_branch


def shuffle_growth(site: Site, start: int, end: int) -> int | None:
    """The bytes that the shuffles between `start` and `end` take on, if they hold the maps' input.

    None if that is too much, or is not known.
    """
    pipeline, total = site.pipeline, 0
    for index in range(start, end):
        shuffle = pipeline.stages[index]
        if not isinstance(shuffle, Shuffle):
            continue
        if (before := probe.element_bytes(pipeline.before(start))) is None:
            return None
        after = 0 if before <= _SHORT_STRING else probe.element_bytes(pipeline.before(index)) or 0
        if before - after > _SHORT_STRING:
            if (length := constant(shuffle.buffer_size) or -1) < 0:
                return None
            total += int((before - after) * length)
    return total if total <= min(_MOST_BUFFER_GROWTH, site.settings.buffer_bytes // 2) else None
