"""Runs costly maps on several elements at once, in the same order.

    map(decode)  ->  map(decode, num_parallel_calls=AUTOTUNE, deterministic=True)

A map stays serial if it is seeded, because threads would share out the draws by chance, or if
it has state. Behind state, it is made parallel only where TensorFlow would have done so.
"""

from dataclasses import replace
from typing import TypeGuard

from tfpipe.hardware import limits
from tfpipe.pipeline import places
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.stages import Map, Stage
from tfpipe.rewriting import buffers
from tfpipe.rewriting.rewrite import MAY_READ_AHEAD, Applied, Outcome, Refused, Site, rewrite


def _is_serial(stage: Stage) -> TypeGuard[Map]:
    return type(stage) is Map and not stage.placement.is_parallel


def _may_read_ahead(site: Site, index: int) -> bool:
    """TensorFlow makes a pure map parallel by itself, and so already reads ahead of it."""
    pipeline = site.pipeline
    is_pure = not pipeline.stages[index].effects & ~Effects.CACHED
    return not pipeline.before(index).effects.has_state or (
        is_pure and site.context.maps_become_parallel
    )


@rewrite(
    "parallel map",
    "other cores share the work",
    MAY_READ_AHEAD,
    looks_for=lambda pipeline: any(map(_is_serial, pipeline.stages)),
    may_not_pay=True,
)
def run(site: Site) -> Outcome:
    pipeline = site.pipeline
    stages, reason, held = list(pipeline.stages), None, 0
    for index, stage in enumerate(stages):
        if not _is_serial(stage):
            continue
        if not stage.effects.is_orderless:
            reason = reason or f"{places.in_order(stage)} must run in order"
        elif stage.body.is_costly and _may_read_ahead(site, index):
            each = buffers.result_bytes(site, index)
            calls = min(limits.cores(), site.settings.buffer_bytes // 2 // each)
            placement = stage.placement.on_all_cores()
            if calls < limits.cores():
                placement = replace(placement, calls=max(1, calls))
            stages[index], held = replace(stage, placement=placement), held + max(1, calls) * each
    if tuple(stages) == pipeline.stages:
        return Refused(reason) if reason else None
    return Applied(replace(pipeline, stages=tuple(stages)), "parallel map", buffer_bytes=held)
