"""Prints examples per second for the steering example's input, built in several ways."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from benchmarks.measure import Run, measure, prepare


def _log_to(path: str) -> None:
    os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), 2)


def _in_new_process(log: str, function: Callable[..., Any], *arguments: Any) -> Any:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=_log_to, initargs=(log,)) as process:
        return process.submit(function, *arguments).result()


def _table(runs: dict[str, list[Run]]) -> Table:
    def median(variant: str, field: str) -> float:
        return statistics.median(getattr(run, field) for run in runs[variant])

    table = Table("examples/s", box=box.MARKDOWN)
    for heading in ("from epoch 2", "range", "vs queues", "epoch 1", "build", "peak memory"):
        table.add_column(heading, justify="right")
    for variant, results in runs.items():
        rate, rates = median(variant, "later_epochs"), [run.later_epochs for run in results]
        table.add_row(
            variant,
            f"{rate:,.0f}",
            f"{min(rates):,.0f}-{max(rates):,.0f}",
            f"{rate / median('queues', 'later_epochs'):.2f}x",
            f"{median(variant, 'first_epoch'):,.0f}",
            f"{median(variant, 'build_s'):.1f} s",
            f"{median(variant, 'peak_bytes') / 1e9:.2f} GB",
        )
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each variant; at least 3")
    parser.add_argument("--seconds", type=float, default=5, help="to time after the first epoch")
    arguments = parser.parse_args()
    if arguments.runs < 3:
        parser.error("--runs must be at least 3")

    with tempfile.TemporaryDirectory() as folder:
        log = os.path.join(folder, "tensorflow.log")
        paths, variants = _in_new_process(log, prepare, folder)
        runs: dict[str, list[Run]] = {variant: [] for variant in variants}
        # In turns, so that a slow spell of the machine falls on every variant.
        turns = variants * arguments.runs
        for variant in track(turns, "Measuring", auto_refresh=False, console=Console(stderr=True)):
            runs[variant].append(_in_new_process(log, measure, variant, paths, arguments.seconds))
    Console(width=120).print(_table(runs))
    print(f"Medians of {arguments.runs} runs, each in a process of its own.")


if __name__ == "__main__":
    main()
