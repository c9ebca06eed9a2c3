"""Spells an interleave of single elements as the map that it is.

    interleave(lambda path: from_tensors(read_file(path)))  ->  map(read_file)

With one element from each input, the order is the inputs' at any cycle length. It does nothing
where the function has state or a seed.
"""

from dataclasses import replace

from tfpipe.pipeline import surgery
from tfpipe.pipeline.body import Body, before_identities
from tfpipe.pipeline.stages import Interleave, Map, Placement, Stage
from tfpipe.rewriting.rewrite import Applied, Outcome, Site, rewrite


@rewrite(
    "single elements",
    "a map can be cached and joined",
    looks_for=lambda p: p.reader_index is not None,
)
def run(site: Site) -> Outcome:
    stages = tuple(map(_as_map, site.pipeline.stages))
    if stages == site.pipeline.stages:
        return None
    return Applied(replace(site.pipeline, stages=stages), "an interleave as a map")


def _as_map(stage: Stage) -> Stage:
    if type(stage) is not Interleave or not stage.effects.is_pure:
        return stage
    made = before_identities(stage.body.outputs[0]).op
    others = (op for op in stage.body.ops if op is not made)
    if made.type != "TensorDataset" or any(
        "Dataset" in op.type or op.type == "Assert" for op in others
    ):
        return stage
    body = Body(surgery.up_to(stage.body, list(made.inputs)).function, stage.element_spec)
    is_parallel = stage.num_parallel_calls is not None
    return Map(body, Placement().on_all_cores(stage.deterministic) if is_parallel else Placement())
