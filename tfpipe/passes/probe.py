"""Measures sizes and counts by running a rebuilt copy of the pure start of a pipeline.

Every answer is None when it cannot be had safely, or soon.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfpipe._tf import datasets, graphs
from tfpipe.pipeline import outer_graph
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import (
    Filter,
    Interleave,
    Map,
    Method,
    Pipeline,
    Stage,
    constant,
    is_method,
    only_reorders,
)

_SAMPLED_ELEMENTS = 16
_SAMPLED_FILES = 64
_MOST_PASSED_OVER = 1000  # elements, on the way to one that is sampled
_CHUNK_BYTES, _CHUNK_S = 4_000_000, 0.05
_SOFT_LIMIT_S = 0.3  # no further file or element is begun after this
_HARD_LIMIT_S = 2.0  # a count that is not done by now is given up
MOST_FILES = 4096


@dataclass(frozen=True)
class Sample:
    mean_bytes: float
    seconds_each: float


@dataclass(frozen=True)
class Files:
    paths: list[bytes]
    sizes: dict[bytes, int]  # of some of them, evenly spread


def can_run(pipeline: Pipeline) -> bool:
    copy = _one_pass(pipeline)
    if copy.effect is not Effect.PURE or tf.inside_function():
        return False
    readers = (stage for stage in copy.stages if isinstance(stage, Interleave))
    if any(op.type == "FilterDataset" for reader in readers for op in reader.body.ops):
        return False  # it could search a whole file for one element
    return tf.executing_eagerly() or not outer_graph.frozen(copy.build())


def sample(pipeline: Pipeline) -> Sample | None:
    """The size and cost of a few elements."""
    readers = [i for i, stage in enumerate(pipeline.stages) if isinstance(stage, Interleave)]
    if not can_run(pipeline) or any(files(pipeline.before(i)) is None for i in readers[:1]):
        return None
    dataset = _thinned(_one_pass(pipeline)).build()
    sizes, times = [], []
    with closing(_elements(dataset.take(_SAMPLED_ELEMENTS))) as elements:
        for element in elements:
            if element is None:
                return None
            sizes.append(sum(map(_bytes, tf.nest.flatten(element))))
            times.append(time.monotonic())
            if times[-1] - times[0] > _SOFT_LIMIT_S:
                break
    if not sizes:
        return None
    return Sample(sum(sizes) / len(sizes), (times[-1] - times[0]) / max(1, len(times) - 1))


def _thinned(pipeline: Pipeline) -> Pipeline:
    """A copy that soon yields or ends. From a list, it picks elements that lie far apart."""
    stages: list[Stage] = []
    for stage in pipeline.stages:
        if isinstance(stage, Filter):
            stages.append(Method("take", {"count": _MOST_PASSED_OVER // 4}))
        elif isinstance(stage, Method) and stage.name == "skip":
            count = min(constant(stage.arguments["count"]) or 0, _MOST_PASSED_OVER)
            stage = Method("skip", {"count": count})
        stages.append(stage)
    first_map = next((i for i, s in enumerate(stages) if isinstance(s, Map | Interleave)), None)
    if first_map is not None and isinstance(stages[first_map], Map):
        known = length(replace(pipeline, stages=tuple(stages[:first_map]))) or 0
        step = min(max(1, known // _SAMPLED_ELEMENTS), _MOST_PASSED_OVER)
        stages.insert(first_map, Method("shard", {"num_shards": step, "index": 0}))
    return replace(pipeline, stages=tuple(stages))


def length(pipeline: Pipeline) -> int | None:
    """How many elements one pass holds, where TensorFlow knows without reading them."""
    if not can_run(pipeline):
        return None
    count = _first(tf.data.Dataset.from_tensors(_one_pass(pipeline).build().cardinality()))
    return None if count is None or count < 0 else int(count)


def files(pipeline: Pipeline) -> Files | None:
    """The files that `pipeline` names, if it names only files and at most MOST_FILES."""
    # Without the stages that pick from the list, since a shuffle may decide what they pick.
    whole = [stage for stage in pipeline.stages if not is_method(stage, "take", "skip", "shard")]
    pipeline = replace(pipeline, stages=tuple(whole))
    if not can_run(pipeline) or any(isinstance(stage, Interleave) for stage in whole):
        return None
    dataset = _one_pass(pipeline).build()
    one_string = ([tf.TensorSpec([], tf.string)], [tf.TensorSpec(None, tf.string)])
    if datasets.flat_specs(dataset.element_spec) not in one_string:
        return None
    names = _first(dataset.batch(MOST_FILES + 1))
    if names is None:
        return None
    paths = list(tf.nest.flatten(names)[0].flat)
    if len(paths) > MOST_FILES:
        return None
    sizes = {}
    deadline = time.monotonic() + _SOFT_LIMIT_S
    for path in paths[:: -(-len(paths) // _SAMPLED_FILES)]:
        try:
            sizes[path] = tf.io.gfile.stat(path).length
        except (tf.errors.OpError, ValueError):
            return None
        if time.monotonic() > deadline:
            break
    # A named pipe has no size, and what the probe read from it would be gone.
    return Files(paths, sizes) if any(sizes.values()) else None


def records(reader: Interleave, listed: Files, typical: Sample) -> int | None:
    """How many records `reader` finds in all the files: some are counted, the rest go by size."""
    specs = datasets.flat_specs(reader.element_spec)
    if not all(spec.shape.is_fully_defined() for spec in specs):
        return None
    paths = [path for path, size in listed.sizes.items() if size]
    names = tf.data.Dataset.from_tensor_slices(paths)

    fits = min(_CHUNK_BYTES / (typical.mean_bytes + 1), _CHUNK_S / (typical.seconds_each + 1e-5))

    def chunk_lengths(path: tf.Tensor) -> tf.data.Dataset:
        one_file = replace(reader, num_parallel_calls=None).apply(type(names).from_tensors(path))
        chunks = one_file.batch(max(1, int(fits))).map(graphs.not_autographed(_leading_size))
        return chunks.concatenate(tf.data.Dataset.from_tensors(0))  # 0 marks the end of a file

    count = counted_bytes = pending = 0
    finished = iter(paths)
    with closing(_elements(names.flat_map(graphs.not_autographed(chunk_lengths)))) as chunks:
        first = next(chunks)
        start = time.monotonic()
        for chunk in itertools.chain([first], chunks):
            if chunk is None:
                return None
            pending += int(chunk)
            if chunk == 0:
                count, counted_bytes = pending, counted_bytes + listed.sizes[next(finished)]
            if time.monotonic() - start > (_SOFT_LIMIT_S if counted_bytes else _HARD_LIMIT_S):
                break
    if not counted_bytes:
        return None
    all_bytes = sum(listed.sizes.values()) * len(listed.paths) / len(listed.sizes)
    return round(count * all_bytes / counted_bytes)


def _leading_size(*chunk: Any) -> tf.Tensor:
    return tf.shape(next(part for part in tf.nest.flatten(chunk) if part is not None))[0]


def _one_pass(pipeline: Pipeline) -> Pipeline:
    """Without shuffles and repeats. Reading from a seeded shuffle changes its next order."""
    return replace(pipeline, stages=tuple(s for s in pipeline.stages if not only_reorders(s)))


def _bytes(value: Any) -> int:
    if isinstance(value, bytes):
        return len(value)
    array = np.asarray(value)
    return sum(map(len, array.flat)) if array.dtype == object else array.nbytes


def _first(dataset: tf.data.Dataset) -> Any:
    with closing(_elements(dataset.take(1))) as elements:
        return next(elements, None)


def _elements(dataset: tf.data.Dataset) -> Any:
    """Yields the elements as arrays, and a last None if reading fails.

    The error is not lost: the user's own iterator will meet it in its proper place.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    dataset = dataset.with_options(options)
    try:
        if tf.executing_eagerly():
            for element in dataset:
                yield tf.nest.map_structure(np.asarray, _plain(element))
        else:
            yield from _session_elements(dataset)
    except tf.errors.OpError:
        yield None


def _plain(element: Any) -> Any:
    """The element's tensors, with sparse and ragged ones taken apart."""
    flat = [part for part in tf.nest.flatten(element, expand_composites=True) if part is not None]
    return flat[0] if len(flat) == 1 else flat


def _session_elements(dataset: tf.data.Dataset) -> Iterator[Any]:
    iterator = tf.compat.v1.data.make_initializable_iterator(dataset)
    element = _plain(iterator.get_next())
    # Leave the GPU and the shared thread pool for the user's own Session to configure.
    config = tf.compat.v1.ConfigProto(
        device_count={"GPU": 0}, allow_soft_placement=True, use_per_session_threads=True
    )
    config.graph_options.place_pruned_graph = True
    variables = outer_graph.local_variables(outer_graph.ops_under(dataset))
    with closing(tf.compat.v1.Session(config=config)) as session:
        session.run([variable.initializer for variable in variables])
        session.run(iterator.initializer)
        try:
            while True:
                yield session.run(element)
        except tf.errors.OutOfRangeError:
            return
