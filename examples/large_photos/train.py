"""A small DenseNet on 12-megapixel photographs, with no augmentation."""

import argparse
import glob
import itertools
import statistics
import time

import keras
import tensorflow as tf
from keras import layers

import tfpipe

BATCH_SIZE, SIZE = 4, 128


def load(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    photo = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
    return tf.image.resize(photo, [SIZE, SIZE]) / 255, label


def dense_net() -> keras.Model:
    photos = keras.Input([SIZE, SIZE, 3])
    net = layers.Conv2D(16, 4, strides=4)(photos)
    for _ in range(2):
        for _ in range(3):
            grown = layers.ReLU()(layers.BatchNormalization()(net))
            net = layers.Concatenate()([net, layers.Conv2D(8, 3, padding="same")(grown)])
        net = layers.AveragePooling2D(2)(layers.Conv2D(16, 1)(net))
    return keras.Model(photos, layers.Dense(2, "softmax")(layers.GlobalAveragePooling2D()(net)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--cache_dir", help="where tfpipe keeps the resized photographs")
    given = parser.parse_args()

    paths = sorted(glob.glob("data/*.jpg"))
    dataset = tf.data.Dataset.from_tensor_slices((paths, [n % 2 for n in range(len(paths))]))
    dataset = dataset.shuffle(len(paths)).map(load, tf.data.AUTOTUNE)
    dataset = dataset.batch(BATCH_SIZE, drop_remainder=True).prefetch(tf.data.AUTOTUNE)
    if given.cache_dir:  # no memory, as if the photographs were too many for it
        dataset = tfpipe.optimize(dataset, memory_budget=0, cache_dir=given.cache_dir)

    model = dense_net()
    model.compile("adam", "sparse_categorical_crossentropy")
    blank = tf.zeros([BATCH_SIZE, SIZE, SIZE, 3]), tf.zeros([BATCH_SIZE], tf.int32)
    model.fit(tf.data.Dataset.from_tensors(blank), shuffle=False, verbose=0)  # traces the step
    times = [time.perf_counter()]
    timer = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: times.append(time.perf_counter())
    )
    model.fit(dataset, epochs=given.epochs, shuffle=False, verbose=0, callbacks=[timer])
    first, *later = (len(paths) / (end - start) for start, end in itertools.pairwise(times))
    print(f"{first:.0f} examples/s in epoch 1, and {statistics.median(later or [first]):.0f} later")


if __name__ == "__main__":
    main()
