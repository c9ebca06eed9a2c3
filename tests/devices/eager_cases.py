"""What eager scripts do with `device="auto"`. Run on two simulated GPUs, it prints what failed."""

import itertools
import json
import logging
import sys
import traceback

import numpy as np
import simulated
import tensorflow as tf

import tfpipe
from tests.kernels.running import no_fallback

STEPS, SIZE = 8, 4
NUMBERS = np.arange(STEPS * SIZE, dtype=np.int32)
CASES = []
warnings = []


def case(function):
    CASES.append(function)
    return function


def numbered():
    parts = NUMBERS.astype(np.float32), NUMBERS, NUMBERS.astype(bytes)
    return tf.data.Dataset.from_tensor_slices(parts).batch(SIZE)


def labelled():
    parts = np.ones([len(NUMBERS), 16], np.float32), NUMBERS % 2
    return tf.data.Dataset.from_tensor_slices(parts).batch(SIZE, drop_remainder=True)


def on_gpu(dataset):
    return tfpipe.optimize(dataset, device="auto")


def values(dataset):
    return [[part.numpy().tolist() for part in batch] for batch in dataset]


def device_of_batch(dataset):
    return tf.nest.flatten(next(iter(dataset)))[0].backing_device[-5:]


@case
def numbers_and_strings_arrive_and_the_length_is_kept():
    dataset = on_gpu(numbered())
    assert values(dataset) == values(dataset) == values(numbered())
    assert device_of_batch(dataset) == "GPU:0"
    assert len(dataset) == int(tf.data.experimental.cardinality(dataset)) == STEPS
    assert int(dataset.repeat().cardinality()) == tf.data.INFINITE_CARDINALITY
    assert device_of_batch(tfpipe.optimize(numbered(), device="GPU:1")) == "GPU:1"


@case
def a_draw_may_use_a_generator_that_lives_on_the_gpu():
    generator = tf.random.Generator.from_seed(1)
    noisy = tf.data.Dataset.range(8).map(lambda n: generator.uniform([])).batch(4).prefetch(1)
    assert generator.state.device.endswith("GPU:0") and len(list(on_gpu(noisy))) == 2


@case
def a_kernel_runs_on_the_host():
    pixels = np.random.default_rng(0).integers(0, 256, (6, 30, 30, 3), np.uint8)
    images = tf.data.Dataset.from_tensor_slices(pixels)
    dataset = images.map(lambda x: (tf.image.resize(x, [24, 24]) / 2,)).batch(3)
    with no_fallback():
        assert values(on_gpu(dataset)) == values(dataset)


@case
def a_cpu_scope_does_no_harm():
    with tf.device("/cpu:0"):
        dataset = on_gpu(numbered())
        assert values(dataset) == values(numbered())
    assert device_of_batch(dataset) == "GPU:0"


@case
def stages_may_follow():
    keeping_the_device = [
        lambda d: d.map(lambda x, n, text: (x * 2, n + 1, text + "!")).prefetch(1),
        lambda d: d.repeat(2).skip(3).take(9).filter(lambda x, n, text: n[0] > 8).cache(),
        tfpipe.optimize,
        on_gpu,
    ]
    others = [
        lambda d: d.unbatch().batch(5),
        lambda d: numbered().concatenate(d),
        lambda d: tf.data.Dataset.zip(d, d).map(lambda first, second: second),
        lambda d: d.apply(tf.data.experimental.prefetch_to_device("/GPU:1")),
    ]
    for stage in keeping_the_device + others:
        assert values(stage(on_gpu(numbered()))) == values(stage(numbered()))
    assert {device_of_batch(stage(on_gpu(numbered()))) for stage in keeping_the_device} == {"GPU:0"}


@case
def numpy_gets_its_batches_straight_from_the_host():
    dataset, before = on_gpu(numbered()), simulated.count("bytes_to_host")
    assert np.array_equal(np.ravel([x for x, _, _ in dataset.as_numpy_iterator()]), NUMBERS)
    assert simulated.count("bytes_to_host") - before < NUMBERS.nbytes


@case
def a_function_may_iterate():
    dataset = on_gpu(numbered())

    def count(batches):
        steps = 0
        for _ in batches:
            steps += 1
        return steps

    assert tf.function(count)(dataset) == tf.function(count)(iter(dataset)) == STEPS
    assert tf.function(lambda: next(iter(dataset))[1])().numpy().tolist() == [0, 1, 2, 3]
    assert tf.function(lambda: next(iter(on_gpu(numbered())))[2])().numpy()[1] == b"1"


@case
def a_generator_may_be_left_unfinished():
    source = tf.data.Dataset.from_generator(lambda: iter(NUMBERS), tf.int32, ())
    dataset = on_gpu(source.batch(SIZE))
    assert [next(iter(dataset)).numpy().tolist() for _ in range(3)] == [[0, 1, 2, 3]] * 3


def _model(keras):
    class Scale(keras.layers.Layer):  # the simulated GPU has no cuBLAS
        def build(self, shape):
            self.scale = self.add_weight(name="scale", shape=shape[1:], initializer="ones")

        def call(self, inputs):
            return inputs * self.scale

    model = keras.Sequential([keras.Input([16]), Scale()])
    is_keras_3 = keras.__name__ == "keras"
    optimizer = "sgd" if is_keras_3 else keras.optimizers.legacy.SGD()
    model.compile(optimizer, lambda y, out: tf.reduce_mean(out * out, -1), jit_compile=False)
    return model


def _steps(keras, model, dataset, **options):
    """The training and validation steps of each epoch."""
    epochs = []

    class Counter(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            epochs.append([0, 0])

        def on_train_batch_end(self, batch, logs=None):
            epochs[-1][0] += 1

        def on_test_batch_end(self, batch, logs=None):
            epochs[-1][1] += 1

    options |= {"validation_data": dataset, "callbacks": [Counter()]}
    model.fit(dataset, epochs=4, verbose=0, shuffle=False, **options)
    return epochs


def _fits_alike(keras):
    model = _model(keras)
    for options in [
        {},
        {"steps_per_epoch": STEPS, "validation_steps": STEPS},
        {"steps_per_epoch": STEPS // 2, "validation_steps": 3},
        {"steps_per_epoch": STEPS, "class_weight": {0: 1.0, 1: 3.0}},
    ]:
        expected = _steps(keras, model, labelled(), **options)
        assert _steps(keras, model, on_gpu(labelled()), **options) == expected, options
    assert expected == [[STEPS, STEPS]] * 4
    model.evaluate(on_gpu(labelled()), verbose=0)
    assert model.predict(on_gpu(labelled()), verbose=0).shape[0] == len(NUMBERS)


@case
def keras_3_takes_the_same_steps():
    import keras

    _fits_alike(keras)


@case
def keras_2_takes_the_same_steps():
    import tf_keras

    with tf.device("/cpu:0"):  # it would compare the length on the GPU, which computes nothing
        _fits_alike(tf_keras)


def endless():
    """To find the end of a finite dataset, a strategy computes on the GPU."""
    return numbered().repeat()


def _mirrored():
    return tf.distribute.MirroredStrategy(cross_device_ops=tf.distribute.ReductionToOneDevice())


@case
def a_strategy_places_the_batches_itself():
    for strategy in (_mirrored(), tf.distribute.OneDeviceStrategy("/GPU:1")):
        for distribute in (
            lambda s, make: s.experimental_distribute_dataset(make()),
            lambda s, make: s.experimental_distribute_dataset(make().skip(1)),
            lambda s, make: s.distribute_datasets_from_function(lambda context: make()),
        ):

            def shares(make, strategy=strategy, distribute=distribute):
                steps = map(strategy.experimental_local_results, distribute(strategy, make))
                first = itertools.islice(steps, STEPS + 1)
                return [[(x.device, x.numpy().tolist()) for x, _, _ in step] for step in first]

            warnings.clear()
            assert shares(lambda: on_gpu(endless())) == shares(endless)
            assert len(warnings) == 1 and "`device` is ignored" in warnings[0]
    assert not hasattr(tf.distribute.Strategy.experimental_distribute_dataset, "__wrapped__")


@case
def keras_fits_on_two_gpus():
    import keras

    with _mirrored().scope():
        model = _model(keras)
    warnings.clear()
    dataset = on_gpu(labelled().repeat())
    assert _steps(keras, model, dataset, steps_per_epoch=3, validation_steps=2) == [[3, 2]] * 4
    assert len(warnings) == 1 and "`device` is ignored" in warnings[0]


def _keep_warning(record):
    if record.levelno >= logging.WARNING:
        warnings.append(record.getMessage())
    return False


def main():
    logging.getLogger("tfpipe").addFilter(_keep_warning)
    failures = {}
    for each in CASES:
        try:
            each()
        except Exception:
            failures[each.__name__] = traceback.format_exc()
    json.dump(failures, sys.stdout)


if __name__ == "__main__":
    main()
