"""Applies the maps ahead of a batch to the whole batch at once, with no loop.

    map(parse, crop), batch(128)  ->  batch(128), map(parse and crop all 128)

For small examples, calling an op costs far more than its work. It applies when every op has a
rule, all tensors are small, and the inputs' shapes are proven. Lists of varying length are padded
as `padded_batch` would have done.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.kernels import fuse
from tfpipe.pipeline import shapes, surgery, vectorize
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.stages import Compiled, Map, Method, Pipeline, Placement, Stage, only_reorders
from tfpipe.rewriting import buffers, compiling, maps, whole_batch
from tfpipe.rewriting.rewrite import (
    ERRORS_PROPAGATE,
    MAY_MOVE_MAPS,
    MAY_READ_AHEAD,
    Applied,
    Outcome,
    Site,
    rewrite,
)

Specs = Sequence[tf.TensorSpec]


@rewrite(
    "vectorize",
    "one op call serves the whole batch",
    ERRORS_PROPAGATE,
    MAY_READ_AHEAD,
    looks_for=lambda p: (
        maps.has_map_before_batch(p) or maps.has_map_before_batch(p, "padded_batch")
    ),
)
def run(site: Site) -> Outcome:
    def make(whole: Body, specs: Specs, spec: object, may_round: bool) -> Body | None:
        keeps_shapes = [t.shape for t in whole.inputs] == [t.shape for t in whole.outputs]
        if padding is None and keeps_shapes and surgery.is_only_arithmetic(whole):
            return None  # the batch map moves that, and leaves the inputs narrow
        return vectorize.over_batch(whole, specs, spec, may_round, padding)

    end, padding = maps.first_batch(site.pipeline), None
    if (padded := maps.first_batch(site.pipeline, "padded_batch")) is not None and (
        end is None or padded < end
    ):
        end, padding = padded, _padding(site.pipeline.stages[padded])
        if padding is None:
            return None
    assert end is not None
    found = _moved(site, end, lambda stage: vectorize.may_apply(stage.body), make, Map)
    return found and Applied(found[0], "vectorize", buffer_bytes=found[1])


@rewrite(
    "batch kernel",
    "one native call serves the whole batch",
    MAY_MOVE_MAPS,
    looks_for=maps.has_map_before_batch,
)
def with_a_kernel(site: Site) -> Outcome:
    """Only the ops ahead of the work on images need rules here. That work has a kernel's."""
    report = fuse.Report()

    def make(whole: Body, specs: Specs, spec: object, may_round: bool) -> Body | None:
        is_small = (static_bytes(whole.input_specs) or 0) <= vectorize.LARGEST_TENSOR_BYTES
        if not is_small or not compiling.may_gain([whole]) or not site.settings.may_compile:
            return None
        return whole_batch.compiled(whole, specs, spec, may_round, report)

    end = maps.first_batch(site.pipeline)
    assert end is not None
    found = _moved(site, end, lambda stage: not stage.body.is_heavy, make, Compiled)
    return found and compiling.outcome(site.pipeline, found[0], report, " for the batch", found[1])


def _padding(stage: Stage) -> vectorize.Padding | None:
    assert isinstance(stage, Method)
    lengths, values = (
        list(map(tf.get_static_value, datasets.flattened(stage.arguments[name])))
        for name in ("padded_shapes", "padding_values")
    )
    return None if any(each is None for each in (*lengths, *values)) else (lengths, values)


def _moved(
    site: Site,
    end: int,
    may_move: Callable[[Map], bool],
    make: Callable[[Body, Specs, object, bool], Body | None],
    kind: type[Map],
) -> tuple[Pipeline, int] | None:
    """With as many maps as can be behind the batch, and the bytes that it holds."""
    pipeline, stages = site.pipeline, site.pipeline.stages
    batch = stages[end]
    assert isinstance(batch, Method)
    if batch.name != "batch":
        batch = Method(
            "batch", {name: batch.arguments[name] for name in ("batch_size", "drop_remainder")}
        )
    first = end
    while first and (
        only_reorders(stage := stages[first - 1])
        or (type(stage) is Map and stage.effects.is_orderless and may_move(stage))
    ):
        first -= 1
    for start in (index for index in range(first, end) if isinstance(stages[index], Map)):
        moved = [stage for stage in stages[start:end] if isinstance(stage, Map)]
        inputs = pipeline.before(start)
        if not all(spec.shape.is_fully_defined() for spec in moved[0].body.input_specs):
            continue
        if not shapes.hold(inputs):  # examples of unequal size could not be batched first
            continue
        batches = inputs.then(*(s for s in stages[start:end] if not isinstance(s, Map)), batch)
        body = make(
            surgery.join([stage.body for stage in moved]),
            datasets.flat_specs(batches.sketch().element_spec),
            pipeline.before(end + 1).sketch().element_spec,
            maps.may_round(site, end),
        )
        if body is None or (growth := maps.shuffle_growth(site, start, end)) is None:
            continue
        if room := buffers.with_inputs(site, inputs):
            keeps_length = all(stage.preserve_cardinality for stage in moved)
            mapped = kind(body, Placement.by_batch(room.calls), keeps_length)
            return batches.then(mapped, *stages[end + 1 :]), room.making_bytes + growth
    return None
