"""Copies a body, and works out the shape of an image without its pixels where the rules can."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfpipe.kernels import lengths
from tfpipe.kernels.survey import Survey
from tfpipe.pipeline.body import Body, Copier


class ShapesAhead(Copier):
    def __init__(self, body: Body, inputs: Sequence[tf.Tensor] | None, survey: Survey) -> None:
        super().__init__(body, inputs)
        self._survey = survey
        self._shapes: dict[tf.Operation, Any] = {}

    def _sure_shape(self, op: tf.Operation) -> Any:
        if op not in self._shapes and op.type == "Shape" and self._survey.is_large(op.inputs[0]):
            self._shapes[op] = self._survey.sure_shape(op.inputs[0])
        return self._shapes.get(op)

    def _copy_shape(self, op: tf.Operation) -> None:
        arguments = self._survey.sure.arguments
        shape = lengths.as_tensor(self._sure_shape(op), lambda b: self._argument(arguments[b]))
        self.set(op, tf.cast(shape, op.outputs[0].dtype))

    def _argument(self, tensor: tf.Tensor) -> tf.Tensor:
        return self.value(tensor)

    def copy(self, op: tf.Operation) -> None:
        return super().copy(op) if self._sure_shape(op) is None else self._copy_shape(op)
