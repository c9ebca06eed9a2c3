"""Prints a table for each workload, with its input built in several ways."""

import argparse
import statistics

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from benchmarks import slow_opens
from benchmarks.isolate import in_new_process
from benchmarks.measure import NO_PEER, Run, is_missing, measure, prepare
from benchmarks.workload import NAMES


def _table(name: str, runs: dict[str, list[Run]], baseline: str) -> Table:
    def median(variant: str, field: str) -> float:
        return statistics.median(getattr(run, field) for run in runs[variant])

    trains = runs[baseline][0].total_s is not None
    field, digits = ("total_s", 1) if trains else ("later_epochs", 0)
    headline = "whole job, s" if trains else "examples/s from epoch 2"
    table = Table(name, box=box.MARKDOWN)
    for heading in (headline, "range", f"vs {baseline}", "epoch 1", "build", "peak memory"):
        table.add_column(heading, justify="right")
    for variant, results in runs.items():
        figures = [getattr(run, field) for run in results]
        ratio = median(variant, field) / median(baseline, field)
        table.add_row(
            variant,
            f"{median(variant, field):,.{digits}f}",
            f"{min(figures):,.{digits}f}-{max(figures):,.{digits}f}",
            f"{1 / ratio if trains else ratio:.2f}x",
            f"{median(variant, 'first_epoch'):,.0f}/s",
            f"{median(variant, 'build_s'):.1f} s",
            f"{median(variant, 'peak_bytes') / 1e9:.2f} GB",
        )
    return table


def _compare(name: str, known: list[str], baseline: str, options: argparse.Namespace) -> Table:
    variants = [each for each in known if each in (baseline, *(options.variants or known))]
    for variant in list(filter(is_missing, variants)):
        print(NO_PEER.format(variant))
        variants.remove(variant)
    runs: dict[str, list[Run]] = {variant: [] for variant in variants}
    # In turns, so that a slow spell of the machine falls on every variant.
    turns, console = variants * options.runs, Console(stderr=True)
    for variant in track(turns, name, auto_refresh=False, console=console, transient=True):
        runs[variant].append(in_new_process(measure, name, variant, options.seconds))
    return _table(name, runs, baseline)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(NAMES))
    parser.add_argument(
        "--variants", type=lambda text: text.split(","), metavar="A,B", help="beside the baseline"
    )
    parser.add_argument("--runs", type=int, default=3, help="of each variant; at least 3")
    parser.add_argument("--seconds", type=float, default=2, help="to time after the first epoch")
    options = parser.parse_args()
    if options.runs < 3:
        parser.error("--runs must be at least 3")
    if unknown := set(options.workloads) - set(NAMES):
        parser.error(f"no workload {min(unknown)!r}: choose from {', '.join(NAMES)}")

    names = options.workloads or NAMES
    if "latency" in names:
        slow_opens.install()
        print("The latency workload's 20 ms for each open are simulated.")
    prepared = {name: in_new_process(prepare, name) for name in names}
    known = {variant for variants, _ in prepared.values() for variant in variants}
    if unknown := set(options.variants or ()) - known:
        parser.error(f"no variant {min(unknown)!r}: choose from {', '.join(sorted(known))}")
    for name, (variants, baseline) in prepared.items():
        Console(width=140).print(_compare(name, variants, baseline, options))
    print(f"Medians of {options.runs} runs, each in a process of its own.")


if __name__ == "__main__":
    main()
