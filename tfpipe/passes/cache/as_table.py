"""Keeps small decoded records as one tensor for each file, and shuffles a whole epoch at once.

    read, map(parse), shuffle, batch  ->  one table, a new order of its rows, batches of them

Passing a tiny example from stage to stage costs far more than copying it. Here none is passed
alone: the epoch is put in a new random order and cut into batches. It applies only where the
order was free anyway: a large shuffle with no seed, and nothing that picks examples by position.
"""

from dataclasses import replace
from itertools import takewhile

import tensorflow as tf

from tfpipe._tf import datasets
from tfpipe.cache import per_file, table_batches
from tfpipe.passes.body import widen_last
from tfpipe.pipeline import shapes, surgery, vectorize
from tfpipe.pipeline.body import Body, batch_specs
from tfpipe.pipeline.stages import (
    Interleave,
    Map,
    Method,
    Pipeline,
    Placement,
    Repeat,
    Shuffle,
    Stage,
    Way,
    constant,
    is_method,
    only_reorders,
)
from tfpipe.rewriting import buffers, caching, maps, probe, probe_files
from tfpipe.rewriting.rewrite import (
    MAY_CACHE,
    NO_BRANCH,
    NO_SYMBOLIC_CHECKPOINT,
    READ_AGAIN,
    Applied,
    Outcome,
    Site,
    rewrite,
)

_LARGEST_TABLE_BYTES = 128_000_000  # it is decoded before the first batch, and copied each epoch
_COPIES = 5  # the cache, and for this epoch and the next, its joined and its shuffled form
_GATHERED_BATCH_BYTES = 100_000  # below it, more stages cost more than the copies that they save
_PICKS = ("take", "skip", "shard")


def _is_free_to_reorder(pipeline: Pipeline) -> bool:
    stages, index, end = pipeline.stages, pipeline.reader_index, maps.first_batch(pipeline)
    if index is None or end is None or end < index or any(is_method(s, *_PICKS) for s in stages):
        return False
    if datasets.has_other_workers():  # a worker's share of a repeating stream is not one epoch
        return False
    reading = probe.one_pass(pipeline.before(index + 1))
    if not reading.effects.is_pure or not pipeline.before(end).effects.is_orderless:
        return False
    between = stages[index + 1 : end]
    if not all(
        only_reorders(s) or (isinstance(s, Map) and vectorize.may_apply(s.body)) for s in between
    ):
        return False
    shuffles = [stage for stage in between if isinstance(stage, Shuffle)]
    return any(
        not 0 <= (constant(s.buffer_size) or 0) < table_batches.SMALLEST_SHUFFLE for s in shuffles
    )


@rewrite(
    "table cache",
    "later epochs only copy",
    MAY_CACHE,
    NO_BRANCH,
    READ_AGAIN,
    NO_SYMBOLIC_CHECKPOINT,
    looks_for=_is_free_to_reorder,
)
def run(site: Site) -> Outcome:
    pipeline = site.pipeline
    stages, index, end = pipeline.stages, pipeline.reader_index, maps.first_batch(pipeline)
    assert index is not None and end is not None
    reader, batch = stages[index], stages[end]
    assert isinstance(reader, Interleave) and isinstance(batch, Method)
    between = [stage for stage in stages[index + 1 : end] if isinstance(stage, Map)]
    pure = list(takewhile(lambda stage: stage.effects.is_pure, between))
    if not any(stage.body.is_costly for stage in pure):
        return None
    whole = surgery.join([stage.body for stage in pure])
    if not shapes.hold(records := pipeline.before(index + 1)):
        return None
    given = shapes.proven(records)
    head, arithmetic = surgery.split_off_arithmetic(whole, given)
    proven = shapes.of_results(head, given)
    widen = Body.trace(arithmetic.apply, head.output_specs, whole.output_spec)
    finish = surgery.join([widen, *(stage.body for stage in between[len(pure) :])])
    each = caching.certain_bytes(head, proven, [*between[len(pure) :], *stages[end:]])
    survey = probe_files.survey(pipeline)
    if not each or survey is None or not survey.records:
        return None
    size = each * survey.records
    if size > _LARGEST_TABLE_BYTES or size * _COPIES > caching.allowance(site):
        return None

    columns = batch_specs(head.output_specs)
    decode = vectorize.over_batch(head, batch_specs(head.input_specs), columns)
    batch_spec = pipeline.before(end + 1).sketch().element_spec
    rows = datasets.flat_specs(batch_spec)[0].shape.as_list()[0]
    finishing = batch_specs(head.output_specs, rows), batch_spec, maps.may_round(site, end)
    finish_batch = vectorize.over_batch(widen_last.late(finish) or finish, *finishing)
    if decode is None or finish_batch is None:
        return None

    room = buffers.plan(site)
    chunks = Method("batch", {"batch_size": batch.arguments["batch_size"]})
    filling = [
        chunks,
        Map(decode, Placement(Way.PARALLEL, room.calls, "true")),
        Method("rebatch", {"batch_size": survey.records}),
    ]
    reader = replace(reader, cycle_length=None, num_parallel_calls=None)
    tables = pipeline.before(index).then(
        per_file.cached_reader(reader, filling, columns, columns, survey.paths)
    )
    repeats = [
        replace(s, followed_shuffle=False) for s in stages[index:end] if isinstance(s, Repeat)
    ]
    cut = Method("rebatch", {k: batch.arguments[k] for k in ("batch_size", "drop_remainder")})
    is_large = each * (constant(batch.arguments["batch_size"]) or 0) >= _GATHERED_BATCH_BYTES
    is_one_table = not any(isinstance(stage, Repeat) for stage in stages[:index])
    mix = table_batches.gathered if is_large and is_one_table else table_batches.sliced
    mixing, finish_batch = mix(columns, survey.records, repeats, cut, finish_batch)
    later: list[Stage] = [
        *mixing,
        Map(finish_batch, Placement.by_batch(room.calls)),
        *(stage for stage in stages[index:end] if is_method(stage, "with_options")),
    ]
    if any(constant(stage.count) == -1 for stage in stages[:end] if isinstance(stage, Repeat)):
        endless = tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
        later.append(Method("apply", {"transformation_func": endless}))
    return Applied(
        tables.then(*later, *stages[end + 1 :], *caching.checkpointable(pipeline)),
        f"cache {survey.records:,} examples as a table",
        cache_bytes=size * _COPIES,
        buffer_bytes=room.making_bytes,
    )
