"""tfpipe.explain: what optimize would do, why, and what it gains."""

import os
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from rich.filesize import decimal

from tfpipe import _optimize
from tfpipe._tf import graphs
from tfpipe.cache.budget import Claim
from tfpipe.pipeline import describe
from tfpipe.pipeline import device as devices
from tfpipe.pipeline.read import read
from tfpipe.planner import gains
from tfpipe.planner.plan import Step


@dataclass(frozen=True, repr=False)
class Explanation:
    _text: str

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "<tfpipe plan; str() gives its text>"


@graphs.not_autographed
def explain(
    dataset: Any,
    *,
    memory_budget: int | str | None = None,
    device: str | None = None,
    approximate: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
    service: str | None = None,
    workers: int | str | None = None,
    batch_size: int | None = None,
) -> Explanation:
    """Prints what `optimize` would do with the same arguments, and returns that plan.

    It shows the pipeline before and after, each rewrite with its reason, the measured gain, each
    refusal, the memory, and bugs that the pipeline already has. `str()` of the result is the same
    text. `dataset` is not changed or consumed, and nothing is stored in `cache_dir`.
    """
    unused = {
        "device": device,
        "approximate": approximate,
        "cache_dir": cache_dir,
        "service": service,
    }
    if loaded := _optimize.as_loader(
        dataset, "explain", memory_budget, workers, batch_size, unused
    ):
        return _printed({"Rewrites": [loaded.line], "Warnings": [*filter(None, [loaded.warning])]})
    target, claim = devices.resolve(device), Claim(memory_budget)
    claim.release()  # nothing is kept
    settings = _optimize.within(claim, _optimize.checked(approximate, cache_dir, service, workers))
    result = _optimize.rewrite(dataset, settings, target)
    plan = result.plan
    with tf.device("/device:CPU:0"), _optimize.progress() as progress:
        is_read = "read" not in plan.failed
        original = read(dataset) if is_read else plan.pipeline
        measured = gains.measure(plan, original, progress)
        before = describe.lines(original) if is_read else []
    if "timing" in plan.failed:
        result.warnings.append(f"the timing stopped, through {plan.failed['timing']}")

    costs = [
        f"{line}  [{measured.stages[line]}]" if line in measured.stages else line for line in before
    ]
    rewrites = [
        line
        for each in plan.all_plans()
        for step in each.steps
        for line in _described(step, measured.steps.get(id(step)))
    ]
    memory = f"{decimal(plan.cache_bytes)} for caches and {decimal(plan.buffer_bytes)} for buffers"
    sections = {
        "Before": costs,
        "After": [*plan.lines(), *result.on_device],
        "Rewrites": [
            *rewrites,
            *(f"{line}: copies run ahead of the step" for line in result.on_device),
        ]
        or ["none"],
        "Gain": [measured.whole] if plan.outcomes else [],
        "Refused": [f"{name}: {reason}" for name, reason in result.refused],
        "Memory": [
            f"up to {memory}" + f", of a budget of {decimal(claim.size)}" * bool(claim.size)
        ],
        "Warnings": result.warnings,
    }
    return _printed(sections)


def _printed(sections: dict[str, list[str]]) -> Explanation:
    if _optimize.is_disabled():
        sections["Note"] = ["TFPIPE_DISABLE is set, so optimize does none of this"]
    text = "\n".join(
        "\n".join([title, *(f"  {line}" for line in lines)])
        for title, lines in sections.items()
        if lines
    )
    print(text)
    return Explanation(text)


def _described(step: Step, gain: float | None) -> list[str]:
    estimate = "" if gain is None else f" (estimated {gain:.1f}x)"
    heading = f"{step.outcome.summary}: {step.rewrite.helps_because}{estimate}"
    return [heading, *(f"  {note}" for note in step.outcome.notes)]
