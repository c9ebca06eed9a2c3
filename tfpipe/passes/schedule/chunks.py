"""Applies maps and filters to many elements at once, where no plain batch follows them.

    map(split), filter, map(look up), bucket  ->  batch(256), map(all three), unbatch, bucket

Every op needs a rule, and the inputs' shapes must be proven. An error is met up to a chunk early,
so it does nothing where the data may not be read to its end.
"""

from collections.abc import Sequence

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline import lists, shapes, vectorize
from tfpipe.pipeline.body import Body, batch_specs, specs_of, static_bytes
from tfpipe.pipeline.lists import Lists
from tfpipe.pipeline.stages import (
    Filter,
    FunctionStage,
    Inline,
    Map,
    Method,
    Pipeline,
    Placement,
    Remote,
    Sleep,
    Stage,
    is_method,
    only_reorders,
    same_length_as,
)
from tfpipe.pipeline.vector_rules import NoRule, Value
from tfpipe.rewriting import buffers
from tfpipe.rewriting.rewrite import (
    MAY_MOVE_MAPS,
    Applied,
    Outcome,
    Requirement,
    Site,
    rewrite,
)

_CHUNK, _LARGEST_ELEMENT_BYTES = 256, 16_000


@rewrite(
    "chunks",
    "one op call serves many elements",
    MAY_MOVE_MAPS,
    Requirement(lambda site: not site.context.may_leave_data_unread),
    looks_for=lambda pipeline: any(map(_may_join, pipeline.stages)),
)
def run(site: Site) -> Outcome:
    pipeline, stages = site.pipeline, site.pipeline.stages
    for start, stage in enumerate(stages):
        inputs = pipeline.before(start)
        if _ends_the_search(stage) or inputs.effects.has_state:
            break
        if (
            not isinstance(stage, FunctionStage)
            or not _may_join(stage)
            or not _can_batch(inputs, stage)
        ):
            continue
        end = next(
            (
                i
                for i in range(start, len(stages))
                if not (_may_join(stages[i]) or is_method(stages[i], "prefetch"))
            ),
            len(stages),
        )
        while is_method(stages[end - 1], "prefetch"):
            end -= 1
        joined = [each for each in stages[start:end] if isinstance(each, FunctionStage)]
        working = (op for s in joined for op in s.body.ops if op not in s.body.constants)
        if all(op.type == "Identity" for op in working):
            continue  # they only rename
        following = next((s for s in stages[end:] if not only_reorders(s)), None)
        if following and is_method(following, "batch") and Filter not in map(type, joined):
            continue  # the batch map calls them once a batch
        room = buffers.plan(site)
        if chunked := _chunked(joined, pipeline.before(end), room.calls):
            return Applied(inputs.then(*chunked, *stages[end:]), "map and filter in chunks")
    return None


def _ends_the_search(stage: Stage) -> bool:
    """Behind slow work, a chunk would only hold up the first element."""
    if isinstance(stage, Map):
        return stage.body.is_heavy and not vectorize.may_apply(stage.body)
    is_batch = isinstance(stage, Method) and "batch_size" in stage.arguments
    return is_batch or isinstance(stage, Sleep | Remote)


def _may_join(stage: Stage) -> bool:
    if not isinstance(stage, FunctionStage) or type(stage) not in (Map, Filter):
        return False
    sizes = (
        static_bytes([spec]) or 0 for spec in (*stage.body.input_specs, *stage.body.output_specs)
    )
    return (
        stage.effects.is_orderless
        and vectorize.may_apply(stage.body)
        and sum(sizes) <= _LARGEST_ELEMENT_BYTES
    )


def _can_batch(inputs: Pipeline, first: FunctionStage) -> bool:
    return all(spec.shape.is_fully_defined() for spec in first.body.input_specs) and shapes.hold(
        inputs
    )


def _chunked(joined: Sequence[FunctionStage], whole: Pipeline, calls: int) -> list[Stage] | None:
    spec, are_lists = whole.sketch().element_spec, list[bool]()
    specs = datasets.flat_specs(spec)

    def per_chunk(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        held, size = vectorize.through(joined, flat)
        are_lists.extend(isinstance(each, Lists) for each in held)
        if not all(isinstance(each, Lists | Value) for each in held):
            raise NoRule
        return [
            each.boxed() if isinstance(each, Lists) else vectorize.stacked(each, size)
            for each in held
        ]

    def opened(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        triples = zip(flat, specs, are_lists, strict=True)
        return [
            lists.unboxed(part, each.dtype) if is_list else part for part, each, is_list in triples
        ]

    try:
        vectorize.require_fit([stage.body for stage in joined], may_round=False)
        body = Body.trace(per_chunk, batch_specs(joined[0].body.input_specs))
    except NoRule:
        return None
    rows = [tf.TensorSpec(each.shape[1:], each.dtype) for each in specs_of(body.outputs)]
    stages: list[Stage] = [
        Method("batch", {"batch_size": _CHUNK, "drop_remainder": False}),
        Map(body, Placement.by_batch(calls)),
        Method("unbatch"),
        Inline(Body.trace(opened, rows, spec)),
    ]
    return stages + same_length_as(whole)
