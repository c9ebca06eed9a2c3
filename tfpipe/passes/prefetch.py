"""Prepares the next batches while the model works on this one.

It is left out where the pipeline has state, which would be read or changed early.
"""

from tfpipe.passes import buffers
from tfpipe.passes.outcome import Applied, Refused, Settings
from tfpipe.pipeline import places
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Method, Pipeline, is_method


def run(pipeline: Pipeline, settings: Settings) -> Applied | Refused | None:
    working = [stage for stage in pipeline.stages if not is_method(stage, "with_options")]
    if settings.is_branch or (working and is_method(working[-1], "prefetch")):
        return None
    if pipeline.effect is Effect.STATE:
        return Refused(f"{places.first_state(pipeline)} would run early")
    room = buffers.plan(pipeline, settings)
    prefetched = pipeline.then(Method("prefetch", {"buffer_size": room.prefetched}))
    return Applied(prefetched, "prefetch", buffer_bytes=room.prefetched * room.batch_bytes)
