"""Applies the maps ahead of a batch to the whole batch at once, with no loop.

    map(parse, crop), batch(128)  ->  batch(128), map(parse and crop all 128)

For small examples, calling an op costs far more than its work. It applies when every op has a
rule, all tensors are small, and the inputs' shapes are proven.
"""

from tfpipe._tf import datasets
from tfpipe.pipeline import shapes, surgery, vectorize
from tfpipe.pipeline.stages import Map, Placement, only_reorders
from tfpipe.rewriting import buffers, maps
from tfpipe.rewriting.rewrite import (
    ERRORS_PROPAGATE,
    MAY_READ_AHEAD,
    Applied,
    Outcome,
    Site,
    rewrite,
)


@rewrite(
    "vectorize",
    "one op call serves the whole batch",
    ERRORS_PROPAGATE,
    MAY_READ_AHEAD,
    looks_for=maps.has_map_before_batch,
    may_not_pay=True,
)
def run(site: Site) -> Outcome:
    pipeline = site.pipeline
    end, stages = maps.first_batch(pipeline), pipeline.stages
    assert end is not None
    first = end
    while first and (_may_move(stages[first - 1]) or only_reorders(stages[first - 1])):
        first -= 1
    for start in (index for index in range(first, end) if isinstance(stages[index], Map)):
        moved = [stage for stage in stages[start:end] if isinstance(stage, Map)]
        whole = surgery.join([stage.body for stage in moved])
        if surgery.is_only_arithmetic(whole):
            return None  # the batch map does that in one pass over memory
        inputs = pipeline.before(start)
        if not all(spec.shape.is_fully_defined() for spec in whole.input_specs):
            continue
        if not shapes.hold(inputs):  # examples of unequal size could not be batched first
            continue
        batches = inputs.then(
            *(s for s in stages[start:end] if not isinstance(s, Map)), stages[end]
        )
        body = vectorize.over_batch(
            whole,
            datasets.flat_specs(batches.sketch().element_spec),
            pipeline.before(end + 1).sketch().element_spec,
            may_round=maps.may_round(site, end),
        )
        if body is None or (growth := maps.shuffle_growth(site, start, end)) is None:
            continue
        if room := buffers.with_inputs(site, inputs):
            keeps_length = all(stage.preserve_cardinality for stage in moved)
            mapped = Map(body, Placement.by_batch(room.calls), keeps_length)
            rewritten = batches.then(mapped, *stages[end + 1 :])
            return Applied(rewritten, "vectorize", buffer_bytes=room.making_bytes + growth)
    return None


def _may_move(stage: object) -> bool:
    return isinstance(stage, Map) and stage.effects.is_orderless and vectorize.may_apply(stage.body)
