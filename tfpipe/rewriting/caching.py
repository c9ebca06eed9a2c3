"""What the caches have in common."""

from collections.abc import Sequence
from itertools import takewhile

import tensorflow as tf

from tfpipe._tf import datasets, graphs
from tfpipe.pipeline import places, shapes, surgery, vectorize
from tfpipe.pipeline.body import Body, batch_specs, static_bytes
from tfpipe.pipeline.stages import Interleave, Map, Method, Pipeline, Stage, is_method
from tfpipe.pipeline.vector_rules import NoRule
from tfpipe.rewriting import buffers
from tfpipe.rewriting.rewrite import Site

_MANY_TENSORS = 8
_MAKES_VIEW = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack"}
_GRAPH_BYTES, _ALLOCATOR_SHARE = 64_000_000, 0.05


def allowance(site: Site) -> int:
    """What the budget leaves for a cache, beside the batches in flight and what is not counted."""
    budget = site.settings.memory_budget
    uncounted = min(budget // 4, _GRAPH_BYTES + int(budget * _ALLOCATOR_SHARE))
    return max(0, budget - uncounted - buffers.plan(site).total_bytes)


def certain_bytes(head: Body, proven: shapes.Specs, later: Sequence[Stage]) -> int | None:
    """The size of each of `head`'s results, where a wrong one could not go unnoticed.

    A declared shape will do if it lasts to the end, since the iterator checks what it yields.
    """
    bodies = (stage.body for stage in later if isinstance(stage, Map | Interleave))
    lasts = all(map(surgery.is_only_arithmetic, bodies))
    return static_bytes(head.output_specs if lasts else proven)


def is_quick_by_batch(body: Body) -> bool:
    """Then a batch is made anew sooner than its examples are fetched one by one."""
    is_wide = len(body.outputs) > _MANY_TENSORS or static_bytes(body.output_specs) is None
    if not is_wide or not vectorize.may_apply(body):
        return False
    try:
        vectorize.require_fit([body], may_round=True)
        graphs.trace_aside(
            lambda *flat: vectorize.through([Map(body)], flat), batch_specs(body.input_specs)
        )
    except NoRule:
        return False
    return True


def first_heavy_map(pipeline: Pipeline) -> int | None:
    stages = enumerate(pipeline.stages)
    return next((i for i, stage in stages if isinstance(stage, Map) and stage.body.is_heavy), None)


def pure_maps_from(pipeline: Pipeline, start: int) -> tuple[Pipeline, list[Map], tuple[Stage, ...]]:
    """With what comes before them, and after."""
    stages = pipeline.stages
    run = takewhile(lambda s: isinstance(s, Map) and s.effects.is_pure, stages[start:])
    pure = [stage for stage in run if isinstance(stage, Map)]
    return pipeline.before(start), pure, stages[start + len(pure) :]


def why_no_key(pipeline: Pipeline, start: int) -> str | None:
    """Why the results of the map at `start` cannot be looked up by its input."""
    if tf.inside_function():
        return "a dataset made inside a tf.function would never free it"
    if pipeline.source_effects.has_state:
        return "the source is a generator or unknown, so a name may not always mean the same data"
    for stage in pipeline.stages[: start + 1]:
        if isinstance(stage, Map | Interleave) and not stage.effects.is_pure:
            return f"it would come after {places.culprit(stage, bool)}"
    if any(is_method(stage, "batch", "padded_batch") for stage in pipeline.stages[:start]):
        return "the decoding is done on whole batches"
    return None


def checkpointable(pipeline: Pipeline) -> list[Method]:
    """TensorFlow refuses to save an iterator with a table or a copy. Neither needs saving."""
    chosen = datasets.options(built := pipeline.sketch()).experimental_external_state_policy
    if chosen is not None or (pipeline.effects.has_state and not datasets.can_be_saved(built)):
        return []
    options = tf.data.Options()
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    return [Method("with_options", {"options": options})]


def copying(specs: Sequence[tf.TensorSpec]) -> Body:
    def copied(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        return [t if t.dtype in (tf.string, tf.variant) else tf.raw_ops.DeepCopy(x=t) for t in flat]

    return Body.trace(copied, specs)


def owning_its_results(body: Body) -> Body:
    """A slice would keep all that it was cut from, so it is copied before it is cached."""
    if any(node.op in _MAKES_VIEW for node in body.nodes):
        return surgery.join([body, copying(body.output_specs)])
    return body


def may_reach_python(downstream: Sequence[Stage]) -> bool:
    """A py_func gets an array over the cached memory, and may change it in place."""
    for stage in downstream:
        if stage.effects.has_state:
            break
        if is_method(stage, "batch", "padded_batch"):  # which copies
            return False
    return True
