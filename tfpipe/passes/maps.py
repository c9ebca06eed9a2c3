"""Finds the maps that a pass may join, or move behind a shuffle or a batch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from tfpipe._tf import datasets
from tfpipe.passes import probe
from tfpipe.passes.outcome import Settings
from tfpipe.pipeline import surgery
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import FunctionStage, Map, Pipeline, Shuffle, Stage, constant, is_method

_MOST_BUFFER_GROWTH = 64_000_000
_SHORT_STRING = 1_000  # a buffer of paths or lines is small at any length


def joined(maps: Sequence[Map], body: Body | None = None) -> Map:
    """One map for `maps`, as parallel as the first parallel one and as ordered as the strictest."""
    model = next((stage for stage in maps if stage.num_parallel_calls is not None), maps[0])
    orders = {stage.deterministic for stage in maps if stage.num_parallel_calls is not None}
    return replace(
        model,
        body=body or surgery.join([stage.body for stage in maps]),
        preserve_cardinality=all(stage.preserve_cardinality for stage in maps),
        deterministic="true" if len(orders) > 1 else model.deterministic,
        overlapped_reads=max(stage.overlapped_reads for stage in maps),
    )


def rewrite_each_run(
    pipeline: Pipeline, holds: set[str], rewrite: Callable[[Body], Body | None]
) -> Pipeline | None:
    """Applies `rewrite` to each run of adjacent maps that has an op in `holds`, as one body.

    A seeded map is a run of its own, since joining would make the others serial too.
    """

    def run_of(stage: Stage) -> object:
        return "free" if isinstance(stage, Map) and stage.effect <= Effect.RANDOM else id(stage)

    stages: list[Stage] = []
    for _, group in groupby(pipeline.stages, run_of):
        run = list(group)
        maps = [s for s in run if isinstance(s, Map) and s.effect is not Effect.STATE]
        is_candidate = any(op.type in holds for stage in maps for op in stage.body.ops)
        body = rewrite(surgery.join([stage.body for stage in maps])) if is_candidate else None
        stages += run if body is None else [joined(maps, body)]
    return None if tuple(stages) == pipeline.stages else replace(pipeline, stages=tuple(stages))


def first_batch(pipeline: Pipeline) -> int | None:
    """Its index, unless something ahead of it has state, which moving a map would reach early."""
    end = next((i for i, stage in enumerate(pipeline.stages) if is_method(stage, "batch")), None)
    return None if end is None or pipeline.before(end).effect is Effect.STATE else end


def is_final(pipeline: Pipeline, index: int, settings: Settings) -> bool:
    """Whether no later function could magnify the rounding of the stage at `index`."""
    later = pipeline.stages[index + 1 :]
    return not settings.is_branch and not any(isinstance(stage, FunctionStage) for stage in later)


def buffers_stay_small(pipeline: Pipeline, start: int, end: int) -> bool:
    """Whether the shuffles between `start` and `end` can hold the maps' input instead."""
    for index in range(start, end):
        shuffle = pipeline.stages[index]
        if not isinstance(shuffle, Shuffle):
            continue
        before = element_bytes(pipeline.before(start))
        if before is None:
            return False
        growth = before - (
            0 if before <= _SHORT_STRING else element_bytes(pipeline.before(index)) or 0
        )
        length = constant(shuffle.buffer_size) or -1
        if growth > _SHORT_STRING and not 0 < growth * length <= _MOST_BUFFER_GROWTH:
            return False
    return True


def element_bytes(pipeline: Pipeline) -> float | None:
    specs = datasets.flat_specs(pipeline.build().element_spec)
    if (known := static_bytes(specs)) is not None:
        return known
    sample = probe.sample(pipeline)
    return None if sample is None else sample.mean_bytes
