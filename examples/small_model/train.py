"""A tiny network on rows of 20 numbers, which are already in memory."""

import argparse
import time

import keras
import numpy as np
import tensorflow as tf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=131072)
    parser.add_argument("--epochs", type=int, default=2, help="to time, after one to warm up")
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--steps_per_execution", type=int, default=1)
    given = parser.parse_args()

    rows = np.random.default_rng(0).normal(size=(given.examples, 20)).astype("float32")
    labels = (rows[:, 0] * rows[:, 1] > 0).astype("float32")
    dataset = tf.data.Dataset.from_tensor_slices((rows, labels))
    dataset = dataset.batch(given.batch_size, drop_remainder=True).cache().prefetch(2)

    layers = [keras.Input([20]), keras.layers.Dense(32, "relu"), keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential(layers)
    model.compile("adam", "binary_crossentropy", steps_per_execution=given.steps_per_execution)
    ends: list[float] = []
    timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    fit = model.fit(dataset, epochs=1 + given.epochs, shuffle=False, verbose=0, callbacks=[timer])
    rate = given.epochs * given.examples / (ends[-1] - ends[0])
    print(f"{rate:.0f} examples/s, loss {fit.history['loss'][-1]:.2f}")


if __name__ == "__main__":
    main()
