"""What a cache folder holds: one entry for each computation. docs/scaling.md has the format."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

FORMAT, FORMAT_VERSION = "tfpipe-cache", 1
DESCRIPTION, INDEX, LOCK = "entry.json", "index", "lock"
SHARD_DIGITS, SHARD_SUFFIX = 5, ".tfrecord"

_ENTRY = re.compile(rf"tfpipe-{FORMAT_VERSION}-[0-9a-f]{{32}}")
_SHARD = re.compile(rf"\d{{{SHARD_DIGITS},}}{re.escape(SHARD_SUFFIX)}")


@dataclass(frozen=True)
class Entry:
    name: str
    computes: str
    examples: int  # with those that a changed file has outdated
    shards: int
    bytes: int
    written_at: float


def folder_for(cache_dir: Path, digest: str) -> Path:
    return cache_dir / f"tfpipe-{FORMAT_VERSION}-{digest}"


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"{number:0{SHARD_DIGITS}}{SHARD_SUFFIX}"


def describe(folder: Path, computes: str) -> None:
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, "computes": computes}
    (folder / DESCRIPTION).write_text(json.dumps(document) + "\n")


def entries(cache_dir: Path) -> list[Entry]:
    folders = (path for path in sorted(cache_dir.iterdir()) if _ENTRY.fullmatch(path.name))
    return [_entry(path) for path in folders if not path.is_symlink() and _own_files(path)]


def remove(folder: Path) -> None:
    """The folder stays if someone else has put a file in it."""
    for file in _own_files(folder):
        file.unlink(missing_ok=True)
    if not any(folder.iterdir()):
        folder.rmdir()


def _own_files(folder: Path) -> list[Path]:
    named = (
        path
        for path in folder.glob("*")
        if path.name in (DESCRIPTION, INDEX, LOCK) or _SHARD.fullmatch(path.name)
    )
    return [path for path in named if path.is_file() and not path.is_symlink()]


def _entry(folder: Path) -> Entry:
    files = {path.name: path.stat() for path in _own_files(folder)}
    computes, examples = "unknown", 0
    with suppress(OSError, ValueError, LookupError, TypeError):  # the data does not depend on it
        computes = str(json.loads((folder / DESCRIPTION).read_bytes())["computes"])
    if INDEX in files:
        with (folder / INDEX).open("rb") as index:
            examples = sum(line.endswith(b"]\n") for line in index)
    return Entry(
        folder.name,
        computes,
        examples,
        shards=sum(map(bool, map(_SHARD.fullmatch, files))),
        bytes=sum(status.st_size for status in files.values()),
        written_at=max((status.st_mtime for status in files.values()), default=0),
    )
