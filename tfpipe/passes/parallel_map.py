"""Runs costly maps on several elements at once, in the same order.

A map stays serial if it is seeded, because threads would share out the draws by chance, or if
it or anything before it has state, which reading ahead would touch early.
"""

from dataclasses import replace

import tensorflow as tf

from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Map, Pipeline


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    stages = list(pipeline.stages)
    for index, stage in enumerate(stages):
        if (
            isinstance(stage, Map)
            and stage.num_parallel_calls is None
            and stage.effect <= Effect.RANDOM
            and stage.body.is_costly
            and pipeline.before(index).effect is not Effect.STATE
        ):
            stages[index] = replace(
                stage, num_parallel_calls=tf.data.AUTOTUNE, deterministic="true"
            )
    if tuple(stages) == pipeline.stages:
        return None
    return Applied(replace(pipeline, stages=tuple(stages)), "parallel map")
