"""What must be true after every pass. A pass that breaks one has a bug, and is undone."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tfpipe._tf import datasets, graphs
from tfpipe.pipeline import effects, surgery
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import (
    BatchDraw,
    FunctionStage,
    Map,
    Pipeline,
    Remote,
    Shuffle,
    Stage,
    only_reorders,
)

_COPIED_FREELY = ("Dataset", "Dummy", "LookupTableFind", "LookupTableSize")


class Broken(Exception):
    pass


def require_same(before: Pipeline, after: Pipeline, length_too: bool = True) -> None:
    old, new = before.sketch(), after.sketch()
    if old.element_spec != new.element_spec:
        raise Broken(f"the elements changed from {old.element_spec} to {new.element_spec}")
    if (
        length_too
        and tf.executing_eagerly()
        and (was := old.cardinality()) != (now := new.cardinality())
    ):
        raise Broken(f"the length changed from {int(was)} to {int(now)}")
    if before.source is not after.source and not datasets.inputs(after.source):
        before = replace(before, stages=(*_stages_under(before.source), *before.stages))
    had, has = _with_effects(before.stages), _with_effects(after.stages)
    if had != has:  # a draw goes away if a later map drops its value
        had, has = _with_effects(_joined(before.stages)), _with_effects(_joined(after.stages))
    for key in (had - has) + (has - had):
        raise Broken(f"{key[0]} runs {has[key]} times for an element, and not {had[key]}")


def _stages_under(source: tf.data.Dataset) -> Iterator[Stage]:
    """For a pass that has opened the source up."""
    for branch in (read(each, effects_too=False) for each in datasets.inputs(source)):
        yield from _stages_under(branch.source)
        yield from branch.stages


def _joined(stages: Iterable[Stage]) -> list[Stage]:
    """With the maps that only shuffles and the like stand between as one. It is not to be run."""
    found: list[Stage] = []
    last = None
    for stage in stages:
        if isinstance(stage, BatchDraw):
            found.insert(0, stage)
        elif isinstance(stage, Map) and last is not None:
            last = found[-1] = Map(surgery.join([last.body, stage.body]))
        elif only_reorders(stage):
            found.insert(0, stage)
        else:
            found.append(stage)
            last = stage if isinstance(stage, Map) else None
    return found


def _with_effects(stages: Iterable[Stage]) -> Counter[tuple[Any, ...]]:
    """Each op that draws or has state, and each seeded shuffle, by its type and its seeds."""
    found: Counter[tuple[Any, ...]] = Counter()
    for stage in stages:
        if isinstance(stage, Remote):
            found += _with_effects(stage.work)
        elif isinstance(stage, BatchDraw):
            found += _with_effects([stage.each])
        elif isinstance(stage, Shuffle) and Effects.SEEDED in stage.effects:
            found["a seeded shuffle", id(stage.seed)] += 1
        elif isinstance(stage, FunctionStage):
            graph = stage.body.function.graph
            for op in stage.body.ops:
                found += Counter() if op.type == "Const" else _run_by(op.node_def, graph)
    return found


def _run_by(node: Any, graph: tf.Graph) -> Counter[tuple[Any, ...]]:
    """Only one branch of a cond runs, so the most that any does counts."""
    found: Counter[tuple[Any, ...]] = Counter()
    if effects.is_cache(node) or effects.OWN_SCOPE in node.name:
        return found
    for function in graphs.callees(node, graph):
        inner = sum((_run_by(n, graph) for n in function.cached_definition.node_def), Counter())
        found = found | inner if node.op.endswith(("If", "Case")) else found + inner
    # Caches add datasets, and copy a reader with the look-ups in it.
    if effects.of_node(node) and not any(word in node.op for word in _COPIED_FREELY):
        seeds = (node.attr[name].i for name in ("seed", "seed2") if name in node.attr)
        found[(node.op, *seeds)] += 1
    return found
