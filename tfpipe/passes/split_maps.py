"""Splits the first impure map where its randomness or state begins.

The pure beginning can then be cached and run in parallel. A map is left whole when that
beginning is cheap, or when something upstream already varies from epoch to epoch.
"""

from dataclasses import replace

from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline import surgery
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import FunctionStage, Map, Pipeline


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    if pipeline.source_effect is Effect.STATE:
        return None
    for index, stage in enumerate(pipeline.stages):
        if not isinstance(stage, FunctionStage) or stage.effect is Effect.PURE:
            continue
        if not isinstance(stage, Map) or stage.is_pinned:
            return None
        halves = surgery.split_at_randomness(stage.body)
        if halves is None or not halves[0].is_costly:
            return None
        maps = (replace(stage, body=half) for half in halves)
        split = pipeline.before(index).then(*maps, *pipeline.stages[index + 1 :])
        return Applied(split, "split a map where randomness or state begins")
    return None
