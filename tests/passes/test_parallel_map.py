import tensorflow as tf

from tests.datasets import decode, plan, without
from tfpipe.pipeline.stages import Map


def _is_parallel(files, load):
    return "parallel map" in plan(tf.data.TFRecordDataset(files).map(load), 0).applied


def test_a_costly_map_runs_in_parallel(files):
    assert _is_parallel(files, decode)
    assert not _is_parallel(files, tf.identity)


def test_seeded_ops_stay_serial(files):
    def load(record):
        return tf.strings.to_number(tf.as_string(tf.random.uniform([], seed=1)))

    dataset = tf.data.TFRecordDataset(files).map(load)
    maps = [
        stage
        for stage in plan(dataset, 0, only=without("chunks")).pipeline.stages
        if isinstance(stage, Map)
    ]
    assert [(m.placement.is_parallel, m.effects.is_pure) for m in maps] == [
        (False, False),
        (True, True),
    ]
