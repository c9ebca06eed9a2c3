"""The report as one HTML file, which has no scripts and loads nothing."""

from collections.abc import Mapping

from tfpipe.profile import wording
from tfpipe.profile.page import charts, pipeline, style, timeline
from tfpipe.profile.page.markup import Markup, tag
from tfpipe.profile.report import Report
from tfpipe.profile.wording import ms

_HEAD = Markup(
    '<meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">"
    '<link rel="icon" href="data:,">'  # or a browser asks its server for one
)


def render(report: Report) -> str:
    sections = {
        "Step time": _steps(report),
        "Pipeline": pipeline.render(report),
        "Ceilings": _ceilings(report),
        "Witnesses": _witnesses(report),
        "Utilization": _machine(report),
    }
    main = tag(
        "main",
        _verdict(report),
        *(tag("section", tag("h2", title), *parts) for title, parts in sections.items()),
    )
    title = tag("title", f"{report.verdict}: {report.job} - tfpipe profile")
    head = tag("head", _HEAD, title, tag("style", Markup(style.CSS)))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', main), lang='en')}\n"


def _facts(facts: Mapping[str, str | None]) -> Markup:
    pairs = ((tag("dt", name), tag("dd", text)) for name, text in facts.items() if text)
    return tag("dl", *(part for pair in pairs for part in pair))


def _verdict(report: Report) -> Markup:
    where = None
    if culprit := report.culprit:
        op = [", mostly ", tag("code", culprit.op)] if culprit.op else []
        place = [", at ", tag("code", culprit.place)] if culprit.place else []
        where = tag("span", culprit.stage, *op, *place)
    facts = {
        "Cause": tag("span", tag("b", report.cause), f". {report.explanation}"),
        "Where": where,
        "Fix": tag("b", report.fix.advice),
        "Gain": wording.gain(report),
        "Notes": Markup("".join(tag("div", note) for note in report.notes)),
    }
    return tag(
        "header",
        tag("p", "tfpipe profile of ", tag("code", report.job), class_="quiet"),
        tag("h1", report.verdict.capitalize()),
        tag("p", f"{wording.loss(report)}. This is {wording.confirmation(report)}.", class_="lead"),
        _facts(facts),
        class_=report.verdict,
    )


def _steps(report: Report) -> list[Markup]:
    steps, fix = report.steps, report.fix
    parts = {"input": steps.input_ms, "model": steps.model_ms, "host": steps.host_ms}
    names = {"input": "lost to the input", "model": "model", "host": "other work"}
    said = {k: f"{names[k]}: {ms(part)} ({part / steps.mean_ms:.0%})" for k, part in parts.items()}
    full = max(steps.mean_ms, fix.step_ms or 0)
    found = [
        _row("Mean step", ms(steps.mean_ms)),
        charts.bar(parts, full, ", ".join(said.values())),
        charts.legend(said),
    ]
    if fix.step_ms and wording.gain(report) and report.cause != "model":
        after = f"With the fix, {'measured' if fix.is_measured else 'at best'}"
        found += [_row(after, ms(fix.step_ms)), charts.bar({"cool": fix.step_ms}, full, after)]
    if steps.each_ms:
        first = steps.count - len(steps.each_ms)
        spans = [charts.Span(i, i + 1, each) for i, each in enumerate(steps.each_ms, first)]
        found.append(charts.plot("Each step on the real input, ms", {"": spans}, x_label="step"))
    spread = f"{wording.spread(report).capitalize()}. {wording.stall(report) or ''}"
    return [*found, tag("p", spread)]


def _row(name: str, figure: str, badge: str | None = None) -> Markup:
    marked = tag("span", badge, class_="badge") if badge else None
    return tag("div", tag("b", name), marked, tag("span", figure, class_="figure"), class_="row")


def _ceilings(report: Report) -> list[Markup]:
    lowest = wording.lowest(report)
    rates = [ceiling.examples_per_s for ceiling in report.ceilings if ceiling.examples_per_s]
    # A link that is a thousand times too fast must not flatten the bars that matter.
    full = min(max(rates), 10 * min(rates)) if rates else 0
    items = []
    for ceiling in report.ceilings:
        per_s, is_lowest = ceiling.examples_per_s, ceiling is lowest
        name = wording.CEILING_NAMES.get(ceiling.name, ceiling.name.capitalize())
        cut = " (the bar is cut short)" if per_s and per_s > full else ""
        item = tag(
            "li",
            _row(
                name, wording.rate(per_s) if per_s else "no figure", "lowest" if is_lowest else None
            ),
            charts.bar({"hot" if is_lowest else "cool": min(per_s, full)}, full) if per_s else None,
            tag("div", ceiling.basis + cut, class_="quiet"),
        )
        items.append(item)
    about = "The examples per second that each part would allow, if nothing else held the job back."
    if report.examples_per_s:
        about += f" The job runs at {wording.rate(report.examples_per_s)}."
    return [tag("p", about, class_="quiet"), tag("ul", *items, class_="ceilings")]


def _witnesses(report: Report) -> list[Markup]:
    profiler = report.profiler
    xprof = None
    if profiler and profiler.xprof_conclusion:
        caveat = (
            "These are xprof's words. It often misjudges, so the verdict does not rest on them."
        )
        xprof = tag("span", tag("q", profiler.xprof_conclusion), tag("div", caveat, class_="quiet"))
    facts = {
        "Experiment": wording.experiment(report),
        "Profiler": wording.profiler(report),
        "xprof": xprof,
        "Trace": tag("code", profiler.logdir) if profiler and profiler.logdir else None,
    }
    about = "The verdict is confirmed when the experiment and the profiler agree."
    return [tag("p", about, class_="quiet"), _facts(facts)]


def _machine(report: Report) -> list[Markup]:
    machine = report.machine
    facts = {f"GPU {gpu.index}": wording.gpu(gpu) for gpu in machine.gpus}
    return [
        _facts({**facts, "Host": wording.host(report), "Devices": wording.devices(report)}),
        *(tag("p", note) for note in machine.notes),
        *timeline.render(machine),
    ]
