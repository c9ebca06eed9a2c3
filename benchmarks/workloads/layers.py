"""`image_dataset_from_directory`, then Keras layers that flip, rotate, zoom, shift and contrast."""

from pathlib import Path

import keras
import tensorflow as tf

from benchmarks.guide import AUTOTUNE
from benchmarks.workload import Workload, tfpipe_variants
from benchmarks.workloads.keras import BATCH_SIZE, EXAMPLES, write


def by_guide(folder: Path) -> tf.data.Dataset:
    layers = [
        keras.layers.RandomFlip("horizontal"),
        keras.layers.RandomRotation(0.1),
        keras.layers.RandomZoom(0.1),
        keras.layers.RandomTranslation(0.1, 0.1),
        keras.layers.RandomContrast(0.1),
    ]

    def augment(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        for layer in layers:
            images = layer(images)
        return images, labels

    dataset = keras.utils.image_dataset_from_directory(
        folder, image_size=(180, 180), batch_size=BATCH_SIZE
    )
    return dataset.map(augment, num_parallel_calls=AUTOTUNE).prefetch(AUTOTUNE)


WORKLOAD = Workload(EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide)})
