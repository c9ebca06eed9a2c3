"""Runs the passes in order and records what each did."""

from dataclasses import dataclass

from tfpipe.passes import (
    batch_map,
    cache_in_memory,
    parallel_map,
    parallel_read,
    prefetch,
    split_maps,
)
from tfpipe.passes.outcome import Applied, Pass, Refused, Settings
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Pipeline, Repeat, Shuffle, is_method

PASSES: dict[str, Pass] = {
    "split maps": split_maps.run,
    "parallel read": parallel_read.run,
    "cache": cache_in_memory.run,
    "batch map": batch_map.run,
    "parallel map": parallel_map.run,
    "prefetch": prefetch.run,
}


@dataclass(frozen=True)
class Plan:
    pipeline: Pipeline
    applied: dict[str, Applied]
    refused: dict[str, str]
    failed: dict[str, Exception]

    @property
    def cache_bytes(self) -> int:
        return sum(step.cache_bytes for step in self.applied.values())

    @property
    def buffer_bytes(self) -> int:
        return sum(step.buffer_bytes for step in self.applied.values())


def make_plan(pipeline: Pipeline, settings: Settings) -> Plan:
    if _stops_inside_seeded_epochs(pipeline):
        reason = "reading ahead of take() would change the seeded order of the next iteration"
        return Plan(pipeline, {}, {"rewrite": reason}, {})
    applied, refused, failed = {}, {}, {}
    for name, run in PASSES.items():
        try:
            outcome = run(pipeline, settings)
            if isinstance(outcome, Applied):
                outcome.pipeline.build()
        except Exception as error:  # a slower pipeline is better than none
            failed[name] = error
            continue
        if isinstance(outcome, Applied):
            applied[name], pipeline = outcome, outcome.pipeline
        elif isinstance(outcome, Refused):
            refused[name] = outcome.reason
    return Plan(pipeline, applied, refused, failed)


def _stops_inside_seeded_epochs(pipeline: Pipeline) -> bool:
    """A seeded shuffle counts the epochs begun, across iterators, so timing would decide them."""
    seeded, repeated = pipeline.source_effect is Effect.SEEDED, False
    for stage in pipeline.stages:
        seeded |= isinstance(stage, Shuffle) and stage.effect is Effect.SEEDED
        repeated |= seeded and isinstance(stage, Repeat)
        if repeated and is_method(stage, "take"):
            return True
    return False
