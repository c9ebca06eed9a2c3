"""Keeps the result of the pure, costly start of a pipeline in memory after the first epoch.

The cache stands ahead of every shuffle and random op, and ahead of a cast to a wider type.
The order of the elements does not change. There is no cache when the source is not pure, when
the data would not be read twice or to its end, or when its size is unknown or over the budget.
"""

from dataclasses import dataclass

import tensorflow as tf
from rich.filesize import decimal

from tfpipe._tf import datasets, graphs
from tfpipe.cache import per_file
from tfpipe.hardware import limits
from tfpipe.passes import probe
from tfpipe.passes.outcome import Applied, Refused, Settings
from tfpipe.pipeline import surgery
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import (
    Filter,
    Interleave,
    Map,
    Method,
    Pipeline,
    Repeat,
    Shuffle,
    Stage,
    constant,
    is_method,
    only_reorders,
)

_MAKES_VIEW = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack"}
_BYTES_PER_TENSOR = 256  # TensorFlow's bookkeeping and alignment
_MARGIN_FOR_SAMPLED_SIZES = 1.5
_LONGEST_WAIT_S = 30  # for the first batch, when decoding moves ahead of a shuffle


@dataclass(frozen=True)
class _Site:
    """A pipeline cut into the parts that a cache is placed among."""

    upstream: Pipeline
    maps: list[Map]  # pure; their result is cached
    crossed: list[Stage]  # shuffles and repeats that stood among the maps, and now follow them
    downstream: tuple[Stage, ...]

    @property
    def reader_index(self) -> int | None:
        stages = self.upstream.stages
        return next((i for i, stage in enumerate(stages) if isinstance(stage, Interleave)), None)

    @property
    def is_per_file(self) -> bool:
        """One cache of the whole would freeze the order of the files.

        In eager mode it would also be shared by the shards that tf.distribute makes of them.
        """
        ends_in_reader = self.reader_index == len(self.upstream.stages) - 1
        can_be_sharded = ends_in_reader and tf.executing_eagerly()
        return can_be_sharded or any(map(_varies_order, self.upstream.stages))


def run(pipeline: Pipeline, settings: Settings) -> Applied | Refused | None:
    site = _find_site(pipeline)
    if settings.memory_budget == 0 or site is None:
        return None
    if reason := _why_never_reused(site):
        return Refused(reason)
    if datasets.checkpoints_symbolically(pipeline.build()):
        return Refused("a symbolic checkpoint cannot hold a cache")
    if site.reader_index is not None and not site.is_per_file and datasets.has_other_workers():
        return Refused("it would stand in the way of sharding by file")
    if not probe.can_run(site.upstream):
        return Refused("what feeds the map is not known to be the same in every epoch")

    whole = surgery.join([stage.body for stage in site.maps])
    head, arithmetic = surgery.split_off_arithmetic(whole)
    keeps_length = all(stage.preserve_cardinality for stage in site.maps)
    copy = Body.trace(_copied, head.output_specs)
    if any(node.op in _MAKES_VIEW for op in head.ops for node in graphs.nodes_run_by(op)):
        head = surgery.join([head, copy])  # a slice would keep all that it was cut from
    decode = Map(head, keeps_length, tf.data.AUTOTUNE, "true")
    widen = Map(Body.trace(arithmetic.apply, head.output_specs, whole.output_spec), keeps_length)

    count, paths = _count(site)
    sample = None if count is None else probe.sample(site.upstream.then(decode))
    if count is None or sample is None:
        return Refused("the size of the data could not be measured")
    each = static_bytes(head.output_specs) or sample.mean_bytes * _MARGIN_FOR_SAMPLED_SIZES
    size = int(count * (each + _BYTES_PER_TENSOR * len(head.outputs)) * _copies(site, len(paths)))
    if size > settings.memory_budget:
        budget = decimal(settings.memory_budget)
        return Refused(f"it needs {decimal(size)} and the budget is {budget}")
    if _first_batch_needs(site, count) * sample.seconds_each / limits.cores() > _LONGEST_WAIT_S:
        return Refused(f"filling it would hold up the first batch for over {_LONGEST_WAIT_S} s")

    if site.is_per_file:
        reader = site.upstream.stages[-1]
        assert isinstance(reader, Interleave)
        cached = site.upstream.before(-1).then(per_file.cached_reader(reader, decode, paths))
    else:
        cached = site.upstream.then(decode, Method("cache"))
    if _may_reach_python(site):
        # A py_func gets an array over the cached memory, and may change it in place.
        cached = cached.then(Map(copy, keeps_length))
    rewritten = cached.then(*site.crossed, widen, *site.downstream)
    return Applied(rewritten, f"cache {count:,} examples", cache_bytes=size)


def _copied(flat: list[tf.Tensor]) -> list[tf.Tensor]:
    return [t if t.dtype in (tf.string, tf.variant) else tf.raw_ops.DeepCopy(x=t) for t in flat]


def _may_reach_python(site: _Site) -> bool:
    for stage in site.downstream:
        if stage.effect is Effect.STATE:
            break
        if is_method(stage, "batch", "padded_batch"):  # which copies
            return False
    return True


def _varies_order(stage: Stage) -> bool:
    sloppy = isinstance(stage, Interleave | Map) and stage.deterministic == "false"
    return sloppy or isinstance(stage, Shuffle | Repeat)


def _find_site(pipeline: Pipeline) -> _Site | None:
    """The last place that a pure, costly map can reach."""
    stages = pipeline.stages
    readers = [i for i, stage in enumerate(stages) if isinstance(stage, Interleave)]
    start = readers[0] + 1 if readers else 0
    site = None
    for first in range(start, len(stages)):
        upstream = pipeline.before(first)
        site = _site_from(upstream, stages[first:]) or site
        stage = stages[first]
        shrinks = isinstance(stage, Filter) or is_method(stage, "take", "skip", "shard")
        stays_fixed = shrinks or is_method(stage, "prefetch", "with_options")
        if site or not stays_fixed or any(map(_varies_order, upstream.stages)):
            break
    return site


def _site_from(upstream: Pipeline, following: tuple[Stage, ...]) -> _Site | None:
    run_length = 0
    for index, stage in enumerate(following):
        if isinstance(stage, Map) and stage.effect is Effect.PURE:
            run_length = index + 1
        elif not only_reorders(stage):
            break
    maps = [stage for stage in following[:run_length] if isinstance(stage, Map)]
    if not any(stage.body.is_costly for stage in maps):
        return None
    crossed = [stage for stage in following[:run_length] if not isinstance(stage, Map)]
    return _Site(upstream, maps, crossed, following[run_length:])


def _why_never_reused(site: _Site) -> str | None:
    later = [*site.crossed, *site.downstream]
    repeats = [
        stage
        for stage in (*site.upstream.stages, *later)
        if isinstance(stage, Repeat) and constant(stage.count) not in (0, 1)
    ]
    # In graph mode a cache lasts only as long as its iterator.
    if not repeats and not tf.executing_eagerly():
        return "the data is read only once"
    for stage in (*site.upstream.stages, *later):
        if stage in repeats:
            break
        if stage in later and is_method(stage, "take"):
            return "take() stops before the end of the data, so a cache would never fill"
    return None


def _count(site: _Site) -> tuple[int | None, list[bytes]]:
    """At most how many elements reach the cache, and the files that they come from."""
    index = site.reader_index
    if index is None:
        known = probe.length(site.upstream)
        return (probe.length(site.upstream.before(0)) if known is None else known), []
    reader = site.upstream.stages[index]
    assert isinstance(reader, Interleave)
    listed = probe.files(site.upstream.before(index))
    typical = probe.sample(site.upstream.before(index + 1))
    if listed is None or typical is None:
        return None, []
    return probe.records(reader, listed, typical), list(dict.fromkeys(listed.paths))


def _copies(site: _Site, file_count: int) -> float:
    """A file that is opened again before its cache is full is, for a while, held twice."""
    if not site.is_per_file or not any(isinstance(s, Repeat) for s in site.upstream.stages):
        return 1
    reader = site.upstream.stages[-1]
    assert isinstance(reader, Interleave)
    cycle = 1 if reader.cycle_length is None else constant(reader.cycle_length)
    open_files = cycle if cycle and cycle > 0 else limits.cores()
    if reader.num_parallel_calls is not None:
        open_files *= 3  # it also opens two files ahead for each one in the cycle
    return 1 + (open_files - 1) / file_count


def _first_batch_needs(site: _Site, count: int) -> int:
    """How many elements the crossed shuffles take in before they yield one."""
    sizes = [constant(stage.buffer_size) for stage in site.crossed if isinstance(stage, Shuffle)]
    return min(count, sum(size if size and size > 0 else count for size in sizes))
