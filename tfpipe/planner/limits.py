"""What holds back a pipeline that no pass has made faster."""

from tfpipe._tf import datasets, graphs
from tfpipe.pipeline import describe, places
from tfpipe.pipeline.body import is_costly
from tfpipe.pipeline.read import read
from tfpipe.pipeline.stages import FunctionStage, Pipeline


def of(pipeline: Pipeline) -> str:
    """Python first, since it runs on one thread, and then the last op that works hard."""
    under = (read(each, effects_too=False) for each in datasets.everything_under(pipeline.source))
    every = [*(stage for each in under for stage in each.stages[-1:]), *pipeline.stages]
    ops = [
        op
        for stage in every
        if isinstance(stage, FunctionStage)
        for op in stage.body.ops
        if op.type != "Const"
    ]
    kinds = {op: [node.op for node in graphs.nodes_run_by(op)] for op in ops}
    if python := next((op for op in ops if any("PyFunc" in kind for kind in kinds[op])), None):
        said = f"it waits for Python, which runs on one thread: {places.named(python)}"
        cure = '; if its calls do not depend on each other, pass workers="auto"'
        return said if "GeneratorDataset" in kinds[python] else said + cure
    if any(map(datasets.is_cache, datasets.everything_under(pipeline.source))):
        return "its own cache() already spares later epochs the work ahead of it"
    if costly := next((op for op in reversed(ops) if any(map(is_costly, kinds[op]))), None):
        return f"its time goes to {places.named(costly)}, which no pass can shorten"
    return (
        f"its time goes to taking elements one by one from {describe.source_name(pipeline.source)}"
    )
