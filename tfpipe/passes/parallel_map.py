"""Runs costly maps on several elements at once, in the same order.

A map stays serial if it is seeded, because threads would share out the draws by chance, or if
it or anything before it has state, which reading ahead would touch early.
"""

from dataclasses import replace

import tensorflow as tf

from tfpipe.passes.outcome import Applied, Refused, Settings
from tfpipe.pipeline import places
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Map, Pipeline


def run(pipeline: Pipeline, settings: Settings) -> Applied | Refused | None:
    stages, reason = list(pipeline.stages), None
    for index, stage in enumerate(stages):
        if not isinstance(stage, Map) or stage.num_parallel_calls is not None:
            continue
        if stage.effect > Effect.RANDOM:
            reason = reason or f"{places.culprit(stage.body, Effect.SEEDED)} must run in order"
        elif stage.body.is_costly and pipeline.before(index).effect is not Effect.STATE:
            stages[index] = replace(
                stage, num_parallel_calls=tf.data.AUTOTUNE, deterministic="true"
            )
    if tuple(stages) == pipeline.stages:
        return Refused(reason) if reason else None
    return Applied(replace(pipeline, stages=tuple(stages)), "parallel map")
