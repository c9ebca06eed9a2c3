import contextlib

import numpy as np
import pytest
import tensorflow as tf

from tests.datasets import assert_same, elements, ids, plan

Dataset, Spec = tf.data.Dataset, tf.TensorSpec


def _rows(make, spec, count=21, **more):
    return Dataset.from_generator(
        lambda *a: (make(n, *a) for n in range(count)), output_signature=spec, **more
    )


def _lists():
    return _rows(
        lambda n: (list(range(n % 5)), "é" * n), (Spec([None], tf.int16), Spec([], tf.string))
    )


CASES = {
    "numbers": lambda: _rows(lambda n: (n / 3, [n, 2.7]), (Spec([]), Spec([2], tf.int32))).batch(8),
    "dropped": lambda: _rows(lambda n: n, Spec(None, tf.int64)).batch(8, True),
    "whole": lambda: _rows(lambda n: n, Spec([], tf.int64), 16).batch(8),
    "empty": lambda: _rows(lambda n: n, Spec([], tf.int64), 0).batch(8),
    "text": lambda: _rows(lambda n: {"b": [b"a\0", b""], "a": str(n)}, {"a": Spec([], tf.string), "b": Spec([2], tf.string)}).batch(8),
    "nested": lambda: _rows(lambda n: ({"a": n}, (n, tf.ones([2]))), ({"a": Spec([])}, (Spec([]), Spec([2])))).batch(8),
    "arguments": lambda: _rows(lambda n, k, s: n * k + len(s), Spec([]), args=(3, "ab")).batch(8),
    "shuffled": lambda: _rows(lambda n: [n, n], Spec([2])).shuffle(5, 1).repeat(2).map(tf.square).batch(8),
    "padded": lambda: _lists().padded_batch(8),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_same_batches(mode, name):
    made = plan(CASES[name]())
    assert "generator rows" in made.applied
    assert_same(elements(made.pipeline.build()), elements(CASES[name]()))


def test_it_runs_no_further_than_the_batches_that_are_taken_and_may_reuse_its_buffer():
    calls, buffer = [], np.zeros(1, np.int32)

    def make(number):
        calls.append(number)
        buffer[0] = number
        return buffer

    made = plan(_rows(make, Spec([1], tf.int32), 99).batch(8).take(2).prefetch(1))
    assert "generator rows" in made.applied
    assert ids(made.pipeline.build()) == calls == list(range(16))


def test_it_does_not_run_sooner_where_that_could_show():
    rows, off = _rows(lambda n: n, Spec([])), tf.data.Options()
    off.autotune.enabled = False
    for dataset in (
        rows.shuffle(3).batch(8).take(1),
        rows.shuffle(3).batch(8).with_options(off),
        rows.map(lambda x: tf.numpy_function(np.negative, [x], tf.float32)).batch(8),
    ):
        assert "generator rows" not in plan(dataset).applied


@pytest.mark.parametrize("wrong", [lambda: [1, 2], lambda: "text", lambda: 1 // 0])
def test_a_bad_row_fails_where_it_did(wrong):
    def outcome(dataset):
        found = []
        with pytest.raises(tf.errors.OpError) as raised:
            found.extend(batch.numpy().tolist() for batch in dataset)
        return found, raised.type

    rows = _rows(lambda n: wrong() if n == 13 else n, Spec([]))
    for dataset in (rows.batch(4), rows.skip(1).batch(4)):
        assert outcome(plan(dataset).pipeline.build()) == outcome(dataset)


@pytest.mark.parametrize("length", [2, None])
def test_the_epoch_goes_on_behind_a_bad_row(length):
    def survivors(dataset):
        found, iterator = [], iter(dataset)
        for _ in range(20):
            with contextlib.suppress(tf.errors.InvalidArgumentError, StopIteration):
                found.append(next(iterator).numpy().tolist())
        return found

    rows = _rows(lambda n: [n] * (2 + (n == 11)), Spec([length]), 60)
    for dataset in (rows.batch(8), rows.skip(1).batch(8), rows.batch(8).ignore_errors()):
        assert survivors(plan(dataset).pipeline.build()) == survivors(dataset)
        assert len(survivors(dataset)) >= 6


def test_large_items_are_not_gathered():
    calls = []
    shards = _rows(lambda n: calls.append(n) or np.ones([999, 256]), Spec([None, 256]), 99)
    assert "generator rows" not in plan(shards.unbatch().batch(32)).applied
    rows = plan(shards.padded_batch(32)).applied["generator rows"].pipeline.before(4)
    assert len(elements(rows.build().take(1))) == 1 and len(calls) <= 4
