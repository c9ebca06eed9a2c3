"""The model itself, which is how it should be."""

from tfpipe.profile.causes.case import Case, Diagnosis
from tfpipe.profile.report import Culprit


def diagnose(case: Case) -> Diagnosis:
    shares, trace = case.shares, case.evidence.trace
    explanation = (
        f"The model takes {shares.model / shares.step:.0%} of the step. The input keeps up."
    )
    advice = "The input needs no fix. To go faster, try mixed precision, XLA or a faster device."
    culprit = Culprit("the model", trace.costliest_model_op if trace else None, case.shape.place)
    return Diagnosis(explanation, culprit, case.expecting(advice, shares.step - shares.input))
