"""tfpipe.optimize: read, run the passes, build, and say what was done."""

import logging
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tensorflow as tf
from rich.filesize import decimal

from tfpipe import _optimize_loader, _status
from tfpipe._optimize_loader import Loaded
from tfpipe._tf import datasets, graphs, on_device
from tfpipe.cache.budget import Claim
from tfpipe.hardware import allocator
from tfpipe.loaders import keras_loaders
from tfpipe.pipeline import device as devices
from tfpipe.pipeline import dispatcher, pitfalls
from tfpipe.planner import limits, resuming
from tfpipe.planner.order import MEMORY_CACHES
from tfpipe.planner.plan import Plan, Progress, make_plan
from tfpipe.rewriting.rewrite import Settings

# Passes that shorten none of the user's work.
_SLIGHT = {"prefetch", "fixed threads", "same length", "python chunks"}

_log = logging.getLogger("tfpipe")
_log.setLevel(_log.level or logging.INFO)
# A script that has set up no logging should still see the line, and any other only once.
_handler = logging.StreamHandler()
_handler.addFilter(lambda record: not logging.root.handlers)
_log.addHandler(_handler)


@graphs.not_autographed
def optimize(
    dataset: Any,
    *,
    memory_budget: int | str | None = None,
    device: str | None = None,
    approximate: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
    service: str | None = None,
    workers: int | str | None = None,
    batch_size: int | None = None,
) -> Any:
    """Returns a faster dataset that yields the same data. Call it last, after `batch`.

    The examples, their order where it is fixed or seeded, and the draws of random ops are kept.
    Floats are equal to rounding. Source files must not change while the dataset is in use.
    With TFPIPE_DISABLE=1 in the environment, `dataset` itself is returned.

    Args:
        dataset: Any tf.data.Dataset, in eager or graph mode. It is not changed or consumed. For a
            Keras PyDataset or Sequence, or arrays as `x` or `(x, y)`, the result is a PyDataset.
        memory_budget: What its caches and buffers may take, in bytes or as text such as "4GB".
            0 turns caching in memory off. By default, all datasets share a quarter of the free
            memory.
        device: "auto" or a device name, to prefetch batches to the GPU. The copy is made by
            the iterator, so more stages may follow. A tf.distribute strategy ignores it.
        approximate: Allows a large JPEG that is resized to be decoded at reduced scale, which
            changes its pixel values a little.
        cache_dir: A folder in which to store decoded examples, for later epochs and later runs.
        service: A tf.data service dispatcher, as "grpc://host:port", whose workers are to do the
            costly work. The order must be free, as it is after a shuffle with no seed.
        workers: "auto" for one on each core, or a number. It declares that the calls of your
            Python do not depend on each other. They then run in parallel, with seeds of their own.
        batch_size: For arrays alone. By default it is 32, as in Keras.

    Raises:
        TypeError: `dataset` is none of those.
        ValueError: An option is not a size, a count, a device, a folder or an address.
        ConnectionError: No dispatcher answers at `service`.
    """
    unused = {
        "device": device,
        "approximate": approximate,
        "cache_dir": cache_dir,
        "service": service,
    }
    if loaded := as_loader(dataset, "optimize", memory_budget, workers, batch_size, unused):
        for warning in filter(None, [loaded.warning]):
            _log.warning("tfpipe: %s", warning)
        if not is_disabled():
            _log.info("tfpipe: %s", loaded.line)
        return loaded.loader
    if is_disabled():
        return dataset
    target, settings = devices.resolve(device), checked(approximate, cache_dir, service, workers)
    claim = Claim(memory_budget)
    try:
        result = rewrite(dataset, within(claim, settings), target)
    except BaseException:  # such as Ctrl-C
        claim.release()
        raise
    plan = result.plan
    on_host = on_device.host_form(result.dataset)
    owner = on_host if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    claim.keep(plan.cache_bytes, owner)
    plan.start()
    if plan.outcomes and plan.batch_bytes >= allocator.LARGE_BATCH_BYTES:
        allocator.reuse_freed_memory()
    _report(result)
    return result.dataset


def as_loader(
    data: object,
    caller: str,
    memory_budget: int | str | None,
    workers: int | str | None,
    batch_size: int | None,
    unused: Mapping[str, object],
) -> Loaded | None:
    """None for a tf.data.Dataset. `unused` are the options that apply only to one."""
    is_dataset, is_loader = isinstance(data, tf.data.Dataset), keras_loaders.base_of(data)
    if batch_size is not None and (is_dataset or is_loader):
        raise ValueError(
            f"batch_size is for arrays; this {type(data).__name__} makes its own batches"
        )
    if is_dataset:
        return None
    count = _optimize_loader.worker_count(workers)
    if not is_loader:
        loaded = _optimize_loader.of_arrays(data, batch_size, caller)
    elif is_disabled():
        loaded = Loaded(data, "")
    else:
        claim = Claim(memory_budget)
        claim.release()  # until its size is known
        loaded = _optimize_loader.of_keras(data, count, Settings(claim.size).buffer_bytes)
        claim.keep(loaded.held_bytes, loaded.loader)
    ignored = [f"{name}= applies only to a tf.data.Dataset" for name in unused if unused[name]]
    return replace(loaded, warning="; ".join(filter(None, [loaded.warning, *ignored])) or None)


def checked(
    approximate: bool,
    cache_dir: str | os.PathLike[str] | None,
    service: str | None,
    workers: int | str | None,
) -> Settings:
    """The user's options, as yet with no memory."""
    return Settings(
        0,
        approximate,
        cache_dir=None if cache_dir is None else _folder(cache_dir),
        service=None if service is None else dispatcher.contact(service),
        workers=_optimize_loader.worker_count(workers),
    )


def within(claim: Claim, settings: Settings) -> Settings:
    return replace(settings, memory_budget=claim.size, is_shared=claim.is_shared)


def _folder(cache_dir: str | os.PathLike[str]) -> Path:
    text = os.fspath(cache_dir) if isinstance(cache_dir, str | os.PathLike) else ""
    if not text or "://" in text or "\0" in text:
        raise ValueError(f"cache_dir={cache_dir!r} is not the path of a local or mounted folder")
    folder = Path(text).expanduser().absolute()
    if file := next(filter(os.path.isfile, (folder, *folder.parents)), None):
        raise ValueError(f"cache_dir={cache_dir!r} cannot be a folder, since {file} is a file")
    return folder


@dataclass
class Result:
    dataset: tf.data.Dataset
    plan: Plan
    on_device: list[str]  # the last stage, if there is one
    refused: list[tuple[str, str]]
    warnings: list[str]


def rewrite(dataset: tf.data.Dataset, settings: Settings, target: str | None) -> Result:
    given, target = dataset, target or on_device.device_of(dataset)
    dataset = on_device.host_form(given)
    with tf.device("/device:CPU:0"), progress() as show:
        plan = make_plan(dataset, settings, show)
    plans = plan.all_plans()
    result = Result(given, plan, [], [item for each in plans for item in each.refused.items()], [])
    with plan.surviving("build"):
        with tf.device("/device:CPU:0"):
            result.warnings = pitfalls.find(dataset)
            result.warnings += (text for p in plans for text in pitfalls.racing_draws(p.pipeline))
            result.warnings += filter(None, [allocator.advice(plan.batch_bytes)])
            built = plan.pipeline.build() if plan.outcomes else dataset
            if tf.executing_eagerly() and not datasets.is_copied_to_device(dataset):
                built = resuming.resumable(built, dataset, plan, settings)
            optimized = datasets.stand_in(built, dataset, plan.owned)
        if target and tf.distribute.has_strategy():
            result.warnings.append(on_device.LEFT_TO_STRATEGY)
        elif target and on_device.can_prefetch(optimized):
            optimized = on_device.prefetching(optimized, target)
            result.on_device.append(f"prefetch to {target}")
        elif target and not datasets.is_copied_to_device(dataset):
            reason = "sparse, ragged and None elements stay on the host"
            result.refused.append((f"prefetch to {target}", reason))
        result.dataset = optimized
    if "build" in plan.failed:
        result.on_device, plan.steps, plan.branches = [], [], []
    result.warnings += [outcome.warning for outcome in plan.outcomes if outcome.warning]
    failed = (item for each in plans for item in each.failed.items())
    result.warnings += [f"went on without the pass {name!r}, through {bug}" for name, bug in failed]
    return result


def progress() -> AbstractContextManager[Progress]:
    return _status.line("tfpipe: probing for {}...", off_terminal=lambda text: None)


def is_disabled() -> bool:
    return os.environ.get("TFPIPE_DISABLE", "").lower() not in ("", "0", "false")


def require_dataset(dataset: object, caller: str) -> None:
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"tfpipe.{caller} takes a tf.data.Dataset, not {type(dataset).__name__}")


def _report(result: Result) -> None:
    for warning in result.warnings:
        _log.warning("tfpipe: %s", warning)
    plan = result.plan
    done = dict.fromkeys([*(outcome.summary for outcome in plan.outcomes), *result.on_device])
    memory = f"may take {decimal(plan.cache_bytes + plan.buffer_bytes)} of memory"
    caches = {each.name for each in MEMORY_CACHES}  # with one, why there is no other is no news
    hidden = caches if caches.intersection(plan.names) else set()
    refusers: dict[str, dict[str, None]] = {}
    for name, reason in (item for item in result.refused if item[0] not in hidden):
        refusers.setdefault(reason, {})[name] = None
    reasons = (f"no {' or '.join(names)}: {reason}" for reason, names in refusers.items())
    parts = [", ".join(done), memory, *reasons]
    if _SLIGHT.issuperset(plan.names) and not plan.failed:
        parts.append(f"little to gain, since {limits.of(plan.original)}")
    _log.info("tfpipe: %s", "; ".join(filter(None, parts)))
