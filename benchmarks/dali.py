"""Runs NVIDIA DALI's CPU operators. DALI is optional, so it is imported on use."""

import itertools
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.hand import CORES
from benchmarks.workload import files


def write_indexes(folder: Path) -> None:
    """DALI needs the offset and size of each TFRecord."""
    for path in folder.glob("*.tfrecord"):
        data, offset, lines = path.read_bytes(), 0, []
        while offset < len(data):
            size = struct.unpack_from("<Q", data, offset)[0] + 16  # with the length and checksums
            lines.append(f"{offset} {size}\n")
            offset += size
        path.with_suffix(".index").write_text("".join(lines))


def records(folder: Path, buffer: int) -> tuple[Any, Any]:
    from nvidia.dali import fn, tfrecord

    record = fn.readers.tfrecord(
        path=files(folder, "*.tfrecord"),
        index_path=files(folder, "*.index"),
        features={
            "image": tfrecord.FixedLenFeature((), tfrecord.string, ""),
            "label": tfrecord.FixedLenFeature([], tfrecord.int64, -1),
        },
        random_shuffle=True,
        initial_fill=buffer,
    )
    return record["image"], record["label"]


def random_window(size: int) -> dict[str, Any]:
    from nvidia.dali import fn

    x, y = (fn.random.uniform(range=(0, 1)) for _ in range(2))
    return {"crop": (size, size), "crop_pos_x": x, "crop_pos_y": y}


def scale(pixels: Any, **options: Any) -> Any:
    from nvidia.dali import fn

    return fn.crop_mirror_normalize(pixels, scale=1 / 255, output_layout="HWC", **options)


def batches(define: Callable[[Any], tuple[Any, ...]], batch_size: int) -> Iterator[Any]:
    """`define` is given DALI's operators, and returns the pipeline's outputs."""
    from nvidia.dali import Pipeline, fn

    with Pipeline(batch_size, num_threads=CORES, device_id=None) as pipeline:
        pipeline.set_outputs(*define(fn))
    pipeline.build()
    return (pipeline.run() for _ in itertools.count())
