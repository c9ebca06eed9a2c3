"""A pipeline over data in memory, as a length and a function from a place to the element there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfpipe._tf import datasets, sources
from tfpipe.pipeline import vectorize
from tfpipe.pipeline.body import Body, batch_specs, before_identities, specs_of
from tfpipe.pipeline.read import has_sloppy_order, read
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

PLACE = tf.TensorSpec([], tf.int64)
ENDLESS = 2**62
_DEEPEST_TREE = 8


@dataclass(frozen=True)
class Indexed:
    length: int
    at: Callable[[tf.Tensor], Sequence[tf.Tensor]]

    def picked(self, length: int, start: int, step: int = 1) -> "Indexed":
        return Indexed(max(0, length), lambda place: self.at(_placed(place, start, step)))

    def windows(self, size: int, shift: int, stride: int) -> "Indexed | None":
        """The whole ones."""
        each = Body.trace(lambda flat: self.at(flat[0]), [PLACE])
        made = batch_specs(specs_of(each.outputs), size)
        body = vectorize.over_batch(each, batch_specs([PLACE], size), made)
        if body is None or self.length >= ENDLESS:
            return None
        count = (self.length - (size - 1) * stride - 1) // shift + 1
        offsets = list(range(0, size * stride, stride))
        return Indexed(max(0, count), lambda place: body.inline([place * shift + offsets]))


def _placed(place: tf.Tensor, start: int, step: int) -> tf.Tensor:
    scaled = place if step == 1 else place * step
    return scaled + start if start else scaled


def beginning(pipeline: Pipeline, most: int, depth: int = 0) -> tuple[Indexed, int] | None:
    """With how many of its first `most` stages it stands for."""
    found, count = _source(pipeline, depth) or (None, 0)
    if found is None:
        return None
    while count < most and (after := _applied(found, pipeline.stages[count])):
        found, count = after, count + 1
    return found, count


def _whole(dataset: tf.data.Dataset, depth: int) -> Indexed | None:
    pipeline = read(dataset, effects_too=False)
    found = beginning(pipeline, len(pipeline.stages), depth + 1) if depth < _DEEPEST_TREE else None
    return found[0] if found and found[1] == len(pipeline.stages) else None


def _source(pipeline: Pipeline, depth: int) -> tuple[Indexed, int] | None:
    source = pipeline.source
    if (settings := sources.window_of(source)) is not None:
        inner = _whole(datasets.inputs(source)[0], depth)
        found = inner and _flattened(inner, settings, pipeline.stages[:1])
        return (found, 1) if found else None
    found = _plain(source) or _combined(source, depth)
    return (found, 0) if found else None


def _plain(source: tf.data.Dataset) -> Indexed | None:
    if (bounds := sources.counter_of(source) or sources.range_of(source)) is not None:
        dtype, length = source.element_spec.dtype, min(len(bounds), ENDLESS)
        return Indexed(length, lambda i: [tf.cast(_placed(i, bounds.start, bounds.step), dtype)])
    if not all(isinstance(spec, tf.TensorSpec) for spec in tf.nest.flatten(source.element_spec)):
        return None
    if (whole := sources.tensors_of(source)) is not None:
        return Indexed(1, lambda place: list(map(tf.identity, whole)))
    columns = sources.slices_of(source)
    if columns is None or not all(column.shape.is_fully_defined() for column in columns):
        return None
    gather = tf.raw_ops.GatherV2
    return Indexed(
        columns[0].shape[0], lambda i: [gather(params=c, indices=i, axis=0) for c in columns]
    )


def _combined(source: tf.data.Dataset, depth: int) -> Indexed | None:
    """A cache of what is this quick to look up can only cost."""
    if not (sources.is_zip(source) or sources.is_cache_in_memory(source)):
        return None
    if datasets.is_cache(source) and has_sloppy_order(read(source, effects_too=False)):
        return None  # it may have frozen an order of its own
    found = [_whole(each, depth) for each in datasets.inputs(source)]
    parts = [part for part in found if part is not None]
    if len(parts) < len(found):
        return None
    length = min(part.length for part in parts)
    return Indexed(length, lambda place: [tensor for part in parts for tensor in part.at(place)])


def _flattened(
    inner: Indexed, window: sources.Window, following: Sequence[Stage]
) -> Indexed | None:
    """For `window(n).flat_map(lambda w: w.batch(n))`, with a zip if a window has several parts."""
    stage = following[0] if following else None
    if not isinstance(stage, Interleave):
        return None
    made = before_identities(stage.body.outputs[0]).op
    batches = (
        [before_identities(t).op for t in made.inputs] if made.type == "ZipDataset" else [made]
    )
    inputs, order = [tensor.op for tensor in stage.body.inputs], []
    for op in batches:
        if (
            op.type != "BatchDatasetV2"
            or (part := before_identities(op.inputs[0]).op) not in inputs
        ):
            return None
        size, drops = map(constant, op.inputs[1:])
        if size != window.size or not (drops or window.drops_remainder):
            return None
        order.append(inputs.index(part))
    is_plain = {op.type for op in stage.body.ops} <= {
        "Const",
        "Identity",
        "NoOp",
        "BatchDatasetV2",
        "ZipDataset",
    }
    # An empty result would give its turn in an interleave to the next window, which is empty too.
    found = inner.windows(window.size, window.shift, window.stride) if is_plain else None
    if found is None or len(set(order)) < len(order):
        return None
    return replace(found, at=lambda place: list(map(found.at(place).__getitem__, order)))


def _applied(found: Indexed, stage: Stage) -> Indexed | None:
    if type(stage) is Map:
        is_light = (
            stage.effects.is_pure and not stage.body.is_costly and vectorize.has_rules(stage.body)
        )
        return replace(found, at=lambda i: stage.body.inline(found.at(i))) if is_light else None
    if isinstance(stage, Repeat) and found.length == 1 and constant(stage.count) == -1:
        return Indexed(ENDLESS, lambda place: found.at(tf.constant(0, tf.int64)))
    if is_method(stage, "prefetch"):
        return found
    if not isinstance(stage, Method) or not is_method(stage, "take", "skip", "shard", "batch"):
        return None
    numbers = [constant(value) for value in list(stage.arguments.values())[:2]]
    first, second = (*numbers, 0)[:2]
    if first is None or second is None or first < 1:
        return None
    match stage.name:
        case "take":
            return replace(found, length=min(found.length, first))
        case "skip" if found.length < ENDLESS:
            return found.picked(found.length - first, first)
        case "shard" if found.length < ENDLESS and second < min(first, found.length):
            return found.picked(-((second - found.length) // first), second, first)
        case "batch" if second:
            return found.windows(first, first, 1)
    return None
