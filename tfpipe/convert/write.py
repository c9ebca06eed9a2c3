"""Writes a file so that it is either whole or untouched."""

import os
import shutil
import tempfile
from pathlib import Path


def write_atomically(path: Path, content: bytes, *, mode_of: Path) -> None:
    path = path.resolve()  # a symbolic link stays one
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".tfpipe-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        shutil.copymode(mode_of, name)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)
