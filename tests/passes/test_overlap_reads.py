import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, plan


def _contents(paths):
    return tf.data.Dataset.from_tensor_slices(paths).map(tf.io.read_file).batch(3)


def test_files_behind_a_url_are_read_at_once_and_in_order(files):
    dataset = _contents([f"file://{path}" for path in files] * 5)
    assert plan(dataset, 0).applied["overlap reads"].summary == "read 64 files at once"
    for budget in (0, None):
        assert_same(elements(tfpipe.optimize(dataset, memory_budget=budget)), elements(dataset))


def test_the_budget_bounds_the_reads(files):
    made = plan(_contents([f"file://{path}" for path in files]), memory_budget=40_000)
    assert made.cache_bytes + made.buffer_bytes <= 40_000
