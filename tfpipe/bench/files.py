"""Lists the user's data files, without taking long over a huge folder."""

import functools
import os
import stat
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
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
        raise BadInput(str(error.strerror), root) from None
    found: list[File] = []
    seen: set[tuple[int, int]] = set()  # links may lead to one place twice, or in a circle
    # They take turns, so that one cannot fill the list.
    folders: deque[Iterator[str]] = deque([iter([str(root)])])
    deadline = time.monotonic() + _LONGEST_SEARCH_S
    while folders and len(found) < _MOST_FILES and not (found and time.monotonic() > deadline):
        if (path := next(folders[0], None)) is None:
            folders.popleft()
            continue
        folders.rotate(-1)
        with suppress(OSError):  # a broken link, or a folder that is closed to this user
            facts = os.stat(path)
            if (facts.st_dev, facts.st_ino) in seen:
                continue
            seen.add((facts.st_dev, facts.st_ino))
            if stat.S_ISDIR(facts.st_mode):
                names = [name for name in os.listdir(path) if not name.startswith(".")]
                folders.append(map(functools.partial(os.path.join, path), names))
            elif stat.S_ISREG(facts.st_mode) and facts.st_size and os.access(path, os.R_OK):
                found.append(File(path, facts.st_size))
    if not found:
        raise BadInput("there is no readable file with any data here", root)
    return sorted(found, key=lambda file: file.path)
