"""With `approximate=True`, decodes a large JPEG at 1/2, 1/4 or 1/8 scale when a resize follows.

    decode 4000x3000, resize to 224  ->  decode 500x375, resize to 224

The decoded image is never smaller than the resized one. It applies where nothing but one smooth
resize, to a fixed size, reads the pixels or their shape; a mask resized by nearest is left alone.
"""

import functools

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.pipeline import jpegs
from tfpipe.pipeline.body import Body, Copier
from tfpipe.rewriting import maps
from tfpipe.rewriting.rewrite import Applied, Outcome, Requirement, Site, rewrite


@rewrite(
    "reduced scale",
    "a resize discards most of the pixels",
    Requirement(lambda site: site.settings.approximate),
)
def run(site: Site) -> Outcome:
    pipeline = site.pipeline
    rewritten = maps.rewrite_each_run(pipeline, jpegs.DECODERS, _rewrite)
    return None if rewritten is None else Applied(rewritten, "decode at reduced scale")


def _target(decode: tf.Operation, body: Body) -> list[int] | None:
    if decode in body.constants or jpegs.settings(decode) is None:
        return None
    return jpegs.resized_to(decode.outputs[0], body)


def _rewrite(body: Body) -> Body | None:
    targets = {op: size for op in body.ops if (size := _target(op, body))}
    if not targets:
        return None

    class Scaling(Copier):
        def copy(self, op: tf.Operation) -> None:
            if op in targets:
                self.set(op, _decode(op, self.value(op.inputs[0]), targets[op]))
            else:
                super().copy(op)

    return body.rewritten(Scaling)


def _decode(op: tf.Operation, encoded: tf.Tensor, target: list[int]) -> tf.Tensor:
    def halvings() -> tf.Tensor:
        return jpegs.halvings(tf.image.extract_jpeg_shape(encoded)[:2], target)

    def scaled(ratio: int) -> tf.Tensor:
        if ratio == 1:
            return graphs.copy_op(op, [encoded]).outputs[0]
        return tf.raw_ops.DecodeJpeg(contents=encoded, ratio=ratio, **(jpegs.settings(op) or {}))

    choice = tf.cond(jpegs.is_whole(encoded), halvings, lambda: 0)
    return tf.switch_case(choice, [functools.partial(scaled, ratio) for ratio in jpegs.RATIOS])
