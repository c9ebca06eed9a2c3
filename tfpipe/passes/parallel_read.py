"""Reads files in parallel where reads wait or do work, and in one thread where they do not.

On a local disk, handing each small record from thread to thread costs more than reading it.
The order stays the same. Nothing changes when the files cannot be listed, or when TensorFlow
picks the cycle length and the order is fixed: it picks differently for the two kinds.
"""

from dataclasses import replace

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.passes import probe, probe_files
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Interleave, Pipeline, Shuffle, constant

_LARGE_RECORD_BYTES = 64_000
_MOST_OPENED_AHEAD, _BYTES_PER_OPEN_FILE = 16, 16_000_000


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    if (index := pipeline.reader_index) is None:
        return None
    reader = pipeline.stages[index]
    assert isinstance(reader, Interleave)
    upstream = pipeline.before(index)
    if reader.effect is not Effect.PURE or (listed := probe.files(upstream)) is None:
        return None
    own_cycle = reader.cycle_length is None or (constant(reader.cycle_length) or 0) > 0
    is_parallel = reader.num_parallel_calls is not None
    waits = probe_files.opens_wait(listed.paths)

    if waits and is_parallel:
        reader, summary = replace(reader, opened_ahead=_opened_ahead(settings)), "open files ahead"
    elif waits or reader.body.is_costly or _decompresses(reader):
        if is_parallel or not own_cycle:
            return None
        cycle_length = 1 if reader.cycle_length is None else reader.cycle_length
        reader = replace(
            reader,
            cycle_length=cycle_length,
            num_parallel_calls=tf.data.AUTOTUNE,
            deterministic="true",
            opened_ahead=_opened_ahead(settings) if waits else tf.data.AUTOTUNE,
        )
        summary = "parallel read"
    else:
        if not is_parallel or not (own_cycle or _order_is_free(upstream)):
            return None
        records = probe.sample(upstream.then(reader))
        if records is None or records.mean_bytes > _LARGE_RECORD_BYTES:
            return None
        reader, summary = replace(reader, num_parallel_calls=None), "read local files in one thread"
    return Applied(upstream.then(reader, *pipeline.stages[index + 1 :]), summary)


def _opened_ahead(settings: Settings) -> int:
    return max(1, min(_MOST_OPENED_AHEAD, settings.buffer_bytes // _BYTES_PER_OPEN_FILE))


def _decompresses(reader: Interleave) -> bool:
    texts = (
        bytes(text)
        for op in reader.body.ops
        for node in graphs.nodes_run_by(op)
        if node.op == "Const"
        for text in node.attr["value"].tensor.string_val
    )
    return not {b"GZIP", b"ZLIB"}.isdisjoint(texts)


def _order_is_free(upstream: Pipeline) -> bool:
    return any(
        isinstance(stage, Shuffle)
        and stage.effect is Effect.RANDOM
        and stage.reshuffle_each_iteration is not False
        for stage in upstream.stages
    )
