"""Prints how long `optimize` itself takes on drive, with its data and with ten times as much."""

import functools
import statistics
import time
from pathlib import Path

import tfpipe
from benchmarks.isolate import in_new_process
from benchmarks.workload import data_folder

RUNS = 3


def _write(multiple: int) -> Path:
    from benchmarks.workloads import drive

    write = functools.partial(drive.write, examples=drive.EXAMPLES * multiple)
    return data_folder("drive" if multiple == 1 else f"drive-{multiple}x", write)


def _seconds(folder: Path) -> float:
    from benchmarks.workloads import drive

    optimize, dataset = tfpipe.optimize, drive.by_guide(folder)
    start = time.perf_counter()
    optimize(dataset)
    return time.perf_counter() - start


def main() -> None:
    folders = {multiple: in_new_process(_write, multiple) for multiple in (1, 10)}
    for multiple, folder in folders.items():
        seconds = statistics.median(in_new_process(_seconds, folder) for _ in range(RUNS))
        print(f"optimize on drive, {multiple}x the data: {seconds:.2f} s (median of {RUNS})")


if __name__ == "__main__":
    main()
