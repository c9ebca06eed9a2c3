"""Feeds, and copies to the device."""

from tfpipe.profile.causes.case import Case, Diagnosis, ms
from tfpipe.profile.report import Culprit


def diagnose(case: Case) -> Diagnosis | None:
    shape, shares, trace = case.shape, case.shares, case.evidence.trace
    is_round_trip = shape.feeds_arrays and shape.source != "python"
    # If the pipeline hardly works, waiting for the fetch is waiting for a copy.
    only_copies = is_round_trip and trace is not None and trace.pipeline_s < 0.3 * shares.input
    is_read = case.bottleneck is not None and case.bottleneck.kind in ("read", "python")
    if not (case.blames("transfer") or (case.blames("pipeline") and only_copies and not is_read)):
        return None
    size = f" of {shape.batch_bytes / 1e6:,.1f} MB" if shape.batch_bytes else ""
    if is_round_trip:
        stage, advice = "feed round trip", "Let the model read the batch's tensors directly."
    elif shape.feeds_arrays and shape.loop == "session":
        stage = "feed_dict"
        advice = (
            "Read from a tf.data pipeline, or feed NumPy arrays of the model's own dtype that "
            "start at a multiple of 64 bytes. A session copies any others."
        )
    elif shape.feeds_arrays:
        stage = "NumPy arguments"
        advice = "Feed NumPy arrays of the model's own dtype, or read from a tf.data pipeline."
    else:
        stage = "copy to the device"
        advice = 'Use tfpipe.optimize(dataset, device="auto"), and cast to floats inside the model.'
    lost = shares.input if only_copies else shares.transfer
    explanation = f"Converting and copying each batch{size} takes {ms(lost)} a step."
    own_fix = case.evidence.fixed_by == "convert" and case.own_fix()  # optimize removes no feed
    fix = own_fix or case.expecting(advice, shares.step - lost)
    return Diagnosis(explanation, Culprit(stage, None, shape.place), fix)
