"""What the caches have in common."""

from collections.abc import Sequence
from itertools import takewhile

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.passes import buffers, probe
from tfpipe.passes.outcome import Settings
from tfpipe.pipeline import places, surgery
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import (
    Interleave,
    Map,
    Method,
    Pipeline,
    Repeat,
    Stage,
    constant,
    is_method,
)

_MAKES_VIEW = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack"}
_STAND_IN_ELEMENTS = 16
_GRAPH_BYTES, _ALLOCATOR_SHARE = 64_000_000, 0.05


def allowance(pipeline: Pipeline, settings: Settings) -> int:
    """What the budget leaves for a cache, beside the batches in flight and what is not counted."""
    budget = settings.memory_budget
    uncounted = min(budget // 4, _GRAPH_BYTES + int(budget * _ALLOCATOR_SHARE))
    return max(0, budget - uncounted - buffers.plan(pipeline, settings).total_bytes)


def is_read_again(pipeline: Pipeline, settings: Settings) -> bool:
    """In graph mode, a dataset that does not repeat is taken to be read once."""
    repeats = (s for s in pipeline.stages if isinstance(s, Repeat))
    is_repeated = settings.is_repeated or any(constant(s.count) not in (0, 1) for s in repeats)
    return is_repeated or bool(tf.executing_eagerly())


def first_heavy_map(pipeline: Pipeline) -> int | None:
    stages = enumerate(pipeline.stages)
    return next((i for i, stage in stages if isinstance(stage, Map) and stage.body.is_heavy), None)


def pure_maps_from(pipeline: Pipeline, start: int) -> tuple[Pipeline, list[Map], tuple[Stage, ...]]:
    """With what comes before them, and after."""
    stages = pipeline.stages
    run = takewhile(lambda s: isinstance(s, Map) and s.effect is Effect.PURE, stages[start:])
    pure = [stage for stage in run if isinstance(stage, Map)]
    return pipeline.before(start), pure, stages[start + len(pure) :]


def why_no_key(pipeline: Pipeline, start: int) -> str | None:
    """Why the results of the map at `start` cannot be looked up by its input."""
    if tf.inside_function():
        return "a dataset made inside a tf.function would never free it"
    if pipeline.source_effect is Effect.STATE:
        return "the source is a generator or unknown, so a name may not always mean the same data"
    for stage in pipeline.stages[: start + 1]:
        if isinstance(stage, Map | Interleave) and stage.effect is not Effect.PURE:
            return f"it would come after {places.culprit(stage.body, Effect.RANDOM)}"
    if any(is_method(stage, "batch", "padded_batch") for stage in pipeline.stages[:start]):
        return "the decoding is done on whole batches"
    return None


def checkpointable(pipeline: Pipeline) -> list[Method]:
    """TensorFlow refuses to save an iterator that uses a table. This one need not be saved."""
    chosen = datasets.options(pipeline.build()).experimental_external_state_policy
    if chosen is not None or pipeline.effect is Effect.STATE:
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
        if stage.effect is Effect.STATE:
            break
        if is_method(stage, "batch", "padded_batch"):  # which copies
            return False
    return True


def stand_in(upstream: Pipeline, decode: Map, downstream: Sequence[Stage]) -> Pipeline:
    """A few decoded elements, over and over, in the place of a full cache."""
    few = probe.bounded(probe.one_pass(upstream)).then(
        Method("take", {"count": _STAND_IN_ELEMENTS}), decode
    )
    source = few.build().cache().repeat(10**6)
    return Pipeline(
        source, Effect.PURE, tuple(s for s in downstream if not is_method(s, "take", "skip"))
    )
