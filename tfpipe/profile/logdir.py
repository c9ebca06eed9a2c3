"""Saves a trace from its temporary folder, for TensorBoard."""

import shutil
from dataclasses import replace
from pathlib import Path

from tfpipe.profile.evidence import Evidence


def keep_trace(evidence: Evidence, logdir: Path | None) -> None:
    """Without `logdir`, or if that cannot be written to, the trace is left to be deleted."""
    trace = evidence.trace
    if trace is None or trace.logdir is None:
        return
    evidence.trace = replace(trace, logdir=None)
    if logdir is None:
        return
    try:
        # `copytree` would also give the user's folder the private mode of the temporary one.
        for file in filter(Path.is_file, Path(trace.logdir).rglob("*")):
            target = logdir / file.relative_to(trace.logdir)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    except OSError as error:
        evidence.notes.append(f"The trace could not be kept in {logdir}: {error.strerror}.")
    else:
        evidence.trace = replace(trace, logdir=str(logdir))
