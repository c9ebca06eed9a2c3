"""What no pipeline should beat: the bare decoder on all cores, and a plain copy of the batch.

Each is a variant that yields nothing but the count of its batches.
"""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.hand import CORES
from benchmarks.workload import Variant


def variants(
    guide: Variant,
    encoded: Callable[[Path], tf.data.Dataset],  # an epoch, as what one call of `decode` takes
    decode: Callable[[tf.Tensor], object],
    steps: int,  # in an epoch
) -> dict[str, Variant]:
    @tf.function(autograph=False)
    def decode_all(inputs: tf.Tensor) -> tf.Tensor:
        def step(i: tf.Tensor, total: tf.Tensor) -> list[tf.Tensor]:
            # An op whose result is not used would be dropped.
            last = tf.reshape(tf.nest.flatten(decode(inputs[i]))[0], [-1])[-1]
            return [i + 1, total + tf.cast(last, tf.float32)]

        count = inputs.shape[0]
        return tf.while_loop(lambda i, _: i < count, step, [0, 0.0], parallel_iterations=1)

    def decoder(folder: Path) -> Iterator[None]:
        shares = tf.split(tf.stack(list(encoded(folder))), CORES)
        with ThreadPoolExecutor(CORES) as pool:
            while True:
                list(pool.map(decode_all, shares))
                yield from itertools.repeat(None, steps)

    def copy(folder: Path) -> Iterator[None]:
        batch = np.ones(
            sum(t.numpy().nbytes for t in tf.nest.flatten(next(iter(guide(folder))))), "B"
        )
        target = np.empty_like(batch)
        while True:
            yield np.copyto(target, batch)

    return {"limit": decoder, "limit-cached": copy}
