"""Steps so small that starting one costs as much as doing it."""

from tfpipe.profile.causes.case import Case, Diagnosis, ms
from tfpipe.profile.report import Culprit, Fix

_TINY_STEP_S = 0.003
_FIXED_COST_S = 0.0004  # what handing over a batch, or a loop's own Python, costs at best
_TINY_OP_S = 30e-6


def diagnose(case: Case) -> Diagnosis | None:
    shares, trace = case.shares, case.evidence.trace
    each = case.shape.batches_per_step if case.shape.loop == "keras" else 1
    if shares.is_input_slow and shares.input > _FIXED_COST_S * each:
        return None
    if shares.host >= 0.2 * shares.step and shares.host > 3 * _FIXED_COST_S:
        return None
    has_tiny_ops = (
        trace is not None and trace.model_ops > 0 and trace.model_s < _TINY_OP_S * trace.model_ops
    )
    is_idle = trace is not None and 0 < trace.model_s < 0.4 * shares.model
    if shares.model / each > _TINY_STEP_S and not (has_tiny_ops and is_idle):
        return None
    explanation = f"A step takes only {ms(shares.step / each)}, much of it to start its ops."
    if shares.model / each > _TINY_STEP_S:
        explanation = "The step's ops are so small that the device is idle between them."
    return Diagnosis(explanation, Culprit("the training step", None, case.shape.place), _fix(case))


def _fix(case: Case) -> Fix:
    evidence = case.evidence
    if evidence.fixed and evidence.fixed_by == "steps_per_execution":
        advice = f"Compile with steps_per_execution={evidence.steps_in_one}, or use a larger batch."
        return case.expecting(
            advice, evidence.fixed.mean("period") / evidence.steps_in_one, is_measured=True
        )
    several = {
        "keras": "raise steps_per_execution",
        "custom": "run several steps in one tf.function",
    }.get(case.shape.loop, "fetch less in each run")
    return Fix(
        f"Use a larger batch, or {several}. A faster input would not help.", None, None, False
    )
