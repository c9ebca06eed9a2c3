"""Prefetch to a device. The second logical CPU stands in for a GPU, unless there is one."""

import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, decode, elements

DEVICES = ["CPU:1", *["GPU:0"] * bool(tf.config.list_physical_devices("GPU"))]


@pytest.mark.parametrize("device", DEVICES)
def test_numbers_and_strings_arrive(files, device):
    dataset = tf.data.TFRecordDataset(files).map(lambda record: (record, *decode(record))).batch(4)
    optimized = tfpipe.optimize(dataset, device=f"/{device}")
    assert all(part.device.endswith("CPU:0") for part in next(iter(dataset)))
    assert all(part.device.endswith(device) for part in next(iter(optimized)))
    assert_same(elements(optimized), elements(dataset))


@pytest.mark.parametrize("make", [lambda: tf.sparse.eye(2), lambda: (1, None)])
def test_what_is_not_a_plain_tensor_stays_on_the_host(caplog, make):
    dataset = tf.data.Dataset.from_tensors(make())
    assert_same(elements(tfpipe.optimize(dataset, device="/CPU:1")), elements(dataset))
    assert "stay on the host" in caplog.text


def test_nothing_is_added_behind_the_users_own_device_prefetch():
    dataset = tf.data.Dataset.range(3).apply(tf.data.experimental.prefetch_to_device("/CPU:1"))
    assert tfpipe.optimize(dataset, device="auto") is dataset
