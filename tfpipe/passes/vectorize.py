"""Applies the maps ahead of a batch to the whole batch at once, with no loop.

For small examples, calling an op costs far more than its work. It applies when every op has a
rule, all tensors are small, and no op is seeded: one call would draw other values.
"""

from tfpipe._tf import datasets
from tfpipe.passes import buffers, maps
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline import surgery, vectorize
from tfpipe.pipeline.stages import Map, Pipeline, only_reorders


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    end, stages = maps.first_batch(pipeline), pipeline.stages
    if end is None or settings.skips_errors:
        return None
    first = end
    while first and (_may_move(stages[first - 1]) or only_reorders(stages[first - 1])):
        first -= 1
    for start in (index for index in range(first, end) if isinstance(stages[index], Map)):
        moved = [stage for stage in stages[start:end] if isinstance(stage, Map)]
        whole = surgery.join([stage.body for stage in moved])
        if surgery.is_only_arithmetic(whole):
            return None  # the batch map does that in one pass over memory
        crossed = [stage for stage in stages[start:end] if not isinstance(stage, Map)]
        if not all(spec.shape.is_fully_defined() for spec in whole.input_specs):
            continue
        batches = pipeline.before(start).then(*crossed, stages[end])
        body = vectorize.over_batch(
            whole,
            datasets.flat_specs(batches.build().element_spec),
            pipeline.before(end + 1).build().element_spec,
            may_round=maps.is_final(pipeline, end, settings),
        )
        if body is not None and maps.buffers_stay_small(pipeline, start, end):
            room = buffers.plan(pipeline, settings)
            keeps_length = all(stage.preserve_cardinality for stage in moved)
            mapped = Map(body, keeps_length, room.calls, "true", is_per_batch=True)
            rewritten = batches.then(mapped, *stages[end + 1 :])
            return Applied(rewritten, "vectorize", buffer_bytes=room.calls * room.batch_bytes)
    return None


def _may_move(stage: object) -> bool:
    return isinstance(stage, Map) and vectorize.may_apply(stage.body) and not stage.is_pinned
