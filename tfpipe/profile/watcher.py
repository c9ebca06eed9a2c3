"""The child's side of `tfpipe profile`: runs the experiment inside the script's loop."""

import functools
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfpipe.launch.imports import after_import
from tfpipe.launch.messages import Failed
from tfpipe.profile.clock import now
from tfpipe.profile.experiment import Experiment
from tfpipe.profile.loops.noting import Noting
from tfpipe.profile.messages import News, Request
from tfpipe.profile.subject import Subject

_HEARTBEAT_S = 5.0


def watch(request: Request, send: Callable[[Any], None]) -> Callable[[], None]:
    evidence = request.evidence
    loaded: dict[str, Any] = {}

    def tell(part: str) -> None:
        counts = (noting.clock.periods, noting.clock.steps) if noting.experiment else (0, 0)
        send(News(part, evidence, *counts))
        if part in ("done", "moved on"):
            threading.Event().wait()  # the parent ends this process

    def begin(subject: Subject) -> Experiment:
        tell("warm-up")
        threading.Thread(target=beat, daemon=True).start()
        return Experiment(subject, evidence, request.settings, tell, fail)

    def beat() -> None:
        """Steps are a sign of life, even where the CPU is idle."""
        calls = 0
        while not threading.Event().wait(_HEARTBEAT_S):
            if calls != (calls := noting.clock.training_calls):
                send(now())

    def fail(error: Exception) -> None:
        """The script must not take tfpipe's own failure for one of its own."""
        detail = "".join(traceback.format_exception(error, limit=-3))
        send(Failed("tfpipe could not measure it", detail))
        threading.Event().wait()

    @functools.cache
    def install() -> Any:
        from tfpipe.profile.loops.eager import EagerLoop
        from tfpipe.profile.loops.session import SessionLoop

        folder = Path(tempfile.mkdtemp())
        eager = EagerLoop(noting, folder)
        SessionLoop(noting, folder, request.optimizes)
        return eager

    def on_import(module: Any) -> None:
        """Keras may load TensorFlow, or be loaded by it."""
        loaded[module.__name__] = module
        for name in [name for name in loaded if name != "tensorflow" and "tensorflow" in loaded]:
            install().watch_keras(loaded.pop(name))
        if "tensorflow" in loaded:
            install()

    def end(how: str) -> None:
        if noting.experiment:
            with noting.busy():
                noting.experiment.end()
        tell(how)

    noting = Noting(begin, lambda: end("moved on"))
    for package in ("tensorflow", "keras", "tf_keras"):
        after_import(package, on_import)
    return lambda: end("ended")
