"""The disk cache's second run, memory on a large dataset, and tf.data service with more workers.

python -m benchmarks.scaling [disk] [memory] [service]
"""

import argparse
import itertools
import os
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf
from tensorflow.python.data.experimental.ops.testing import sleep

import tfpipe
from benchmarks import pictures
from benchmarks.isolate import in_new_process
from benchmarks.workload import DATA, data_folder
from benchmarks.workloads import photos
from tests import cluster

RUNS = 3
BUDGET = 200_000_000
MANY_PHOTOS, SMALL_PHOTOS = 512, 2560  # the small ones take ten times the budget, once resized
WAIT_MS, WAITING_EXAMPLES = 10, 1000

Rates = tuple[float, float, int]  # of epochs 1 and 2, and the peak memory


def _write_many(folder: Path) -> None:
    """Copies, since making 512 large photographs would take minutes."""
    (folder / "0").mkdir()
    originals = itertools.cycle(data_folder("photos", photos.write).glob("*/*"))
    for number in range(MANY_PHOTOS):
        shutil.copy(next(originals), folder / f"0/{number}.jpg")


def _write_small(folder: Path) -> None:
    (folder / "0").mkdir()
    originals = itertools.cycle(pictures.jpegs(32, 1000, 750))
    for number in range(SMALL_PHOTOS):
        (folder / f"0/{number}.jpg").write_bytes(next(originals))


_WRITERS = {"photos": photos.write, "many-photos": _write_many, "small-photos": _write_small}


def _prepare(name: str) -> int:
    return len(list(data_folder(name, _WRITERS[name]).glob("*/*")))


def _two_epochs(name: str, count: int, options: dict[str, object] | None) -> Rates:
    dataset = photos.by_guide(DATA / name)
    if options is not None:
        dataset = tfpipe.optimize(dataset, **options)
    times = [time.perf_counter()]
    batches = iter(dataset)
    for _ in range(2):
        for _ in range(count // photos.BATCH_SIZE):
            next(batches)
        times.append(time.perf_counter())
    first, second = (count / (end - start) for start, end in itertools.pairwise(times))
    return first, second, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _median(run: Callable[[], Rates]) -> Rates:
    first, second, peak = map(statistics.median, zip(*(run() for _ in range(RUNS)), strict=True))
    return first, second, int(peak)


def disk() -> None:
    for name in ("photos", "many-photos"):
        count = in_new_process(_prepare, name)
        with tempfile.TemporaryDirectory(dir=DATA) as folder:
            _disk(name, count, Path(folder))


def _disk(name: str, count: int, folder: Path) -> None:
    def run(is_cold: bool = False) -> Rates:
        for shard in folder.glob("*/*.tfrecord") if is_cold else ():
            with shard.open("rb") as file:
                os.fsync(file)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return in_new_process(_two_epochs, name, count, {"memory_budget": 0, "cache_dir": folder})

    guide = _median(lambda: in_new_process(_two_epochs, name, min(count, 64), None))[1]
    print(f"{count} photographs; the guide's pipeline, from its second epoch: {guide:.0f}/s")
    rows = {"first run": run(), "second run": _median(run)}
    rows["second run, not in the page cache"] = _median(lambda: run(is_cold=True))
    for row, (first, second, _) in rows.items():
        print(f"  {row:34} epoch 1 {first:6,.0f}/s, {first / guide:5.1f}x", end="")
        print(f"   epoch 2 {second:6,.0f}/s, {second / guide:5.1f}x", flush=True)


def memory() -> None:
    count = in_new_process(_prepare, name := "small-photos")
    original = _median(lambda: in_new_process(_two_epochs, name, count // 4, None))
    print(f"A budget of {BUDGET / 1e6:.0f} MB; the original's peak is {original[2] / 1e6:.0f} MB")
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        for row, cache_dir in (("no cache_dir", None), ("first run", folder), ("second", folder)):
            options = {"memory_budget": BUDGET, "cache_dir": cache_dir}
            _, rate, peak = in_new_process(_two_epochs, name, count, options)
            print(f"  {row:13} {(peak - original[2]) / 1e6:+.0f} MB, {rate / original[1]:.1f}x")


def _served_rate(service: str) -> float:
    numbers = tf.data.Dataset.range(WAITING_EXAMPLES).shuffle(WAITING_EXAMPLES)
    dataset = tfpipe.optimize(numbers.apply(sleep(WAIT_MS * 1000)).batch(20), service=service)
    rates = []
    for _ in range(RUNS):
        start = time.perf_counter()
        rates.append(sum(map(len, dataset)) / (time.perf_counter() - start))
    return statistics.median(rates)


def service() -> None:
    print(f"A stage that waits {WAIT_MS} ms, in whole epochs of {WAITING_EXAMPLES} examples")
    with cluster.running(workers=0) as running:
        rates = []
        for before, workers in itertools.pairwise((0, 1, 2, 4)):
            for _ in range(workers - before):
                running.add_worker()
            running.wait_for(workers)
            rates.append(in_new_process(_served_rate, running.service))
            print(
                f"  {workers} workers: {rates[-1]:.0f}/s, {rates[-1] / rates[0]:.2f}x", flush=True
            )


def main() -> None:
    parts = {"disk": disk, "memory": memory, "service": service}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"no part {min(unknown)!r}: choose from {', '.join(parts)}")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
