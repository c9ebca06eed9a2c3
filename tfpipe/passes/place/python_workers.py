"""Has workers make the calls of `py_function` and `numpy_function`, which `workers=` allows.

    map(read, Python, resize)  ->  map(read), workers(Python), map(resize)

Results keep their order. To the later passes the call is then a random op with no state. It is
refused for a call under a cond or a loop, and behind a variable, which would be read early.
"""

import weakref

import tensorflow as tf

from tfpipe.loaders.calls import Call
from tfpipe.loaders.runner import MOST_IN_A_TASK, Runner
from tfpipe.pipeline import places, surgery
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.stages import (
    FunctionStage,
    InPython,
    Interleave,
    Map,
    Pipeline,
    Placement,
    Stage,
    Way,
    same_length_as,
)
from tfpipe.rewriting import caching, probe, python_stage
from tfpipe.rewriting.rewrite import (
    MAY_READ_AHEAD,
    Applied,
    Outcome,
    Refused,
    Requirement,
    Site,
    rewrite,
)

_SAMPLES = 64
_IN_ORDER = (
    "a generator makes each item from where the last left off; have it yield names or indices, "
    "and load those in a map with tf.numpy_function"
)


def _runs_python(stage: Stage) -> bool:
    return isinstance(stage, FunctionStage) and any(map(python_stage.is_python, stage.body.nodes))


class _Owner:
    """Traced functions outlive their datasets, so the processes end with this instead."""


@rewrite(
    "workers",
    "other cores share the Python",
    Requirement(lambda site: site.settings.workers is not None),
    MAY_READ_AHEAD,
    looks_for=lambda pipeline: any(map(_runs_python, pipeline.stages)),
)
def run(site: Site) -> Outcome:
    done, pending = site.pipeline.before(0), list(site.pipeline.stages)
    runners, reasons = list[Runner](), list[str]()
    while pending:
        stage = pending.pop(0)
        parts = _parts(done, stage) if _runs_python(stage) else None
        if isinstance(parts, tuple):
            before, call, after = parts
            runners.append(_runner(site, call))
            done = done.then(before)
            done = done.then(_in_workers(site, done, call, runners[-1]))
            pending.insert(0, after)
        else:
            reasons += filter(None, [parts])
            done = done.then(stage)
    if not runners:
        return Refused(reasons[0])
    owner = _Owner()
    for runner in runners if tf.executing_eagerly() else ():
        weakref.finalize(owner, runner.close)
    warnings = [f"{r.name}: {r.choice.warning}" for r in runners if r.choice.warning]
    warnings += (f"no workers for a part: {reason}" for reason in reasons if reason != _IN_ORDER)
    return Applied(
        done.then(*caching.checkpointable(site.pipeline)),
        f"Python on {' and '.join(str(runner.choice) for runner in runners)}",
        buffer_bytes=sum(runner.choice.held_bytes for runner in runners),
        owned=owner,
        warning="; ".join(warnings) or None,
    )


def _parts(upstream: Pipeline, stage: Stage) -> tuple[Map, Map, Map] | str:
    """Or else the reason."""
    assert isinstance(stage, FunctionStage)
    if isinstance(stage, Interleave) and stage.generator:
        return _IN_ORDER
    parts = python_stage.around_the_call(stage) if type(stage) is Map else None
    if parts is None:
        culprit = places.culprit(stage, lambda found: Effects.OPAQUE in found)
        return f"{culprit} calls Python in a place other than the top level of a map"
    if Effects.STATEFUL in (ahead := upstream.then(parts[0])).effects:
        stateful = (s for s in ahead.stages if Effects.STATEFUL in s.effects)
        return f"{places.first_state(ahead.before(0).then(*stateful))} would run early"
    return parts


def _runner(site: Site, call: Map) -> Runner:
    op, context, settings = python_stage.call_in(call), site.context, site.settings
    function = python_stage.function_of(op)
    assert function is not None and settings.workers is not None
    context.calls_in_workers.append(op)
    salt = len(context.calls_in_workers)
    runner = Runner(function, places.named(op), settings.workers, settings.buffer_bytes // 2, salt)
    # An error upstream costs the whole chunk.
    most = 1 if context.errors_are_skipped else MOST_IN_A_TASK
    runner.prepare(_samples(context.original, op), range(1, most + 1))
    return runner


def _samples(original: Pipeline, call: tf.Operation) -> list[Call]:
    """From the user's pipeline, since one with a cache is not probed."""
    for index, stage in enumerate(original.stages):
        if isinstance(stage, Map) and python_stage.has_python(stage):
            parts = python_stage.around_the_call(stage)
            if parts is None or python_stage.call_in(parts[1]).get_attr("token") != call.get_attr(
                "token"
            ):
                break
            body, arity = parts[0].body, len(call.inputs)
            arguments = surgery.up_to(body, body.outputs[: arity or 1])
            found = probe.examples(original.before(index).then(Map(arguments)), _SAMPLES)
            return [(n, [part[()] for part in each[:arity]]) for n, each in enumerate(found)]
    return []


def _in_workers(site: Site, upstream: Pipeline, call: Map, runner: Runner) -> InPython:
    choice, may_lose_errors = runner.choice, site.context.errors_are_skipped
    client = python_stage.in_chunks(
        call,
        runner.name,
        choice.task_size,
        lambda calls, of_epoch: runner.run(calls, of_epoch, may_lose_errors),
        runner.begin_epoch,
        Placement(Way.WAITING, choice.tasks_ahead, "true"),
    )
    counted = same_length_as(upstream.then(call)) if site.context.has_length else []
    return InPython((call,), (*client, *counted), str(choice), is_independent=True)
