from pathlib import Path

import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import decode, elements, ids, write_records


def _cut_short(path):
    write_records(path, range(100, 103))
    path.write_bytes(path.read_bytes()[:-9])
    return [100, 101]


def _compressed(path):
    write_records(path, range(3), "GZIP")
    return []


@pytest.mark.parametrize("damage", [_cut_short, _compressed])
@pytest.mark.parametrize("memory_budget", [None, 0])
def test_the_same_error_in_the_same_place_names_the_file(
    files, tmp_path, caplog, mode, damage, memory_budget
):
    good = damage(path := Path(tmp_path, "shard 7.tfrecords"))
    dataset = tf.data.TFRecordDataset([files[0], str(path), files[1]]).map(decode)
    optimized = tfpipe.optimize(dataset, memory_budget=memory_budget)
    assert str(path) in caplog.text
    assert ids(optimized, limit=9 + len(good)) == [*range(9), *good]
    with pytest.raises(tf.errors.DataLossError, match=r"shard_7\.tfrecords"):
        elements(optimized)
    assert ids(optimized.ignore_errors()) == ids(dataset.ignore_errors())
