"""Follows a line from one version of a file to another."""

import difflib
import functools


def follow(line: int, old: bytes, new: bytes) -> range:
    """The lines of `new` that stand where `line` of `old` did. There may be none."""
    for kind, start, stop, new_start, new_stop in _changes(old, new):
        if start < line <= stop:
            if kind != "equal":
                return range(new_start + 1, new_stop + 1)
            line += new_start - start
            break
    return range(line, line + 1)


@functools.cache
def _changes(old: bytes, new: bytes) -> list[tuple[str, int, int, int, int]]:
    before, after = ([line.strip() for line in source.splitlines()] for source in (old, new))
    return [*difflib.SequenceMatcher(None, before, after).get_opcodes()]
