"""Trees of datasets, and rewrites that are timed."""

import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, decode, elements, ids, plan
from tfpipe._tf import datasets
from tfpipe.pipeline.body import Body
from tfpipe.pipeline.stages import Map
from tfpipe.rewriting.rewrite import Applied, Pass

Dataset = tf.data.Dataset

TREES = {
    "zip": lambda a, b: Dataset.zip({"a": a, "b": (b, Dataset.range(99))}),
    "concatenate": lambda a, b: a.concatenate(b),
    "sample": lambda a, b: Dataset.sample_from_datasets([a, b], [0.3, 0.7], seed=1),
    "choose": lambda a, b: Dataset.choose_from_datasets([a, b], Dataset.range(2).repeat(4)),
    "enumerate": lambda a, b: a.enumerate(),
    "window": lambda a, b: a.window(3, 2).flat_map(lambda n, x: n.batch(3)),
    "scan": lambda a, b: a.scan(0.0, lambda total, x: (total + x[1][0, 0, 0], total)),
    "bucket": lambda a, b: a.bucket_by_sequence_length(
        lambda n, x: tf.cast(n, "int32"), [4], [2, 3]
    ),
    "ragged": lambda a, b: a.concatenate(b).map(lambda n, x: tf.range(n)).ragged_batch(4),
    "rebatch": lambda a, b: a.batch(4, num_parallel_calls=2).rebatch(3),
    "unique": lambda a, b: a.map(lambda n, x: n % 4).unique(),
    "length": lambda a, b: a.apply(tf.data.experimental.assert_cardinality(9)),
}


@pytest.mark.parametrize("name", TREES)
def test_branches_are_optimized(files, mode, name):
    def build():
        a, b = (tf.data.TFRecordDataset(f).shuffle(5, seed=2).map(decode) for f in files[:2])
        return TREES[name](a, b).repeat(2)

    assert any(branch.outcomes for branch in plan(build()).branches)
    optimized = tfpipe.optimize(build())
    assert optimized.element_spec == build().element_spec
    assert_same(elements(optimized), elements(build()))


def test_errors_are_skipped_one_example_at_a_time_behind_a_shuffle(files):
    records = [*tf.data.TFRecordDataset(files[0]).as_numpy_iterator(), b"\xff"]

    def build():
        return Dataset.from_tensor_slices(records).map(decode).shuffle(10, seed=1).batch(3)

    optimized = tfpipe.optimize(build().ignore_errors(), memory_budget=0)
    assert sorted(ids(optimized)) == sorted(ids(build().ignore_errors())) == list(range(9))


def test_branches_that_share_a_shuffle_keep_their_orders(files):
    def build():
        records = tf.data.TFRecordDataset(files).shuffle(9, seed=1)
        return Dataset.zip(records.map(decode), records.cache())

    assert_same(elements(tfpipe.optimize(build())), elements(build()))


def test_a_table_is_still_used(files):
    pairs = tf.lookup.KeyValueTensorInitializer(tf.range(9, dtype=tf.int64), tf.range(9.0))
    table = tf.lookup.StaticHashTable(pairs, -1.0)
    dataset = (
        tf.data.TFRecordDataset(files).map(decode).map(lambda n, x: x + table.lookup(n)).batch(4)
    )
    assert "cache" in plan(dataset).applied
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


def test_a_rewrite_that_is_measured_slower_is_dropped(trials, monkeypatch):
    def slow_down(site):
        def work(flat):  # thousands of times the cost of a range
            square = tf.fill([300, 300], tf.cast(flat[0], tf.float32))
            return [tf.cast(tf.linalg.trace(square @ square @ square), tf.int64)]

        body = Body.trace(work, [tf.TensorSpec([], tf.int64)], tf.TensorSpec([], tf.int64))
        return Applied(site.pipeline.then(Map(body)), "slow")

    monkeypatch.setattr(
        "tfpipe.planner.plan.PASSES", [Pass("slow", "", slow_down, may_not_pay=True)]
    )
    monkeypatch.setattr("tfpipe.planner.plan.PROBE_S", 600)
    assert plan(Dataset.range(1000)).refused == {"slow": "it was measured to be slower"}


def test_with_no_time_to_probe_every_pass_has_a_default(files, monkeypatch):
    monkeypatch.setattr("tfpipe.planner.plan.PROBE_S", 0)
    dataset = tf.data.TFRecordDataset(files).map(decode).batch(4)
    assert {"cache", "batch map", "prefetch"} <= plan(dataset).applied.keys()
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


@pytest.fixture
def failing_pass(monkeypatch, bugs_are_survived):
    monkeypatch.setitem(datasets._STAGES, "_BatchDataset", ("batch", "renamed_in_this_version"))


def test_internals_that_differ_cause_no_crash(files, failing_pass, caplog):
    dataset = tf.data.TFRecordDataset(files).map(decode).batch(4)
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))
    assert "went on without" in caplog.text


def test_ragged_elements_can_be_timed(trials, files):
    rows = tf.data.TFRecordDataset(files).map(lambda record: tf.range(decode(record)[0]))
    assert_same(
        elements(tfpipe.optimize(rows.ragged_batch(4), memory_budget=0)),
        elements(rows.ragged_batch(4)),
    )
