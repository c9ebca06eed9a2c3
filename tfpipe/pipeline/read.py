"""Reads a tf.data.Dataset into a Pipeline, from its last stage back to the first unknown one."""

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline import effects, stages
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Pipeline, Stage

# What the stock datasets that tfpipe does not rebuild add to the effects of their inputs and
# functions. RANDOM also stands for "has no side effects, but must not be probed or cached".
_EFFECT_OF_CLASS = {
    **dict.fromkeys(
        ["_TensorSliceDataset", "_TensorDataset", "_RangeDataset", "_ZipDataset"], Effect.PURE
    ),
    **dict.fromkeys(
        [
            *("CacheDataset", "_ConcatenateDataset", "_IgnoreErrorsDataset", "_WindowDataset"),
            *("ParallelInterleaveDataset", "_AssertCardinalityDataset"),
            *("_RestructuredDataset", "_ScanDataset", "_TakeWhileDataset", "CsvDatasetV2"),
            *("_ShuffleDataset", "_DirectedInterleaveDataset", "_GroupByWindowDataset"),
            *("_DenseToRaggedDataset", "_RebatchDataset", "_UniqueDataset", "_RandomDataset"),
        ],
        Effect.RANDOM,
    ),
}


_DEEPEST_TREE = 50


def read(dataset: tf.data.Dataset, depth: int = 0, effects_too: bool = True) -> Pipeline:
    """Without `effects_too`, the source counts as having state, and is not looked into."""
    found: list[Stage] = []
    while node := datasets.last_stage(dataset):
        found.append(_stage(node, dataset))
        dataset = node.input
    source = datasets.unwrap(dataset)
    effect = _source_effect(source, depth) if effects_too else Effect.STATE
    return Pipeline(source, effect, tuple(reversed(found)))


def _stage(node: datasets.Node, dataset: tf.data.Dataset) -> Stage:
    settings = dict(node.settings)
    match node.kind:
        case "map":
            return stages.Map(Body(settings.pop("function"), dataset.element_spec), **settings)
        case "interleave":
            spec = tf.data.DatasetSpec(dataset.element_spec)
            return stages.Interleave(Body(settings.pop("function"), spec), **settings)
        case "filter":
            return stages.Filter(Body(settings["function"], tf.TensorSpec([], tf.bool)))
        case "shuffle":
            return stages.Shuffle(**settings)
        case "repeat":
            previous = datasets.last_stage(node.input)
            return stages.Repeat(settings["count"], bool(previous and previous.kind == "shuffle"))
        case "prefetch" if (size := stages.constant(settings["buffer_size"])) is not None:
            return stages.Method("prefetch", {"buffer_size": size})  # AUTOTUNE must be a plain int
        case "sleep":
            return stages.Sleep(settings["sleep_microseconds"])
        case "options":
            return stages.Method("with_options", {"options": settings["options_attr"]})
    return stages.Method(node.kind, settings)


def _source_effect(source: tf.data.Dataset, depth: int) -> Effect:
    if datasets.is_counter_of_enumerate(source):
        return Effect.PURE
    found = [_EFFECT_OF_CLASS.get(datasets.class_name(source), Effect.STATE)]
    if found == [Effect.STATE] or depth > _DEEPEST_TREE:
        return Effect.STATE
    for upstream in (read(branch, depth + 1) for branch in datasets.inputs(source)):
        repeats = any(isinstance(stage, stages.Repeat) for stage in upstream.stages)
        found += [upstream.effect, Effect.RANDOM if repeats else Effect.PURE]
    if datasets.is_seeded(source):
        found.append(Effect.SEEDED)
    found += [effects.of_ops(f.graph.get_operations()) for f in datasets.functions(source)]
    return max(found)
