"""Where in the user's code an op was made."""

from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe._whose import OWN_CODE
from tfpipe.pipeline import effects
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.stages import FunctionStage, Pipeline, Remote

_LIBRARIES = {"tensorflow", "keras", "tf_keras", "tf_slim", "optree"}


def of(op: tf.Operation) -> str | None:
    for file, line in reversed(graphs.frames_of(op)):
        is_library = not _LIBRARIES.isdisjoint(Path(file).parts[-7:-1])
        if not (is_library or file.startswith((OWN_CODE, "<frozen"))):
            return f"{file}:{line}"
    return None


def culprit(stage: FunctionStage, is_guilty: Callable[[Effects], bool]) -> str:
    """The first of the user's ops with such effects, as in "PyFunc at train.py:12"."""
    own = (op for op in stage.body.ops if not effects.is_cache(op.node_def))
    op = next((op for op in own if is_guilty(effects.of_ops([op]))), None)
    return "a map whose threads you chose" if op is None else named(op)


def in_order(stage: FunctionStage) -> str:
    return culprit(stage, lambda found: not found.is_orderless)


def first_state(pipeline: Pipeline) -> str:
    for outer in (stage for stage in pipeline.stages if stage.effects.has_state):
        stage = outer.work[0] if isinstance(outer, Remote) else outer
        if isinstance(stage, FunctionStage):
            return culprit(stage, lambda found: found.has_state)
    return "a generator, or an unknown stage or state in the source,"


def drawing_op(body: Body) -> str | None:
    """The first random op of `body` that gives new values each time, Keras's included."""
    op = next((op for op in body.ops if effects.draws(op)), None)
    return None if op is None or body.effects.is_pure else named(op)


def named(op: tf.Operation) -> str:
    return f"{op.type} at {place}" if (place := of(op)) else str(op.type)
