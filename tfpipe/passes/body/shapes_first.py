"""Gives seeded draws the size of an image without its pixels, so that they can be drawn first.

    map(decode), map(box from the shape, crop)  ->  map(read the header), map(box, decode, crop)

The draw pass can then split the rest, and only the crop is decoded. The size of a resized or warped
image is worked out likewise. It does nothing where a draw would still need costly work.
"""

from dataclasses import replace

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.kernels.shapes_ahead import ShapesAhead
from tfpipe.kernels.survey import Survey
from tfpipe.passes.body import decode_crop, widen_last
from tfpipe.pipeline import jpegs, shapes, surgery
from tfpipe.pipeline.body import Body, Copier, ancestors, before_identities, is_costly
from tfpipe.pipeline.draws import Draws
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.stages import Map, Pipeline, Stage
from tfpipe.rewriting.rewrite import (
    MAY_MOVE_MAPS,
    Applied,
    Outcome,
    Site,
    rewrite,
)


@rewrite(
    "shapes first",
    "seeded numbers then need no pixels",
    MAY_MOVE_MAPS,
)
def run(site: Site) -> Outcome:
    pipeline = site.pipeline
    done = pipeline.before(0)
    for stage in pipeline.stages:
        if type(stage) is Map and _draws_from_its_input(stage):
            last = done.stages[-1] if done.stages else None
            if type(last) is Map and (both := _from_header(done.before(-1), last, stage)):
                done = done.before(-1).then(*both)
                continue
            if _needs_costly_work(stage.body):
                body = _without_pixels(stage.body, done)
                stage = stage if _needs_costly_work(body) else replace(stage, body=body)
        done = done.then(stage)
    return None if done.stages == pipeline.stages else Applied(done, "shapes before pixels")


def _draws_from_its_input(stage: Map) -> bool:
    if stage.effects.is_orderless or (stage.effects & ~Effects.GENERATOR).has_state:
        return False
    early = Draws(stage.body.ops).early
    return any(tensor.op in early for tensor in stage.body.inputs)


def _needs_costly_work(body: Body) -> bool:
    """Beyond its pure beginning, which the draw pass splits off."""
    if not any(map(is_costly, Draws(body.ops).op_types)):
        return False
    halves = surgery.split_at_randomness(body)
    return halves is None or any(map(is_costly, Draws(halves[1].ops).op_types))


def _without_pixels(body: Body, inputs: Pipeline) -> Body:
    survey = Survey(body.ops, True, lambda: shapes.within(body, shapes.proven(inputs)))
    return body.rewritten(lambda body, flat: ShapesAhead(body, flat, survey))


def _from_header(inputs: Pipeline, decoding: Map, drawing: Map) -> list[Stage] | None:
    types = {op.type for op in decoding.body.ops}
    if "DecodeJpeg" not in types or not decoding.effects.is_pure or drawing.effects.has_state:
        return None
    body = surgery.join([decoding.body, drawing.body])
    if not decode_crop.cropped_decodes(widen_last.late(body) or body):
        return None
    body = _without_pixels(body, inputs).rewritten(_Headers)
    headers = [op for op in body.ops if op.name.startswith(_Headers.SCOPE)]
    halves = surgery.split(body, ancestors(headers)) if headers else None
    if halves is None or not halves[0].effects.is_pure:
        return None
    draws = Draws(halves[1].ops)
    if any(map(is_costly, draws.op_types)) or draws.calls_a_function_twice:
        return None
    return [replace(decoding, body=halves[0]), replace(drawing, body=halves[1])]


class _Headers(Copier):
    SCOPE = "jpeg_shape"

    def copy(self, op: tf.Operation) -> None:
        decode = before_identities(op.inputs[0]).op if op.type == "Shape" else op
        if op.type != "Shape" or decode.type != "DecodeJpeg" or not jpegs.settings(decode):
            return super().copy(op)
        encoded = self.value(decode.inputs[0])
        with tf.name_scope(self.SCOPE):
            shape = tf.cond(
                jpegs.is_whole(encoded),
                lambda: jpegs.shape_in_header(decode, encoded),
                lambda: tf.raw_ops.Shape(input=graphs.copy_op(decode, [encoded]).outputs[0]),
            )
            self.set(op, tf.cast(shape, op.outputs[0].dtype))
