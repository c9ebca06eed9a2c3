"""Draws the chart of the five workloads from the tables in docs/benchmarks.md.

python -m benchmarks.chart
"""

import math
from pathlib import Path

_SOURCE = Path(__file__).parents[1] / "docs/benchmarks.md"
TARGET = _SOURCE.with_name("speed.svg")

_WORKLOADS = {
    "drive": "small JPEGs",
    "imagenet": "ImageNet-style crops",
    "photos": "large photographs",
    "csv": "CSV",
    "cifar": "CIFAR-style augmentation",
}
_SERIES = {"cache off": "#8fb8de", "cached, from epoch 2": "#1f5f9e"}
_WIDTH, _LEFT, _TOP, _ROW, _BAR, _DECADE = 720, 190, 58, 42, 16, 200


def _speedups(heading: str) -> dict[str, str]:
    text = _SOURCE.read_text()
    table = text[text.index(f"\n| {heading} |") + 1 :].partition("\n\n")[0]
    names, _, *rows = ([c.strip(" *") for c in line.split("|")[1:-1]] for line in table.split("\n"))
    return {row[0]: row[names.index("vs guide")] for row in rows}


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{_BAR}" fill="{colour}"/>'


def draw() -> str:
    bottom = _TOP + _ROW * len(_WORKLOADS)
    parts = [_text(_LEFT, 20, "Speed, as a multiple of the tf.data guide's pipeline (log scale)")]
    for power in range(3):
        x = _LEFT + power * _DECADE
        parts.append(f'<path d="M{x} {_TOP - 4}V{bottom}" stroke="#ddd"/>')
        parts.append(_text(x, bottom + 16, f"{10**power}x", "middle"))
    for number, (series, colour) in enumerate(_SERIES.items()):
        x, speedups = _LEFT + 110 * number, _speedups(series)
        parts += [_bar(x, 30, _BAR, colour), _text(x + 22, 43, series)]
        for row, name in enumerate(_WORKLOADS):
            y = _TOP + row * _ROW + number * _BAR
            width = max(2, _DECADE * math.log10(float(speedups[name].removesuffix("x"))))
            parts += [
                _bar(_LEFT, y, width, colour),
                _text(_LEFT + width + 5, y + 13, speedups[name]),
            ]
    for row, label in enumerate(_WORKLOADS.values()):
        parts.append(_text(_LEFT - 8, _TOP + row * _ROW + 21, label, "end"))
    size = f'width="{_WIDTH}" height="{bottom + 26}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    TARGET.write_text(draw())
