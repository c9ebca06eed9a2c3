"""What `tfpipe profile` and its child process say to each other."""

from dataclasses import dataclass

from tfpipe.profile.evidence import Evidence
from tfpipe.profile.experiment import Settings


@dataclass(frozen=True)
class Request:
    evidence: Evidence  # from earlier runs of the script
    settings: Settings
    optimizes: bool = False  # every dataset that a graph iterates over


@dataclass(frozen=True)
class News:
    part: str  # that is about to begin, or "done", "ended", or "moved on" to another loop
    evidence: Evidence
    periods: int = 0  # of the loop
    steps: int = 0  # those of them that could be timed
