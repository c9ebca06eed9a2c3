"""Checkpoints, validation, summaries and other work between steps."""

from tfpipe.profile.causes.case import Case, Diagnosis, ms
from tfpipe.profile.report import Culprit

_LESS_OFTEN = 10
ONE_ITERATOR = "Use one iterator for all epochs: dataset.repeat(), with steps_per_epoch in Keras."


def diagnose(case: Case) -> Diagnosis | None:
    shares = case.shares
    if shares.host < 0.2 * shares.step:
        return None
    if (closing := case.real.mean("closing")) > shares.host / 2:
        return Diagnosis(
            f"Closing each epoch's iterator takes {ms(closing)} a step on average, "
            "while TensorFlow waits for its threads to stop.",
            Culprit("the end of an epoch", None, case.shape.place),
            case.expecting(ONE_ITERATOR, shares.step - closing),
        )
    culprit = case.line("host", "between steps")
    explanation = (
        f"Work between steps takes {ms(shares.host)} a step on average, and the model waits."
    )
    advice = f"Do that work a tenth as often{f' ({culprit.op})' if culprit.op else ''}."
    step_s = shares.step - shares.host + shares.host / _LESS_OFTEN
    return Diagnosis(explanation, culprit, case.expecting(advice, step_s))
