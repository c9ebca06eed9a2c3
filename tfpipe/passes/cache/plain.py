"""Keeps the result of the pure, costly start of a pipeline in memory after the first epoch.

    shuffle, map(decode, cast), batch  ->  map(decode), cache, shuffle, map(cast), batch

The cache stands ahead of every shuffle and random op, and ahead of a cast to a wider type.
The order of the elements does not change. It beats the cache by key for speed but has no cap, so
it applies only when its size is certain and fits, and the data is read twice and to its end.
"""

from dataclasses import dataclass, replace

import tensorflow as tf
from rich.filesize import decimal

from tfpipe._tf import datasets
from tfpipe.cache import by_key, per_file
from tfpipe.hardware import limits
from tfpipe.pipeline import shapes, surgery, vectorize
from tfpipe.pipeline.body import Body, batch_specs
from tfpipe.pipeline.stages import (
    Cache,
    Filter,
    Interleave,
    Map,
    Method,
    Pipeline,
    Repeat,
    Shuffle,
    Stage,
    Way,
    constant,
    is_method,
    is_sloppy,
    only_reorders,
    repeats,
)
from tfpipe.rewriting import caching, maps, probe, probe_files
from tfpipe.rewriting.rewrite import (
    MAY_CACHE,
    NO_BRANCH,
    NO_SYMBOLIC_CHECKPOINT,
    READ_AGAIN,
    Applied,
    Outcome,
    Refused,
    Site,
    rewrite,
)

_LONGEST_WAIT_S = 2  # for the first batch, when decoding moves ahead of a shuffle


@dataclass(frozen=True)
class _Cut:
    """A pipeline cut into the parts that a cache is placed among."""

    upstream: Pipeline
    maps: list[Map]  # pure; their result is cached
    crossed: list[Stage]  # shuffles and repeats that stood among the maps, and now follow them
    downstream: tuple[Stage, ...]

    @property
    def is_per_file(self) -> bool:
        """One cache of the whole would freeze the order of the files.

        In eager mode it would also be shared by the shards that tf.distribute makes of them.
        """
        ends_in_reader = self.upstream.reader_index == len(self.upstream.stages) - 1
        can_be_sharded = ends_in_reader and tf.executing_eagerly()
        return can_be_sharded or any(map(_varies_order, self.upstream.stages))


@rewrite(
    "plain cache",
    "later epochs skip the decoding",
    MAY_CACHE,
    NO_BRANCH,
    READ_AGAIN,
    NO_SYMBOLIC_CHECKPOINT,
    looks_for=lambda pipeline: _find_cut(pipeline) is not None,
)
def run(site: Site) -> Outcome:
    cut, settings = _find_cut(site.pipeline), site.settings
    assert cut is not None
    if reason := _why_not(cut):
        return Refused(reason)
    whole, given = surgery.join([stage.body for stage in cut.maps]), shapes.proven(cut.upstream)
    if settings.only is None and caching.is_quick_by_batch(whole):
        return None
    head, arithmetic = surgery.split_off_arithmetic(whole, given)
    proven = shapes.of_results(head, given)
    each: float | None = caching.certain_bytes(head, proven, cut.downstream)
    count, paths = _count(cut)
    if each is None and count is not None:
        each = probe_files.decoded_bytes(cut.upstream, head, proven, count)
    if each is None or count is None:
        return Refused("the size of the data is not certain")
    size = int(
        count * (each + by_key.BYTES_PER_TENSOR * len(head.outputs)) * _copies(cut, len(paths))
    )
    if size > caching.allowance(site):
        budget = decimal(settings.memory_budget)
        return Refused(f"it needs {decimal(size)} beside the buffers, and the budget is {budget}")

    decode = maps.joined(cut.maps, caching.owning_its_results(head))
    decode = replace(decode, placement=decode.placement.on_all_cores())
    filling = _in_chunks(cut, decode, proven) or [decode]
    sample = probe.sample(cut.upstream.then(decode))
    threads = decode.placement.calls if decode.placement.way is Way.WAITING else limits.cores()
    if sample is None:
        return Refused("the data could not be read")
    wait_s = _first_batch_needs(cut, count) * sample.seconds_each / threads
    if len(filling) == 1 and wait_s > _LONGEST_WAIT_S and settings.only is None:
        return Refused(f"filling it would hold up the first batch for over {_LONGEST_WAIT_S} s")

    if cut.is_per_file:
        reader = cut.upstream.stages[-1]
        assert isinstance(reader, Interleave)
        cached = cut.upstream.before(-1).then(
            per_file.cached_reader(reader, filling, head.output_specs, proven, paths)
        )
    else:
        cached = cut.upstream.then(*filling, Cache())
    # The shuffles hold the cache's own tensors, so anything that makes new ones comes after them.
    bodies = [caching.copying(head.output_specs)] * caching.may_reach_python(cut.downstream)
    bodies.append(Body.trace(arithmetic.apply, head.output_specs, whole.output_spec))
    finish = (Map(body, preserve_cardinality=decode.preserve_cardinality) for body in bodies)
    return Applied(
        cached.then(*cut.crossed, *finish, *cut.downstream, *caching.checkpointable(site.pipeline)),
        f"cache {count:,} examples",
        cache_bytes=size,
    )


def _in_chunks(cut: _Cut, decode: Map, proven: shapes.Specs) -> list[Stage] | None:
    """Decodes small records a batch at a time. A bad one then costs a batch, as it did before."""
    batch = next((stage for stage in cut.downstream if is_method(stage, "batch")), None)
    if not isinstance(batch, Method) or not vectorize.may_apply(decode.body):
        return None
    if cut.upstream.reader_index is None:  # unbatch would lose a length that is known
        return None
    if not shapes.hold(cut.upstream) or not caching.certain_bytes(
        decode.body, proven, cut.downstream
    ):
        return None
    specs, results = batch_specs(decode.body.input_specs), batch_specs(decode.body.output_specs)
    if (body := vectorize.over_batch(decode.body, specs, results)) is None:
        return None
    chunks = Method("batch", {"batch_size": batch.arguments["batch_size"]})
    return [chunks, replace(decode, body=body), Method("unbatch")]


def _varies_order(stage: Stage) -> bool:
    return is_sloppy(stage) or isinstance(stage, Shuffle | Repeat)


def _find_cut(pipeline: Pipeline) -> _Cut | None:
    """The last place that a pure, costly map can reach."""
    stages = pipeline.stages
    start = 0 if pipeline.reader_index is None else pipeline.reader_index + 1
    cut = None
    for first in range(start, len(stages)):
        upstream = pipeline.before(first)
        cut = _cut_from(upstream, stages[first:]) or cut
        stage = stages[first]
        shrinks = isinstance(stage, Filter) or is_method(stage, "take", "skip", "shard")
        stays_fixed = shrinks or is_method(stage, "prefetch", "with_options")
        if cut or not stays_fixed or any(map(_varies_order, upstream.stages)):
            break
    return cut


def _cut_from(upstream: Pipeline, following: tuple[Stage, ...]) -> _Cut | None:
    run_length = 0
    for index, stage in enumerate(following):
        if isinstance(stage, Map) and stage.effects.is_pure:
            run_length = index + 1
        elif not only_reorders(stage):
            break
    maps = [stage for stage in following[:run_length] if isinstance(stage, Map)]
    if not any(stage.body.is_costly for stage in maps):
        return None
    crossed = [stage for stage in following[:run_length] if not isinstance(stage, Map)]
    return _Cut(upstream, maps, crossed, following[run_length:])


def _why_not(cut: _Cut) -> str | None:
    later = [*cut.crossed, *cut.downstream]
    for stage in (*cut.upstream.stages, *later):
        if repeats(stage):
            break
        if stage in later and is_method(stage, "take"):
            return "take() stops before the end of the data, so a cache would never fill"
    has_reader = cut.upstream.reader_index is not None
    if has_reader and not cut.is_per_file and datasets.has_other_workers():
        return "it would stand in the way of sharding by file"
    if not probe.one_pass(cut.upstream).effects.is_pure or not probe.can_run(cut.upstream):
        return "what feeds the map is not known to be the same in every epoch"
    return None


def _count(cut: _Cut) -> tuple[int | None, list[bytes]]:
    """At most how many elements reach the cache, and the files that they come from."""
    if cut.upstream.reader_index is None:
        known = probe.length(cut.upstream)
        return (probe.length(cut.upstream.before(0)) if known is None else known), []
    survey = probe_files.survey(cut.upstream)
    return (None, []) if survey is None else (survey.records, survey.paths)


def _copies(cut: _Cut, file_count: int) -> float:
    """A file that is opened again before its cache is full is, for a while, held twice."""
    if not cut.is_per_file or not any(isinstance(s, Repeat) for s in cut.upstream.stages):
        return 1
    reader = cut.upstream.stages[-1]
    assert isinstance(reader, Interleave)
    cycle = 1 if reader.cycle_length is None else constant(reader.cycle_length)
    open_files = cycle if cycle and cycle > 0 else limits.cores()
    if reader.num_parallel_calls is not None:
        open_files *= 3  # it also opens two files ahead for each one in the cycle
    return 1 + (open_files - 1) / file_count


def _first_batch_needs(cut: _Cut, count: int) -> int:
    """How many elements the crossed shuffles take in before they yield one."""
    sizes = [constant(stage.buffer_size) for stage in cut.crossed if isinstance(stage, Shuffle)]
    return min(count, sum(size if size and size > 0 else count for size in sizes))
