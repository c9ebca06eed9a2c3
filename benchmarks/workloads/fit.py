"""A whole `model.fit` of five epochs: a small CNN on JPEG files, with the build counted in."""

import time
from pathlib import Path

import keras
import tensorflow as tf

from benchmarks import guide, pictures
from benchmarks.workload import Workload, tfpipe_variants

EXAMPLES, BATCH_SIZE, BUFFER = 1536, 32, 500
EPOCHS, SIZE, CROP = 5, 72, 64


def write(folder: Path) -> None:
    pictures.write_files(folder, EXAMPLES, 500, 375)


def _load(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    image = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), channels=3), [SIZE, SIZE])
    image = tf.image.random_flip_left_right(tf.image.random_crop(image, [CROP, CROP, 3]))
    return image / 255.0, label


def by_guide(folder: Path) -> tf.data.Dataset:
    return guide.batches(guide.shuffled(pictures.labelled_files(folder)), _load, BUFFER, BATCH_SIZE)


def train(dataset: tf.data.Dataset) -> list[float]:
    convolutions = [keras.layers.Conv2D(width, 3, 2, activation="relu") for width in (8, 16, 32)]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2, "softmax")]
    model = keras.Sequential([keras.Input((CROP, CROP, 3)), *convolutions, *head])
    model.compile("adam", "sparse_categorical_crossentropy")
    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    steps = EXAMPLES // BATCH_SIZE
    model.fit(dataset, epochs=EPOCHS, steps_per_epoch=steps, callbacks=[clock], verbose=0)
    return ends


WORKLOAD = Workload(
    EXAMPLES, BATCH_SIZE, write, {"guide": by_guide, **tfpipe_variants(by_guide)}, train=train
)
