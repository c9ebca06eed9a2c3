"""Whether some ops are worth a kernel, whose call costs about as much as twenty small ops."""

import math
from collections.abc import Sequence

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.kernels.rules import RULES
from tfpipe.kernels.survey import Survey

LEAST_WORK = 2
_LEAST_SIDE, _USUAL_SIDE = 32, 256
_LEAST_SAVED = 150_000  # numbers that TensorFlow would pass over, in the time that a call takes


def pays(ops: Sequence[tf.Operation], survey: Survey) -> bool:
    saved = sum(survey.work([op]) * _numbers(op) for op in ops)
    is_enough = survey.work(ops) >= LEAST_WORK and saved >= _LEAST_SAVED
    return is_enough and _has_images(ops, or_planes=True)


def may_gain(ops: Sequence[tf.Operation], or_planes: bool = False) -> bool:
    """A quick look: whether there are images, and ops with rules.

    A tensor of two axes may be text or a table, so it counts only inside a body that has images.
    """
    if not _has_images(ops, or_planes):
        return False
    nodes = (node for op in ops if op.type != "Const" for node in graphs.nodes_run_by(op))
    return sum(RULES[node.op].work for node in nodes if node.op in RULES) >= LEAST_WORK


def _has_images(ops: Sequence[tf.Operation], or_planes: bool) -> bool:
    shapes = (tensor.shape for op in ops for tensor in (*op.inputs, *op.outputs))
    return any((shape.rank or 0) > 2 or (or_planes and _is_plane(shape)) for shape in shapes)


def _numbers(op: tf.Operation) -> int:
    shapes = [t.shape.as_list() for t in (*op.inputs[:1], *op.outputs) if t.shape.rank is not None]
    return max((math.prod(n or _USUAL_SIDE for n in shape) for shape in shapes), default=0)


def _is_plane(shape: tf.TensorShape) -> bool:
    return shape.rank == 2 and all(n is None or n >= _LEAST_SIDE for n in shape.as_list())
