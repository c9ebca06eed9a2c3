"""Prints the speed of three Python loaders with `workers=`, beside Keras, PyTorch and Grain.

python -m benchmarks.run_loaders [NAME...]
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks import python_work
from tfpipe.hardware import limits

LOADERS = {name.lower(): name for name in ("Pillow", "Albumentations", "Tokenizer")}
BATCH, IMAGES, CORES = 32, 1024, limits.cores()

Epoch = Callable[[], Iterable[Any]]  # the call is not timed


def _through_keras(examples: Any, change: Callable[[Any], Any], **options: Any) -> Epoch:
    """As `fit` draws the batches, up to where it hands them to a backend."""
    import keras
    from keras.src.trainers.data_adapters import get_data_adapter

    class Batches(keras.utils.PyDataset):
        def __len__(self) -> int:
            return len(examples) // BATCH

        def __getitem__(self, index: int) -> Any:
            return (np.stack([examples[n] for n in range(index * BATCH, (index + 1) * BATCH)]),)

    adapter = get_data_adapter(change(Batches(**options)), shuffle=True)

    def epoch() -> Iterable[Any]:
        adapter.on_epoch_begin()
        yield from adapter.get_numpy_iterator()
        adapter.on_epoch_end()

    return epoch


def _through_a_map(examples: Any) -> Epoch:
    import tensorflow as tf

    import tfpipe

    first, places = examples[0], tf.data.Dataset.range(len(examples)).shuffle(len(examples))
    loaded = places.map(lambda n: tf.numpy_function(examples.__getitem__, [n], first.dtype))
    optimized = tfpipe.optimize(loaded.batch(BATCH), workers=CORES)
    return lambda: optimized


def _through_torch(examples: Any) -> Epoch:
    from torch.utils.data import DataLoader

    loader = DataLoader(examples, BATCH, True, num_workers=CORES, persistent_workers=True)
    return lambda: loader


def _through_grain(examples: Any) -> Epoch:
    """One iterator for all epochs, since each starts its own processes."""
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    endless = grain.MapDataset.source(examples).shuffle(0).repeat().batch(BATCH)
    in_turn = endless.to_iter_dataset(grain.ReadOptions(num_threads=0))
    batches = iter(in_turn.mp_prefetch(grain.MultiprocessingOptions(num_workers=CORES)))

    def epoch() -> Iterable[Any]:
        list(islice(batches, 5 * CORES))  # what it has read ahead while the others ran
        return islice(batches, len(examples) // BATCH)

    return epoch


def _load_and_drop(examples: Any, first: int) -> None:
    for start in range(first * BATCH, len(examples), CORES * BATCH):
        np.stack([examples[n] for n in range(start, start + BATCH)])


def _with_no_results(examples: Any) -> Epoch:
    """What the cores allow: they share caches, and perhaps more."""

    def epoch() -> Iterable[Any]:
        fork = multiprocessing.get_context("fork").Process
        workers = [fork(target=_load_and_drop, args=(examples, n)) for n in range(CORES)]
        for worker in workers:
            worker.start()
        yield from (worker.join() for worker in workers)

    return epoch


def measure(examples: Any, epochs: int) -> tuple[dict[str, float], float]:
    """Each variant's examples per second, and the seconds that `optimize` took."""
    import tfpipe

    optimize, took = tfpipe.optimize, []

    def optimized(loader: Any) -> Any:
        start = time.perf_counter()
        result = optimize(loader, workers=CORES)
        took.append(time.perf_counter() - start)
        return result

    variants = {
        "serial": _through_keras(examples, lambda loader: loader),
        "tfpipe, PyDataset": _through_keras(examples, optimized),
        "tfpipe, numpy_function": _through_a_map(examples),
        "Keras, threads": _through_keras(examples, lambda loader: loader, workers=CORES),
        "Keras, processes": _through_keras(
            examples, lambda loader: loader, workers=CORES, use_multiprocessing=True
        ),
        "PyTorch": _through_torch(examples),
        "Grain": _through_grain(examples),
        "no results sent": _with_no_results(examples),
    }
    rates: dict[str, list[float]] = {name: [] for name in variants}
    for _ in range(1 + epochs):
        for name, epoch in variants.items():
            batches, start = epoch(), time.perf_counter()
            for _ in batches:
                pass
            rates[name].append(len(examples) / (time.perf_counter() - start))
            time.sleep(0.3)  # for what it still reads ahead
    return {name: statistics.median(each[1:]) for name, each in rates.items()}, took[0]


def main() -> None:
    from benchmarks import pictures
    from benchmarks.everyday.registry import once
    from benchmarks.workload import DATA

    parser = argparse.ArgumentParser(prog="python -m benchmarks.run_loaders", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(LOADERS))
    parser.add_argument("--epochs", type=int, default=7, help="to time after the first")
    options = parser.parse_args()
    if unknown := set(options.names) - set(LOADERS):
        parser.error(f"there is no loader {unknown.pop()}")

    def write(folder: Any) -> None:
        folder.mkdir()
        pictures.write_files(folder, IMAGES, 500, 375)

    DATA.mkdir(parents=True, exist_ok=True)
    paths, _ = pictures.labelled_files(once(DATA / "python-loaders", write))
    names = options.names or list(LOADERS)
    found = [measure(getattr(python_work, LOADERS[n])(paths), options.epochs) for n in names]
    table = Table("", *names, box=box.MARKDOWN)
    table.add_row("serial, examples/s", *(f"{rates['serial']:,.0f}" for rates, _ in found))
    for variant in list(found[0][0])[1:]:
        table.add_row(variant, *(f"{rates[variant] / rates['serial']:.2f}x" for rates, _ in found))
    table.add_row("optimize, s", *(f"{seconds:.1f}" for _, seconds in found))
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
