"""What `convert` has to say about a place in a file."""

import enum
from dataclasses import dataclass


class Kind(enum.Enum):
    REWRITTEN = "rewritten"
    LIFTED = "lifted"
    LEFT = "left"
    NOTE = "note"
    ERROR = "error"


@dataclass(frozen=True)
class Finding:
    kind: Kind
    line: int | None
    message: str
    was_done: bool = False  # by an earlier run
