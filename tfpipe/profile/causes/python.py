"""Python code that makes the batches: a py_function, a generator, a loader, a feeding thread."""

import math
from dataclasses import replace

from tfpipe.profile.causes.case import Case, Diagnosis, ms
from tfpipe.profile.report import Fix

_IN_OPS = "Do this work in TensorFlow ops, or once, ahead of training."
_NOT_A_GENERATOR = (
    "A generator cannot have workers. Have it yield names or indices, load those in a map with "
    'tf.numpy_function, and call tfpipe.optimize(dataset, workers="auto").'
)


def diagnose(case: Case) -> Diagnosis | None:
    shares, stage = case.shares, case.bottleneck
    if case.blames("python"):
        explanation = f"The loop spends {ms(shares.python)} a step making the batch in Python."
        advice = "Make the batches in a prefetching tf.data pipeline, or in other processes."
        return Diagnosis(
            explanation, case.line("prepare", "Python in the loop"), case.input_fix(advice)
        )
    if not case.blames("pipeline"):
        return None
    explanation = f"The step loses {ms(shares.input)} to Python code that makes the batches."
    if case.shape.loader:
        return Diagnosis(explanation, case.line("loading", case.shape.loader), _cure(case))
    if case.shape.source in ("python", "fed queue"):
        name = "the loader" if case.shape.source == "python" else "a thread that feeds a queue"
        return Diagnosis(explanation, case.line("loading", name), _more_workers(case))
    if stage is None or stage.kind != "python":
        return None
    if hot := case.evidence.lines.get("loading"):
        explanation += f" Most of its time goes to {hot.function}, at {hot.place}."
    return Diagnosis(explanation, case.slowest_stage, _cure(case))


def _cure(case: Case) -> Fix:
    shape, ops = case.shape, case.evidence.python_ops
    if shape.source == "tf.data" and not (shape.loader or shape.has_python_map):
        fix = case.input_fix(_NOT_A_GENERATOR)
    else:
        fix = case.input_fix(_IN_OPS, "workers" if shape.source == "tf.data" else None)
    said = f" In a tf.data map, {', '.join(ops)} can do that work, though not to the last bit."
    return replace(fix, advice=fix.advice + said) if ops else fix


def _more_workers(case: Case) -> Fix:
    workers, alone, shares = case.shape.workers, case.input_alone_s, case.shares
    if workers is None or alone is None:
        return case.input_fix("Make the batches in several processes, or once, ahead of training.")
    assert case.evidence.alone is not None
    # Workers that compute need cores of their own. Workers that wait do not.
    cpu_s = case.evidence.alone.cpu_s + case.evidence.replayed_cpu_s
    least_s = max(shares.step - shares.input, cpu_s / case.cores)
    enough = max(workers + 1, math.ceil(alone * max(1, workers) / least_s))
    if least_s > 0.95 * shares.step:
        return case.input_fix(
            "Every core is busy, so more workers would not help. Make loading cheaper."
        )
    return case.expecting(f"Give the DataLoader num_workers={enough}.", least_s)
