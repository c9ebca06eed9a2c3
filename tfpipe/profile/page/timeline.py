"""Utilization and memory over time, with the phases of the measurement shaded."""

from collections.abc import Callable, Sequence

from tfpipe.profile.page import charts
from tfpipe.profile.page.markup import Markup, tag
from tfpipe.profile.report import Machine, Reading

_PHASES = {
    "real": "real input",
    "traced": "being traced",
    "replayed": "replayed batch",
    "fixed": "with the fix",
    "other": "other measurements",
}


def render(machine: Machine) -> list[Markup]:
    readings = machine.timeline
    if not readings:
        return [tag("p", "The run was too short for a timeline.", class_="quiet")]
    starts = [0.0, *(reading.at_s for reading in readings[:-1])]
    bands = _bands(readings, starts)

    def line(value: Callable[[Reading], float | None]) -> list[charts.Span]:
        return [charts.Span(at, r.at_s, value(r)) for at, r in zip(starts, readings, strict=True)]

    def of_gpu(field: str, index: int, unit: float) -> list[charts.Span]:
        return line(lambda r: None if (v := getattr(r, field).get(index)) is None else v / unit)

    def of_gpus(field: str, unit: float) -> dict[str, list[charts.Span]]:
        return {f"GPU {gpu.index}": of_gpu(field, gpu.index, unit) for gpu in machine.gpus}

    memory = {"Host": line(lambda r: r.memory_bytes / 1e9), **of_gpus("gpu_memory_bytes", 1e9)}
    plots = [
        ("GPU utilization, %", of_gpus("gpu_utilization", 1), 100),
        (f"Cores busy, of {machine.cores:g}", {"CPU": line(lambda r: r.cpu_cores)}, machine.cores),
        ("Memory, GB", memory, None),
    ]
    seen = {reading.phase for reading in readings}
    parts = [
        charts.legend({f"phase-{name}": text for name, text in _PHASES.items() if name in seen})
    ]
    for title, lines, top in plots:
        known = {n: spans for n, spans in lines.items() if any(s.value is not None for s in spans)}
        if known:
            parts.append(charts.plot(title, known, x_label="seconds", top=top, bands=bands))
    return parts


def _bands(readings: Sequence[Reading], starts: Sequence[float]) -> list[charts.Band]:
    bands: list[charts.Band] = []
    for start, reading in zip(starts, readings, strict=True):
        kind = f"phase-{reading.phase}"
        if bands and bands[-1].kind == kind:
            start = bands.pop().start
        bands.append(charts.Band(start, reading.at_s, kind))
    return bands
