"""Makes a batch's calls of `py_function` or `numpy_function` in one crossing, in the same order.

    map(Python), batch(64)  ->  batch(64), map(loop of 64 in Python), unbatch, batch(64)

No call is made earlier than the batch would have asked for it. So only maps may stand between the
two, and nothing else ahead of the batch may have state. A map that is parallel is left as it is.
"""

from collections.abc import Sequence
from typing import Any

from tfpipe.loaders.calls import Call, copied
from tfpipe.pipeline import places
from tfpipe.pipeline.stages import (
    Inline,
    InPython,
    Map,
    Placement,
    batch_size,
    is_method,
    same_length_as,
)
from tfpipe.rewriting import caching, python_stage
from tfpipe.rewriting.rewrite import MAY_MOVE_MAPS, Applied, Outcome, Site, rewrite

_FEWEST_CALLS, _MOST_CALLS = 8, 64


@rewrite(
    "python chunks",
    "each crossing into Python costs more than a light call",
    MAY_MOVE_MAPS,
    looks_for=lambda pipeline: any(map(python_stage.has_python, pipeline.stages)),
)
def run(site: Site) -> Outcome:
    pipeline, stages = site.pipeline, site.pipeline.stages
    start = next(i for i, stage in enumerate(stages) if python_stage.has_python(stage))
    end = next((i for i in range(start, len(stages)) if type(stages[i]) is not Map), start)
    stage, rows = (
        stages[start],
        batch_size(stages[end]) if is_method(stages[end], "batch", "padded_batch") else None,
    )
    assert isinstance(stage, Map)
    size = max(
        (n for n in range(_FEWEST_CALLS, _MOST_CALLS + 1) if rows and rows % n == 0), default=0
    )
    if (
        not size
        or stage.placement.is_parallel
        or not (parts := python_stage.around_the_call(stage))
    ):
        return None
    before, call, after = parts
    upstream = pipeline.before(start).then(before)
    if upstream.then(after, *stages[start + 1 : end]).effects.has_state:
        return None
    if site.context.may_leave_data_unread or not site.context.reads_ahead:
        after = Inline(after.body)  # or it would be made parallel, and ask for more
    op = python_stage.call_in(call)
    function = python_stage.function_of(op)
    assert function is not None

    def in_order(calls: Sequence[Call], of_epoch: bytes) -> list[Any]:
        return [copied(function(*arguments)) for _, arguments in calls]

    client = python_stage.in_chunks(call, places.named(op), size, in_order, bytes, Placement())
    counted = same_length_as(upstream.then(call)) if site.context.has_length else []
    chunked = InPython((call,), (*client, *counted), f"{size} calls at a time")
    rest = after, *stages[start + 1 :], *caching.checkpointable(pipeline)
    return Applied(upstream.then(chunked, *rest), "call Python in chunks")
