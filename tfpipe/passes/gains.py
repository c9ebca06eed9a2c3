"""Times every step of a plan, and each map of the original, for `explain`."""

from contextlib import suppress
from dataclasses import dataclass, field

from rich.filesize import decimal

from tfpipe.passes import probe
from tfpipe.passes.outcome import Applied, Settings
from tfpipe.passes.plan import Plan, Progress
from tfpipe.passes.trial import Trials
from tfpipe.pipeline import describe
from tfpipe.pipeline.stages import Interleave, Map, Pipeline

_LONGEST_S = 10


@dataclass
class Gains:
    steps: dict[int, float | None] = field(default_factory=dict)  # by the step's id
    stages: dict[str, str] = field(default_factory=dict)  # cost and size, by the stage's line


def measure(plan: Plan, settings: Settings, progress: Progress) -> Gains:
    gains = Gains()
    # A figure that cannot be had is shown as not measured.
    with probe.limited_to(_LONGEST_S), suppress(Exception):
        for each in plan.all_plans():
            original = each.steps[0].before if each.steps else each.pipeline
            gains.stages |= _costs(original)
            _time_steps(each, Trials(original), settings, progress, gains)
    return gains


def _costs(pipeline: Pipeline) -> dict[str, str]:
    found, so_far = {}, 0.0
    for index, stage in enumerate(pipeline.stages):
        if isinstance(stage, Map | Interleave) and (
            sample := probe.sample(pipeline.before(index + 1))
        ):
            cost_ms, so_far = max(0.0, sample.seconds_each - so_far) * 1000, sample.seconds_each
            size = decimal(round(sample.mean_bytes))
            found[str(describe.name_of(stage))] = f"{cost_ms:.2f} ms and {size} each"
    return found


def _time_steps(
    plan: Plan, trials: Trials, settings: Settings, progress: Progress, gains: Gains
) -> None:
    """A cache must not be filled, so from there on the passes are run again on its stand-in."""
    stand_in = None
    for step in plan.steps:
        progress(f"timing {step.rewrite.name}")
        before, after = step.before, step.outcome.pipeline
        if step.outcome.start:  # its cache is not filled by a trial
            continue
        if step.outcome.when_full and probe.can_run(before):
            after = stand_in = step.outcome.when_full()
        elif stand_in is not None:
            again = step.rewrite.run(stand_in, settings)
            if not isinstance(again, Applied):
                continue
            before, after, stand_in = stand_in, again.pipeline, again.pipeline
        gains.steps[id(step)] = trials.gain(before, after)
