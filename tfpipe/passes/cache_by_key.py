"""Keeps decoded files and records in memory by their name or content, up to a hard cap.

This is the cache for what the plain one cannot take: data that does not all fit or whose size is
not certain, and maps behind stages that pick, mix or skip. It pays only for heavy work, such as
decoding an image. It yields to decoding only the crop when less than half of the data would fit.
"""

from collections.abc import Sequence
from itertools import takewhile

import tensorflow as tf
from rich.filesize import decimal

from tfpipe.cache import by_key
from tfpipe.passes import caching, decode_crop, maps, probe, probe_files, widen_last
from tfpipe.passes.outcome import Applied, Refused, Settings
from tfpipe.pipeline import surgery
from tfpipe.pipeline.body import Body, static_bytes
from tfpipe.pipeline.effects import Effect
from tfpipe.pipeline.stages import Map, Pipeline, Stage

_MARGIN_OVER_ESTIMATE = 2


def run(pipeline: Pipeline, settings: Settings) -> Applied | Refused | None:
    start = caching.first_heavy_map(pipeline)
    if start is None or settings.memory_budget == 0 or pipeline.has_cache:
        return None
    if not caching.is_read_again(pipeline, settings):
        return Refused("the data is read only once")
    if reason := caching.why_no_key(pipeline, start):
        return Refused(reason)
    upstream, pure, downstream = caching.pure_maps_from(pipeline, start)

    whole = surgery.join([stage.body for stage in pure])
    narrow, arithmetic = surgery.split_off_arithmetic(whole)
    # Labels and seeds pass by, so that one file has one entry whatever comes with it.
    keys = [i for i, tensor in enumerate(narrow.inputs) if tensor.dtype == tf.string]
    keys = keys or list(range(len(narrow.inputs)))
    halves = surgery.split_by_inputs(narrow, keys)
    if halves is None or not halves[0].is_heavy or not _can_store(halves[0]):
        return Refused("its result cannot be looked up by a file's name or a record")
    head, rest = caching.owning_its_results(halves[0]), halves[1]

    def decode(flat: list[tf.Tensor]) -> list[tf.Tensor]:
        return head.inline([flat[index] for index in keys])

    allowance = caching.allowance(pipeline, settings)
    needed = _estimate(upstream, Map(Body.trace(decode, whole.input_specs)))
    if not allowance:
        return Refused(f"the budget of {decimal(settings.memory_budget)} leaves nothing for it")
    is_mostly_uncached = needed is not None and needed > 2 * allowance and not settings.skips_errors
    if needed and is_mostly_uncached and _only_crops_are_needed([*pure, *downstream]):
        return Refused(f"it needs {decimal(needed)}, so decoding only the crops gains more")
    cap = min(allowance, needed * _MARGIN_OVER_ESTIMATE) if needed else allowance
    cap //= 2 if needed is None and settings.is_shared else 1
    memo = by_key.Memo(cap)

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
        when_full=None
        if share != "the"
        else lambda: caching.stand_in(upstream, maps.joined(pure, whole), downstream),
        owned=memo.hand_over(),
    )


def _can_store(head: Body) -> bool:
    tensors = [*head.inputs, *head.outputs]
    return all(tensor.dtype not in (tf.variant, tf.resource) for tensor in tensors)


def _estimate(upstream: Pipeline, decode: Map) -> int | None:
    survey = probe_files.survey(upstream)
    count = probe.length(upstream.before(0)) if survey is None else survey.estimated_records
    if count is None or (survey is None and upstream.reader_index is not None):
        return None
    each = static_bytes(decode.body.output_specs) or maps.element_bytes(upstream.then(decode))
    return None if each is None else int(count * (each + by_key.BYTES_PER_ENTRY))


def _only_crops_are_needed(stages: Sequence[Stage]) -> bool:
    run = takewhile(lambda stage: isinstance(stage, Map) and stage.effect <= Effect.RANDOM, stages)
    body = surgery.join([stage.body for stage in run if isinstance(stage, Map)])
    return bool(decode_crop.cropped_decodes(widen_last.rewrite(body) or body))
