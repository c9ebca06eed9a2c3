"""What becomes of an error in tfpipe's own code. The job goes on, and is told whose fault it is.

TFPIPE_DEBUG=1 adds the traceback. TFPIPE_DEBUG=raise lets the error through, as the tests do.
"""

import os
import traceback


def is_asked_for(word: str) -> bool:
    return word in os.environ.get("TFPIPE_DEBUG", "").lower().split(",")


def admit(error: Exception) -> str:
    """The words for a message, such as "a bug in tfpipe (KeyError: 'x'); set TFPIPE_DEBUG=1..."."""
    debug = os.environ.get("TFPIPE_DEBUG", "").lower()
    if is_asked_for("raise"):
        raise error
    first_line = str(error).strip().partition("\n")[0]
    said = f"a bug in tfpipe ({type(error).__name__}: {first_line})"
    if debug in ("", "0", "false"):
        return f"{said}; please report it, with what TFPIPE_DEBUG=1 adds"
    traceback.print_exception(error)
    return f"{said}; please report it, with the traceback above"
