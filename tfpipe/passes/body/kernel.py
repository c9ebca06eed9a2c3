"""Compiles the ops on images in a map into one native kernel.

    map(decode, crop, resize, flip, brightness, normalize)  ->  map(decode, kernel)

Each of TensorFlow's ops makes its own pass over memory, and the kernel makes one. An op with no
rule in `kernels/rules/` splits it in two. So does one whose rounding differs from TensorFlow's, such
as a mean, if a cast or a comparison follows. The ops stay in the graph, and run wherever the
kernel cannot. It refuses where nothing can be compiled.
"""

import concurrent.futures
import functools
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tfpipe.kernels import batches, fuse
from tfpipe.kernels.batches import Row
from tfpipe.kernels.native import compiler
from tfpipe.pipeline import places, shapes, surgery
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import Draw, Loop, Map, Pipeline, Placement, Stage, Way
from tfpipe.rewriting import caching, maps
from tfpipe.rewriting.rewrite import Applied, Outcome, Refused, Site, rewrite

_PATIENCE_S = 0.5


@rewrite("kernel", "one pass over the pixels does the work of many ops")
def run(site: Site) -> Outcome:
    pipeline, report = site.pipeline, fuse.Report()
    done = pipeline.before(0)
    for start, end in maps.runs(pipeline):
        stages, count = pipeline.stages[start:end], len(report.kernels)
        if whole := _candidate(stages):
            # A checkpoint's plan is made again even so, and TensorFlow's ops then run.
            if site.settings.only is None and (reason := compiler.why_none()):
                return Refused(reason)
            body = _fused(whole, pipeline.before(start), maps.may_round(site, end - 1), report)
            if len(report.kernels) > count:
                stages = (replace(whole, body=body, placement=_placement(whole, site)),)
        done = done.then(*stages)
    if not report.kernels:
        return None
    notes = [f"{places.named(op)} is not compiled, since {why}" for op, why in report.splitters.items()]
    notes += _awaited(report)
    count = len({job for _, job in report.kernels})
    summary = "one kernel" if count == 1 else f"{count} kernels"
    return Applied(done.then(*caching.checkpointable(pipeline)), summary, notes=(*dict.fromkeys(notes),))


def _candidate(run: Sequence[Stage]) -> Map | None:
    every = [s for s in run if isinstance(s, Map) and not isinstance(s, Draw)]
    bodies = (stage.each if isinstance(stage, Loop) else stage.body for stage in every)
    is_pinned = any(stage.placement.way is Way.PINNED for stage in every)
    if is_pinned or not fuse.may_gain([op for body in bodies for op in body.ops]):
        return None
    return maps.joined(every)


def _placement(stage: Map, site: Site) -> Placement:
    """TensorFlow makes a pure map parallel by itself, but takes a kernel for state."""
    options = site.context.options
    is_allowed = False not in (options.experimental_optimization.map_parallelization, options.autotune.enabled)
    was_made_parallel = is_allowed and stage.effects.is_pure and not stage.placement.is_parallel
    return stage.placement.on_all_cores() if was_made_parallel else stage.placement


def _fused(stage: Map, inputs: Pipeline, may_round: bool, report: fuse.Report) -> Body:
    body = surgery.with_calls_opened(stage.each if isinstance(stage, Loop) else stage.body)

    @functools.cache
    def proven() -> dict[Any, tf.TensorShape]:
        given = stage.proven_inputs() if isinstance(stage, Loop) else shapes.proven(inputs)
        return shapes.within(body, given)

    def fused(flat: Sequence[tf.Tensor], rows: Sequence[Row | None] | None = None) -> list[tf.Tensor]:
        fuser = fuse.Fuser(body, body.ops, may_round, proven, report)
        fuser.values.update(zip((tensor.ref() for tensor in body.inputs), flat, strict=True))
        return fuser.fused(body.outputs, rows)

    def whole(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        if isinstance(stage, Loop):
            return batches.loop(fused, flat, body.output_specs, stage.threads)
        return fused(flat)

    return Body.trace(whole, stage.body.input_specs, stage.body.output_spec)


def _awaited(report: fuse.Report) -> list[str]:
    """Until an exact kernel is ready, TensorFlow's ops give the same. Any other is waited for."""
    concurrent.futures.wait([job for kernel, job in report.kernels if not kernel.is_exact])
    ready, later = concurrent.futures.wait({job for _, job in report.kernels}, _PATIENCE_S)
    for job in later:
        job.add_done_callback(_warn)
    return list(filter(None, map(_remark, ready)))


def _remark(job: concurrent.futures.Future[str | None]) -> str | None:
    if error := job.exception():
        return f"a kernel could not be compiled, so TensorFlow's ops run: {error}"
    return job.result()


def _warn(job: concurrent.futures.Future[str | None]) -> None:
    if job.exception():
        logging.getLogger("tfpipe").warning("tfpipe: %s", _remark(job))
