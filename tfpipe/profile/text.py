"""The report as one screen of plain text, verdict first."""

import math
import textwrap

from tfpipe.profile import wording
from tfpipe.profile.report import Report
from tfpipe.profile.wording import ms, plain

_COLUMNS, _LINES, _MARGIN = 100, 24, 12
_MOST_GPUS = 2


def render(report: Report) -> str:
    """Advice and notes are never cut, so a report with many notes may run over."""
    verdict = f"{report.verdict}, {wording.confirmation(report)}: {wording.loss(report)}"
    job = _tail(report.job, _COLUMNS - len(verdict) - len(" ()"))
    notes = [*report.notes, *report.machine.notes]
    blocks = [
        [f"{verdict} ({job})", *_cause(report)],
        [*_steps(report), *_witnesses(report)],
        [*_ceilings(report), *_machine(report)],
        [*_row("Fix", report.fix.advice), *_row("Gain", wording.gain(report))],
        [line for note in notes for line in _row("Note", note)],
    ]
    blocks = [block for block in blocks if block]
    has_room = sum(map(len, blocks)) + len(blocks) - 1 <= _LINES
    return ("\n\n" if has_room else "\n").join("\n".join(block) for block in blocks)


def _row(label: str, text: str | None, hang: int = 0) -> list[str]:
    return textwrap.wrap(
        plain(text or ""),
        _COLUMNS,
        initial_indent=label.ljust(_MARGIN),
        subsequent_indent=" " * (_MARGIN + hang),
        break_on_hyphens=False,
    )


def _tail(text: str, most: int) -> str:
    """The end of a path says the most."""
    text = plain(text)
    return text if len(text) <= most else f"...{text[3 - most :]}"


def _cause(report: Report) -> list[str]:
    lines = _row("Cause", f"{report.cause}. {report.explanation}")
    if (culprit := report.culprit) is None:
        return lines
    where = _tail(culprit.stage, 60)
    where += f", mostly {_tail(culprit.op, 60)}" if culprit.op else ""
    where += f", at {_tail(culprit.place, 80)}" if culprit.place else ""
    return lines + _row("Where", where)


def _steps(report: Report) -> list[str]:
    steps = report.steps
    parts = f"mean {ms(steps.mean_ms)} = input {ms(steps.input_ms)} + model {ms(steps.model_ms)}"
    parts += f" + other {ms(steps.host_ms)}"
    if report.examples_per_s:
        parts += f"; {wording.rate(report.examples_per_s).replace('/', ' examples/')}"
    return _row("Steps", wording.spread(report)) + _row("", parts) + _row("", wording.stall(report))


def _witnesses(report: Report) -> list[str]:
    lines = _row("Experiment", wording.experiment(report))
    lines += _row("Profiler", wording.profiler(report))
    if xprof := wording.xprof(report):
        lines += _row("", f"({xprof})")
    if report.profiler and report.profiler.logdir:
        lines += _row("Trace", report.profiler.logdir)
    return lines


def _ceilings(report: Report) -> list[str]:
    """Lowest first."""
    reasons = {ceiling.basis for ceiling in report.ceilings}
    if len(reasons) == 1 and not any(ceiling.examples_per_s for ceiling in report.ceilings):
        return _row("Ceilings", f"none: {reasons.pop()}")
    lines: list[str] = []
    lowest = wording.lowest(report)
    width = max((len(wording.rate(c.examples_per_s)) for c in report.ceilings), default=0)
    for ceiling in sorted(report.ceilings, key=lambda c: c.examples_per_s or math.inf):
        name = wording.CEILING_NAMES.get(ceiling.name, ceiling.name)
        mark = "<- lowest" if ceiling is lowest else ""
        start = f"{name:<8} {wording.rate(ceiling.examples_per_s):>{width}} {mark:<10} "
        lines += _row("" if lines else "Ceilings", start + ceiling.basis, len(start))
    return lines


def _machine(report: Report) -> list[str]:
    facts = filter(None, [wording.host(report), wording.devices(report)])
    lines, gpus = _row("Machine", "; ".join(facts)), report.machine.gpus
    if len(gpus) <= _MOST_GPUS:
        return lines + [line for gpu in gpus for line in _row(f"GPU {gpu.index}", wording.gpu(gpu))]
    percents = ("-" if gpu.utilization is None else f"{gpu.utilization:.0f}%" for gpu in gpus)
    peaks = [gpu.peak_memory_bytes for gpu in gpus if gpu.peak_memory_bytes is not None]
    memory = f"; peak memory up to {wording.size(max(peaks))}" if peaks else ""
    return lines + _row(f"{len(gpus)} GPUs", f"utilization {' '.join(percents)}{memory}")
