"""Keeps the result of the pure, costly start of a pipeline in memory after the first epoch.

The cache stands ahead of every shuffle and random op, and ahead of a cast to a wider type.
The order of the elements does not change. It beats the cache by key for speed but has no cap, so
it applies only when its size is certain and fits, and the data is read twice and to its end.
"""

from dataclasses import dataclass, replace

import tensorflow as tf
from rich.filesize import decimal

from tfpipe._tf import datasets
from tfpipe.cache import per_file
from tfpipe.hardware import limits
from tfpipe.passes import caching, maps, probe, probe_files
from tfpipe.passes.outcome import Applied, Refused, Settings
from tfpipe.pipeline import surgery, vectorize
from tfpipe.pipeline.body import Body, batch_specs, static_bytes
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

_BYTES_PER_TENSOR = 256  # TensorFlow's bookkeeping and alignment
_LONGEST_WAIT_S = 2  # for the first batch, when decoding moves ahead of a shuffle


@dataclass(frozen=True)
class _Site:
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


def run(pipeline: Pipeline, settings: Settings) -> Applied | Refused | None:
    site = _find_site(pipeline)
    if settings.memory_budget == 0 or site is None or settings.is_branch or pipeline.has_cache:
        return None
    if reason := _why_not(pipeline, site, settings):
        return Refused(reason)
    whole = surgery.join([stage.body for stage in site.maps])
    head, arithmetic = surgery.split_off_arithmetic(whole)
    each: float | None = static_bytes(head.output_specs)
    count, paths = _count(site)
    if each is None and count is not None:
        each = probe_files.decoded_bytes(site.upstream, head, count)
    if each is None or count is None:
        return Refused("the size of the data is not certain")
    size = int(count * (each + _BYTES_PER_TENSOR * len(head.outputs)) * _copies(site, len(paths)))
    if size > caching.allowance(pipeline, settings):
        budget = decimal(settings.memory_budget)
        return Refused(f"it needs {decimal(size)} beside the buffers, and the budget is {budget}")

    model = replace(
        maps.joined(site.maps, head), num_parallel_calls=tf.data.AUTOTUNE, deterministic="true"
    )
    decode = replace(model, body=caching.owning_its_results(head))
    filling = _in_chunks(site, decode) or [decode]
    sample = probe.sample(site.upstream.then(decode))
    threads = decode.overlapped_reads or limits.cores()
    if sample is None:
        return Refused("the data could not be read")
    if (
        len(filling) == 1
        and _first_batch_needs(site, count) * sample.seconds_each > _LONGEST_WAIT_S * threads
    ):
        return Refused(f"filling it would hold up the first batch for over {_LONGEST_WAIT_S} s")

    if site.is_per_file:
        reader = site.upstream.stages[-1]
        assert isinstance(reader, Interleave)
        cached = site.upstream.before(-1).then(
            per_file.cached_reader(reader, filling, head.output_specs, paths)
        )
    else:
        cached = site.upstream.then(*filling, Method("cache"))
    keeps_length = decode.preserve_cardinality
    widen = Map(Body.trace(arithmetic.apply, head.output_specs, whole.output_spec), keeps_length)
    copies = caching.may_reach_python(site.downstream)
    later = [
        *[Map(caching.copying(head.output_specs), keeps_length)] * copies,
        *site.crossed,
        widen,
        *site.downstream,
    ]
    return Applied(
        cached.then(*later),
        f"cache {count:,} examples",
        cache_bytes=size,
        when_full=lambda: caching.stand_in(site.upstream, decode, later),
    )


def _in_chunks(site: _Site, decode: Map) -> list[Stage] | None:
    """Decodes small records a batch at a time. A bad one then costs a batch, as it did before."""
    batch = next((stage for stage in site.downstream if is_method(stage, "batch")), None)
    if not isinstance(batch, Method) or not vectorize.may_apply(decode.body):
        return None
    if site.upstream.reader_index is None:  # unbatch would lose a length that is known
        return None
    specs, results = batch_specs(decode.body.input_specs), batch_specs(decode.body.output_specs)
    if (body := vectorize.over_batch(decode.body, specs, results)) is None:
        return None
    chunks = Method("batch", {"batch_size": batch.arguments["batch_size"]})
    return [chunks, replace(decode, body=body), Method("unbatch")]


def _varies_order(stage: Stage) -> bool:
    sloppy = isinstance(stage, Interleave | Map) and stage.deterministic == "false"
    return sloppy or isinstance(stage, Shuffle | Repeat)


def _find_site(pipeline: Pipeline) -> _Site | None:
    """The last place that a pure, costly map can reach."""
    stages = pipeline.stages
    start = 0 if pipeline.reader_index is None else pipeline.reader_index + 1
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


def _why_not(pipeline: Pipeline, site: _Site, settings: Settings) -> str | None:
    if not caching.is_read_again(pipeline, settings):
        return "the data is read only once"
    later = [*site.crossed, *site.downstream]
    for stage in (*site.upstream.stages, *later):
        if isinstance(stage, Repeat) and constant(stage.count) not in (0, 1):
            break
        if stage in later and is_method(stage, "take"):
            return "take() stops before the end of the data, so a cache would never fill"
    if datasets.options(pipeline.build()).experimental_symbolic_checkpoint:
        return "a symbolic checkpoint cannot hold a cache"
    has_reader = site.upstream.reader_index is not None
    if has_reader and not site.is_per_file and datasets.has_other_workers():
        return "it would stand in the way of sharding by file"
    if probe.one_pass(site.upstream).effect is not Effect.PURE or not probe.can_run(site.upstream):
        return "what feeds the map is not known to be the same in every epoch"
    return None


def _count(site: _Site) -> tuple[int | None, list[bytes]]:
    """At most how many elements reach the cache, and the files that they come from."""
    if site.upstream.reader_index is None:
        known = probe.length(site.upstream)
        return (probe.length(site.upstream.before(0)) if known is None else known), []
    survey = probe_files.survey(site.upstream)
    return (None, []) if survey is None else (survey.records, survey.paths)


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
