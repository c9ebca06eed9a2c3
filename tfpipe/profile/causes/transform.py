"""Decoding, augmenting, and any other work of the pipeline's ops."""

from tfpipe.profile.causes.case import Case, Diagnosis, ms


def diagnose(case: Case) -> Diagnosis | None:
    if not case.blames("pipeline"):
        return None
    explanation = (
        f"The step loses {ms(case.shares.input)} to decoding and transforming the examples."
    )
    if case.bottleneck is None:
        explanation = f"The step loses {ms(case.shares.input)} to the pipeline. No stage stood out."
    advice = "Do the costly work once, ahead of training, or give the job more cores."
    return Diagnosis(explanation, case.slowest_stage, case.input_fix(advice))
