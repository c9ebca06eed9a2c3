"""Inline SVG charts. They are placed in percentages, so their text keeps its size on a phone."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfpipe.profile.page.markup import Markup, tag

_HEIGHT = 130  # of a plot, in pixels
_DASHES = (None, "6 3", "2 3", "8 3 2 3")  # so that lines differ by more than their colour


@dataclass(frozen=True)
class Span:
    """A value that held from `start` to `end`. None leaves a gap."""

    start: float
    end: float
    value: float | None


@dataclass(frozen=True)
class Band:
    start: float
    end: float
    kind: str  # its CSS class


def bar(parts: Mapping[str, float], full: float, label: str | None = None) -> Markup:
    """`parts` are by CSS class. Without a label, it only repeats the text beside it."""
    rects, at = [], 0.0
    for kind, value in parts.items():
        width = max(0.0, 100 * value / full) if full else 0.0
        rects.append(tag("rect", x=f"{at:.2f}%", width=f"{width:.2f}%", height="100%", class_=kind))
        at += width
    if label is None:
        return tag("svg", *rects, class_="bar", aria_hidden="true")
    return tag("svg", *rects, class_="bar thick", role="img", aria_label=label)


def legend(entries: Mapping[str, str]) -> Markup:
    """Texts by CSS class."""
    swatches = {kind: tag("span", class_=f"swatch {kind}") for kind in entries}
    return tag(
        "ul", *(tag("li", swatches[k], text) for k, text in entries.items()), class_="legend"
    )


def plot(
    title: str,
    lines: Mapping[str, Sequence[Span]],
    *,
    x_label: str,
    top: float | None = None,
    bands: Sequence[Band] = (),
) -> Markup:
    """`lines` are by name. The y axis starts at 0, and reaches `top` at least."""
    spans = [span for line in lines.values() for span in line]
    values = [span.value for span in spans if span.value is not None]
    left, right = min(span.start for span in spans), max(span.end for span in spans)
    y_step = _round_step(max([top or 0, *values]) / 4)
    highest = y_step * max(1, math.ceil(max([top or 0, *values]) / y_step))

    def x(value: float) -> float:
        return round(100 * (value - left) / (right - left or 1), 3)

    def y(value: float) -> float:
        return round(_HEIGHT * (1 - value / highest), 1)

    shapes = [
        tag(
            "rect",
            x=x(b.start),
            width=round(x(b.end) - x(b.start), 3),
            height=_HEIGHT,
            class_=b.kind,
        )
        for b in bands
    ]
    labels = []
    for value in _multiples(y_step, 0, highest):
        shapes.append(tag("path", d=f"M0 {y(value)}H100", class_="grid"))
        labels.append(tag("text", f"{value:,g}", x=-7, y=y(value) + 4, text_anchor="end"))
    for value in _multiples(_round_step((right - left) / 6), left, right):
        labels.append(
            tag("text", f"{value:,g}", x=f"{x(value)}%", y=_HEIGHT + 17, text_anchor="middle")
        )
    keys = []
    for index, (name, line) in enumerate(lines.items()):
        moves = []
        for before, span in itertools.pairwise([None, *line]):
            if span and span.value is not None:
                is_joined = before is not None and before.value is not None
                start = "V" if is_joined else f"M{x(span.start)} "
                moves.append(f"{start}{y(span.value)}H{x(span.end)}")
        style = {
            "class_": f"line n{index % 4}",
            "stroke_dasharray": _DASHES[(index + index // 4) % 4],
        }
        shapes.append(tag("path", d="".join(moves), **style))
        keys.append(
            tag("li", tag("svg", tag("path", d="M0 6H24", **style), aria_hidden="true"), name)
        )

    stretched = tag(
        "svg", *shapes, viewBox=f"0 0 100 {_HEIGHT}", preserveAspectRatio="none", height=_HEIGHT
    )
    labels.append(tag("text", x_label, x="50%", y=_HEIGHT + 34, text_anchor="middle"))
    summary = f"{title}, by {x_label}: from {min(values):,.3g} to {max(values):,.3g}"
    return tag(
        "figure",
        tag("figcaption", title),
        tag(
            "svg",
            stretched,
            *labels,
            class_="plot",
            height=_HEIGHT + 40,
            role="img",
            aria_label=summary,
        ),
        tag("ul", *keys, class_="legend") if len(keys) > 1 else None,
    )


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least or 1))
    return next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
