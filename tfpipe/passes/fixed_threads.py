"""Turns TensorFlow's autotuner off where tfpipe has chosen the parallelism of every map.

It times each element at each stage, which costs as much as reading a small record.
"""

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline.stages import Interleave, Map, Method, Pipeline, constant


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    threaded = [stage for stage in pipeline.stages if isinstance(stage, Map | Interleave)]
    if settings.is_branch or not any(isinstance(s, Map) and s.is_per_batch for s in threaded):
        return None
    if any(constant(stage.num_parallel_calls) == tf.data.AUTOTUNE for stage in threaded):
        return None
    is_plain_source = not datasets.inputs(pipeline.source)
    if not is_plain_source or datasets.options(pipeline.build()).autotune.enabled is not None:
        return None
    options = tf.data.Options()
    options.autotune.enabled = False
    return Applied(pipeline.then(Method("with_options", {"options": options})), "no autotuner")
