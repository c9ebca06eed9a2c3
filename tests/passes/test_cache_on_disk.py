import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.distribute.input_ops import auto_shard_dataset

import tfpipe
from tests.datasets import (
    COUNT,
    assert_same,
    decode,
    elements,
    ids,
    plan,
    png,
    spoil,
    write_pictures,
)
from tfpipe.cache import disk_entries


@pytest.fixture
def paths(tmp_path):
    return write_pictures(tmp_path)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "new" / "cache"


@pytest.fixture
def stored(folder):
    return lambda dataset: tfpipe.optimize(dataset, memory_budget=0, cache_dir=folder)


def resized(path, size=8):
    return tf.image.resize(tf.io.decode_png(tf.io.read_file(path), 3), [size, size])


def loaded(paths, load=resized):
    return tf.data.Dataset.from_tensor_slices(paths).enumerate().map(lambda n, p: (n, load(p)))


def examples(folder):
    return [entry.examples for entry in disk_entries.entries(folder)]


def test_a_later_run_reads_no_source_file(paths, folder, stored, mode):
    expected = elements(loaded(paths).batch(5))
    assert_same(elements(stored(loaded(paths).batch(5))), expected)
    spoil(paths)
    assert_same(elements(stored(loaded(paths).batch(5))), expected)
    assert [(e.examples, e.shards) for e in disk_entries.entries(folder)] == [(12, 1)]


def test_a_later_epoch_reads_no_source_file(paths, stored):
    expected, optimized = elements(loaded(paths)), stored(loaded(paths))
    assert_same(elements(optimized), expected)
    for path in paths:
        os.remove(path)
    assert_same(elements(optimized), expected)


@pytest.mark.parametrize("budget", [None, 30_000])
def test_beside_a_cache_in_memory_and_under_a_seeded_shuffle(paths, folder, budget):
    def dataset():
        return loaded(paths).shuffle(12, seed=3).repeat(2).batch(4)

    expected = elements(dataset())
    for _ in range(2):
        optimized = tfpipe.optimize(dataset(), memory_budget=budget, cache_dir=folder)
        assert_same(elements(optimized), expected)
        spoil(paths)
    assert {"cache", "disk cache"} <= plan(dataset(), cache_dir=folder).applied.keys()


def _swap_for_an_equal_twin(path):
    """Through a link, to a file of the same size and time."""
    status, twin = os.stat(path), Path(f"{path}.twin")
    twin.write_bytes(png(99, (20, 30, 3)))
    os.utime(twin, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert twin.stat().st_size == status.st_size
    os.remove(path)
    os.symlink(twin, path)


def _resize_at_the_same_time(path):
    status = os.stat(path)
    Path(path).write_bytes(png(99, (21, 30, 3)))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        lambda path: Path(path).write_bytes(png(99, (20, 30, 3))),
        _resize_at_the_same_time,
        _swap_for_an_equal_twin,
    ],
)
def test_only_a_changed_file_is_read_again(paths, folder, stored, change):
    before = elements(stored(loaded(paths)))
    change(paths[3])
    expected = elements(loaded(paths))
    assert not np.array_equal(before[3][1], expected[3][1])
    assert_same(elements(stored(loaded(paths))), expected)
    assert examples(folder) == [13]


def test_a_file_that_changes_during_a_run_is_not_stored(paths, folder, stored):
    optimized = stored(loaded(paths))
    Path(paths[3]).write_bytes(png(99))
    elements(optimized)
    assert examples(folder) == [11]


def test_a_deleted_file_fails_as_it_did(paths, stored):
    elements(stored(loaded(paths)))
    os.remove(paths[3])
    with pytest.raises(tf.errors.NotFoundError, match=r"3\.png"):
        elements(stored(loaded(paths)))
    assert ids(stored(loaded(paths).ignore_errors().batch(4))) == [0, 1, 2, *range(4, 12)]


def test_relative_names_belong_to_their_folder(tmp_path, stored, monkeypatch):
    for number in (0, 1, 0):
        (place := tmp_path / f"job{number}").mkdir(exist_ok=True)
        monkeypatch.chdir(place)
        Path("a.png").write_bytes(png(number))
        os.utime("a.png", (1, 1))
        assert_same(elements(stored(loaded(["a.png"]))), elements(loaded(["a.png"])))


def _mixed(matrix):
    return lambda path: tf.reshape(resized(path), [1, -1]) @ matrix


def _blended(mark):
    def load(path):
        pair = tf.io.decode_png(tf.io.read_file(path)) // 2 + tf.io.decode_png(
            tf.io.read_file(mark)
        )
        return tf.image.resize(pair, [8, 8])

    return load


def _branching(size):
    def load(path):
        image = tf.io.decode_png(tf.io.read_file(path), 3)
        small = lambda: tf.image.resize(image, [size, size])  # noqa: E731
        return tf.cond(image[0, 0, 0] > 128, small, lambda: tf.image.resize(image, [4, 4]))

    return load


@pytest.mark.parametrize(
    "version",
    [
        lambda n: lambda path: resized(path, 8 + n),
        lambda n: lambda path: tf.io.decode_png(tf.io.read_file(path), [3, 1][n]),
        lambda n: _mixed(tf.fill([192, 2], 1.0 + n)),
        lambda n: _branching(8 + n),
        lambda n: tf.function(lambda path: resized(path, 8 + n)),
    ],
    ids=["constant", "attribute", "captured", "in a branch", "in a function"],
)
def test_another_computation_never_gets_these_results(paths, folder, stored, version):
    for number in (0, 1):
        dataset = loaded(paths, version(number))
        assert_same(elements(stored(dataset)), elements(dataset))
    assert sum(examples(folder)) == 24


def test_a_change_to_a_file_that_every_example_reads(paths, tmp_path, stored):
    for number in (50, 51):
        (mark := tmp_path / "mark.png").write_bytes(png(number, (20, 30, 3)))
        dataset = loaded(paths, _blended(str(mark)))
        assert_same(elements(stored(dataset)), elements(dataset))


def test_another_augmentation_or_label_keeps_the_cache(paths, folder, stored):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(paths, range(12)), -1)
    names = tf.data.Dataset.from_tensor_slices(paths)
    seeded = tf.image.stateless_random_crop
    versions = [
        names.map(lambda p: tf.image.random_crop(resized(p), [7, 7, 3]) / 255),
        names.map(lambda p: (tf.image.random_crop(resized(p) - 1, [5, 5, 3]), table[p])),
        names.map(tf.io.read_file)
        .map(lambda data: tf.image.resize(tf.io.decode_png(data, 3), [8, 8]))
        .map(tf.image.random_flip_left_right),
        names.enumerate().map(lambda n, p: seeded(resized(p), [4, 4, 3], [n, 0])),
        names.map(tf.function(resized)).map(tf.image.flip_up_down),
    ]
    for dataset in versions:
        assert len(elements(stored(dataset))) == 12
        spoil(paths)
    assert examples(folder) == [12]
    optimized = stored(versions[0])
    assert any((a[0] != b[0]).any() for a, b in zip(*map(elements, [optimized] * 2), strict=True))


def test_a_box_is_part_of_the_key_and_the_whole_picture_is_not_stored(tmp_path, folder, stored):
    (path,) = write_pictures(tmp_path, 1, (200, 200, 3))

    def load(top):
        image = tf.io.decode_png(tf.io.read_file(top[0]), 3)
        return tf.image.resize(image[top[1] :], [4, 4]), tf.shape(image)

    dataset = tf.data.Dataset.from_tensor_slices(([path] * 3, [0, 5, 9])).map(lambda *p: load(p))
    for _ in range(2):
        assert_same(elements(stored(dataset)), elements(dataset))
    (entry,) = disk_entries.entries(folder)
    assert entry.examples == 3 and entry.bytes < 3000


def test_records_are_stored_by_content_and_still_sharded_by_file(files, folder, stored):
    dataset = tf.data.TFRecordDataset(files).map(decode).batch(4)
    for _ in range(2):
        for index in (0, 1):
            expected = elements(auto_shard_dataset(dataset, 2, index))
            assert_same(elements(auto_shard_dataset(stored(dataset), 2, index)), expected)
    assert examples(folder) == [COUNT]


def test_an_iterator_can_still_be_saved(paths, tmp_path, stored):
    iterator = iter(stored(loaded(paths).batch(2)))
    next(iterator)
    saved = (checkpoint := tf.train.Checkpoint(iterator=iterator)).save(tmp_path / "input")
    rest = ids(iterator)
    checkpoint.restore(saved)
    assert ids(iterator) == rest == list(range(2, 12))


def _either(path):
    return tf.cond(tf.strings.length(path) > 3, lambda: resized(path), lambda: tf.zeros([8, 8, 3]))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda paths: loaded(paths, _either), "hidden in a branch"),
        (lambda paths: tf.data.Dataset.range(3), "no map here"),
        (
            lambda paths: tf.data.Dataset.from_generator(paths.__iter__, tf.string, []).map(
                resized
            ),
            "GeneratorDataset",
        ),
    ],
)
def test_what_cannot_be_keyed_is_refused(paths, folder, make, reason):
    assert reason in plan(make(paths), cache_dir=folder).refused["disk cache"]


def test_explain_stores_nothing(paths, folder):
    assert "cached on disk" in str(tfpipe.explain(loaded(paths), cache_dir=folder))
    assert not folder.parent.exists()


@pytest.mark.parametrize("cache_dir", ["", "gs://bucket/cache", 3, __file__, f"{__file__}/cache"])
def test_what_is_not_a_folder(cache_dir):
    with pytest.raises(ValueError, match="cache_dir="):
        tfpipe.optimize(tf.data.Dataset.range(3), cache_dir=cache_dir)
