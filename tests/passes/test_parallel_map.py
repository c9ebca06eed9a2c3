import tensorflow as tf

from tests.datasets import decode, plan


def _is_parallel(files, load):
    return "parallel map" in plan(tf.data.TFRecordDataset(files).map(load), 0).applied


def test_a_costly_map_runs_in_parallel(files):
    assert _is_parallel(files, decode)
    assert not _is_parallel(files, tf.identity)


def test_a_seeded_map_stays_serial(files):
    def load(record):
        return tf.strings.to_number(tf.as_string(tf.random.uniform([], seed=1)))

    assert not _is_parallel(files, load)
