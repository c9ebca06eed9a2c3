"""The parent's side of `tfpipe profile`: runs the script until all is measured."""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tfpipe.launch.messages import Job, Skipped
from tfpipe.launch.process import ScriptError, launch
from tfpipe.profile import shares
from tfpipe.profile.evidence import Evidence
from tfpipe.profile.experiment import DOING, LEAST_STEPS, Settings
from tfpipe.profile.messages import News, Request
from tfpipe.profile.meters import Meters

Sources = Mapping[Path, bytes]

_MOST_RUNS = 4


@dataclass(frozen=True)
class Target:
    script: Path | str  # a module's name is a str
    args: tuple[str, ...]
    runnable: Sources  # ported, with its queues
    converted: Callable[[], Sources | None]  # None if there is nothing to convert


@dataclass
class _Runner:
    target: Target
    logdir: Path | None
    meters: Meters
    show: Callable[[str], None]

    def run(self, request: Request, sources: Sources) -> News:
        """Raises ScriptError."""
        job = Job(
            self.target.script, self.target.args, "tfpipe.profile.watcher:watch", request, sources
        )
        last = News("", request.evidence, 0, 0)
        skipped = []
        self.show(
            "Starting the fixed script" if request.settings.is_fixed else "Starting the script"
        )
        with (
            tempfile.TemporaryDirectory(prefix="tfpipe-") as scratch,
            launch(job, Path(scratch)) as child,
        ):
            with self.meters.following(child.pid):
                try:
                    for message in child.messages():
                        if isinstance(message, Skipped):
                            skipped.append(message.command)
                        elif isinstance(message, News):
                            last = message
                            if last.part == "done":
                                break
                            if last.part in DOING and not request.settings.is_fixed:
                                self.show(DOING[last.part])
                except ScriptError as error:
                    # Drawing from the input may have used up data that the script counted on.
                    ran_out = any(word in error.cause for word in ("StopIteration", "OutOfRange"))
                    if not (ran_out and "alone" in last.evidence.tried | {last.part}):
                        raise
                    last.evidence.tried.add("alone")
            if last.part != "done" and last.evidence.real is None and not request.settings.is_fixed:
                raise ScriptError(_too_short(last.training_calls), child.output())
            self._keep_trace(last.evidence, Path(scratch))
        for command in skipped[:1]:
            last.evidence.notes.append(
                f"A command that might have changed files was not run: {command}"
            )
        return last

    def _keep_trace(self, evidence: Evidence, scratch: Path) -> None:
        trace = evidence.trace
        if trace and trace.logdir and Path(trace.logdir).is_relative_to(scratch.resolve()):
            if self.logdir:
                shutil.copytree(trace.logdir, self.logdir, dirs_exist_ok=True)
            evidence.trace = replace(trace, logdir=str(self.logdir) if self.logdir else None)


def _too_short(calls: int) -> str:
    if not calls:
        return (
            "it ended without a training step. tfpipe looks for Keras's fit, a gradient tape, or "
            "a Session.run of an optimizer; for any other loop, use tfpipe.diagnose"
        )
    steps = f"{calls} training step{'s' * (calls != 1)}"
    return f"it ended after {steps}, and a verdict needs about {3 * LEAST_STEPS}"


def measure(
    target: Target,
    duration_s: float | None,
    logdir: Path | None,
    meters: Meters,
    show: Callable[[str], None],
) -> Evidence:
    """A short script is run again for what is still missing. Raises ScriptError."""
    runner = _Runner(target, logdir, meters, show)
    evidence, settings = Evidence(), Settings(duration_s)
    for _ in range(_MOST_RUNS):
        news = runner.run(Request(evidence, settings), target.runnable)
        is_stuck, evidence = news.evidence.tried == evidence.tried, news.evidence
        if news.part == "done" or is_stuck:
            break
        settings = replace(settings, steps_left=settings.steps_left or news.steps or None)
    if evidence.shape and evidence.shape.loop == "session" and shares.of(evidence).is_input_slow:
        _measure_fix(runner, evidence)
    return evidence


def _measure_fix(runner: _Runner, evidence: Evidence) -> None:
    assert evidence.shape is not None
    if evidence.shape.source == "queues":
        fix, sources = "convert", runner.target.converted()
    elif evidence.shape.source == "tf.data" and not evidence.shape.is_optimized:
        fix, sources = "optimize", runner.target.runnable
    else:
        return
    if sources is None:
        return
    known = Evidence(shape=evidence.shape, replayed=evidence.replayed)
    try:
        news = runner.run(
            Request(known, Settings(is_fixed=True), optimizes=fix == "optimize"), sources
        )
    except ScriptError as error:
        evidence.notes.append(f"The gain of tfpipe's {fix} could not be measured: {error.cause}.")
    else:
        evidence.update(fixed=news.evidence.fixed, fixed_by=fix)
