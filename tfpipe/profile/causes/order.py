"""The causes, in the order in which they are asked. The last always holds."""

from collections.abc import Callable

from tfpipe.profile.causes import (
    host,
    model,
    no_overlap,
    overhead,
    python,
    read,
    transfer,
    transform,
)
from tfpipe.profile.causes.case import Case, Diagnosis

CAUSES: dict[str, Callable[[Case], Diagnosis | None]] = {
    "overhead": overhead.diagnose,
    "transfer": transfer.diagnose,
    "no-overlap": no_overlap.diagnose,
    "python": python.diagnose,
    "read": read.diagnose,
    "transform": transform.diagnose,
    "host": host.diagnose,
    "model": model.diagnose,
}
