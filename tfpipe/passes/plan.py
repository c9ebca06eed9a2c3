"""Runs the passes in order, on a pipeline and then on its branches, and records what each did."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import tensorflow as tf

from tfpipe._tf import datasets, trees
from tfpipe.passes import probe
from tfpipe.passes.order import PASSES
from tfpipe.passes.outcome import Applied, Pass, Refused, Settings
from tfpipe.passes.trial import Trials
from tfpipe.pipeline import describe
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import Pipeline, Repeat, Shuffle, is_method

PROBE_S = 5
_MOST_BRANCHES = 32

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Step:
    rewrite: Pass
    before: Pipeline
    outcome: Applied


@dataclass
class Plan:
    pipeline: Pipeline
    steps: list[Step] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    failed: dict[str, Exception] = field(default_factory=dict)
    branches: list["Plan"] = field(default_factory=list)

    def all_plans(self) -> list["Plan"]:
        return [*(plan for branch in self.branches for plan in branch.all_plans()), self]

    @property
    def outcomes(self) -> list[Applied]:
        return [step.outcome for plan in self.all_plans() for step in plan.steps]

    @property
    def cache_bytes(self) -> int:
        return sum(outcome.cache_bytes for outcome in self.outcomes)

    @property
    def buffer_bytes(self) -> int:
        return sum(outcome.buffer_bytes for outcome in self.outcomes)

    def lines(self) -> list[str]:
        return describe.lines(self.pipeline, [branch.lines() for branch in self.branches] or None)


def make_plan(dataset: tf.data.Dataset, settings: Settings, progress: Progress) -> Plan:
    """Never raises: a slower pipeline is better than none."""
    try:
        pipeline = read(dataset)
        if datasets.is_copied_to_device(dataset):
            return Plan(pipeline, refused={"rewrite": "it is already copied to a device"})
    except Exception as error:  # this TensorFlow's internals differ
        return Plan(Pipeline(dataset, Effect.STATE, ()), failed={"read": error})
    with probe.limited_to(PROBE_S):
        return _plan(pipeline, settings, progress, [_MOST_BRANCHES])


def _plan(pipeline: Pipeline, settings: Settings, progress: Progress, spare: list[int]) -> Plan:
    if _stops_inside_seeded_epochs(pipeline, settings):
        reason = "reading ahead of take() would change the seeded order of the next iteration"
        return Plan(pipeline, refused={"rewrite": reason})
    plan, trials = Plan(pipeline), Trials(pipeline)
    for rewrite in PASSES:
        progress(rewrite.name)
        try:
            _try(rewrite, plan, settings, trials)
        except Exception as error:
            plan.failed[rewrite.name] = error
    try:
        _plan_branches(plan, settings, progress, spare)
    except Exception as error:
        plan.failed["branches"], plan.branches = error, []
    return plan


def _try(rewrite: Pass, plan: Plan, settings: Settings, trials: Trials) -> None:
    outcome = rewrite.run(plan.pipeline, settings)
    if isinstance(outcome, Refused):
        plan.refused[rewrite.name] = outcome.reason
    elif outcome is not None:
        outcome.pipeline.build()
        if rewrite.may_not_pay and trials.is_slower(plan.pipeline, outcome.pipeline):
            plan.refused[rewrite.name] = "it was measured to be slower"
            return
        plan.steps.append(Step(rewrite, plan.pipeline, outcome))
        plan.refused.pop(rewrite.name, None)
        plan.pipeline = outcome.pipeline


def _plan_branches(plan: Plan, settings: Settings, progress: Progress, spare: list[int]) -> None:
    """`spare` counts down the branches of the whole tree, which bounds the time."""
    source = plan.pipeline.source
    branches = [read(branch) for branch in trees.branches(source)]
    if not any(b.stages or trees.branches(b.source) for b in branches) or len(branches) > spare[0]:
        return
    if datasets.shares_a_shuffle(source):  # its copies would count their epochs apart
        return
    spare[0] -= len(branches)
    settings = replace(
        settings,
        is_branch=True,
        service=None if plan.pipeline.has_workers else settings.service,
        is_repeated=settings.is_repeated
        or any(isinstance(s, Repeat) for s in plan.pipeline.stages),
        skips_errors=settings.skips_errors or trees.skips_errors(source),
    )
    budget = 0 if plan.pipeline.has_cache else settings.memory_budget
    for branch in branches:
        left = max(0, budget - plan.cache_bytes - plan.buffer_bytes)
        plan.branches.append(_plan(branch, replace(settings, memory_budget=left), progress, spare))
    if any(branch.outcomes for branch in plan.branches):
        rebuilt = trees.with_branches(source, [branch.pipeline.build() for branch in plan.branches])
        plan.pipeline = replace(plan.pipeline, source=rebuilt)
    applied = {step.rewrite.name for each in plan.all_plans() for step in each.steps}
    for name in applied & {"service", "disk cache"}:  # the work that they look for was in a branch
        plan.refused.pop(name, None)


def _stops_inside_seeded_epochs(pipeline: Pipeline, settings: Settings) -> bool:
    """A seeded shuffle counts the epochs begun, across iterators, so timing would decide them."""
    seeded, repeated = pipeline.source_effect is Effect.SEEDED, False
    for stage in pipeline.stages:
        seeded |= isinstance(stage, Shuffle) and stage.effect is Effect.SEEDED
        repeated |= seeded and isinstance(stage, Repeat)
        if repeated and is_method(stage, "take"):
            return True
    return repeated and settings.is_branch  # a zip, for one, may stop early
