"""Writes files so that either all are whole or all are untouched."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class NewFile:
    path: Path
    content: bytes
    mode_of: Path


class CannotWrite(Exception):
    def __init__(self, path: Path, error: OSError) -> None:
        super().__init__(f"{path}: error: cannot write: {error.strerror}")


def write_together(files: Sequence[NewFile]) -> None:
    """All are on the disk before the first is renamed, and a failed rename undoes the others."""
    staged: list[Path] = []
    replaced: list[tuple[Path, Path | None]] = []
    file = files[0]
    try:
        new = []
        for file in files:
            target = file.path.resolve()  # a symbolic link stays one
            is_needed = len(files) > 1 and target.exists()
            backup = _stage(target, target.read_bytes(), target, staged) if is_needed else None
            new.append((file, _stage(target, file.content, file.mode_of, staged), target, backup))
        for file, ready, target, backup in new:  # noqa: B007, the error names `file`
            os.replace(ready, target)
            replaced.append((target, backup))
    except BaseException as error:  # such as Ctrl-C
        for target, backup in replaced:
            os.replace(backup, target) if backup else target.unlink()
        if isinstance(error, OSError):
            raise CannotWrite(file.path, error) from None
        raise
    finally:
        for path in staged:
            path.unlink(missing_ok=True)


def _stage(target: Path, content: bytes, mode_of: Path, staged: list[Path]) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".tfpipe-")
    staged.append(Path(name))
    with os.fdopen(descriptor, "wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(descriptor)
    shutil.copymode(mode_of, name)
    return staged[-1]
