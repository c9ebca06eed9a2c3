"""Tells the user's code from libraries, and names places in it."""

import functools
import os
import sysconfig
import traceback
from pathlib import Path

from tfpipe.launch import overlay

OWN_CODE = str(Path(__file__).parents[1]) + os.sep

_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_START = os.getcwd()  # the script may move


@functools.cache
def is_users(file: str) -> bool:
    if file.startswith(("<", OWN_CODE, _STANDARD_LIBRARY)) or "__autograph_generated" in file:
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def users(stack: traceback.StackSummary) -> traceback.StackSummary:
    return traceback.StackSummary.from_list([frame for frame in stack if is_users(frame.filename)])


def as_text(stack: traceback.StackSummary) -> str:
    """As in a traceback, with the line numbers of the files on disk."""
    entries = [
        (f.filename, overlay.line_on_disk(f.filename, f.lineno or 0), f.name, f.line) for f in stack
    ]
    return "".join(traceback.format_list(entries))


def place(file: str, line: int | None) -> str:
    line = overlay.line_on_disk(file, line or 0)
    return f"{os.path.normpath(file).removeprefix(_START + os.sep)}:{line}"
