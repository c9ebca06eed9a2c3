"""Runs the passes in order, on a pipeline and then on its branches, and records what each did."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import tensorflow as tf

from tfpipe import _bugs
from tfpipe._tf import datasets, trees
from tfpipe.passes.cache import on_disk
from tfpipe.passes.place import remote
from tfpipe.pipeline import describe
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.read import has_sloppy_order, read
from tfpipe.pipeline.stages import Pipeline, Repeat, Shuffle, is_method
from tfpipe.planner import checks
from tfpipe.planner.order import PASSES
from tfpipe.planner.trial import Trials
from tfpipe.rewriting import probe, python_stage
from tfpipe.rewriting.context import Context
from tfpipe.rewriting.rewrite import Applied, Pass, Refused, Settings, Site

PROBE_S = 5
_PATIENT_PROBE_S = 120  # to make an earlier plan again, on a machine that may be slower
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
    failed: dict[str, str] = field(default_factory=dict)  # through bugs in tfpipe
    branches: list["Plan"] = field(default_factory=list)
    batch_bytes: int = 0  # as far as the shapes say

    def all_plans(self) -> list["Plan"]:
        return [*(plan for branch in self.branches for plan in branch.all_plans()), self]

    @property
    def original(self) -> Pipeline:
        return self.steps[0].before if self.steps else self.pipeline

    @property
    def names(self) -> list[str]:
        """Of the passes that applied."""
        return [step.rewrite.name for plan in self.all_plans() for step in plan.steps]

    @property
    def outcomes(self) -> list[Applied]:
        return [step.outcome for plan in self.all_plans() for step in plan.steps]

    @property
    def cache_bytes(self) -> int:
        return sum(outcome.cache_bytes for outcome in self.outcomes)

    @property
    def buffer_bytes(self) -> int:
        return sum(outcome.buffer_bytes for outcome in self.outcomes)

    @property
    def owned(self) -> list[object]:
        """What must live as long as its dataset."""
        return [outcome.owned for outcome in self.outcomes]

    def start(self) -> None:
        """Called if its dataset is to be used."""
        with tf.device("/device:CPU:0"):
            for start in filter(None, (outcome.start for outcome in self.outcomes)):
                start()

    def lines(self) -> list[str]:
        return describe.lines(self.pipeline, [branch.lines() for branch in self.branches] or None)

    @contextmanager
    def surviving(self, part: str) -> Iterator[None]:
        """A slower pipeline is better than none."""
        try:
            yield
        except Exception as error:
            self.failed[part] = _bugs.admit(error)


def make_plan(dataset: tf.data.Dataset, settings: Settings, progress: Progress) -> Plan:
    plan = Plan(Pipeline(dataset, Effects.OPAQUE, ()))
    with plan.surviving("read"):
        pipeline = read(dataset)
        if datasets.is_copied_to_device(dataset):
            return Plan(pipeline, refused={"rewrite": "it is already copied to a device"})
        with probe.limited_to(PROBE_S if settings.only is None else _PATIENT_PROBE_S):
            return _plan(Site(pipeline, settings, Context(pipeline)), progress, [_MOST_BRANCHES])
    return plan


def _plan(site: Site, progress: Progress, spare: list[int]) -> Plan:
    if _stops_inside_seeded_epochs(site):
        reason = "reading ahead of take() would change the seeded order of the next iteration"
        return Plan(site.pipeline, refused={"rewrite": reason})
    plan, trials, only = Plan(site.pipeline), Trials(site.context), site.settings.only
    for rewrite in PASSES:
        if only is None or rewrite.name in only:
            progress(rewrite.name)
            with plan.surviving(rewrite.name):
                _try(rewrite, plan, site.at(plan.pipeline), trials)
    with plan.surviving("branches"):
        plan.batch_bytes = site.context.static_batch_bytes
        _plan_branches(plan, site, progress, spare)
    return plan


def _try(rewrite: Pass, plan: Plan, site: Site, trials: Trials) -> None:
    outcome = rewrite(site)
    if isinstance(outcome, Refused):
        plan.refused[rewrite.name] = outcome.reason
    elif outcome is not None:
        checks.require_same(plan.pipeline, outcome.pipeline, site.context.has_length)
        is_timed = rewrite.may_not_pay and site.settings.only is None
        if is_timed and trials.is_slower(plan.pipeline, outcome.pipeline):
            plan.refused[rewrite.name] = "it was measured to be slower"
            return
        plan.steps.append(Step(rewrite, plan.pipeline, outcome))
        plan.pipeline = outcome.pipeline


def _plan_branches(plan: Plan, site: Site, progress: Progress, spare: list[int]) -> None:
    """`spare` counts down the branches of the whole tree, which bounds the time."""
    source, settings = plan.pipeline.source, site.settings
    branches = [read(branch) for branch in trees.branches(source)]
    if not any(b.stages or trees.branches(b.source) for b in branches) or len(branches) > spare[0]:
        return
    if _branches_share_a_sequence(source):
        return
    if datasets.is_cache(source) and not _may_fill_again(branches[0], site):
        return
    spare[0] -= len(branches)
    service = None if plan.pipeline.has_workers or datasets.is_cache(source) else settings.service
    left = 0 if plan.pipeline.has_cache else settings.memory_budget
    left, planned = left - plan.cache_bytes - plan.buffer_bytes, []
    for branch in branches:
        own = replace(settings, memory_budget=max(0, left), service=service)
        planned.append(_plan(Site(branch, own, site.context.of_branch(branch)), progress, spare))
        left -= planned[-1].cache_bytes + planned[-1].buffer_bytes
    if any(branch.outcomes for branch in planned):
        rebuilt = trees.with_branches(source, [branch.pipeline.build() for branch in planned])
        after = replace(plan.pipeline, source=rebuilt)
        checks.require_same(plan.pipeline, after, site.context.has_length)
        plan.pipeline = after
    plan.branches = planned
    for name in {remote.run.name, on_disk.run.name}.intersection(plan.names):
        plan.refused.pop(name, None)  # the work that it looks for was in a branch


def _may_fill_again(cached: Pipeline, site: Site) -> bool:
    """A copy of the user's cache must come to hold what the original may hold already.

    Its order may have been left to chance by another reader's options. So nothing may pick from it
    by position, as a split into training and validation does.
    """
    is_picked = any(is_method(s, "take", "skip", "shard") for s in site.pipeline.stages)
    if is_picked or site.context.is_branch or has_sloppy_order(cached):
        return False
    if not cached.effects.is_pure:
        return site.settings.workers is not None and python_stage.is_all_that_varies(cached)
    return site.settings.only is not None or Context(cached).sample_of_examples() is not None


def _branches_share_a_sequence(source: tf.data.Dataset) -> bool:
    """Copies of a seeded shuffle or map would each count their own way through it."""
    last_stages = (read(shared, effects_too=False).stages[-1:] for shared in trees.shared(source))
    return any(Effects.SEEDED in stage.effects for stages in last_stages for stage in stages)


def _stops_inside_seeded_epochs(site: Site) -> bool:
    """A seeded shuffle counts the epochs begun, across iterators, so timing would decide them."""
    seeded, repeated = Effects.SEEDED in site.pipeline.source_effects, False
    for stage in site.pipeline.stages:
        seeded |= isinstance(stage, Shuffle) and Effects.SEEDED in stage.effects
        repeated |= seeded and isinstance(stage, Repeat)
        if repeated and is_method(stage, "take"):
            return True
    return repeated and site.context.is_branch  # a zip, for one, may stop early
