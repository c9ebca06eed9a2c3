import gc

import numpy as np
import pytest
import tensorflow as tf
import tensorflow.compat.v1 as v1

import tfpipe
from tests.queues import running
from tests.queues.parts import decoded, example, names, number, parsed
from tfpipe._tf import rewiring


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def batches(dataset):
    return [list(map(running.plain, tf.nest.flatten(element))) for element in dataset]


def with_ops_after():
    ids, images = v1.train.batch(example(), 4)
    return {"images": images - 0.5, "ids": [ids, tf.one_hot(ids, 23)]}


def two_batchers():
    features = parsed()
    words = v1.train.maybe_batch([features["words"]], features["id"] > 1, 3)
    return words, v1.train.batch([number(30)], 5)


def with_outer_state():
    table = v1.lookup.StaticHashTable(v1.lookup.KeyValueTensorInitializer(["w1"], [10]), -1)
    _, line = v1.TextLineReader(1).read(names(v1.train.match_filenames_once("a*.csv")))
    id_, word = v1.decode_csv(line, [[0], [""]])
    doubled = tf.reshape(v1.py_func(lambda n: n * 2, [id_], tf.int32), [])
    return v1.train.batch([doubled, table.lookup(word), tf.cond(id_ > 3, lambda: 1, lambda: 2)], 4)


@pytest.mark.parametrize("build", [with_ops_after, two_batchers, with_outer_state])
def test_the_same_batches_as_the_queues(build):
    with tf.Graph().as_default(), rewiring.v1_behavior():
        expected = running.draw(build()).batches
    dataset = tfpipe.from_queues(build)
    gc.collect()
    assert batches(dataset) == batches(tfpipe.optimize(dataset)) == expected
    assert v1.control_flow_v2_enabled() and v1.resource_variables_enabled()


def test_a_function_that_was_converted_already():
    def build():
        (n,) = tfpipe.next_batch(tf.data.Dataset.range(6).map(lambda n: {"n": n})).values()
        return tfpipe.lift(v1.train.batch([n, number()], 3))

    assert batches(tfpipe.from_queues(build)) == [[[0, 1, 2]] * 2, [[3, 4, 5]] * 2]


def test_keras_learns_from_it():
    import keras

    def inputs():
        _, image = decoded(parsed(names(epochs=None, shuffle=True)))
        return v1.train.shuffle_batch([image, tf.reduce_mean(image)], 8, 30, 10)

    dataset = tfpipe.from_queues(inputs)
    assert any("cache" in name for name in str(tfpipe.explain(dataset)).splitlines())
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.02), "mse")
    history = model.fit(tfpipe.optimize(dataset), steps_per_epoch=30, epochs=3, verbose=0)
    assert np.all(np.diff(history.history["loss"]) < 0)


def test_a_refusal_names_the_cause_and_place():
    with pytest.raises(ValueError, match=r"test_from_queues.py:\d+ is fed from Python"):
        tfpipe.from_queues(lambda: number() + v1.placeholder(tf.int32))
    with pytest.raises(ValueError, match="no tensor that a queue feeds"):
        tfpipe.from_queues(lambda: tf.constant(1))
