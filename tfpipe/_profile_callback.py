"""tfpipe.ProfileCallback: the profile of a Keras `fit`, from watching alone."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfpipe.profile import judge
from tfpipe.profile.evidence import Evidence
from tfpipe.profile.experiment import LEAST_STEPS, Experiment, Settings
from tfpipe.profile.logdir import keep_trace
from tfpipe.profile.loops.fit import WatchedFit
from tfpipe.profile.meters import Meters
from tfpipe.profile.report import Report

_WITH_NO_KNOWN_END_S = 1.0
_LOOK_EVERY_S = 0.1  # seldom, since this is the user's real training


class ProfileCallback(tf.keras.callbacks.Callback):
    """Times and traces the first seconds of `fit`, and prints a report when `fit` ends.

    It only watches, so no batch is replayed and the verdict is not confirmed. It needs Keras's
    TensorFlow backend.

    Args:
        logdir: Where to keep the trace, for TensorBoard.

    Attributes:
        report: The report of the latest `fit`, or None if that was too short.

    Raises:
        RuntimeError: Keras is on another backend, or eager execution is disabled.
    """

    def __init__(self, *, logdir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        if tf.keras.backend.backend() != "tensorflow" or not tf.executing_eagerly():
            raise RuntimeError(
                "tfpipe.ProfileCallback needs Keras's TensorFlow backend, with eager execution. "
                "Use tfpipe.diagnose for another backend, and `tfpipe profile` for a graph."
            )
        self.report: Report | None = None
        self._logdir = None if logdir is None else Path(logdir)
        self._stack = ExitStack()

    def on_train_begin(self, logs: Any = None) -> None:
        self._stack.close()  # of a fit that raised
        self.report, self._evidence, self._meters = None, Evidence(), Meters()
        self._watching = self._stack.enter_context(ExitStack())
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tfpipe-"))
        self._fit = WatchedFit(self.model, Path(folder))
        steps, each = self.params.get("steps"), self._fit.steps_per_call
        settings = Settings(duration_s=_WITH_NO_KNOWN_END_S, look_every_s=_LOOK_EVERY_S)
        if steps:
            settings = Settings(
                steps_left=steps * self.params["epochs"] // each, look_every_s=_LOOK_EVERY_S
            )
        experiment = Experiment(
            self._fit, self._evidence, settings, self._on_part, self._on_failure
        )
        self._watching.enter_context(self._meters.following(os.getpid()))
        self._watching.enter_context(self._fit.watching(experiment))

    def _on_part(self, part: str) -> None:
        if part == "done":  # the rest of training runs as if there were no callback
            self._watching.close()

    def _on_failure(self, error: Exception) -> None:
        self._evidence.notes.append(f"A measurement failed: {error!r}")
        self._watching.close()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._fit.epochs_begun += 1

    def on_train_end(self, logs: Any = None) -> None:
        try:
            with self._stack:
                self._watching.close()
                self.report = self._judged()
            print(self.report or f"tfpipe.ProfileCallback has no verdict. {self._why_none()}")
        except Exception as error:  # later callbacks may yet restore or save the best weights
            print(f"tfpipe.ProfileCallback has no verdict. Its report failed: {error!a}")

    def _judged(self) -> Report | None:
        evidence = self._evidence
        if evidence.real is None or evidence.trace is None:
            return None
        keep_trace(evidence, self._logdir)
        return judge.report(self.model.name, evidence, self._meters.machine(evidence))

    def _why_none(self) -> str:
        if self._evidence.notes:
            return self._evidence.notes[-1]
        if "traced" in self._evidence.tried:
            return "Something else was using the TensorFlow profiler."
        return f"It needs {3 * LEAST_STEPS} steps."
