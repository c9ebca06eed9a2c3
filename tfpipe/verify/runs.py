"""Runs one version of the script, and gathers what it reports."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfpipe.launch.messages import Job, Skipped
from tfpipe.launch.process import ScriptError, launch
from tfpipe.verify.stream import Finished, Note, Pending, Progress, Request, Stream, Stuck

_WATCHER = "tfpipe.verify.watcher:start"


@dataclass
class Run:
    streams: list[Stream] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_reached: tuple[str, ...] = ()
    stopped_at: str | None = None
    error: ScriptError | None = None
    stuck: str | None = None
    took_a_step: bool = False
    seconds: float = 0


def run(
    script: Path,
    args: Sequence[str],
    sources: Mapping[Path, bytes],
    request: Request,
    scratch: Path,
    progress: Callable[[str], None],
) -> Run:
    # The order of a set of file names depends on the hash seed.
    job = Job(script, tuple(args), _WATCHER, request, dict(sources), {"PYTHONHASHSEED": "0"})
    result, start = Run(), time.monotonic()
    with launch(job, scratch) as child:
        try:
            for message in child.messages():
                match message:
                    case Stream():
                        message.number = sum(s.stack == message.stack for s in result.streams)
                        result.streams.append(message)
                    case Progress(text):
                        progress(text)
                    case Note(text):
                        result.notes.append(text)
                    case Skipped(command):
                        result.notes.append(f"not run, since it might change files: {command}")
                    case Pending(places):
                        result.not_reached, result.took_a_step = places, True
                    case Stuck(reason):
                        result.stuck = reason
                        break
                    case Finished(stopped_at):
                        result.stopped_at = stopped_at
                        break
        except ScriptError as error:
            result.error = error
    result.seconds = time.monotonic() - start
    return result
