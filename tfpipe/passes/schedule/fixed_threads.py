"""Chooses the threads of every map, and turns TensorFlow's autotuner off.

    map(f, AUTOTUNE), prefetch  ->  map(f, cores), prefetch, with_options(autotune.enabled=False)

It times each element at each stage, which costs as much as reading a small record, and each epoch
ends with a wait for its thread. It stays on where it would tune something that tfpipe cannot see.
"""

from dataclasses import replace

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.hardware import limits
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import Interleave, Map, Method, Stage, constant, is_method
from tfpipe.rewriting.rewrite import NO_BRANCH, Applied, Outcome, Site, rewrite


@rewrite(
    "fixed threads",
    "nothing is left to tune, and timing costs",
    NO_BRANCH,
    looks_for=lambda pipeline: True,
)
def run(site: Site) -> Outcome:
    pipeline = site.pipeline
    working = [stage for stage in pipeline.stages if not is_method(stage, "with_options")]
    # Without the autotuner, TensorFlow adds no prefetch, and makes no map parallel.
    is_prefetched = bool(working) and is_method(working[-1], "prefetch")
    if not is_prefetched or site.context.options.autotune.enabled is not None:
        return None
    if any(map(_needs_tuning, pipeline.stages)) or _hides_work(pipeline.source):
        return None
    options = tf.data.Options()
    options.autotune.enabled = False
    fixed = replace(pipeline, stages=tuple(map(_on_all_cores, pipeline.stages)))
    return Applied(fixed.then(Method("with_options", {"options": options})), "no autotuner")


def _needs_tuning(stage: Stage) -> bool:
    if isinstance(stage, Interleave):
        has_maps = any(
            node.op.endswith(("MapDataset", "MapDatasetV2")) and "Flat" not in node.op
            for node in stage.body.nodes
        )
        return constant(stage.num_parallel_calls) == tf.data.AUTOTUNE or (
            has_maps and type(stage) is Interleave
        )
    is_serial = type(stage) is Map and not stage.placement.is_parallel
    return isinstance(stage, Map) and is_serial and stage.effects.is_pure and stage.body.is_costly


def _hides_work(source: tf.data.Dataset) -> bool:
    """A parallel map that is left to the autotuner gets a thread for each core, up to 16."""
    under = (
        each for each in datasets.everything_under(source) if not datasets.is_parallel_map(each)
    )
    functions = (
        f for each in under for f in (*datasets.functions(each), getattr(each, "function", None))
    )
    return any(Body(f, None).is_costly for f in functions if f is not None)


def _on_all_cores(stage: Stage) -> Stage:
    if isinstance(stage, Map) and constant(stage.placement.calls) == tf.data.AUTOTUNE:
        return replace(stage, placement=replace(stage.placement, calls=limits.cores()))
    return stage
