"""`image_dataset_from_directory`, then Keras layers that flip, rotate and rescale."""

from pathlib import Path

import keras
import tensorflow as tf

from benchmarks import pictures
from benchmarks.guide import AUTOTUNE
from benchmarks.workload import Workload, tfpipe_variants

EXAMPLES, BATCH_SIZE = 768, 32


def write(folder: Path) -> None:
    pictures.write_files(folder, EXAMPLES, 500, 375)


def with_layers(folder: Path, *layers: keras.Layer) -> tf.data.Dataset:
    def augment(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        for layer in layers:
            images = layer(images)
        return images, labels

    dataset = keras.utils.image_dataset_from_directory(
        folder, image_size=(180, 180), batch_size=BATCH_SIZE
    )
    return dataset.map(augment, num_parallel_calls=AUTOTUNE).prefetch(AUTOTUNE)


def by_guide(folder: Path) -> tf.data.Dataset:
    layers = keras.layers
    return with_layers(
        folder,
        layers.RandomFlip("horizontal"),
        layers.RandomRotation(0.1),
        layers.Rescaling(1 / 255),
    )


WORKLOAD = Workload(EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide)})
