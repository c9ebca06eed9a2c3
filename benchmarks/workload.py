"""What a workload is, and the list of them. Each is the `WORKLOAD` of a file in workloads/."""

import importlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tfpipe

NAMES = (
    *("recipe", "randaugment", "layers", "segmentation"),
    *("drive", "imagenet", "photos", "csv", "cifar", "steering"),
    *("keras", "large-crops", "loose", "latency", "text", "audio", "masks", "fit"),
)
DATA = Path(__file__).resolve().parents[1] / "build/benchmarks"

Variant = Callable[[Path], Iterable[Any]]  # from the data's folder to its batches


@dataclass(frozen=True)
class Workload:
    examples: int  # in an epoch
    batch_size: int
    write: Callable[[Path], object]  # makes the data in an empty folder
    variants: dict[str, Variant]
    baseline: str = "guide"
    # Given the variant's name, and not timed.
    set_up: Callable[[str], object] | None = None
    # Stands in for a long epoch, in the variants that have no cache to fill.
    short_epoch: int | None = None
    # Replaces the loop that only draws batches. Returns the time at which each epoch ended.
    train: Callable[[Any], list[float]] | None = None


def load(name: str) -> Workload:
    return importlib.import_module(f"benchmarks.workloads.{name.replace('-', '_')}").WORKLOAD


def data_folder(name: str, write: Callable[[Path], object]) -> Path:
    """Writes the data on first use, under another name until it is whole."""
    folder, partial = DATA / name, DATA / f"{name}.part"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder


def files(folder: Path, pattern: str = "*") -> list[str]:
    return sorted(map(str, folder.glob(pattern)))


def optimized(guide: Variant, **options: Any) -> Variant:
    return lambda folder: tfpipe.optimize(guide(folder), **options)


def tfpipe_variants(guide: Variant, memory_budget: int | None = None) -> dict[str, Variant]:
    off, cached = (optimized(guide, memory_budget=budget) for budget in (0, memory_budget))
    return with_seeded_twins({"tfpipe": off, "tfpipe-cached": cached})


def with_seeded_twins(variants: dict[str, Variant]) -> dict[str, Variant]:
    """`measure` sets a global seed before it builds a variant whose name says so."""
    return variants | {name.replace("tfpipe", "tfpipe-seeded"): v for name, v in variants.items()}
