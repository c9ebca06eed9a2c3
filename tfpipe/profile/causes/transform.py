"""Decoding, augmenting, and any other work of the pipeline's ops."""

import math
from dataclasses import replace

from tfpipe.profile.causes.case import Case, Diagnosis, ms
from tfpipe.profile.report import Fix

_ALL_BUSY = 0.7  # of the cores; hand-offs between threads keep it below 1


def diagnose(case: Case) -> Diagnosis | None:
    if not case.blames("pipeline"):
        return None
    explanation = (
        f"The step loses {ms(case.shares.input)} to decoding and transforming the examples."
    )
    if case.bottleneck is None:
        explanation = f"The step loses {ms(case.shares.input)} to the pipeline. No stage stood out."
    if case.only_shares_cores:
        explanation = f"The input keeps up, but takes {ms(case.shares.input)} of the model's cores."
        advice = "Give the job more cores, or run the model on a GPU."
        return Diagnosis(explanation, case.slowest_stage, case.input_fix(advice))
    advice = "Do the costly work once, as optimize's cache_dir does, or give the job more cores."
    return Diagnosis(explanation, case.slowest_stage, _with_workers(case.input_fix(advice), case))


def _with_workers(fix: Fix, case: Case) -> Fix:
    alone, shares = case.evidence.alone, case.shares
    if alone is None or shares.step <= shares.input:
        return fix
    cpu_s = alone.cpu_s * case.shape.batches_per_step
    if cpu_s + case.evidence.replayed_cpu_s < _ALL_BUSY * case.cores * shares.step:
        return fix
    cores = cpu_s / (shares.step - shares.input)
    if cores <= 1:
        return fix
    workers = math.ceil(cores / case.cores)
    advice = (
        f"{fix.advice} Uncached, the input needs {math.ceil(cores)} cores to keep up: {workers} "
        f"tf.data service worker{'s' * (workers > 1)} like this machine."
    )
    return replace(fix, advice=advice, workers=workers)
