"""Measures one variant of one workload once, and prints one line."""

import argparse
import bisect
import importlib.util
import itertools
import resource
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import tfpipe
from benchmarks import slow_opens, workload
from benchmarks.isolate import in_new_process

SETTLE_S = 0.25
PEERS = {"dali": "nvidia.dali", "torchvision": "torchvision", "albumentations": "albumentations"}
NO_PEER = "{} is skipped: it needs `pip install '.[benchmarks]'`."


@dataclass(frozen=True)
class Run:
    build_s: float
    first_epoch: float  # examples per second
    later_epochs: float
    peak_bytes: int
    total_s: float | None  # of a training job, with the build


def is_missing(variant: str) -> bool:
    """Whether it is another library's, which is not installed."""
    names = itertools.accumulate(PEERS.get(variant, "tfpipe").split("."), "{}.{}".format)
    return not all(map(importlib.util.find_spec, names))


def prepare(name: str) -> tuple[list[str], str]:
    """Writes the data. Returns the names of the variants, and of the one to compare with."""
    work = workload.load(name)
    workload.data_folder(name, work.write)
    return list(work.variants), work.baseline


def _settled(ends: list[float]) -> list[float]:
    """Drops epochs that end right after the first, since buffers may have supplied them."""
    return ends[bisect.bisect(ends, ends[0] + SETTLE_S) - 1 :]


def _draw(batches: Iterable[Any], steps: int, seconds: float) -> list[float]:
    """Returns when each epoch ended. Buffers are equally full then, so their contents cancel."""
    stream = itertools.chain.from_iterable(itertools.repeat(batches))
    ends: list[float] = []
    while True:
        for _ in range(steps):
            next(stream)
        ends.append(time.perf_counter())
        if len(ends) > 1 and ends[-1] > ends[0] + SETTLE_S:
            half_epoch = (ends[-1] - ends[-2]) / 2  # stop at the nearest end
            if ends[-1] - _settled(ends)[0] + half_epoch >= seconds:
                return ends


def measure(name: str, variant: str, seconds: float) -> Run:
    work = workload.load(name)
    examples = work.examples if variant.endswith("cached") else work.short_epoch or work.examples
    # Imports are no part of a build.
    if variant.startswith("tfpipe"):
        _ = tfpipe.optimize
    if variant in PEERS:
        importlib.import_module(PEERS[variant])
    if work.set_up:
        work.set_up(variant)
    if "seeded" in variant:
        importlib.import_module("keras").utils.set_random_seed(1)

    start = time.perf_counter()
    batches = work.variants[variant](workload.DATA / name)
    built = time.perf_counter()
    ends = (
        work.train(batches) if work.train else _draw(batches, examples // work.batch_size, seconds)
    )

    later = ends if work.train else _settled(ends)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Run(
        build_s=built - start,
        first_epoch=examples / (ends[0] - built),
        later_epochs=examples * (len(later) - 1) / (later[-1] - later[0]),
        peak_bytes=peak * (1 if sys.platform == "darwin" else 1024),
        total_s=ends[-1] - start if work.train else None,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.measure", description=__doc__)
    parser.add_argument("workload", choices=workload.NAMES)
    parser.add_argument("variants", metavar="variant", nargs="+", help="several share one start-up")
    parser.add_argument("--seconds", type=float, default=2, help="to time after the first epoch")
    arguments = parser.parse_args()
    name = arguments.workload
    if name == "latency":
        slow_opens.install()
    known, _ = in_new_process(prepare, name)
    for variant in arguments.variants:
        if variant not in known:
            parser.error(f"{name} has no variant {variant!r}: choose from {', '.join(known)}")
        if is_missing(variant):
            print(NO_PEER.format(variant))
            continue
        run = in_new_process(measure, name, variant, arguments.seconds)
        print(
            f"{name} {variant}: {run.later_epochs:,.0f} examples/s, "
            f"epoch 1 {run.first_epoch:,.0f}, "
            f"build {run.build_s:.2f} s, peak {run.peak_bytes / 1e9:.2f} GB"
            + (f", whole job {run.total_s:.1f} s" if run.total_s else ""),
            flush=True,
        )


if __name__ == "__main__":
    main()
