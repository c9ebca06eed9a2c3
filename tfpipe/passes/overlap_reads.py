"""Reads many loose files at once, where opening one is measured to wait.

The threads wait rather than work, so there are more of them than cores. Their number is bounded
by the memory that their results take. The order is the same.
"""

from dataclasses import replace

from tfpipe.passes import probe_files
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Map, Pipeline

_MOST_READS = 64
_GUESSED_BYTES = 4_000_000


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    for index, stage in enumerate(pipeline.stages):
        if not isinstance(stage, Map) or not any(op.type == "ReadFile" for op in stage.body.ops):
            continue
        upstream = pipeline.before(index)
        if stage.effect > Effect.RANDOM or not probe_files.map_reads_wait(upstream, stage):
            return None
        # A thread holds the file and all that is made from it, such as a whole decoded image.
        each = int(probe_files.largest_tensor_bytes(upstream, stage) or _GUESSED_BYTES) + 1
        reads = max(1, min(_MOST_READS, settings.buffer_bytes // 2 // each))
        rewritten = upstream.then(
            replace(stage, overlapped_reads=reads), *pipeline.stages[index + 1 :]
        )
        return Applied(rewritten, f"read {reads} files at once", buffer_bytes=reads * each)
    return None
