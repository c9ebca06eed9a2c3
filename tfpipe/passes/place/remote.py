"""Runs the costly stages on tf.data service workers, and cuts where the fewest bytes come back.

    shuffle, map(decode), batch  ->  shuffle, on workers: map(decode), batch

The list of files or examples stays here, with the shuffles and repeats that act on it. Examples
come back in chunks and are batched here, so the batches have the sizes that they had.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

import tensorflow as tf
from rich.filesize import decimal

from tfpipe._tf import datasets
from tfpipe.passes.body import crop_rows, decode_crop, vectorize, widen_last
from tfpipe.passes.schedule import batch_map
from tfpipe.pipeline import remote, surgery
from tfpipe.pipeline.body import Body, ancestors, is_costly, needs
from tfpipe.pipeline.effects import Effects
from tfpipe.pipeline.stages import (
    Filter,
    Interleave,
    Map,
    Method,
    Pipeline,
    Remote,
    Repeat,
    Shuffle,
    Stage,
    constant,
    is_method,
)
from tfpipe.rewriting import maps, probe, remote_span
from tfpipe.rewriting.rewrite import (
    Applied,
    Outcome,
    Pass,
    Refused,
    Requirement,
    Settings,
    Site,
    rewrite,
)

_LONGEST_LIST, _LIST_BYTES, _GUESSED_BYTES = 100_000, 64_000_000, 1_000
_LONGEST_CHUNK, _CHUNK_BYTES, _CHUNK_S, _GUESSED_CHUNK = 256, 2_000_000, 0.02, 8


@rewrite(
    "service",
    "other machines' cores do the work",
    Requirement(lambda site: site.settings.service is not None),
    looks_for=lambda pipeline: True,
)
def run(site: Site) -> Outcome:
    pipeline, settings = _rewritten(site, widen_last.run, decode_crop.run), site.settings
    assert settings.service is not None
    span = remote_span.find(site.at(pipeline))
    if not isinstance(span, remote_span.Span):
        return span
    listing, sent = pipeline.before(span.start), pipeline.stages[span.start : span.end]
    specs = datasets.flat_specs(listing.sketch().element_spec)
    is_file_list = isinstance(sent[0], Interleave) and [s.dtype for s in specs] == [tf.string]
    if not is_file_list and not all(map(_is_fixed, specs)):
        return Refused("the inputs of its costly map differ in shape, so they cannot be listed")

    made, finish = _cut(pipeline.before(span.end), span.start)
    early, work = _shared_out(made.stages[span.start :])
    work += [Method("ignore_errors")] * site.context.errors_are_skipped
    is_numbered = not site.context.errors_are_skipped and not any(map(_changes_count, work))
    results = datasets.flat_specs(made.sketch().element_spec)
    tuned = _for_workers(listing, work, _chunk(made, results), is_numbered, site)
    length = probe.length(listing)
    most = min(_LONGEST_LIST, _LIST_BYTES // (probe.element_bytes(listing) or _GUESSED_BYTES))
    client = [
        *[remote.shard_here(reader) for reader in sent[:1] if isinstance(reader, Interleave)],
        *early,
        *remote.client(
            tuned,
            specs,
            results,
            address=settings.service.address,
            list_length=max(1, int(min(length or most, most))),
            is_numbered=is_numbered,
        ),
        *([] if site.context.errors_are_skipped else _same_length(pipeline.before(span.end))),
    ]
    size = probe.element_bytes(made)
    summary = "preprocess on workers" + (
        f", which send {decimal(round(size))} each" if size else ""
    )
    return Applied(
        listing.then(Remote(tuple(work), tuple(client)), finish, *pipeline.stages[span.end :]),
        summary + (f" ({span.obstacle})" if span.obstacle else ""),
        warning=settings.service.warning or _idle_workers(sent[0], length, settings),
    )


def _rewritten(site: Site, *passes: Pass) -> Pipeline:
    for each in passes:
        if isinstance(outcome := each(site), Applied):
            site = site.at(outcome.pipeline)
    return site.pipeline


def _is_fixed(spec: tf.TensorSpec) -> bool:
    return spec.dtype not in (tf.variant, tf.resource) and bool(spec.shape.is_fully_defined())


def _changes_count(stage: Stage) -> bool:
    return isinstance(stage, Interleave | Filter)


def _cut(pipeline: Pipeline, start: int) -> tuple[Pipeline, Map]:
    """What the workers make, and the map that finishes it here."""
    last = [s for s in takewhile(_is_map, pipeline.stages[start:][::-1]) if isinstance(s, Map)][
        ::-1
    ]
    spec = pipeline.sketch().element_spec
    choices = [(pipeline, Map(Body.trace(lambda flat: flat, datasets.flat_specs(spec), spec)))]
    if last:
        upstream, whole = pipeline.before(-len(last)), maps.joined(last)
        for head, rest in filter(None, (surgery.split(whole.body, o) for o in _cuts(whole.body))):
            choices.append((upstream.then(replace(whole, body=head)), Map(rest)))
    sizes = [probe.element_bytes(made) for made, _ in choices]
    if None in sizes:
        return choices[:2][-1]
    return choices[sizes.index(min(size or 0 for size in sizes))]


def _is_map(stage: Stage) -> bool:
    return isinstance(stage, Map)


def _cuts(body: Body) -> Iterator[set[tf.Operation]]:
    """The workers' ops: all but what follows a cast to a wider type, or only the costly ones."""
    costly = ancestors(op for op in body.ops if is_costly(op.type))
    late: set[tf.Operation] = set()
    for op in (op for op in body.ops if op not in costly and op not in body.constants):
        widens = op.type == "Cast" and op.outputs[0].dtype.size > op.inputs[0].dtype.size
        if widens or op.type == "OneHot" or late.intersection(needs(op)):
            late.add(op)
    if late:
        yield set(body.ops) - late
    yield costly


def _shared_out(stages: tuple[Stage, ...]) -> tuple[list[Stage], list[Stage]]:
    """The stages that act on the list here, and those that the workers run."""
    early: list[Stage] = []
    work: list[Stage] = []
    for stage in stages:
        if isinstance(stage, Shuffle) and any(map(_changes_count, work)):
            work.append(replace(stage, generator=None))
        elif isinstance(stage, Shuffle | Repeat) or is_method(stage, "with_options"):
            early.append(stage)
        elif not is_method(stage, "prefetch"):
            work.append(stage)
    return early, work


def _chunk(made: Pipeline, results: list[tf.TensorSpec]) -> int:
    """A request costs as much as a small example. A large chunk would leave workers idle."""
    if not all(map(_is_fixed, results)):
        return 1
    sample = probe.sample(made)
    fits = _CHUNK_BYTES / ((probe.element_bytes(made) or _GUESSED_BYTES) + 1)
    quick = _CHUNK_S / (sample.seconds_each + 1e-6) if sample else _GUESSED_CHUNK
    return max(1, int(min(_LONGEST_CHUNK, fits, quick)))


def _for_workers(
    listing: Pipeline, work: list[Stage], chunk: int, is_numbered: bool, site: Site
) -> list[Stage]:
    source = listing.build()
    if is_numbered:
        source, work = source.enumerate(), list(map(remote.numbered, work))
    else:  # sparse and ragged tensors travel as the plain ones that encode them
        flat = datasets.flat_specs(
            Pipeline(source, Effects.VARIES, tuple(work)).sketch().element_spec
        )
        work = [*work, Map(Body.trace(lambda same: same, flat, tuple(flat)))]
    chunked = Pipeline(source, Effects.VARIES, (*work, Method("batch", {"batch_size": chunk})))
    if chunk > 1:  # as a branch, so that nothing is rounded otherwise for the maps that follow
        context = replace(site.context, original=chunked, is_branch=True)
        chunked = _rewritten(
            Site(chunked, site.settings, context),
            vectorize.run,
            crop_rows.on_workers,
            batch_map.run,
        )
    return list(map(_on_any_machine, chunked.stages))


def _on_any_machine(stage: Stage) -> Stage:
    if isinstance(stage, Map):
        return replace(stage, placement=stage.placement.on_all_cores(deterministic="false"))
    if isinstance(stage, Interleave):  # a file that one worker opens ahead, the others lack
        return replace(stage, opened_ahead=0)
    return stage


def _same_length(original: Pipeline) -> list[Stage]:
    length = tf.get_static_value(original.build().cardinality())
    if length is None or length == tf.data.UNKNOWN_CARDINALITY:
        return []
    return [
        Method("apply", {"transformation_func": tf.data.experimental.assert_cardinality(length)})
    ]


def _idle_workers(first: Stage, files: int | None, settings: Settings) -> str | None:
    if not isinstance(first, Interleave) or files is None or settings.service is None:
        return None
    each, workers = max(1, constant(first.cycle_length) or 1), len(settings.service.workers)
    if files > each * (workers - 1):
        return None
    return f"some of the {workers} workers will be idle: each opens {each} of only {files} files"
