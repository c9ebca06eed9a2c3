"""Pairs each pipeline of the original with the one that it became, and each tensor likewise."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tfpipe.launch import lines
from tfpipe.verify.stream import Column, Stream, same_specs

LineMap = Callable[[str, int], range]


@dataclass
class Pair:
    old: Stream
    new: Stream
    names: dict[str, str]  # of each column of the old stream that is compared, and of its match

    @property
    def columns(self) -> dict[str, tuple[Column, Column]]:
        return {a: (self.old.columns[a], self.new.columns[b]) for a, b in self.names.items()}


def line_map(original: Mapping[Path, bytes], converted: Mapping[Path, bytes]) -> LineMap:
    """Gives the lines of the converted file that took the place of a line of the original."""
    versions = [{os.path.realpath(p): s for p, s in v.items()} for v in (original, converted)]

    def follow(file: str, line: int) -> range:
        old, new = (version.get(os.path.realpath(file)) for version in versions)
        return lines.follow(line, old, new) if old and new else range(line, line + 1)

    return follow


def match(old: list[Stream], new: list[Stream], follow: LineMap) -> dict[int, int]:
    """Indices into `old` and `new`. The most alike go first, and creation order breaks ties."""

    def likeness(a: Stream, b: Stream) -> float:
        calls = 0.0
        for ours, theirs in zip(a.stack, b.stack, strict=False):
            if (ours.file, ours.function) != (theirs.file, theirs.function):
                break
            if theirs.line not in follow(ours.file, ours.line):
                calls += 0.25
                break
            calls += 1
        same_role = (a.is_used, a.is_batched) == (b.is_used, b.is_batched)
        return calls + same_specs(a.specs, b.specs) / 2 + same_role * 100 + (a.round == b.round) / 8

    scores = {(i, j): likeness(a, b) for i, a in enumerate(old) for j, b in enumerate(new)}
    pairs: dict[int, int] = {}
    for i, j in sorted(scores, key=lambda indices: -scores[indices]):
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    return pairs


def pair(old: Stream, new: Stream) -> Pair:
    """It has no names if the two differ in structure."""
    further_down = [
        name
        for name, column in old.columns.items()
        if name in new.columns
        and not name.startswith("tensor")
        and (name.startswith("`") or column.spec == new.columns[name].spec)
    ]
    if further_down:  # one tensor is often both named and fetched
        distinct: dict[bytes, str] = {}
        for name in further_down:
            digests = (stream.columns[name].digests.tobytes() for stream in (old, new))
            distinct.setdefault(b"".join(digests), name)
        return Pair(old, new, {name: name for name in distinct.values()})
    # A queue keeps named tensors in the order given, and tf.data sorts them.
    free = dict(enumerate(new.specs, 1))
    names = {}
    for number, spec in enumerate(old.specs, 1):
        if (found := next((n for n in free if free[n] == spec), None)) is None:
            return Pair(old, new, {})
        names[f"tensor {number}"] = f"tensor {found}"
        del free[found]
    return Pair(old, new, {} if free else names)
