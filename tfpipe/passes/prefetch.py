"""Prepares the next batches while the model works on this one.

It is left out where the pipeline has state, which would be read or changed early.
"""

from tfpipe._tf import datasets
from tfpipe.passes.outcome import Applied, Refused, Settings
from tfpipe.pipeline.body import static_bytes
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Method, Pipeline, is_method

_BATCHES = 2


def run(pipeline: Pipeline, settings: Settings) -> Applied | Refused | None:
    working = [stage for stage in pipeline.stages if not is_method(stage, "with_options")]
    if working and is_method(working[-1], "prefetch"):
        return None
    if pipeline.effect is Effect.STATE:
        return Refused("a py_function, generator, variable or unknown stage would run early")
    size = static_bytes(datasets.flat_specs(pipeline.build().element_spec)) or 0
    prefetched = pipeline.then(Method("prefetch", {"buffer_size": _BATCHES}))
    return Applied(prefetched, "prefetch", buffer_bytes=_BATCHES * size)
