"""A pipeline as lines of text, one for each stage."""

import re
from collections import Counter
from typing import Any

import tensorflow as tf

from tfpipe._tf import datasets, trees
from tfpipe.pipeline import effects
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import (
    BatchDraw,
    Cache,
    CachedReader,
    Compiled,
    Draw,
    Filter,
    Inline,
    InPython,
    Interleave,
    Map,
    Method,
    Pipeline,
    Remote,
    Repeat,
    Shuffle,
    Sleep,
    Stage,
    constant,
)

_TELLING_OP = re.compile(
    r"(Decode|Parse|Resize|Random|ReadFile|Cast|Slice|Reverse|Lookup|(Eager)?PyFunc|String|FFT|RFFT"
    r"|TFRecord|TextLine|FixedLength|CSV|Cache).*"
)
_DISK_PLUMBING = {"TFRecordDatasetV2", "ParseTensor", "PyFunc"}
_MOST_OPS, _DEEPEST = 6, 4


def source_name(source: tf.data.Dataset) -> str:
    words = re.sub(r"Dataset(V\d)?$", "", type(source).__name__.lstrip("_"))
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", words).lower()


def lines(pipeline: Pipeline, branches: list[list[str]] | None = None, depth: int = 0) -> list[str]:
    """`branches` describes the inputs of the source, where they have been rewritten."""
    if branches is None:
        inputs = trees.branches(pipeline.source) or datasets.inputs(pipeline.source)
        shown = inputs if depth < _DEEPEST else []
        branches = [lines(read(branch, effects_too=False), depth=depth + 1) for branch in shown]
    if len(branches) == 1:
        start = [*branches[0], source_name(pipeline.source)]
    else:
        nested = (("  | " if i else "  + ") + line for b in branches for i, line in enumerate(b))
        start = [source_name(pipeline.source), *nested]
    return [*start, *filter(None, map(name_of, pipeline.stages))]


def name_of(stage: Stage) -> str | None:
    match stage:
        case BatchDraw():
            return f"{name_of(stage.each)}, by batch"
        case Draw():
            return f"draw({telling_ops(stage.body)})"
        case Compiled():
            return f"map({telling_ops(stage.body)}){_threads(stage.placement.calls)}, compiled"
        case Inline():
            return f"map({telling_ops(stage.body)}), inline"
        case Map():
            return f"map({telling_ops(stage.body)}){_threads(stage.placement.calls)}"
        case Cache():
            return "cache()"
        case Interleave():
            cached = ", cached for each file" if isinstance(stage, CachedReader) else ""
            return (
                f"interleave({telling_ops(stage.body)}){_threads(stage.num_parallel_calls)}{cached}"
            )
        case Filter():
            return "filter"
        case Shuffle():
            return f"shuffle({constant(stage.buffer_size)})"
        case Repeat():
            return "repeat()" if constant(stage.count) == -1 else f"repeat({constant(stage.count)})"
        case Sleep():
            return "sleep"
        case InPython():
            return f"{name_of(stage.work[0])}, {stage.how}"
        case Remote():
            return f"on workers: {'; '.join(filter(None, map(name_of, stage.work)))}"
        case Method() if stage.name not in ("with_options", "apply"):
            first = next(iter(stage.arguments.values()), None)
            size = None if first is None else constant(first)
            return f"{stage.name}({ {None: '', -1: 'AUTOTUNE'}.get(size, size) })"
    return None


def _threads(calls: object) -> str:
    return "" if calls is None else ", parallel"


def telling_ops(body: Body) -> str:
    nodes = body.nodes
    names = Counter(n.op for n in nodes if _TELLING_OP.fullmatch(n.op) and not _is_plumbing(n))
    is_on_disk = any(effects.DISK_SCOPE in node.name for node in nodes)
    kept = [name for name in names if not (is_on_disk and name in _DISK_PLUMBING)]
    shown = [
        *kept[:_MOST_OPS],
        *["..."] * (len(kept) > _MOST_OPS),
        *["cached on disk"] * is_on_disk,
    ]
    return ", ".join([*shown, *["cached by key"] * any(map(effects.is_memo, nodes))])


def _is_plumbing(node: Any) -> bool:
    return effects.is_cache(node) and node.op.startswith(("Lookup", "String", "Cast"))
