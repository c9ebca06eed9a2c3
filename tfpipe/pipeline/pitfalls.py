"""Finds bugs that are already in a pipeline. tfpipe keeps them, and warns."""

from collections.abc import Iterator

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline import places
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import FunctionStage, Repeat, Shuffle, Stage, constant, is_method


def find(dataset: tf.data.Dataset) -> list[str]:
    found: list[str] = []
    pending, seen = [(dataset, False)], set()
    while pending:
        current, is_followed = pending.pop()
        pipeline = read(current, effects_too=False)
        if id(pipeline.source) in seen:
            continue
        seen.add(id(pipeline.source))
        inputs = datasets.inputs(pipeline.source)
        found += _splits(pipeline.stages)
        match datasets.class_name(pipeline.source):
            case "CacheDataset":
                found += _around_cache(read(inputs[0], effects_too=False).stages, pipeline.stages)
            case "_CopyToDeviceDataset":
                later = [s for s in pipeline.stages if not is_method(s, "prefetch", "with_options")]
                if later or is_followed:
                    found.append(
                        "a stage after prefetch_to_device brings the data back; put it last"
                    )
        pending += ((branch, True) for branch in inputs)
    return list(dict.fromkeys(found))


def _reshuffles(stage: Stage) -> bool:
    return isinstance(stage, Shuffle) and stage.reshuffle_each_iteration is not False


def _around_cache(before: tuple[Stage, ...], after: tuple[Stage, ...]) -> Iterator[str]:
    for index, stage in enumerate(before):
        if isinstance(stage, FunctionStage) and (op := places.drawing_op(stage.body)):
            yield f"cache() after {op} freezes its random values; cache first"
        if _reshuffles(stage) and not any(map(_reshuffles, after)):
            yield "cache() after shuffle() repeats one order in every epoch; shuffle after it"
        is_endless = isinstance(stage, Repeat) and constant(stage.count) == -1
        if is_endless and not any(is_method(later, "take") for later in before[index:]):
            yield "cache() after an endless repeat() never fills, and grows for ever; cache first"
    for stage in after:
        if isinstance(stage, Repeat):
            break
        if is_method(stage, "take"):
            yield "cache() before take() never fills if take() stops short; take first"


def _splits(stages: tuple[Stage, ...]) -> Iterator[str]:
    is_reshuffled = False
    for stage in stages:
        is_reshuffled = _reshuffles(stage) or (is_reshuffled and not isinstance(stage, Repeat))
        if is_reshuffled and is_method(stage, "take", "skip"):
            yield (
                "take() or skip() after shuffle() picks other examples in each epoch; if this is a "
                "split, the halves mix, so pass reshuffle_each_iteration=False"
            )
