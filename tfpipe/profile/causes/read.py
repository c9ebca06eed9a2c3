"""Reading files."""

from tfpipe.profile.causes.case import Case, Diagnosis, ms


def diagnose(case: Case) -> Diagnosis | None:
    if not case.blames("pipeline") or case.bottleneck is None or case.bottleneck.kind != "read":
        return None
    explanation = (
        f"The step loses {ms(case.shares.input)} to the input, whose slowest part is reading."
    )
    advice = "Read several files at once, pack small files into TFRecords, or use a faster disk."
    return Diagnosis(explanation, case.slowest_stage, case.input_fix(advice))
