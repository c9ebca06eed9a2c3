"""The input pipeline, drawn from its source down to the model, with the bottleneck marked."""

from tfpipe.profile.page import charts
from tfpipe.profile.page.markup import Markup, tag
from tfpipe.profile.report import Report, Stage
from tfpipe.profile.wording import ms

_DEEPEST = 4  # any deeper leaves no room on a phone


def render(report: Report) -> list[Markup]:
    stages = [*report.pipeline, *_after_the_input(report)]
    longest = max(stage.ms_per_step or 0 for stage in stages)
    about = (
        "Each stage's own work for one step, summed over its threads."
        if report.pipeline
        else "The input's stages were not traced."
    )
    boxes = (_box(stage, longest) for stage in stages)
    return [tag("p", about, class_="quiet"), tag("ol", *boxes, class_="pipeline")]


def _after_the_input(report: Report) -> list[Stage]:
    """What holds a job back need not be a stage of its pipeline."""
    culprit, steps = report.culprit, report.steps
    name, op, place = (culprit.stage, culprit.op, culprit.place) if culprit else (None, None, None)
    if report.cause in ("model", "overhead"):
        return [Stage("Model", "model", place, steps.model_ms, op, is_bottleneck=True)]
    model = Stage("Model", "model", None, steps.model_ms)
    if report.cause == "host":
        return [model, Stage("Work between steps", "host", place, steps.host_ms, op, None, True)]
    if any(stage.is_bottleneck for stage in report.pipeline):
        return [model]
    lost_ms = None if report.cause == "transfer" else steps.input_ms  # copies may be only a part
    return [Stage(name or "the input", report.cause, place, lost_ms, op, None, True), model]


def _box(stage: Stage, longest_ms: float) -> Markup:
    details = []
    if stage.place:
        details.append(tag("span", tag("code", stage.place)))
    if stage.costliest_op:
        at = stage.op_place if stage.op_place != stage.place else None
        op = tag("code", stage.costliest_op)
        details.append(tag("span", "mostly ", op, at and " at ", at and tag("code", at)))
    kind = "hot" if stage.is_bottleneck else "model" if stage.kind == "model" else "cool"
    return tag(
        "li",
        tag(
            "div",
            tag("b", stage.name),
            tag("span", "bottleneck", class_="badge") if stage.is_bottleneck else None,
            tag("span", "in a branch", class_="quiet") if stage.depth else None,
            None
            if stage.ms_per_step is None
            else tag("span", ms(stage.ms_per_step), class_="figure"),
            class_="row",
        ),
        tag("div", *details, class_="row quiet") if details else None,
        charts.bar({kind: stage.ms_per_step}, longest_ms) if stage.ms_per_step else None,
        class_="bottleneck" if stage.is_bottleneck else None,
        style=f"margin-left:{1.25 * min(stage.depth, _DEEPEST)}rem" if stage.depth else None,
    )
