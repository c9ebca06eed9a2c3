"""With a real dispatcher and two workers, each a process of its own."""

import socket
import threading
import time
from collections import Counter

import numpy as np
import psutil
import pytest
import tensorflow as tf
from tensorflow.python.data.experimental.ops.testing import sleep
from tensorflow.python.distribute.input_ops import auto_shard_dataset

import tfpipe
from tests import cluster as clusters
from tests.datasets import (
    COUNT,
    assert_same,
    decode,
    elements,
    ids,
    plan,
    write_pictures,
    write_records,
)
from tfpipe.pipeline.dispatcher import Service

Dataset = tf.data.Dataset


@pytest.fixture(scope="module")
def cluster():
    with clusters.running(workers=2) as started:
        yield started


@pytest.fixture
def remote(cluster, caplog):
    def optimize(dataset):
        caplog.clear()
        optimized = tfpipe.optimize(dataset, service=cluster.service)
        assert "preprocess on workers" in caplog.text and "no service" not in caplog.text
        assert optimized.element_spec == dataset.element_spec
        return optimized

    return optimize


def load(number, path):
    return number, tf.cast(tf.io.decode_png(tf.io.read_file(path), 3), tf.float32) / 255


def by_number(dataset):
    return sorted(elements(dataset), key=lambda element: element[0])


def planned(dataset):
    return plan(dataset, service=Service("localhost:1", ["worker"], []))


def test_each_example_once_in_each_epoch_and_in_a_new_order(remote):
    dataset = Dataset.range(300).map(lambda n: (n, tf.as_string(n))).shuffle(300).batch(32)
    optimized = remote(dataset)
    first, second = ids(optimized), ids(optimized)
    assert sorted(first) == sorted(second) == list(range(300))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.4
    assert len(optimized) == 10 and [len(n) for n, _ in optimized] == [32] * 9 + [12]


def test_records_arrive_whole_and_epochs_do_not_overlap(files, remote, mode):
    names = Dataset.from_tensor_slices(files).shuffle(4).repeat(3)
    records = names.interleave(tf.data.TFRecordDataset, 2, num_parallel_calls=2)
    found = elements(remote(records.shuffle(8).map(decode)))
    expected = elements(tf.data.TFRecordDataset(files).map(decode))
    assert len(found) == 3 * COUNT
    for start in range(0, len(found), COUNT):
        assert_same(sorted(found[start : start + COUNT], key=lambda e: e[0]), expected)


def test_the_workers_read_the_files_and_bytes_come_back(tmp_path, cluster, remote, caplog):
    paths = write_pictures(tmp_path, 20, (200, 200, 3))
    workers = [psutil.Process(cluster.processes[port].pid) for port in cluster.workers]
    dataset = Dataset.from_tensor_slices(paths).enumerate().map(load).shuffle(20)
    optimized = remote(dataset)
    assert "send 120.0 kB each" in caplog.text
    before = sum(worker.io_counters().read_chars for worker in workers)
    assert_same(by_number(optimized), by_number(dataset))
    assert sum(worker.io_counters().read_chars for worker in workers) > before + 20 * 120_000


def test_random_ops_draw_for_each_example_and_python_stays_here(files, remote, caplog):
    calls = []

    def work(record):
        number, _ = decode(record)
        tf.numpy_function(calls.append, [number], [])
        return number, tf.random.uniform([])

    found = elements(remote(tf.data.TFRecordDataset(files).shuffle(10).map(work)))
    assert "PyFunc at" in caplog.text and "must run here" in caplog.text
    assert calls == [number for number, _ in found] and sorted(calls) == list(range(COUNT))
    noisy = Dataset.range(200).shuffle(200).map(lambda n: tf.random.uniform([], dtype=tf.float64))
    assert len({float(x) for x in remote(noisy).repeat(2)}) == 400


def test_tables_ragged_results_filters_and_skipped_errors(remote):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), -1)
    lines = Dataset.from_tensor_slices(["a b", "b", "a a a", "x"]).enumerate().shuffle(4)
    words = lines.map(lambda n, line: (n, table[tf.strings.split(line)], tf.strings.split([line])))
    numbers = Dataset.from_tensor_slices(["1", "two", "3", "4"]).shuffle(4)
    parsed = numbers.map(lambda text: tf.strings.to_number(text, tf.int32))
    kept = words.filter(lambda n, *_: n > 0).map(
        lambda n, ids, _: (n, tf.strings.length("a") + ids)
    )
    for dataset in (words, kept, parsed.ignore_errors()):
        assert_same(by_number(remote(dataset)), by_number(dataset))
    with pytest.raises(tf.errors.InvalidArgumentError, match="two"):
        elements(remote(parsed))


def test_a_seeded_split_of_the_list_holds(remote):
    whole = Dataset.range(100).shuffle(100, seed=1, reshuffle_each_iteration=False)
    part = whole.take(70).shuffle(70).map(lambda n: n * 2)
    assert sorted(ids(remote(part))) == sorted(ids(part))


def test_files_are_still_sharded_between_trainers(files, remote):
    records = Dataset.from_tensor_slices(files).shuffle(4).flat_map(tf.data.TFRecordDataset)
    dataset = records.map(decode).batch(4)
    for index in (0, 1):
        share = sorted(ids(auto_shard_dataset(remote(dataset), 2, index)))
        assert share == sorted(ids(auto_shard_dataset(dataset, 2, index)))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda d: d.map(decode).batch(4), "the order is fixed"),
        (lambda d: d.shuffle(9, seed=1).map(decode), "the order is fixed"),
        (lambda d: d.map(decode).batch(4).shuffle(9), "the order is fixed"),
        (lambda d: d.map(decode).take(9).shuffle(9), "take() picks"),
        (lambda d: d.skip(9).shuffle(9).map(decode), "skip()"),
        (lambda d: d.shuffle(9).map(decode).shard(2, 0), "shard() picks"),
        (lambda d: d.shuffle(9).map(lambda r: tf.numpy_function(len, [r], tf.int64)), "PyFunc"),
        (lambda d: d.map(decode).cache().shuffle(9), "ahead of a cache"),
    ],
)
def test_what_stays_here_says_why(files, make, reason):
    made = planned(make(tf.data.TFRecordDataset(files)))
    assert "service" not in made.applied and reason in made.refused["service"]


@pytest.mark.parametrize(
    ("finish", "size"),
    [
        (lambda x: tf.image.random_brightness(tf.cast(x, tf.float32), 1), "1.8 kB"),
        (lambda x: tf.image.random_crop(tf.cast(x, tf.float32) / 2, [10, 10, 3]), "300 bytes"),
        (lambda x: tf.reduce_mean(tf.cast(x, tf.float32)), "4 bytes"),
        (lambda x: tf.tile(x, [9, 9, 1]), "1.8 kB"),
    ],
)
def test_the_cut_is_where_the_fewest_bytes_cross(tmp_path, finish, size):
    images = Dataset.from_tensor_slices(write_pictures(tmp_path)).shuffle(9).map(tf.io.read_file)
    made = planned(images.map(lambda data: finish(tf.io.decode_png(data, 3))))
    assert f"send {size} each" in made.applied["service"].summary


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_dispatcher_that_does_not_answer_is_an_error(is_listening):
    with socket.socket() as silent:
        silent.bind(("localhost", 0))
        if is_listening:
            silent.listen()
        with pytest.raises(ConnectionError, match=r"no tf\.data dispatcher answered"):
            tfpipe.optimize(Dataset.range(3), service=f"grpc://localhost:{silent.getsockname()[1]}")


@pytest.mark.parametrize("service", ["", "localhost", "http://localhost:1", 5050])
def test_what_is_not_an_address(service):
    with pytest.raises(ValueError, match="is not an address"):
        tfpipe.optimize(Dataset.range(3), service=service)


def test_the_servers_listen_on_every_address_as_the_docs_warn(cluster):
    for process in cluster.processes.values():
        sockets = psutil.Process(process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} in ({"::"}, {"0.0.0.0"})


def test_a_worker_that_is_killed(tmp_path, cluster, remote, caplog):
    victim = cluster.workers[0]
    listed = remote(Dataset.range(400).shuffle(400).apply(sleep(5000)))
    files = [write_records(tmp_path / f"{i}", range(50 * i, 50 * i + 50)) for i in range(8)]
    records = Dataset.from_tensor_slices(files).shuffle(8).flat_map(tf.data.TFRecordDataset)
    from_files = iter(remote(records.apply(sleep(5000)).map(decode)))
    seen = [int(next(from_files)[0]) for _ in range(70)]

    found = []
    for number in listed:
        found.append(int(number))
        if len(found) == 100:
            cluster.kill(victim)
    assert sorted(found) == sorted(ids(listed)) == list(range(400))
    remote(Dataset.range(3).shuffle(3).apply(sleep(1)))
    assert f"do not answer: localhost:{victim}" in caplog.text

    # The rest of its file is lost, and the epoch does not end until it is back.
    reading = threading.Thread(target=lambda: seen.extend(int(n) for n, _ in from_files))
    reading.daemon = True
    reading.start()
    time.sleep(5)
    assert reading.is_alive()
    cluster.add_worker(victim)
    reading.join(120)
    assert not reading.is_alive()
    assert 300 <= len(seen) <= 400 and max(Counter(seen).values()) == 1
    cluster.wait_for(2)
