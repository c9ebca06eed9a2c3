"""What ProfileCallback adds to the steps of a `fit` while it times them. Later it is not there.

python -m benchmarks.callback_cost
"""

import contextlib
import io
import statistics
import time

import keras
import numpy as np
import tensorflow as tf

import tfpipe

PAIRS = 30
WARM_UP_STEPS, WATCHED_S = 5, 0.6  # it has not begun to trace by then


class _Timer(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.ends: list[float] = []

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        if batch >= WARM_UP_STEPS:
            self.ends.append(time.perf_counter())
            self.model.stop_training = self.ends[-1] - self.ends[0] > WATCHED_S


def _step_s(model: keras.Model, data: tf.data.Dataset, callbacks: list) -> float:
    timer = _Timer()
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(data, steps_per_epoch=10**6, verbose=0, callbacks=[timer, *callbacks])
    return float(np.diff(timer.ends).mean())


def main() -> None:
    for width in (400, 1200):
        layers = [keras.layers.Dense(width, "relu") for _ in range(2)]
        model = keras.Sequential([keras.Input([width]), *layers, keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        data = tf.data.Dataset.from_tensors((tf.ones([64, width]), tf.ones([64]))).repeat()
        ratios = []
        for pair in range(PAIRS):
            times = {}
            for is_on in (pair % 2 == 0, pair % 2 == 1):
                times[is_on] = _step_s(model, data, [tfpipe.ProfileCallback()] * is_on)
            ratios.append(times[True] / times[False] - 1)
        low, median, high = statistics.quantiles(ratios)
        step_ms = times[False] * 1e3
        print(f"A step of {step_ms:.1f} ms: {median:+.1%} (quartiles {low:+.1%}, {high:+.1%})")


if __name__ == "__main__":
    main()
