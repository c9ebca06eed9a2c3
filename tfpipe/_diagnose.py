"""tfpipe.diagnose: the profile of any iterable and any step function."""

import operator
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tfpipe import _status
from tfpipe.profile import judge, keras_models
from tfpipe.profile.evidence import Evidence
from tfpipe.profile.experiment import DOING, LEAST_STEPS, Experiment, Settings
from tfpipe.profile.logdir import keep_trace
from tfpipe.profile.loops.iterable import IterableLoop
from tfpipe.profile.meters import Meters
from tfpipe.profile.report import Report

_LIKELY_BATCHES = 100


def diagnose(data: Iterable[Any], step: Callable[[Any], Any]) -> Report:
    """Says whether `step(batch)` waits for `data`, why, and what to do. It takes about 10 s.

    The step really runs, many times on one batch. A Keras model gets back its weights and its
    optimizer's state. Whatever a step function changes stays changed.

    Args:
        data: Any iterable of batches, such as a tf.data.Dataset or a PyTorch DataLoader. It is
            started again when it ends, if it can be.
        step: A function of one batch, or a compiled Keras model.

    Raises:
        TypeError: `data` is not an iterable of batches, or `step` cannot be called.
        ValueError: The model is not compiled, or `data` ends too soon.
    """
    _check(data, step)
    is_model = keras_models.is_model(step)
    evidence, meters = Evidence(), Meters()
    with (
        keras_models.borrowed(step) if is_model else nullcontext(step) as function,
        tempfile.TemporaryDirectory(prefix="tfpipe-") as folder,
        _status.line("tfpipe: {}...", off_terminal=lambda text: None) as show,
        meters.following(os.getpid()),
    ):
        loop = IterableLoop(data, function, Path(folder))
        settings = Settings(steps_left=_steps_in(data))
        experiment = Experiment(loop, evidence, settings, lambda part: show(DOING.get(part, part)))
        loop.run(experiment)
    if evidence.real is None:
        raise ValueError(
            f"The data ended after {experiment.clock.steps} batches, and tfpipe.diagnose needs "
            f"{4 * LEAST_STEPS}. Pass an iterable that can be started again, or a longer one."
        )
    keep_trace(evidence, None)
    name = getattr(step, "name", None) or getattr(step, "__name__", type(step).__name__)
    machine = meters.machine(evidence)
    return judge.report(str(name), evidence, machine, uses_tensorflow=loop.uses_tensorflow)


def _check(data: Any, step: object) -> None:
    if not callable(step):
        kind = type(step).__name__
        raise TypeError(f"tfpipe.diagnose takes a step function or a Keras model, not {kind}")
    is_iterable = isinstance(data, Iterable) or hasattr(data, "__getitem__")
    is_arrays = isinstance(data, tuple) and all(hasattr(part, "shape") for part in data)
    if (
        not is_iterable
        or isinstance(data, str | bytes)
        or (is_arrays and keras_models.is_model(step))
    ):
        raise TypeError(f"tfpipe.diagnose takes an iterable of batches, not {type(data).__name__}")


def _steps_in(data: Any) -> int | None:
    """An iterator may be short, and cannot be started again, so its batches are rationed."""
    return operator.length_hint(data, _LIKELY_BATCHES) if isinstance(data, Iterator) else None
