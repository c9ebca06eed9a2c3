"""Names places in the user's code."""

import os
import traceback

from tfpipe._whose import OWN_CODE as OWN_CODE
from tfpipe._whose import is_users as is_users
from tfpipe.launch import overlay

_START = os.getcwd()  # the script may move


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
