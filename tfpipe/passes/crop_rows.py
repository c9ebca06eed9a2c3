"""Crops an image as a table of rows, which TensorFlow copies a row at a time."""

import math

import tensorflow as tf

from tfpipe.passes import maps
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.pipeline import crops
from tfpipe.pipeline.body import Body, Copier
from tfpipe.pipeline.stages import Pipeline

_SMALLEST_CROP = 4096  # numbers; below this the extra ops cost more than they save


def run(pipeline: Pipeline, settings: Settings) -> Applied | None:
    rewritten = maps.rewrite_each_run(pipeline, {"Slice"}, _rewrite)
    return None if rewritten is None else Applied(rewritten, "crop by rows")


def _gains(op: tf.Operation) -> bool:
    return crops.is_image_crop(op) and math.prod(crops.size_of(op)) >= _SMALLEST_CROP


def _rewrite(body: Body) -> Body | None:
    class ByRows(Copier):
        def copy(self, op: tf.Operation) -> None:
            if not _gains(op):
                return super().copy(op)
            with self.after_checks_of(op):
                image, begin = map(self.value, op.inputs[:2])
                self.set(op, crops.by_rows(image, begin, crops.size_of(op)))

    if not any(map(_gains, body.ops)):
        return None
    return Body.trace(lambda flat: ByRows(body, flat).run(), body.input_specs, body.output_spec)
