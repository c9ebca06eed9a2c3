"""Shows from a trace of `model.fit` whether copies to the GPU overlap its kernels.

Run it from a plain checkout: python benchmarks/gpu_overlap.py
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

sys.path.insert(0, str(Path(__file__).parents[1]))

import tfpipe

STEPS, BATCH_SIZE, SIZE = 30, 64, 224

Span = tuple[int, int]  # start and end, in picoseconds


def _dataset() -> tf.data.Dataset:
    """Large batches that cost little to make: late input would leave nothing to overlap."""
    pixels = np.random.default_rng(0).random((BATCH_SIZE, SIZE, SIZE, 3), np.float32)
    return tf.data.Dataset.from_tensors((pixels, np.arange(BATCH_SIZE) % 10)).repeat()


def _model() -> keras.Model:
    convolutions = [keras.layers.Conv2D(64, 3, strides, activation="relu") for strides in (2, 1, 1)]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input((SIZE, SIZE, 3)), *convolutions, *head])
    model.compile("sgd", "sparse_categorical_crossentropy")
    return model


def trace(dataset: tf.data.Dataset) -> Any:
    """Traces the second epoch, since the first one compiles."""
    with tempfile.TemporaryDirectory() as folder:
        profiler = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda epoch, _: epoch and tf.profiler.experimental.start(folder),
            on_epoch_end=lambda epoch, _: epoch and tf.profiler.experimental.stop(),
        )
        options = {"epochs": 2, "steps_per_epoch": STEPS, "shuffle": False, "verbose": 0}
        _model().fit(dataset, callbacks=[profiler], **options)
        return XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())


def copies_and_kernels(space: Any) -> tuple[list[Span], list[Span]]:
    copies: list[Span] = []
    kernels: list[Span] = []
    for plane in (plane for plane in space.planes if plane.name == "/device:GPU:0"):
        # The other lines are summaries derived from the streams.
        for line in (line for line in plane.lines if line.name.startswith("Stream")):
            for event in line.events:
                name = plane.event_metadata[event.metadata_id].name
                start = line.timestamp_ns * 1000 + event.offset_ps
                if name.startswith("MemcpyH2D"):
                    copies.append((start, start + event.duration_ps))
                elif not name.startswith(("Memcpy", "Memset")):
                    kernels.append((start, start + event.duration_ps))
    return copies, kernels


def covered(spans: list[Span]) -> int:
    """The time in which at least one span is open."""
    total = reached = 0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def overlap(copies: list[Span], kernels: list[Span]) -> float:
    return (covered(copies) + covered(kernels) - covered(copies + kernels)) / covered(copies)


def main() -> None:
    if not tf.config.list_physical_devices("GPU"):
        sys.exit("TensorFlow sees no GPU, so there are no copies to trace.")
    for label, device in (("without", None), ("with", "auto")):
        copies, kernels = copies_and_kernels(trace(tfpipe.optimize(_dataset(), device=device)))
        if not copies or not kernels:
            sys.exit("The trace lacks copies or kernels: check that TensorFlow can load CUPTI.")
        print(
            f"{label} the device prefetch: {overlap(copies, kernels):.0%} of "
            f"{covered(copies) / 1e9:.1f} ms of copies to the GPU overlap kernels"
        )


if __name__ == "__main__":
    main()
