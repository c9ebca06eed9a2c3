"""What ProfileCallback adds to the steps of a `fit` while it times them. Later it is not there.

The callback is all Python, so it also gives the CPU time added to Python's threads, which is
steadier than the clock.

python -m benchmarks.callback_cost
"""

import contextlib
import io
import statistics
import threading
import time

import keras
import numpy as np
import tensorflow as tf

import tfpipe

PAIRS = 30
WARM_UP_STEPS, WATCHED_S = 5, 0.6  # it has not begun to trace by then


def _python_cpu_s() -> float:
    clocks = (time.pthread_getcpuclockid(thread.ident) for thread in threading.enumerate())
    return sum(map(time.clock_gettime, clocks))


class _Timer(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        if batch == WARM_UP_STEPS:
            self._start = np.array([time.perf_counter(), _python_cpu_s()])
        elif batch > WARM_UP_STEPS and time.perf_counter() - self._start[0] > WATCHED_S:
            spent = np.array([time.perf_counter(), _python_cpu_s()]) - self._start
            self.step_s, self.model.stop_training = spent / (batch - WARM_UP_STEPS), True


def _step_s(model: keras.Model, data: tf.data.Dataset, callbacks: list) -> np.ndarray:
    """By the clock, and in Python's CPU time."""
    timer = _Timer()
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(data, steps_per_epoch=10**6, verbose=0, callbacks=[timer, *callbacks])
    return timer.step_s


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
            ratios.append((times[True] - times[False]) / times[False][0])
        print(f"A step of {times[False][0] * 1e3:.1f} ms:")
        for name, added in zip(("clock", "Python's CPU"), np.transpose(ratios), strict=True):
            low, median, high = statistics.quantiles(added)
            print(f"  {name:13} {median:+.1%} (quartiles {low:+.1%}, {high:+.1%})")


if __name__ == "__main__":
    main()
