"""Pipelines put together at random, and the check that `optimize` keeps what each yields.

`python -m tests.generated FIRST LAST` checks those numbers. Each always means one pipeline.
"""

import contextlib
import random
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfpipe
from tests.datasets import FEATURES, assert_same, decode, elements, write_records, write_shards
from tfpipe._tf.datasets import can_be_saved

Dataset, AUTOTUNE = tf.data.Dataset, tf.data.AUTOTUNE


def _png(record, channels=0):
    features = tf.io.parse_single_example(record, FEATURES)
    return features["id"], tf.io.decode_png(features["png"], channels)


def _seeded_crop(record):
    number, image = _png(record, 3)
    return number, tf.cast(tf.image.random_crop(image, [3, 3, 3], seed=5), tf.float32)


def _resized(record):
    """A grey image gets its three channels only from the subtraction."""
    number, image = _png(record)
    return number, tf.image.resize(image[..., :3], [3, 3]) - [1.0, 2.0, 3.0]


def _only_parsed(record):
    number = tf.io.parse_single_example(record, FEATURES)["id"]
    return number, tf.cast(tf.reshape(tf.range(27, dtype=tf.int64) * number, [3, 3, 3]), tf.float32)


def _wrongly_declared(dataset):
    def claim(record):
        number, image = _png(record, 3)
        image.set_shape([4, 6, 3])
        return number, image

    def crop(number, image):
        return number, tf.cast(tf.slice(image, [number % 2, 1, 0], [3, 3, 3]), tf.float32)

    return dataset.map(claim).map(crop)


def _distorted(record):
    number, image = _png(record, 3)
    box = tf.image.sample_distorted_bounding_box(
        tf.shape(image), tf.zeros([1, 0, 4]), seed=4, use_image_if_no_bounding_boxes=True
    )
    return number, tf.image.resize(tf.slice(image, box[0], box[1]), [3, 3])


def _on_image(change, *more):
    return lambda d: d.map(lambda n, x: (n, change(x)), *more)


def _noise(seed=3):
    return tf.random.uniform([], seed=seed)


def _with_generator(dataset):
    generator = tf.random.Generator.from_seed(1)
    return dataset.map(lambda n, x: (n, x + generator.uniform([]))).prefetch(1)


def _with_keras_layer(dataset):
    layer = keras.layers.RandomFlip(seed=2)
    return dataset.map(lambda n, x: (n, layer(x))).prefetch(1)


def _with_captured(dataset):
    noise = Dataset.range(50).shuffle(50, seed=8)
    paired = dataset.flat_map(lambda n, x: Dataset.zip(Dataset.from_tensors((n, x)), noise))
    return paired.map(lambda pair, more: (pair[0], pair[1] + tf.cast(more, tf.float32)))


def _called_twice(dataset):
    noisy = tf.function(lambda x: x + _noise())
    return dataset.map(lambda n, x: (n, noisy(noisy(x) * 2)))


def _failing(n, x):
    tf.debugging.Assert(tf.not_equal(n, 12), ["a bad example"])
    return n, x


ORDER = {
    "shuffle": lambda d: d.shuffle(7, seed=1),
    "shuffle once": lambda d: d.shuffle(40, seed=2, reshuffle_each_iteration=False),
    "repeat": lambda d: d.repeat(2),
    "take": lambda d: d.take(11),
    "skip": lambda d: d.skip(1),
    "shard": lambda d: d.shard(2, 1),
    "prefetch": lambda d: d.prefetch(2),
    "options": lambda d: d.with_options(tf.data.Options()),
}
READERS = {
    "one reader": tf.data.TFRecordDataset,
    "flat_map": lambda d: d.flat_map(tf.data.TFRecordDataset),
    "interleave": lambda d: d.interleave(tf.data.TFRecordDataset, 3, 2),
    "parallel": lambda d: d.interleave(tf.data.TFRecordDataset, 2, num_parallel_calls=AUTOTUNE),
}
DECODERS = {
    "serial": lambda d: d.map(decode),
    "parallel": lambda d: d.map(decode, AUTOTUNE),
    "no image": lambda d: d.map(_only_parsed),
}
OF_ODD_IMAGES = {  # these read files whose images differ in size and channels
    "resized": lambda d: d.map(_resized),
    "seeded crop": lambda d: d.map(_seeded_crop),
    "distorted": lambda d: d.map(_distorted),
    "wrongly declared": _wrongly_declared,
}
SEEDED = {
    "noise": _on_image(lambda x: x + _noise()),
    "noise of its shape": _on_image(lambda x: x + tf.random.normal(tf.shape(x), seed=6)),
    "paired flips": _on_image(
        lambda x: tf.image.random_flip_left_right(x, 5) + tf.image.random_flip_up_down(x, 5)
    ),
    "noise under a cond": _on_image(
        lambda x: tf.cond(_noise(1) < 0.5, lambda: x + _noise(2), lambda: x * _noise() - _noise(4))
    ),
    "noise under a switch": lambda d: d.map(
        lambda n, x: (n, tf.switch_case(tf.cast(n % 3, "int32"), [lambda: x, lambda: x + _noise()]))
    ),
    "noise that scales a draw": _on_image(lambda x: x + tf.random.uniform([], 0, _noise(), seed=9)),
    "called twice": _called_twice,
}
LATER = (
    ORDER
    | {
        "scale": lambda d: d.map(lambda n, x: (n + 1, x * 2 - 1)),
        "flip": _on_image(tf.image.flip_left_right, AUTOTUNE),
        "stateless noise": lambda d: d.map(
            lambda n, x: (n, tf.image.stateless_random_brightness(x, 0.3, [n, 1]))
        ),
        "mask": _on_image(lambda x: tf.cast(tf.cast(x * 255, tf.int64) % 4 * 41, tf.float32) / 41),
        "edge values": _on_image(lambda x: tf.maximum(x / x, 0.5) * [np.inf, -0.0, 1e-40]),
        "enlarged": _on_image(lambda x: tf.image.resize(x, [16, 24]) / 3),  # and so compiled
        "padded and turned": _on_image(
            lambda x: tf.image.rot90(tf.pad(x, [[9, 9], [9, 9], [0, 0]]))
        ),
        "filter": lambda d: d.filter(lambda n, x: n % 3 > 0),
        "cache": lambda d: d.cache(),
        "crop": _on_image(lambda x: tf.transpose(x[1:], [1, 0, 2])),
        "skipped error": lambda d: d.map(_failing).ignore_errors(),
        "error": lambda d: d.map(_failing),
        "twice": lambda d: d.concatenate(d),
        "take while": lambda d: d.take_while(lambda n, x: tf.not_equal(n, 17)),
        "rebatch": lambda d: d.batch(2).unbatch(),
        "enumerate": lambda d: d.enumerate().map(lambda i, pair: (i * 100 + pair[0], pair[1])),
        "captured dataset": _with_captured,
    }
)
WITH_VARIABLES = {"generator": _with_generator, "keras layer": _with_keras_layer}
ENDS = {
    "none": lambda d: d,
    "batch": lambda d: d.batch(4),
    "whole batches": lambda d: d.batch(4, drop_remainder=True).repeat(2),
    "cut short": lambda d: d.batch(3).take(2).repeat(2),
    "dict": lambda d: d.map(lambda n, x: {"n": n, "x": (x, x + 1)}).batch(5).prefetch(1),
    "padded": lambda d: d.padded_batch(4),
}
BUDGETS = [None, 0, 8_000, 200_000]
_REPEATS = {"repeat", "twice", "whole batches", "cut short"}
_STOP_EARLY = {"take", "take while", "cut short", "error"}


def write_files(folder):
    """Records of images of one size, and of several."""
    (odd := Path(folder, "odd")).mkdir()
    shapes = [(4, 6, 3), (5, 7, 1), (4, 6, 4), (6, 4, 3)]
    return write_shards(Path(folder)), [
        write_records(odd / f"{i}.rec", range(7 * i, 7 * i + 7), shape=shape)
        for i, shape in enumerate(shapes)
    ]


class Generated:
    def __init__(self, number, files):
        pick = random.Random(number)

        def some(choices, least, most):
            return pick.choices(list(choices.items()), k=pick.randint(least, most))

        self.is_eager, self.has_seed = pick.random() < 0.7, pick.random() < 0.6
        self.budget, self.later_budget = pick.choices(BUDGETS, k=2)
        (decoder,) = some(DECODERS | OF_ODD_IMAGES, 1, 1)
        self._files = files[decoder[0] in OF_ODD_IMAGES]
        later = [*some(LATER, 0, 3), *some(SEEDED, 0, 2)]
        pick.shuffle(later)
        later += some(ENDS, 1, 1)
        # What is read ahead and then dropped is up to timing, in the original too.
        if self.is_eager and pick.random() < 0.2 and _STOP_EARLY.isdisjoint(dict(later)):
            later.insert(pick.randrange(len(later)), *some(WITH_VARIABLES, 1, 1))
        self._stages = [
            *some(ORDER, 0, 2),
            *some(READERS, 1, 1),
            *some(ORDER, 0, 2),
            decoder,
            *later,
        ]
        self.names = [name for name, _ in self._stages]
        self._may_mix = not self.has_seed and pick.random() < 0.4
        self._may_mix &= not {*SEEDED, *WITH_VARIABLES, *_STOP_EARLY} & {*dict(later)}

    def __str__(self):
        mode = "eager" if self.is_eager else "graph"
        return f"{self.names}, {mode}, seed {self.has_seed}, budget {self.budget}"

    def build(self):
        tf.random.set_seed(7 if self.has_seed else None)
        dataset = Dataset.from_tensor_slices(self._files)
        for _, stage in self._stages[:-1]:
            dataset = stage(dataset)
        if self._may_mix:  # with no seed, only the set of examples can be compared
            return dataset.shuffle(300).batch(4)
        return self._stages[-1][1](dataset)

    def observe(self, finish):
        with contextlib.nullcontext() if self.is_eager else tf.Graph().as_default():
            dataset = finish(self.build())
            length = int(dataset.cardinality()) if self.is_eager else None
            epochs = [self._epoch(dataset) for _ in range(3 if self.is_eager else 1)]
            return dataset.element_spec, length, epochs

    def _epoch(self, dataset):
        """Its elements, or the type of the error that ended it."""
        try:
            found = elements(dataset)
        except tf.errors.OpError as error:
            return type(error)
        if not self._may_mix:
            return found
        examples = [list(row) for batch in found for row in zip(*batch, strict=True)]
        return sorted(examples, key=lambda row: (row[0], np.nansum(row[1]).round(2)))

    def check(self, folder):
        """False if the original itself differs from run to run, and so is no oracle."""
        spec, length, epochs = self.observe(lambda dataset: dataset)
        try:
            optimized = self.observe(lambda d: tfpipe.optimize(d, memory_budget=self.budget))
            assert optimized[:2] == (spec, length)
            _assert_same_epochs(optimized[2], epochs)
            if self.is_eager and not self._may_mix and isinstance(epochs[0], list):
                self._check_resuming(folder, epochs[0])
        except AssertionError:
            if self._races(epochs):
                return False
            raise
        finally:
            tf.random.set_seed(None)
        return True

    def _races(self, epochs):
        try:
            for _ in range(8):
                _assert_same_epochs(self.observe(lambda dataset: dataset)[2], epochs)
        except AssertionError:
            return True
        return False

    def _check_resuming(self, folder, epoch):
        """In mid-epoch, under another budget. Only where the original can be resumed."""

        # TensorFlow forgets a seeded shuffle's count if it has just been read to its end.
        reshuffles = "shuffle" in self.names and not _REPEATS.isdisjoint(self.names)

        def rest(finish, later_finish):
            saved, restored = iter(finish(self.build())), iter(later_finish(self.build()))
            for _ in range(len(epoch) // 3):
                next(saved)
            path = tf.train.Checkpoint(input=saved).write(f"{folder}/checkpoint")
            tf.train.Checkpoint(input=restored).read(path)
            return elements(restored, 1 if reshuffles else None)

        # A random op's place is not saved, so what follows would depend on how far it had read.
        if not can_be_saved(self.build()):
            return
        try:
            expected = rest(lambda dataset: dataset, lambda dataset: dataset)
        except tf.errors.OpError:
            return
        found = rest(
            lambda dataset: tfpipe.optimize(dataset, memory_budget=self.budget),
            lambda dataset: tfpipe.optimize(dataset, memory_budget=self.later_budget),
        )
        assert_same(found, expected)


def _assert_same_epochs(found, expected):
    for epoch, wanted in zip(found, expected, strict=True):
        if isinstance(epoch, list) and isinstance(wanted, list):
            assert_same(epoch, wanted)
        else:
            assert epoch == wanted


def main(first, last):
    import tests.conftest  # noqa: F401
    from tfpipe.passes.schedule import batch_draws
    from tfpipe.planner import trial

    # So that every rewrite is checked.
    trial.Trials.is_slower, batch_draws._SMALLEST_BATCH = lambda *pipelines: False, 1
    counts = {"the same": 0, "no oracle": 0, "different": 0}
    with tempfile.TemporaryDirectory() as folder:
        files = write_files(folder)
        for number in range(first, last + 1):
            pipeline = Generated(number, files)
            try:
                counts["the same" if pipeline.check(folder) else "no oracle"] += 1
            except Exception as error:
                counts["different"] += 1
                print(
                    f"Pipeline {number}: {pipeline}: {type(error).__name__} {error!s:.300}",
                    flush=True,
                )
    print(counts)
    return bool(counts["different"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
