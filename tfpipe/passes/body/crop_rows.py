"""Crops an image as a table of rows, which TensorFlow copies a row at a time.

slice [h, w, 3] of [H, W, 3]  ->  slice [h, 3 * w] of [H, 3 * W]
"""

import math

import tensorflow as tf

from tfpipe.pipeline import crops
from tfpipe.pipeline.body import Body, Copier
from tfpipe.pipeline.stages import Map
from tfpipe.rewriting import maps
from tfpipe.rewriting.rewrite import Applied, Outcome, Site, rewrite

_SMALLEST_CROP = 4096  # numbers; below this the extra ops cost more than they save


@rewrite("crop rows", "a row is copied at once")
def on_workers(site: Site) -> Outcome:
    rewritten = maps.rewrite_each_run(site.pipeline, {"Slice"}, _rewrite)
    return None if rewritten is None else Applied(rewritten, "crop by rows")


@rewrite(on_workers.name, on_workers.helps_because)
def run(site: Site) -> Outcome:
    """A kernel does better."""
    bodies = (stage.body for stage in site.pipeline.stages if isinstance(stage, Map))
    has_crop = any(_gains(op) for body in bodies for op in body.ops)
    return on_workers(site) if has_crop and not site.settings.may_compile else None


def _gains(op: tf.Operation) -> bool:
    return crops.is_image_crop(op) and math.prod(crops.size_of(op)) >= _SMALLEST_CROP


def _rewrite(body: Body) -> Body | None:
    class ByRows(Copier):
        def copy(self, op: tf.Operation) -> None:
            if not _gains(op):
                return super().copy(op)
            with self.after_checks_of(op):
                self.set(op, crops.by_rows(*map(self.value, op.inputs)))

    if not any(map(_gains, body.ops)):
        return None
    return body.rewritten(ByRows)
