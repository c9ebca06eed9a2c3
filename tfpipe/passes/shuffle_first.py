"""Moves a shuffle ahead of the maps that make its elements larger, such as decoding.

The buffer then holds compressed records, and fills sooner. The order is the same. Seeded maps do
not move, since they would deal their draws to other examples.
"""

from tfpipe.passes import maps
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Map, Pipeline, Repeat, Shuffle


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    stages = pipeline.stages
    for index, stage in enumerate(stages):
        if not isinstance(stage, Shuffle) or settings.skips_errors:
            continue
        start, end = index, index + 1
        while (
            start
            and isinstance(stages[start - 1], Map)
            and stages[start - 1].effect <= Effect.RANDOM
        ):
            start -= 1
        moved = [map_ for map_ in stages[start:index] if isinstance(map_, Map)]
        if not any(map_.body.is_costly for map_ in moved):
            continue
        if pipeline.before(start).effect is Effect.STATE:
            return None
        before, after = (maps.element_bytes(pipeline.before(i)) for i in (start, index))
        if before is not None and after is not None and before < after:
            # A repeat that TensorFlow would fuse with the shuffle stays beside it.
            while end < len(stages) and isinstance(stages[end], Repeat):
                end += 1
            rewritten = pipeline.before(start).then(*stages[index:end], *moved, *stages[end:])
            return Applied(rewritten, "shuffle before decoding")
    return None
