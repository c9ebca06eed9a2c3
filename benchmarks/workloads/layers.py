"""`image_dataset_from_directory`, then Keras layers that flip, rotate, zoom, shift and contrast."""

from pathlib import Path

import keras
import tensorflow as tf

from benchmarks.workload import Workload, tfpipe_variants
from benchmarks.workloads.keras import BATCH_SIZE, EXAMPLES, with_layers, write


def by_guide(folder: Path) -> tf.data.Dataset:
    layers = [
        keras.layers.RandomFlip("horizontal"),
        keras.layers.RandomRotation(0.1),
        keras.layers.RandomZoom(0.1),
        keras.layers.RandomTranslation(0.1, 0.1),
        keras.layers.RandomContrast(0.1),
    ]

    return with_layers(folder, *layers)


WORKLOAD = Workload(EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide)})
