"""Runs a Python function over image files in PyTorch's DataLoader, with a worker for each core."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import pictures
from benchmarks.hand import CORES

_EPOCHS = 1000  # as one, so that the workers never wait for an epoch to begin


def batches(folder: Path, load: Callable[[str], Any], batch_size: int) -> Iterator[Any]:
    from torch.utils import data

    paths, labels = pictures.labelled_files(folder)

    class Files(data.Dataset[Any]):
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> tuple[Any, int]:
            return load(paths[index]), labels[index]

    order = data.RandomSampler(files := Files(), num_samples=_EPOCHS * len(paths))
    options = {"num_workers": CORES, "multiprocessing_context": "fork"}
    return iter(data.DataLoader(files, batch_size, sampler=order, **options))
