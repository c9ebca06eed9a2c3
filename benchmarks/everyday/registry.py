"""The list of everyday pipelines. Importing a module of this folder adds its pipelines."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

Builder = Callable[[Path], tf.data.Dataset]

PIPELINES: dict[str, Builder] = {}


def pipeline(build: Builder) -> Builder:
    """Records `build` under "module.name"."""
    module = build.__module__.rpartition(".")[2]
    PIPELINES[f"{module}.{build.__name__}"] = build
    return build


def once(path: Path, write: Callable[[Path], object]) -> Path:
    """Returns `path`, a file or folder that `write` creates on first use.

    `write` is given another name, so an interrupted run leaves nothing half-written at `path`.
    """
    if not path.exists():
        scratch = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=path.parent))
        try:
            write(scratch / path.name)
            (scratch / path.name).rename(path)
        finally:
            shutil.rmtree(scratch)
    return path
