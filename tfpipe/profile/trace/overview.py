"""What xprof, TensorBoard's profile plugin, concludes from a trace.

It runs in a process of its own, since its C++ floods stderr and cannot be interrupted. This file is
that process's script, so it imports nothing of tfpipe.
"""

import html
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PATIENCE_S = 2.0

Opinion = tuple[str | None, float | None]  # the conclusion, and the input's share of a step


@contextmanager
def asking(trace: Path) -> Iterator[Callable[[], Opinion]]:
    """Starts xprof, and gives a function that waits for its answer."""
    deadline, quiet = time.monotonic() + PATIENCE_S, subprocess.DEVNULL
    command = [sys.executable, "-P", __file__, str(trace)]
    try:
        child = subprocess.Popen(command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet)
    except OSError:
        yield lambda: (None, None)
        return

    def answer() -> Opinion:
        try:
            output, _ = child.communicate(timeout=max(0.1, deadline - time.monotonic()))
            conclusion, share = json.loads(output.splitlines()[-1])
        except (subprocess.TimeoutExpired, ValueError, IndexError):
            return None, None
        return conclusion, share

    with child:
        try:
            yield answer
        finally:
            child.kill()


def _opinion(trace: str) -> Opinion:
    from xprof.convert import raw_to_tool_data

    data, _ = raw_to_tool_data.xspace_to_tool_data([trace], "input_pipeline_analyzer", {})
    facts = {key: value for table in json.loads(data) for key, value in table.get("p", {}).items()}
    text = html.unescape(re.sub(r"<[^>]+>", "", facts["input_conclusion"]))
    step_ms = float(facts["steptime_ms_average"])
    return " ".join(text.split()), float(facts["infeed_time_ms_avg"]) / step_ms if step_ms else None


if __name__ == "__main__":
    print(json.dumps(_opinion(sys.argv[1])))
