"""tfpipe.optimize: read, run the passes, build, and say what was done."""

import logging
import os

import tensorflow as tf
from rich.filesize import decimal

from tfpipe._tf import datasets, graphs
from tfpipe.cache import budget
from tfpipe.hardware import allocator
from tfpipe.passes.outcome import Settings
from tfpipe.passes.plan import Plan, make_plan
from tfpipe.pipeline import device as devices
from tfpipe.pipeline.read import read

_LARGE_BUFFERS = 16_000_000

_log = logging.getLogger("tfpipe")
_log.setLevel(_log.level or logging.INFO)
# A script that has set up no logging should still see the line, and any other only once.
_handler = logging.StreamHandler()
_handler.addFilter(lambda record: not logging.root.handlers)
_log.addHandler(_handler)


@graphs.not_autographed
def optimize(
    dataset: tf.data.Dataset,
    *,
    memory_budget: int | str | None = None,
    device: str | None = None,
) -> tf.data.Dataset:
    """Returns a faster dataset that yields the same data. Call it last, after `batch`.

    The examples, their order where it is fixed or seeded, and the draws of random ops are kept.
    Floats are equal to rounding. Source files must not change while the dataset is in use.
    With TFPIPE_DISABLE=1 in the environment, `dataset` itself is returned.

    Args:
        dataset: Any dataset, in eager or graph mode. It is not changed or consumed.
        memory_budget: Bytes, or text such as "4GB", that a cache's estimated size must fit in.
            0 turns caching off. By default, all caches share a quarter of the free memory.
        device: "auto" or a device name, to prefetch batches to the GPU. Nothing may follow
            that stage, and the dataset loses its length.

    Raises:
        TypeError: `dataset` is not a dataset.
        ValueError: `memory_budget` is not a size, or `device` is not a device.
    """
    require_dataset(dataset, "optimize")
    if is_disabled():
        return dataset
    settings = Settings(budget.allowance(memory_budget))
    target = devices.resolve(device)
    if datasets.is_copied_to_device(dataset):
        _log.info("tfpipe: left as it is, because it is already copied to a device")
        return dataset

    with tf.device("/device:CPU:0"):
        plan = make_plan(read(dataset), settings)
        optimized = plan.pipeline.build() if plan.applied else dataset
    done = [step.summary for step in plan.applied.values()]
    refused = dict(plan.refused)
    if target and devices.can_prefetch(optimized):
        optimized = devices.prefetch(optimized, target)
        done.append(f"prefetch to {target}")
    elif target:
        refused[f"prefetch to {target}"] = "sparse, ragged and None elements stay on the host"

    optimized = datasets.stand_in(optimized, original=dataset)
    if plan.cache_bytes:
        owner = optimized if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        budget.promise(plan.cache_bytes, owner)
        if plan.buffer_bytes >= _LARGE_BUFFERS:
            allocator.reuse_freed_memory()
    _report(plan, done, refused)
    return optimized


def is_disabled() -> bool:
    return os.environ.get("TFPIPE_DISABLE", "").lower() not in ("", "0", "false")


def require_dataset(dataset: object, caller: str) -> None:
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"tfpipe.{caller} takes a tf.data.Dataset, not {type(dataset).__name__}")


def _report(plan: Plan, done: list[str], refused: dict[str, str]) -> None:
    for name, error in plan.failed.items():
        _log.warning("tfpipe: went on without the pass %r, which failed: %r", name, error)
    memory = f"may take {decimal(plan.cache_bytes + plan.buffer_bytes)} of memory"
    reasons = [f"no {name}: {reason}" for name, reason in refused.items()]
    _log.info("tfpipe: %s", "; ".join([", ".join(done) or "nothing to change", memory, *reasons]))
