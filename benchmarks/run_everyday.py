"""Prints the gain of `optimize` on each everyday pipeline, and the geometric mean and worst case.

python -m benchmarks.run_everyday [PART OF A NAME...]
"""

import argparse
import importlib
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

import tfpipe
from benchmarks.everyday.registry import PIPELINES
from benchmarks.isolate import in_new_process
from benchmarks.workload import DATA

MODULES = ("arrays", "windows", "small_images", "tables", "text", "audio", "images", "python_fed")
BUDGETS = {"cache off": 0, "cached": None}


@dataclass(frozen=True)
class Gains:
    later: dict[str, float]
    first_epoch: float  # with the default budget
    optimize_s: float
    serial_share: float  # with the cache off


def _names() -> list[str]:
    for module in MODULES:
        importlib.import_module(f"benchmarks.everyday.{module}")
    return list(PIPELINES)


def _epoch(dataset: Any) -> float:
    start = time.perf_counter()
    for _ in dataset:
        pass
    return time.perf_counter() - start


def _serial_share(dataset: Any) -> float:
    """The share of an epoch's CPU time that its busiest thread outside the pools took."""

    def nanoseconds() -> dict[Path, int]:
        threads = (t for t in Path("/proc/self/task").iterdir() if not _is_pooled(t))
        return {thread: int((thread / "schedstat").read_text().split()[0]) for thread in threads}

    before, start = nanoseconds(), time.process_time_ns()
    for _ in (iterator := iter(dataset)):
        pass
    most = max(spent - before.get(thread, 0) for thread, spent in nanoseconds().items())
    del iterator  # its threads end with it
    return most / (time.process_time_ns() - start)


def _is_pooled(thread: Path) -> bool:
    return (thread / "comm").read_text().startswith(("tf_Compute", "tf_numa", "tf_data_private"))


def measure(name: str, epochs: int) -> Gains:
    """Each variant has a pipeline of its own, and they take turns."""
    _names()
    (folder := DATA / "everyday" / name).mkdir(parents=True, exist_ok=True)
    optimize, datasets, seconds = tfpipe.optimize, {"": PIPELINES[name](folder)}, []
    for variant, budget in reversed(BUDGETS.items()):
        dataset, start = PIPELINES[name](folder), time.perf_counter()
        datasets[variant] = optimize(dataset, memory_budget=budget)
        seconds.append(time.perf_counter() - start)
    first, *later = ({key: _epoch(d) for key, d in datasets.items()} for _ in range(1 + epochs))
    typical = {key: statistics.median(each[key] for each in later) for key in datasets}
    return Gains(
        {variant: typical[""] / typical[variant] for variant in BUDGETS},
        first[""] / first["cached"],
        seconds[0],
        _serial_share(datasets["cache off"]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run_everyday", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="NAME")
    parser.add_argument("--epochs", type=int, default=7, help="to time after the first")
    options = parser.parse_args()
    names = [n for n in in_new_process(_names) if any(part in n for part in options.parts or [""])]
    if not names:
        parser.error("no pipeline has such a name")
    table, rows = Table("pipeline", box=box.MARKDOWN), []
    for heading in (*BUDGETS, "epoch 1", "optimize, s", "serial share"):
        table.add_column(heading, justify="right")
    for name in names:
        gains = in_new_process(measure, name, options.epochs)
        rows.append(
            [*gains.later.values(), gains.first_epoch, gains.optimize_s, gains.serial_share]
        )
        table.add_row(name, *(f"{figure:.2f}" for figure in rows[-1]))
    for label, summary in (
        ("geometric mean", statistics.geometric_mean),
        ("median", statistics.median),
        ("least", min),
    ):
        table.add_row(label, *(f"{summary(column):.2f}" for column in zip(*rows, strict=True)))
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
