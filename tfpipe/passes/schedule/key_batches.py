"""Cuts batches of places out of one list, where they would have passed one at a time.

    range(n), shuffle(1000), batch(64)  ->  one list of n places in a new order, cut into 64s

A shuffle must be large and have no seed, and nothing may pick examples by position.
"""

import tensorflow as tf

from tfpipe._tf import sources
from tfpipe.cache import table_batches
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.indexed import PLACE
from tfpipe.pipeline.stages import (
    Map,
    Method,
    Pipeline,
    Repeat,
    Shuffle,
    constant,
    is_method,
    only_reorders,
)
from tfpipe.rewriting import caching, maps
from tfpipe.rewriting.rewrite import (
    NO_SYMBOLIC_CHECKPOINT,
    Applied,
    Outcome,
    Requirement,
    Site,
    rewrite,
)

_MOST_PLACES = 5_000_000  # to shuffle more would hold up each epoch's first batch
_COPIES = 3  # in order, shuffled, and the next epoch's


@rewrite(
    "key batches",
    "no place is handled by itself",
    Requirement(NO_SYMBOLIC_CHECKPOINT.holds),
    looks_for=lambda pipeline: sources.range_of(pipeline.source) is not None,
)
def run(site: Site) -> Outcome:
    pipeline, stages, end = site.pipeline, site.pipeline.stages, maps.first_batch(site.pipeline)
    places = sources.range_of(pipeline.source)
    if end is None or not places or places != range(len(places)) or len(places) > _MOST_PLACES:
        return None
    shuffles = [stage for stage in stages[:end] if isinstance(stage, Shuffle)]
    repeats = [Repeat(stage.count, False) for stage in stages[:end] if isinstance(stage, Repeat)]
    options = [stage for stage in stages[:end] if is_method(stage, "with_options")]
    if (
        not all(map(only_reorders, stages[:end]))
        or pipeline.source.element_spec != PLACE
        or not _may_mix(site, shuffles, len(places))
    ):
        return None
    size = _COPIES * PLACE.dtype.size * len(places)
    if size > site.settings.buffer_bytes // 2:
        return None

    def listed(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        in_order = tf.range(len(places), dtype=tf.int64)
        return [table_batches.mixed(in_order) if shuffles else in_order]

    batch = stages[end]
    assert isinstance(batch, Method)
    cut = Method(
        "rebatch", {name: batch.arguments[name] for name in ("batch_size", "drop_remainder")}
    )
    length = pipeline.before(end + 1).sketch().cardinality()
    counted = Method(
        "apply", {"transformation_func": tf.data.experimental.assert_cardinality(length)}
    )
    lists = Pipeline(
        tf.data.Dataset.range(1),
        Effects.NONE,
        (Map(Body.trace(listed, [PLACE], tf.TensorSpec([None], PLACE.dtype))),),
    )
    batches = lists.then(*repeats, cut, counted, *options)
    if batches.sketch().element_spec != pipeline.before(end + 1).sketch().element_spec:
        return None
    rewritten = batches.then(*stages[end + 1 :], *caching.checkpointable(pipeline))
    return Applied(rewritten, "batches of places from one list", buffer_bytes=size)


def _may_mix(site: Site, shuffles: list[Shuffle], count: int) -> bool:
    """A shuffle of everything mixes at least as well, unless only a part of the epoch is used."""
    if not shuffles:
        return True
    stages = site.pipeline.stages
    if any(Effects.SEEDED in s.effects or s.reshuffle_each_iteration is False for s in shuffles):
        return False
    if any(isinstance(stage, Repeat) for stage in stages[: stages.index(shuffles[-1])]):
        return False  # it mixes across epochs
    sizes = [constant(stage.buffer_size) or 0 for stage in shuffles]
    if any(size < 0 or size >= count for size in sizes):
        return True
    is_picked = site.context.is_branch or any(is_method(s, "take", "skip", "shard") for s in stages)
    return not is_picked and max(sizes) >= table_batches.SMALLEST_SHUFFLE
