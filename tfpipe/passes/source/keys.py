"""Has the order of data in memory worked out on places, and looks the data up as late as can be.

    from_tensor_slices(x), shuffle, batch  ->  range(len(x)), shuffle, map(x[i]), batch

Later passes then gather once for each batch. Zips, windows and a `cache` of such data become part
of the look-up. The data is not copied, and a seeded shuffle gives the same order. It does nothing
unless only maps and reordering stand between the data and a batch.
"""

import tensorflow as tf

from tfpipe.pipeline import indexed
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.stages import Map, Pipeline, Stage, is_method, only_reorders
from tfpipe.rewriting.rewrite import (
    MAY_MOVE_MAPS,
    Applied,
    Outcome,
    Site,
    rewrite,
)

_LARGEST_ELEMENT = 1_000_000  # bytes; a slice this large is not copied, where a gather would be


@rewrite(
    "keys",
    "a batch is then gathered at once",
    MAY_MOVE_MAPS,
    looks_for=lambda pipeline: not pipeline.has_cache and not pipeline.has_workers,
)
def run(site: Site) -> Outcome:
    pipeline, stages = site.pipeline, site.pipeline.stages
    last = max((i for i, stage in enumerate(stages) if is_method(stage, "batch")), default=None)
    if last is None or (found := indexed.beginning(pipeline, last)) is None:
        return None
    data, start = found
    end = next(i for i in range(start, len(stages)) if is_method(stages[i], "batch"))
    late = next(i for i in range(start, end + 1) if not _moves_only(stages[i]))
    if not all(map(_can_join, stages[late:end])) or not 0 < data.length < indexed.ENDLESS:
        return None
    spec = pipeline.before(start).sketch().element_spec
    look_up = Body.trace(lambda flat: data.at(flat[0]), [indexed.PLACE], spec)
    if not look_up.effects.is_pure or (static_bytes(look_up.output_specs) or 0) > _LARGEST_ELEMENT:
        return None
    if all(op.type == "Identity" for op in look_up.ops):  # the elements are their own places
        return None
    places = Pipeline(tf.data.Dataset.range(data.length), Effects.NONE, stages[start:late])
    return Applied(places.then(Map(look_up), *stages[late:]), "look data up by its place")


def _moves_only(stage: Stage) -> bool:
    return only_reorders(stage) or is_method(stage, "take", "skip", "shard")


def _can_join(stage: Stage) -> bool:
    if isinstance(stage, Map):
        return not stage.effects.has_state and not stage.body.is_heavy
    return only_reorders(stage)
