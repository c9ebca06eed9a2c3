"""Stores decoded files and records in `cache_dir`, for later epochs and later runs.

To the passes that follow, the map is as pure and heavy as before, so a cache in memory may still
keep what fits. It is refused where reading an example back would be no faster than making it.
"""

import functools

import tensorflow as tf

from tfpipe.cache import disk_entries
from tfpipe.cache.on_disk import DiskCache
from tfpipe.passes import caching, disk_gain, maps, probe
from tfpipe.passes.outcome import Applied, Refused, Settings
from tfpipe.pipeline import describe, digest, heavy_part, surgery
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Pipeline


def run(pipeline: Pipeline, settings: Settings) -> Applied | Refused | None:
    if settings.cache_dir is None:
        return None
    start = caching.first_heavy_map(pipeline)
    if start is None:
        return None if settings.is_branch else Refused("no map here reads a file or decodes")
    if reason := caching.why_no_key(pipeline, start):
        return Refused(reason)
    upstream, pure, downstream = caching.pure_maps_from(pipeline, start)
    part = heavy_part.find(
        surgery.join([stage.body for stage in pure]),
        inputs_recur=probe.one_pass(upstream).effect is Effect.PURE,
    )
    if part is None:
        return Refused("which files it reads is hidden in a branch or loop, or left to chance")
    alone = part.alone()
    cache = DiskCache(disk_entries.folder_for(settings.cache_dir, digest.of(alone)))
    if not cache.count and (reason := disk_gain.why_none(upstream, part, settings.cache_dir)):
        return Refused(reason)

    def cached(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        def compute() -> tuple[list[tf.Tensor], list[tf.Tensor]]:
            made = alone.inline(inputs)
            return made[: len(part.results)], made[len(part.results) :]

        return cache.wrap(inputs, [result.dtype for result in part.results], compute)

    mapped = maps.joined(pure, part.replaced(cached))
    return Applied(
        upstream.then(mapped, *downstream, *caching.checkpointable(pipeline)),
        f"cache on disk ({cache.count:,} examples stored so far)",
        owned=cache.owned(),
        start=functools.partial(cache.start, describe.telling_ops(alone)),
    )
