"""Checkpoints, validation, summaries and other work between steps."""

from tfpipe.profile.causes.case import Case, Diagnosis, ms

_LESS_OFTEN = 10


def diagnose(case: Case) -> Diagnosis | None:
    shares = case.shares
    if shares.host < 0.2 * shares.step:
        return None
    culprit = case.line("host", "between steps")
    explanation = (
        f"Work between steps takes {ms(shares.host)} a step on average, and the model waits."
    )
    advice = f"Do that work a tenth as often{f' ({culprit.op})' if culprit.op else ''}."
    step_s = shares.step - shares.host + shares.host / _LESS_OFTEN
    return Diagnosis(explanation, culprit, case.expecting(advice, step_s))
