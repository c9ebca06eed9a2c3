"""Lists the user's data files, without taking long over a huge folder."""

import os
import stat
import time
from dataclasses import dataclass
from pathlib import Path

from tfpipe.bench.outcome import BadInput

_MOST_FILES = 50_000
_LONGEST_SEARCH_S = 3


@dataclass(frozen=True)
class File:
    path: str
    size: int


def under(root: Path) -> list[File]:
    """Some or all of the readable files that hold data, in name order. Raises BadInput if none."""
    try:
        os.listdir(root) if root.is_dir() else root.stat()
    except OSError as error:
        raise BadInput(f"{root}: {error.strerror}") from None
    found: list[File] = []
    seen: set[tuple[int, int]] = set()  # links may lead to one place twice, or in a circle
    pending = [str(root)]
    deadline = time.monotonic() + _LONGEST_SEARCH_S
    while pending and len(found) < _MOST_FILES and not (found and time.monotonic() > deadline):
        path = pending.pop()
        try:
            facts = os.stat(path)
            if (facts.st_dev, facts.st_ino) in seen:
                continue
            seen.add((facts.st_dev, facts.st_ino))
            if stat.S_ISDIR(facts.st_mode):
                names = sorted((n for n in os.listdir(path) if n[0] != "."), reverse=True)
                pending += (os.path.join(path, name) for name in names)
            elif stat.S_ISREG(facts.st_mode) and facts.st_size and os.access(path, os.R_OK):
                found.append(File(path, facts.st_size))
        except OSError:  # a broken link, or a folder that is closed to this user
            continue
    if not found:
        raise BadInput(f"{root}: there is no readable file with any data here")
    return found
