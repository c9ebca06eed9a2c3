"""Compiles the ops on images in a map into one native kernel.

    map(decode, crop, resize, flip, brightness, normalize)  ->  map(decode, kernel)

Each of TensorFlow's ops makes its own pass over memory, and the kernel makes one. An op with no
rule in `kernels/rules/` splits it in two. So does one whose rounding differs from TensorFlow's,
such as a mean, if a cast or a comparison follows. The ops stay in the graph, and run wherever the
kernel cannot. It refuses on a machine where nothing can be compiled.
"""

from collections.abc import Sequence

from tfpipe.kernels import fuse
from tfpipe.kernels.native import compiler
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import Compiled, Map, Pipeline, Placement, Stage, Way
from tfpipe.rewriting import compiling, maps
from tfpipe.rewriting.rewrite import Outcome, Refused, Site, rewrite


@rewrite("kernel", "one pass over the pixels does the work of many ops")
def run(site: Site) -> Outcome:
    pipeline, report = site.pipeline, fuse.Report()
    done = pipeline.before(0)
    for start, end in maps.runs(pipeline):
        stages, count = pipeline.stages[start:end], len(report.kernels)
        if whole := _candidate(stages):
            if not site.settings.may_compile:
                return Refused(f"{compiler.why_none()}, so TensorFlow's ops run")
            body = _fused(whole.body, pipeline.before(start), maps.may_round(site, end - 1), report)
            if len(report.kernels) > count:
                stages = (Compiled(body, _placement(whole, site), whole.preserve_cardinality),)
        done = done.then(*stages)
    if report.kernels:
        return compiling.outcome(pipeline, done, report)
    return next(map(Refused, compiling.notes(report)), None)


def _candidate(run: Sequence[Stage]) -> Map | None:
    every = [s for s in run if type(s) is Map and s.placement.way is not Way.PINNED]
    return maps.joined(every) if compiling.may_gain([stage.body for stage in every]) else None


def _fused(body: Body, inputs: Pipeline, may_round: bool, report: fuse.Report) -> Body:
    fused = compiling.fused(body, inputs, may_round, report)
    return Body.trace(lambda flat: fused(flat, None), body.input_specs, body.output_spec)


def _placement(stage: Map, site: Site) -> Placement:
    """TensorFlow makes a pure map parallel by itself, but takes a kernel for state."""
    was_made_parallel = site.context.maps_become_parallel and stage.effects.is_pure
    is_serial = not stage.placement.is_parallel
    return stage.placement.on_all_cores() if was_made_parallel and is_serial else stage.placement
