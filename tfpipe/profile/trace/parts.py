"""The user's stages, the work that the trace puts down to each, and which holds the others up."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import tensorflow as tf

from tfpipe._tf import graphs
from tfpipe.hardware import limits
from tfpipe.launch import frames
from tfpipe.profile.report import Stage
from tfpipe.profile.trace.spans import Seconds, Span, covered

Place = Callable[[str, int], str]

_READS = re.compile(
    r"ReadFile|ReaderRead\w*|MatchingFiles\w*|(TFRecord|TextLine|FixedLengthRecord|CSV)(Dataset\w*)?"
)
_PYTHON = re.compile(r"(Eager)?PyFunc(Stateless)?")
_TELLING = re.compile(r"(Decode|Parse|Resize|Random|Conv|MatMul|String|R?FFT).*")
_AS_SLOW = 0.85


def kind_of(op_type: str) -> str:
    if _READS.fullmatch(op_type):
        return "read"
    return "python" if _PYTHON.fullmatch(op_type) else "transform"


def place_of(op: tf.Operation, place: Place) -> str | None:
    users = (frame for frame in reversed(graphs.frames_of(op)) if frames.is_users(frame[0]))
    return next((place(*frame) for frame in users), None)


def telling_types(ops: Iterable[tf.Operation]) -> str:
    """A few op types by which the user will know a stage."""
    types = dict.fromkeys(op.type for op in ops)
    telling = [t for t in types if kind_of(t) != "transform" or _TELLING.fullmatch(t)]
    return ", ".join([*telling[:3], *["..."] * (len(telling) > 3)])


@dataclass(eq=False)
class Part:
    name: str
    family: str  # by which tf.data's iterator for it is known, such as "map"
    kind: str = "other"  # unless its work says otherwise
    origin: tf.Operation | None = None  # whose traceback holds its place
    ops: list[tf.Operation] = field(default_factory=list)
    inputs: list["Part"] = field(default_factory=list)
    threads: int = 1
    seconds: Seconds[tuple[str, str]] = field(default_factory=Seconds)  # by op name and type
    unnamed_s: float = 0.0  # outside any op
    busy: list[Span] = field(default_factory=list)

    @cached_property
    def op_types(self) -> set[str]:
        return {op.type for op in self.ops}

    @cached_property
    def op_names(self) -> set[str]:
        return {op.name for op in self.ops}

    def add(self, spans: list[Span], name: str = "", op_type: str | None = None) -> None:
        self.busy += spans
        seconds = sum(end - start for start, end in spans)
        if op_type is None:
            self.unnamed_s += seconds
        else:
            self.seconds[name, op_type] += seconds

    @property
    def work_s(self) -> float:
        return self.seconds.total() + self.unnamed_s

    @property
    def load_s(self) -> float:
        """The least time in which its threads could have done its work.

        Any number of threads can wait at once, but only one for each core can compute.
        """
        computing_s = self.by_kind()["transform"] / limits.cores()
        return min(max(self.work_s / self.threads, computing_s), covered(self.busy))

    def by_kind(self) -> Seconds[str]:
        found: Seconds[str] = Seconds()
        for (_, op_type), seconds in self.seconds.items():
            found[kind_of(op_type)] += seconds
        return found

    def graph_op(self, name: str, op_type: str) -> tf.Operation | None:
        """Inlining puts scopes ahead of an op's name, and fusing may rename it."""
        alike = [op for op in self.ops if op.type.startswith(op_type.removeprefix("_Mkl"))]
        named = [op for op in alike or self.ops if f"/{name}".endswith(f"/{op.name}")]
        return max(named, key=lambda op: len(op.name)) if named else next(iter(alike), None)


def in_order(last: Iterable[Part]) -> list[tuple[Part, int]]:
    """From the sources to the model, each with its depth in branches."""
    last = list(last)
    pending, found = [(part, int(len(last) > 1)) for part in last], {}
    while pending:
        part, depth = pending.pop()
        if part not in found:
            found[part] = depth
            pending += ((branch, depth + (len(part.inputs) > 1)) for branch in part.inputs)
    return list(reversed(found.items()))


def stages(last: list[Part], steps: int, place: Place) -> list[Stage]:
    ordered = in_order(last)
    slowest = _bottleneck([part for part, _ in ordered])
    return [_stage(part, depth, steps, place, part is slowest) for part, depth in ordered]


def _bottleneck(parts: list[Part]) -> Part | None:
    loads = {part: part.load_s for part in parts if part.work_s > 0}
    slowest = max(loads, key=loads.__getitem__, default=None)
    if slowest and slowest.family == "reader":  # a read includes its wait for a file name
        upstream = (part for part, _ in in_order(slowest.inputs))
        return next((p for p in upstream if loads.get(p, 0) > _AS_SLOW * loads[slowest]), slowest)
    return slowest


def _stage(part: Part, depth: int, steps: int, place: Place, is_bottleneck: bool) -> Stage:
    kind, op_type, op = part.kind, None, None
    if (kinds := part.by_kind()) and part.family != "queue":
        kind = kinds.longest_first()[0]
        name, op_type = next(key for key in part.seconds.longest_first() if kind_of(key[1]) == kind)
        op = part.graph_op(name, op_type)
    return Stage(
        part.name,
        kind,
        part.origin and place_of(part.origin, place),
        part.work_s / steps * 1e3 if steps else None,
        op.type if op else op_type,
        op and place_of(op, place),
        is_bottleneck,
        depth,
    )
