"""`py_function` and `numpy_function`, in workers and in chunks."""

import os
import random
import time

import numpy as np
import psutil
import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, ids, plan, write_pictures

Dataset = tf.data.Dataset
LINES = [" ".join("abcdé"[: n % 6]) for n in range(70)]


def _busy():
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        sum(range(200))


def _words(line, number):
    _busy()
    assert type(line) is bytes and type(number) is np.int64
    words = line.decode().split()
    return (
        np.array(list(map(ord, words)), np.int32),
        line.decode().upper(),
        np.ones([number % 3, 2]),
    )


def _with_numpy(number, line):
    numbers, upper, rows = tf.numpy_function(
        _words, [line + " e", number], ["int32", "string", "float64"]
    )
    return number, tf.reshape(numbers, [-1]) * 2, tf.ensure_shape(upper, []), tf.size(rows), line


def _with_tensors(number, line):
    def lengths(text):  # AutoGraph rewrites it along with the map
        _busy()
        found = []
        for word in text.numpy().split():
            if word != b"b" and len(found) < 3:
                found.append(len(word))
        return [[*found, 1], text]

    found, same = tf.py_function(lengths, [line], [tf.float32, tf.string])
    found.set_shape([None])
    return number, found, tf.reshape(same, [])


@tf.function
def _in_a_function(number, line):
    half = tf.numpy_function(lambda n: (_busy(), n / 2)[1], [number], tf.float64, stateful=False)
    return number, tf.reshape(half, [])


def _lines():
    return Dataset.from_tensor_slices(LINES).enumerate()


def _workers(made):
    return made.applied["workers"].summary.removeprefix("Python on ")


@pytest.mark.parametrize("load", [_with_numpy, _with_tensors, _in_a_function])
def test_the_same_batches_in_every_epoch(mode, load):
    def build():
        return _lines().shuffle(9, seed=1).map(load).padded_batch(8)

    before = set(psutil.Process().children())
    made, original = plan(build(), workers=2), build()
    optimized = made.pipeline.build()
    assert _workers(made) == "2 processes" and "prefetch" in made.applied
    for _ in range(2):
        assert_same(elements(optimized), elements(original))
    assert mode == "graph" or len(optimized) == len(original)
    for worker in set(psutil.Process().children()) - before:
        assert not any("libtensorflow" in part.path for part in worker.memory_maps())


def test_a_function_that_uses_tensorflow_gets_real_tensors():
    def doubled(number):
        _busy()
        return tf.stack([number * 2, number.shape.rank]) if number % 2 == 0 else [[0, 0]]

    dataset = Dataset.range(20).map(lambda n: tf.py_function(doubled, [n], tf.int64))
    made = plan(dataset, workers=2)
    assert _workers(made) == "2 processes"
    assert_same(elements(made.pipeline.build()), elements(dataset))


def _noise(number):
    _busy()
    return np.random.rand() + random.random()


def _noisy(dataset):
    return dataset.map(lambda n: [tf.numpy_function(_noise, [n], tf.float64) for _ in range(2)])


def _generated():
    return Dataset.from_generator(lambda: range(30), tf.int64, [])


@pytest.mark.parametrize("source", [lambda: Dataset.range(30), _generated])
def test_no_draw_is_repeated_and_a_seeded_run_is_the_same_with_any_workers(source):
    def run(workers):
        optimized = tfpipe.optimize(_noisy(source()).repeat(2).batch(4), workers=workers)
        tf.keras.utils.set_random_seed(0)
        return [np.concatenate(elements(optimized), axis=None).tolist() for _ in range(2)]

    first = run(1)
    assert len({*first[0], *first[1]}) == 240 and first == run(2)


def test_each_branch_and_what_is_ahead_of_a_cache_gets_workers():
    def build():
        return _lines().map(_in_a_function)

    for dataset in (Dataset.zip(build(), build()), build().cache().shuffle(9, 1)):
        made = plan(dataset, workers=2)
        assert all("workers" in branch.names for branch in made.branches) and made.branches
        assert_same(elements(made.pipeline.build()), elements(dataset))


def test_what_is_ahead_is_still_cached_and_python_cannot_change_that(tmp_path):
    def darkened(pixels):
        pixels //= 2
        return pixels

    paths = write_pictures(tmp_path)
    images = Dataset.from_tensor_slices(paths).map(lambda p: tf.io.decode_png(tf.io.read_file(p)))
    dataset = images.map(lambda x: tf.numpy_function(darkened, [x], tf.uint8)).batch(4)
    optimized, expected = tfpipe.optimize(dataset, workers=2), elements(dataset)
    assert_same(elements(optimized), expected)
    list(map(os.remove, paths))
    assert_same(elements(optimized), expected)


def _failing(number):
    _busy()
    return {13: lambda: 1 // 0, 17: lambda: 0.5}.get(number, lambda: number)()


def test_an_error_names_its_example_and_comes_in_its_place():
    dataset = Dataset.range(30).map(lambda n: tf.numpy_function(_failing, [n], tf.int64))
    iterator = iter(tfpipe.optimize(dataset, workers=2))
    assert [int(next(iterator)) for _ in range(13)] == list(range(13))
    with pytest.raises(tf.errors.OpError, match=r"(?s)Example 13 of .*in _failing.*ZeroDivision"):
        next(iterator)
    assert [int(next(iterator)) for _ in range(3)] == [14, 15, 16]
    with pytest.raises(tf.errors.OpError, match=r"(?s)Example 17 .*float64, and Tout says int64"):
        next(iterator)
    kept = dataset.ignore_errors()
    assert ids(tfpipe.optimize(kept, workers=2)) == ids(kept)


def test_a_worker_that_dies_is_an_error_and_never_a_missing_example():
    def dying(number, trainer=os.getpid()):  # noqa: B008
        _busy()
        return os._exit(3) if number == 199 and os.getpid() != trainer else number

    dataset = Dataset.range(200).map(lambda n: tf.numpy_function(dying, [n], tf.int64))
    with pytest.raises(tf.errors.OpError, match=r"worker process \d+ exited with status 3"):
        ids(tfpipe.optimize(dataset, workers=2))
    assert ids(tfpipe.optimize(dataset.ignore_errors(), workers=2)) == list(range(200))


def _same(number):
    return tf.numpy_function(lambda n: n, [number], tf.int64)


def test_what_cannot_have_workers_says_why():
    step = tf.Variable(1, dtype=tf.int64)
    for dataset, reason in (
        (_generated(), "have it yield names or indices"),
        (Dataset.range(9).map(lambda n: _same(n) if n > 3 else n), "other than the top level"),
        (Dataset.range(9).map(lambda n: _same(n + step)), "ReadVariableOp at"),
    ):
        assert reason in plan(dataset, workers=2).refused["workers"]


def test_with_no_declaration_a_batch_is_called_in_order_and_no_sooner(mode):
    calls, buffer = [], np.zeros(2, np.int64)

    def noting(number):
        calls.append(number)
        buffer[:] = number, len(calls)
        return buffer

    dataset = Dataset.range(100).map(lambda n: tf.numpy_function(noting, [n], tf.int64) + 1)
    made = plan(dataset.batch(24).take(2).prefetch(1))
    assert "python chunks" in made.applied and not calls
    assert ids(made.pipeline.build()) == [n + k for n in range(48) for k in (1, 2)]
    time.sleep(0.1)
    assert calls == list(range(48))


@pytest.mark.parametrize(
    "dataset",
    [
        lambda: _generated().map(_same).batch(8),
        lambda: Dataset.range(30).map(_same).map(_same).batch(8),
        lambda: Dataset.range(30).map(_same).take(3).batch(8),
        lambda: Dataset.range(30).map(_same).batch(8).ignore_errors(),
    ],
)
def test_and_not_in_chunks_where_that_could_show(dataset):
    assert "python chunks" not in plan(dataset()).applied


@pytest.mark.parametrize("workers", [None, 2])
@pytest.mark.parametrize("wrap", [tf.numpy_function, tf.py_function])
def test_a_reused_buffer_behind_a_label(wrap, workers):
    buffer = np.zeros([1], np.int64)

    def filled(number):
        buffer[:] = number
        return [int(number), buffer]

    dataset = Dataset.range(16).map(lambda n: wrap(filled, [n], [tf.int64] * 2)[1]).batch(8)
    assert ids(tfpipe.optimize(dataset, workers=workers)) == list(range(16))


@pytest.mark.parametrize("workers", [None, 2])
def test_a_tensor_of_the_wrong_type_is_not_cast(workers):
    dataset = Dataset.range(16).map(lambda n: tf.py_function(lambda n: n + 250, [n], tf.uint8))
    with pytest.raises(tf.errors.InvalidArgumentError, match="uint8"):
        ids(tfpipe.optimize(dataset.batch(8), workers=workers))


@pytest.mark.parametrize("workers", [None, 2])
def test_an_iterator_that_could_be_saved_still_can(workers, tmp_path):
    def build():
        dataset = Dataset.range(200).map(lambda n: _in_a_function(n, "")).batch(8)
        return iter(tfpipe.optimize(dataset, workers=workers))

    next(first := build())
    path = tf.train.Checkpoint(iterator=first).save(str(tmp_path / "saved"))
    tf.train.Checkpoint(iterator=(second := build())).restore(path)
    assert [n for numbers, _ in second for n in numbers.numpy()] == list(range(8, 200))
