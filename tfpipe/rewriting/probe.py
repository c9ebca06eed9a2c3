"""Measures sizes, costs and rates by running a rebuilt copy of a pipeline.

The copy has no shuffle, since reading from a seeded one changes its next order. A seeded op starts
afresh in each iterator, so it may run. Nothing is run that has state, is unknown or is a cache.
Every answer is None when it cannot be had safely, or soon.
"""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.pipeline import outer_graph
from tfpipe.pipeline.body import static_bytes
from tfpipe.pipeline.stages import (
    Filter,
    FunctionStage,
    Interleave,
    Map,
    Method,
    Pipeline,
    Placement,
    Stage,
    constant,
    is_method,
    only_reorders,
)
from tfpipe.rewriting import running

_Question = TypeVar("_Question", bound=Callable[..., Any])

_SAMPLED_ELEMENTS = 16
_SAMPLED_FILES, _MOST_FILES = 64, 4096
_MOST_PASSED_OVER = 1000  # elements, on the way to one that is sampled
_SAMPLING_S = 0.2  # no further element is begun after this
_TRIAL_ELEMENTS, _TRIAL_S = 4, 0.12


# The deadline of this call of optimize, and the answers found so far.
_session: ContextVar[tuple[float, dict[object, Any]]] = ContextVar("session")


@contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    token = _session.set((time.monotonic() + seconds, {}))
    try:
        yield
    finally:
        _session.reset(token)


def seconds_left() -> float:
    return _session.get()[0] - time.monotonic()


def remembered(question: _Question) -> _Question:
    """Several passes ask the same. After the deadline, nothing new is measured."""

    @functools.wraps(question)
    def ask(pipeline: Pipeline, *more: Any) -> Any:
        answers = _session.get()[1]
        key = (question, id(pipeline.source), one_pass(pipeline).stages, *more)
        if key not in answers:
            answers[key] = (question(pipeline, *more) if seconds_left() > 0 else None, pipeline)
        return answers[key][0]

    return cast(_Question, ask)


@dataclass(frozen=True)
class Sample:
    mean_bytes: float
    most_bytes: int
    seconds_each: float


@dataclass(frozen=True)
class Files:
    paths: list[bytes]
    sizes: dict[bytes, int]  # of some of them, evenly spread


def one_pass(pipeline: Pipeline) -> Pipeline:
    return replace(pipeline, stages=tuple(s for s in pipeline.stages if not only_reorders(s)))


def can_run(pipeline: Pipeline) -> bool:
    copy = one_pass(pipeline)
    if (
        not copy.source_effects.is_pure
        or copy.has_cache
        or copy.has_workers
        or tf.inside_function()
    ):
        return False
    bodies = (stage.body.effects for stage in copy.stages if isinstance(stage, FunctionStage))
    if copy.effects.has_state or any(found.has_state for found in bodies):  # a Draw's generator
        return False
    for stage in copy.stages:
        # A filter inside a reader could search a whole file for one element.
        if isinstance(stage, Interleave) and any(
            op.type == "FilterDataset" for op in stage.body.ops
        ):
            return False
    return tf.executing_eagerly() or not outer_graph.frozen(copy.build())


@remembered
def length(pipeline: Pipeline) -> int | None:
    """How many elements one pass holds, where TensorFlow knows without reading them."""
    if not can_run(pipeline):
        return None
    count = one_pass(pipeline).sketch().cardinality()
    found = (
        [count] if tf.executing_eagerly() else running.first(tf.data.Dataset.from_tensors(count))
    )
    return None if found is None or found[0] < 0 else int(found[0])


@remembered
def files(pipeline: Pipeline) -> Files | None:
    """The files that `pipeline` names, if it names only files, and not too many."""
    # Without the stages that pick from the list, since a shuffle may decide what they pick.
    whole = [stage for stage in pipeline.stages if not is_method(stage, "take", "skip", "shard")]
    pipeline = one_pass(replace(pipeline, stages=tuple(whole)))
    if not can_run(pipeline) or not pipeline.effects.is_pure or pipeline.reader_index is not None:
        return None
    dataset = pipeline.build()
    one_string = ([tf.TensorSpec([], tf.string)], [tf.TensorSpec(None, tf.string)])
    if datasets.flat_specs(dataset.element_spec) not in one_string:
        return None
    names = running.first(dataset.batch(_MOST_FILES + 1))
    if names is None or len(paths := list(names[0].flat)) > _MOST_FILES:
        return None
    sizes = {}
    deadline = time.monotonic() + _SAMPLING_S
    for path in paths[:: -(-len(paths) // _SAMPLED_FILES)]:
        try:
            sizes[path] = tf.io.gfile.stat(path).length
        except (tf.errors.OpError, ValueError):
            return None
        if time.monotonic() > deadline:
            break
    # A named pipe has no size, and what the probe read from it would be gone.
    return Files(paths, sizes) if any(sizes.values()) else None


def _can_read(pipeline: Pipeline) -> bool:
    index = pipeline.reader_index
    return can_run(pipeline) and (index is None or files(pipeline.before(index)) is not None)


def examples(pipeline: Pipeline, most: int) -> list[list[Any]]:
    """Some of its elements, each as its arrays."""
    found, deadline = list[list[Any]](), time.monotonic() + _SAMPLING_S
    if not _can_read(pipeline):
        return found
    with closing(running.elements(_spread(pipeline).build().take(most))) as elements:
        for element in elements:
            if isinstance(element, tf.errors.OpError) or (found and time.monotonic() > deadline):
                break
            found.append([np.array(part) for part in running.arrays(element)])
    return found


@remembered
def sample(pipeline: Pipeline) -> Sample | None:
    """The size of a few elements, and the time that each takes on one thread."""
    if not _can_read(pipeline):
        return None
    if any(is_method(stage, "batch", "padded_batch") for stage in pipeline.stages):
        return None  # one element could take any time
    serial = map(_on_one_thread, _spread(pipeline).stages)
    dataset = replace(pipeline, stages=tuple(serial)).build().take(_SAMPLED_ELEMENTS)
    sizes, times = [], [time.monotonic()]
    with closing(running.elements(dataset)) as elements:
        for element in elements:
            if isinstance(element, tf.errors.OpError):
                return None
            times.append(time.monotonic())
            sizes.append(sum(map(_bytes, running.arrays(element))))
            if times[-1] - times[1] > _SAMPLING_S or seconds_left() < 0:
                break
    if not sizes:
        return None
    # The first element also pays for starting.
    each = (times[-1] - times[1]) / (len(sizes) - 1) if len(sizes) > 1 else times[1] - times[0]
    return Sample(sum(sizes) / len(sizes), max(sizes), each)


def _on_one_thread(stage: Stage) -> Stage:
    if isinstance(stage, Map):
        return replace(stage, placement=Placement())
    return replace(stage, num_parallel_calls=None) if isinstance(stage, Interleave) else stage


def element_bytes(pipeline: Pipeline) -> float | None:
    known = static_bytes(datasets.flat_specs(pipeline.sketch().element_spec))
    if known is not None:
        return known
    return None if (found := sample(pipeline)) is None else found.mean_bytes


def rate(pipeline: Pipeline, seconds_each: float) -> float | None:
    """Elements per second, if that can be had in time, given about what one element takes."""
    if not can_run(pipeline) or seconds_left() < 0.2 + 2 * _TRIAL_ELEMENTS * seconds_each:
        return None
    options = [stage for stage in pipeline.stages if is_method(stage, "with_options")]
    return rate_of(bounded(one_pass(pipeline)).then(*options).build().repeat().prefetch(1))


def rate_of(dataset: tf.data.Dataset) -> float | None:
    """Of an endless dataset that is safe to run."""
    times: list[float] = []
    with closing(running.elements(dataset, tuned=True)) as elements:
        for element in elements:
            if isinstance(element, tf.errors.OpError) or seconds_left() < 0:
                return None
            times.append(time.monotonic())
            # Parallel calls end together, so whole rounds of them are timed.
            timed = len(times) - 2
            if timed >= _TRIAL_ELEMENTS and timed % 2 == 0 and times[-1] - times[1] > _TRIAL_S:
                return timed / (times[-1] - times[1])
    return None


def bounded(pipeline: Pipeline) -> Pipeline:
    """A copy that soon yields or ends."""
    stages: list[Stage] = []
    for stage in pipeline.stages:
        if isinstance(stage, Filter):
            stages.append(Method("take", {"count": _MOST_PASSED_OVER // 4}))
        elif isinstance(stage, Method) and stage.name == "skip":
            count = min(constant(stage.arguments["count"]) or 0, _MOST_PASSED_OVER)
            stage = Method("skip", {"count": count})
        stages.append(stage)
    return replace(pipeline, stages=tuple(stages))


def _spread(pipeline: Pipeline) -> Pipeline:
    """From a list, it picks elements that lie far apart."""
    stages = list(bounded(one_pass(pipeline)).stages)
    first_map = next((i for i, s in enumerate(stages) if isinstance(s, Map | Interleave)), None)
    if first_map is not None and isinstance(stages[first_map], Map):
        known = length(replace(pipeline, stages=tuple(stages[:first_map]))) or 0
        step = min(max(1, known // _SAMPLED_ELEMENTS), _MOST_PASSED_OVER)
        stages.insert(first_map, Method("shard", {"num_shards": step, "index": 0}))
    return replace(pipeline, stages=tuple(stages))


def _bytes(array: Any) -> int:
    return int(sum(map(len, array.flat)) if array.dtype == object else array.nbytes)
