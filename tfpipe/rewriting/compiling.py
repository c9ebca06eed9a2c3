"""What the passes that compile kernels have in common."""

import concurrent.futures
import functools
import logging
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfpipe.kernels import fuse, worth
from tfpipe.kernels.batches import Row
from tfpipe.pipeline import places, shapes, surgery
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import Pipeline
from tfpipe.rewriting import caching
from tfpipe.rewriting.rewrite import Applied

_PATIENCE_S = 0.5

Fused = Callable[[Sequence[tf.Tensor], Sequence[Row | None] | None], list[tf.Tensor]]


def fused(body: Body, inputs: Pipeline, may_round: bool, report: fuse.Report) -> Fused:
    """A function that adds `body`, with its kernels, to the graph that is being traced."""
    body = surgery.with_calls_opened(body)
    proven = functools.cache(lambda: shapes.within(body, shapes.proven(inputs)))

    def trace(flat: Sequence[tf.Tensor], rows: Sequence[Row | None] | None) -> list[tf.Tensor]:
        fuser = fuse.Fuser(body, body.ops, may_round, proven, report)
        fuser.values.update(zip((tensor.ref() for tensor in body.inputs), flat, strict=True))
        return fuser.fused(body.outputs, rows)

    return trace


def may_gain(bodies: Sequence[Body]) -> bool:
    return worth.may_gain([op for body in bodies for op in body.ops])


def notes(report: fuse.Report) -> tuple[str, ...]:
    left = report.splitters.items()
    return tuple({f"{places.named(op)} is not compiled, since {why}": None for op, why in left})


def outcome(
    before: Pipeline, after: Pipeline, report: fuse.Report, more: str = "", buffer_bytes: int = 0
) -> Applied:
    count = len({job for _, job in report.kernels})
    summary = "one kernel" if count == 1 else f"{count} kernels"
    return Applied(
        after.then(*caching.checkpointable(before)),
        summary + more,
        buffer_bytes=buffer_bytes,
        warning=next(iter(_awaited(report)), None),
        notes=notes(report),
    )


def _awaited(report: fuse.Report) -> list[str]:
    """Until an exact kernel is ready, TensorFlow's ops give the same. Any other is waited for."""
    concurrent.futures.wait([job for kernel, job in report.kernels if not kernel.is_exact])
    ready, later = concurrent.futures.wait({job for _, job in report.kernels}, _PATIENCE_S)
    for job in later:
        job.add_done_callback(_warn)
    return sorted(filter(None, map(_remark, ready)))


def _remark(job: concurrent.futures.Future[str | None]) -> str | None:
    if error := job.exception():
        return f"a kernel could not be compiled, so TensorFlow's ops run: {error}"
    return job.result()


def _warn(job: concurrent.futures.Future[str | None]) -> None:
    if job.exception():
        logging.getLogger("tfpipe").warning("tfpipe: %s", _remark(job))
