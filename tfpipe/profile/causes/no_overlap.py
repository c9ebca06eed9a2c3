"""An input that could keep up, but runs only while the model waits."""

from tfpipe.profile.causes.case import Case, Diagnosis, ms
from tfpipe.profile.report import Culprit


def diagnose(case: Case) -> Diagnosis | None:
    alone, shares = case.input_alone_s, case.shares
    if alone is None or not case.blames("pipeline"):
        return None
    if case.shape.loader and case.shape.loop == "keras":  # which reads ahead of it
        return None
    cpu_s = case.real.cpu_cores * shares.step
    overlapped = max(alone, shares.model + shares.host, cpu_s / case.cores)
    takes_turns = shares.pipeline > 0.7 * alone and _waits(case) > 0.5 * alone
    if not takes_turns or shares.step - overlapped < 0.6 * shares.pipeline:
        return None
    explanation = (
        f"The input ({ms(alone)}) and the model ({ms(shares.model)}) take turns, "
        "though they could run at the same time."
    )
    advice = "End the pipeline with prefetch(tf.data.AUTOTUNE)."
    if case.shape.source == "queues":
        advice = "Put a batcher between the reader and the model."
    elif case.shape.loader:
        advice = 'Have it read ahead, with tfpipe.optimize(loader, workers="auto").'
    elif case.shape.source == "python":
        advice = "Load the next batch during the step: with a DataLoader, set num_workers."
    culprit = case.slowest_stage or Culprit("the input", None, case.shape.place)
    return Diagnosis(explanation, culprit, case.own_fix() or case.expecting(advice, overlapped))


def _waits(case: Case) -> float:
    """Time lost to shared cores is no sign of turns."""
    trace = case.evidence.trace
    return max(case.real.mean("wait"), trace.wait_s if trace else 0.0)
