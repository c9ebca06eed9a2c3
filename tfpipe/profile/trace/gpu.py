"""Reads the kernels and copies in the planes that the profiler's CUPTI tracer writes."""

from dataclasses import dataclass, field
from typing import Any

from tfpipe.profile.trace.spans import Span, Windows
from tfpipe.profile.trace.xspace import Plane, span_of

_COPIES = ("MemcpyH2D", "MemcpyD2H")


@dataclass(frozen=True, slots=True)
class Kernel:
    device: str  # as in "GPU:0"
    op_name: str
    op_type: str
    span: Span


@dataclass
class Activity:
    kernels: list[Kernel] = field(default_factory=list)
    copies: list[Span] = field(default_factory=list)  # between the host and a GPU


def read(space: Any, steps: Windows) -> Activity:
    found = Activity()
    for raw in space.planes:
        if not raw.name.startswith("/device:GPU:"):
            continue
        plane, device = Plane(raw), raw.name.removeprefix("/device:")
        # Other lines, such as "TensorFlow Ops", are derived from these and would count twice.
        for line in (line for line in plane.lines if line.name.startswith("Stream #")):
            for event in line.events:
                name, span = plane.names[event.metadata_id], span_of(line, event)
                if span[0] not in steps:
                    continue
                if name.startswith(_COPIES):
                    found.copies.append(span)
                elif "kernel_details" in (stats := plane.stats(event)):
                    op_name, _, op_type = str(stats.get("tf_op") or "").rpartition(":")
                    found.kernels.append(Kernel(device, op_name, op_type or name, span))
    return found
