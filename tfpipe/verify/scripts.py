"""Verifies a conversion: runs both versions of the script, and judges every pipeline."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tfpipe.verify import compare, pairing, runs, structure
from tfpipe.verify.compare import Judgement
from tfpipe.verify.outcome import PipelineResult, Result, Verdict, worst
from tfpipe.verify.runs import Run
from tfpipe.verify.stream import Request, Stream

_SHORTEST_PATIENCE_S = 20


def verify(
    script: Path,
    args: Sequence[str],
    batches: int,
    original: Mapping[Path, bytes],
    converted: Mapping[Path, bytes],
    progress: Callable[[str, str], None] = lambda stage, detail: None,
) -> Result:
    """`original` and `converted` give the source to run in place of each file."""
    if not script.is_file():
        cause = "it is a folder" if script.is_dir() else "no such file"
        return Result(Verdict.FAILED, reasons=(f"cannot run {script}: {cause}",))
    lines = pairing.line_map(original, converted)
    with tempfile.TemporaryDirectory(prefix="tfpipe-verify-") as scratch:

        def run(stage: str, sources: Mapping[Path, bytes], request: Request) -> Run:
            progress(stage, "")
            return runs.run(
                script, args, sources, request, Path(scratch), lambda text: progress(stage, text)
            )

        old = run("running the original", original, Request(batches))
        if old.error and not (old.took_a_step and old.streams):
            reason = f"cannot run {script}: {old.error.cause}"
            return Result(Verdict.FAILED, (), (reason,), tuple(old.notes), error=old.error.detail)
        if old.stuck:
            return Result(Verdict.INCONCLUSIVE, reasons=(old.stuck,))
        if not old.streams:
            return _without_pipelines(old)
        request = Request(
            batches,
            batched=tuple(stream.specs for stream in old.streams if stream.is_batched),
            some_unbatched=not all(stream.is_batched for stream in old.streams),
        )
        new = run("running the converted script", converted, request)
        if new.error and not (old.error and new.took_a_step):
            reason = f"the original runs, but the converted script fails: {new.error.cause}"
            return Result(
                Verdict.DIFFERENT, (), (reason,), tuple(new.notes), error=new.error.detail
            )

        if new.stuck:
            return Result(Verdict.INCONCLUSIVE, reasons=(new.stuck,))

        matches = pairing.match(old.streams, new.streams, lines)
        pairs = {i: pairing.pair(old.streams[i], new.streams[j]) for i, j in matches.items()}
        judgements = dict(zip(pairs, compare.judge(list(pairs.values())), strict=True))
        if doubtful := [each for each in judgements.values() if each.needs_pinning]:
            # A filter or a loop that waits for a lucky draw would now wait for ever.
            patience = max(_SHORTEST_PATIENCE_S, old.seconds, new.seconds)
            only = frozenset(s.stack for each in doubtful for s in (each.pair.old, each.pair.new))
            pinned = Request(batches, pinned=True, only=only, patience_s=patience)
            old_pinned = run("running the original with chance pinned", original, pinned)
            pinned = replace(request, pinned=True, only=only, patience_s=patience)
            new_pinned = run("running the converted script with chance pinned", converted, pinned)
            for judgement in doubtful:
                _add_pinned(judgement, old_pinned, new_pinned)
    compare.add_links(list(judgements.values()))
    return _result(old, new, matches, judgements)


def _add_pinned(judgement: Judgement, old: Run, new: Run) -> None:
    def again(stream: Stream, run: Run) -> Stream | None:
        return next(
            (s for s in run.streams if (s.stack, s.number) == (stream.stack, stream.number)), None
        )

    ours, theirs = again(judgement.pair.old, old), again(judgement.pair.new, new)
    if ours and theirs:
        compare.add_pinned(judgement, pairing.pair(ours, theirs))
    else:
        error = old.error or new.error
        compare.add_pinned(judgement, None, error.cause if error else "it was not built")


def _without_pipelines(run: Run) -> Result:
    where = f"before its first step, at {run.stopped_at}" if run.stopped_at else "before it ended"
    reason = f"the script built no pipeline {where}; give it the arguments that train, after --"
    return Result(Verdict.INCONCLUSIVE, (), (reason,), tuple(run.notes), run.stopped_at)


def _result(
    old: Run, new: Run, matches: dict[int, int], judgements: dict[int, Judgement]
) -> Result:
    # One script may have been cut off sooner than the other.
    lonely = Verdict.INCONCLUSIVE if old.not_reached or new.not_reached else Verdict.DIFFERENT
    pipelines, notes = [], [*old.notes, *new.notes]
    for i, stream in enumerate(old.streams):
        if i in judgements:
            pipelines.append(_judged(judgements[i]))
        elif stream.is_used:
            pipelines.append(_alone(stream, lonely, "the converted script has no such pipeline"))
        else:
            notes.append(f"the read at {stream.place} is never used, and is gone")
    for j, stream in enumerate(new.streams):
        if j not in matches.values():
            pipelines.append(_alone(stream, lonely, "only the converted script has this pipeline"))
    not_reached = old.not_reached or new.not_reached
    reasons = [
        f"{place} may build another pipeline, and was not reached; "
        "verify again with arguments that reach it sooner, such as fewer steps"
        for place in not_reached
    ]
    if not_reached and old.error:
        notes.append(f"with stand-in results for its steps, the script stopped: {old.error.cause}")
    verdicts = [each.verdict for each in pipelines] + [Verdict.INCONCLUSIVE] * len(reasons)
    return Result(
        worst(verdicts or [Verdict.INCONCLUSIVE]),
        tuple(pipelines),
        tuple(reasons),
        tuple(dict.fromkeys(notes)),
        old.stopped_at,
        not_reached,
    )


def _alone(stream: Stream, verdict: Verdict, reason: str) -> PipelineResult:
    return PipelineResult(stream.place, stream.called_from, verdict, (reason,))


def _judged(judgement: Judgement) -> PipelineResult:
    old, new, verdict = judgement.pair.old, judgement.pair.new, judgement.verdict
    compared = judgement.pair.columns.values() if judgement.check else ()
    return replace(
        _alone(old, verdict, ""),
        reasons=tuple(dict.fromkeys(f.reason for f in judgement.findings if f.verdict is verdict)),
        check=judgement.check,
        form=new.form,
        tensors=tuple(str(ours.spec) for ours, _ in compared) or tuple(map(str, old.specs)),
        towers=old.towers,
        batches=len(old.sizes),
        examples=old.examples,
        ending=structure.ending_of(old) if judgement.check else None,
        original_examples_per_s=old.examples_per_s,
        converted_examples_per_s=new.examples_per_s,
    )
