"""Keeps decoded files and records in memory by their name or content, up to a hard cap.

    map(read_file, decode)  ->  map(look the name up, else decode and keep the result)

This is the cache for what the plain one cannot take: data that does not all fit or whose size is
not certain, and maps behind stages that pick, mix or skip. It pays only for heavy work, such as
decoding an image. It yields to decoding only the crop when less than half of the data would fit.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

import tensorflow as tf
from rich.filesize import decimal

from tfpipe.cache import by_key
from tfpipe.passes.body import decode_crop, draw, widen_last
from tfpipe.pipeline import digest, shapes, surgery
from tfpipe.pipeline.body import Body, ancestors, static_bytes
from tfpipe.pipeline.stages import Map, Pipeline, is_method
from tfpipe.rewriting import caching, maps, probe, probe_files
from tfpipe.rewriting.rewrite import MAY_CACHE, READ_AGAIN, Applied, Outcome, Refused, Site, rewrite

_MARGIN_OVER_ESTIMATE = 2
_SURELY_SLOW = re.compile(r"ReadFile|Decode(?!CSV|Raw|Base64).*|AudioSpectrogram|Mfcc")
_TRIAL_EXAMPLES, _TRIAL_BYTES, _LEAST_GAIN = 16, 4_000_000, 1.5


@rewrite(
    "cache by key",
    "later epochs skip the decoding",
    MAY_CACHE,
    READ_AGAIN,
    looks_for=lambda pipeline: caching.first_heavy_map(pipeline) is not None,
)
def run(site: Site) -> Outcome:
    pipeline, settings = site.pipeline, site.settings
    start = caching.first_heavy_map(pipeline)
    assert start is not None
    if by_content := _by_content(pipeline, start):
        pipeline, start = by_content, start + 1
    elif reason := caching.why_no_key(pipeline, start):
        return Refused(reason)
    upstream, pure, downstream = caching.pure_maps_from(pipeline, start)

    whole = surgery.join([stage.body for stage in pure])
    if settings.only is None and caching.is_quick_by_batch(whole):
        return None
    narrow, arithmetic = surgery.split_off_arithmetic(whole, shapes.proven(upstream))
    # Labels and seeds pass by, so that one file has one entry whatever comes with it.
    keys = [i for i, tensor in enumerate(narrow.inputs) if tensor.dtype == tf.string]
    keys = keys or list(range(len(narrow.inputs)))
    halves = surgery.split_by_inputs(narrow, keys)
    if halves is None or not halves[0].is_heavy or not _can_store(halves[0]):
        return Refused("its result cannot be looked up by a file's name or a record")
    head, rest = caching.owning_its_results(halves[0]), halves[1]

    def decode(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        return head.inline([flat[index] for index in keys])

    allowance = caching.allowance(site)
    plain = Map(Body.trace(decode, whole.input_specs))
    needed = _estimate(upstream, plain)
    if not allowance:
        return Refused(f"the budget of {decimal(settings.memory_budget)} leaves nothing for it")
    is_mostly_uncached = (
        needed is not None and needed > 2 * allowance and not site.context.errors_are_skipped
    )
    if needed and is_mostly_uncached and _only_crops_are_needed(site):
        return Refused(f"it needs {decimal(needed)}, so decoding only the crops gains more")
    if settings.only is None and not _pays(upstream, plain):
        return Refused("looking an example up was measured to save too little")
    cap = min(allowance, needed * _MARGIN_OVER_ESTIMATE) if needed else allowance
    cap //= 2 if needed is None and settings.is_shared else 1
    # Branches that decode the same source in the same way fill one cache between them.
    work = id(pipeline.source), digest.of(head), *map(id, head.function.captured_inputs)
    if work in site.context.memos:
        cap = 0
    else:
        site.context.memos[work] = by_key.Memo(cap)
    memo = site.context.memos[work]

    def cached(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        kept = memo.wrap(head, [flat[index] for index in keys])
        if caching.may_reach_python(downstream):
            kept = caching.copying(head.output_specs).inline(kept)
        return arithmetic.apply(rest.inline([*flat, *kept]))

    mapped = maps.joined(pure, Body.trace(cached, whole.input_specs, whole.output_spec))
    share = f"{allowance / needed:.0%} of the" if needed and needed > allowance else "the"
    return Applied(
        upstream.then(mapped, *downstream, *caching.checkpointable(pipeline)),
        f"cache {share} examples by key",
        cache_bytes=cap,
        owned=memo.hand_over(),
    )


def _by_content(pipeline: Pipeline, start: int) -> Pipeline | None:
    """Python may write a file anew under an old name. So behind it, a file is read each time."""
    stage, upstream = pipeline.stages[start], pipeline.before(start)
    assert isinstance(stage, Map)
    reads = [op for op in stage.body.ops if op.type == "ReadFile"]
    is_batched = any(is_method(each, "batch", "padded_batch") for each in upstream.stages)
    if (
        not upstream.effects.has_state
        or not stage.effects.is_pure
        or is_batched
        or tf.inside_function()
    ):
        return None
    halves = surgery.split(stage.body, ancestors(reads)) if reads else None
    later = takewhile(
        lambda s: isinstance(s, Map) and s.effects.is_pure, pipeline.stages[start + 1 :]
    )
    if (
        halves is None
        or not halves[1].is_heavy
        or any(
            node.op == "ReadFile"
            for body in (halves[1], *(s.body for s in later if isinstance(s, Map)))
            for node in body.nodes
        )
    ):
        return None
    return upstream.then(
        *(replace(stage, body=half) for half in halves), *pipeline.stages[start + 1 :]
    )


def _pays(upstream: Pipeline, work: Map) -> bool:
    """A look-up costs about as much as splitting a line into words. Files and media cost more."""
    if any(_SURELY_SLOW.fullmatch(node.op) for node in work.body.nodes):
        return True
    if probe.sample(upstream.then(work)) is None:
        return False
    memo, specs = by_key.Memo(_TRIAL_BYTES), work.body.input_specs
    few = probe.bounded(probe.one_pass(upstream)).build().take(_TRIAL_EXAMPLES).cache().repeat()

    def rate(make: Callable[[list[tf.Tensor]], list[tf.Tensor]]) -> float | None:
        sizes = Body.trace(lambda flat: [tf.add_n(list(map(tf.size, make(flat))))], specs)
        return probe.rate_of(Map(sizes).apply(few).batch(4 * _TRIAL_EXAMPLES))

    computed, looked_up = rate(work.body.inline), rate(lambda flat: memo.wrap(work.body, flat))
    return bool(computed and looked_up and looked_up > _LEAST_GAIN * computed)


def _can_store(head: Body) -> bool:
    tensors = [*head.inputs, *head.outputs]
    return all(tensor.dtype not in (tf.variant, tf.resource) for tensor in tensors)


def _estimate(upstream: Pipeline, decode: Map) -> int | None:
    survey = probe_files.survey(upstream)
    count = probe.length(upstream.before(0)) if survey is None else survey.estimated_records
    if count is None or (survey is None and upstream.reader_index is not None):
        return None
    each = static_bytes(decode.body.output_specs) or probe.element_bytes(upstream.then(decode))
    return None if each is None else int(count * (each + by_key.overhead(len(decode.body.outputs))))


def _only_crops_are_needed(site: Site) -> bool:
    pipeline = drawn.pipeline if isinstance(drawn := draw.run(site), Applied) else site.pipeline
    stages = pipeline.stages[caching.first_heavy_map(pipeline) :]
    run = takewhile(lambda stage: isinstance(stage, Map) and stage.effects.is_orderless, stages)
    if not (bodies := [stage.body for stage in run if isinstance(stage, Map)]):
        return False
    body = surgery.join(bodies)
    return bool(decode_crop.cropped_decodes(widen_last.late(body) or body))
