"""tfpipe.ProfileCallback: the profile of a Keras `fit`, from watching alone."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfpipe.profile import judge
from tfpipe.profile.evidence import Evidence
from tfpipe.profile.experiment import LEAST_STEPS, Experiment, Settings
from tfpipe.profile.loops.fit import WatchedFit
from tfpipe.profile.meters import Meters
from tfpipe.profile.report import Report

_WITH_NO_KNOWN_END_S = 1.0


class ProfileCallback(tf.keras.callbacks.Callback):
    """Times and traces the first seconds of `fit`, and prints a report when `fit` ends.

    It only watches, so no batch is replayed and the verdict is not confirmed. It needs Keras's
    TensorFlow backend.

    Args:
        logdir: Where to keep the trace, for TensorBoard.

    Attributes:
        report: The report of the latest `fit`, or None if that was too short.
    """

    def __init__(self, *, logdir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self.report: Report | None = None
        self._logdir = None if logdir is None else os.fspath(logdir)
        self._stack = ExitStack()

    def on_train_begin(self, logs: Any = None) -> None:
        self._stack.close()  # of a fit that raised
        self.report, self._evidence, self._meters = None, Evidence(), Meters()
        self._watching = self._stack.enter_context(ExitStack())
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tfpipe-"))
        self._fit = WatchedFit(self.model, Path(folder))
        steps, each = self.params.get("steps"), self._fit.steps_per_call
        settings = Settings(duration_s=_WITH_NO_KNOWN_END_S)
        if steps:
            settings = Settings(steps_left=steps * self.params["epochs"] // each)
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
        with self._stack:
            self._watching.close()
            evidence = self._evidence
            if evidence.real is None or evidence.trace is None:
                reason = (
                    evidence.notes[-1] if evidence.notes else f"It needs {3 * LEAST_STEPS} steps."
                )
                print(f"tfpipe.ProfileCallback has no verdict. {reason}")
                return
            if self._logdir and evidence.trace.logdir:
                shutil.copytree(evidence.trace.logdir, self._logdir, dirs_exist_ok=True)
            evidence.trace = replace(evidence.trace, logdir=self._logdir)
            self.report = judge.report(self.model.name, evidence, self._meters.machine(evidence))
            print(self.report)
