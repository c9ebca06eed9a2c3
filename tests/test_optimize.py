import collections
import logging
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.distribute.input_ops import auto_shard_dataset

import tfpipe
from tests.datasets import COUNT, FEATURES, assert_same, decode, elements, ids, plan
from tfpipe.planner.order import PASSES
from tfpipe.rewriting.rewrite import Pass

AUTOTUNE = tf.data.AUTOTUNE


def guide(files, load=decode):
    names = tf.data.Dataset.from_tensor_slices(files).shuffle(4)
    records = names.interleave(tf.data.TFRecordDataset, num_parallel_calls=AUTOTUNE)
    return records.map(load, AUTOTUNE).shuffle(20)


def test_shuffled_epochs_are_whole_and_differ(files):
    dataset = tfpipe.optimize(guide(files).batch(4))
    epochs = [ids(dataset) for _ in range(4)]
    assert all(sorted(epoch) == list(range(COUNT)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 4


def test_a_split_after_one_unseeded_shuffle_does_not_leak(files):
    mixed = tf.data.TFRecordDataset(files).shuffle(COUNT, reshuffle_each_iteration=False)
    train, validation = mixed.take(20).map(decode).batch(4), mixed.skip(20).map(decode).batch(4)
    assert sorted(ids(tfpipe.optimize(train)) + ids(validation)) == list(range(COUNT))


def test_optimizing_in_every_epoch_still_reshuffles():
    def epochs(finish):
        shuffled = tf.data.Dataset.range(9).shuffle(9, seed=1)
        return [ids(finish(shuffled.batch(3))) for _ in range(3)]

    assert epochs(tfpipe.optimize) == epochs(lambda dataset: dataset)


def test_inside_a_tf_function(files):
    @tf.function
    def total():
        dataset = tfpipe.optimize(guide(files).batch(4))
        return dataset.reduce(np.int64(0), lambda so_far, batch: so_far + tf.reduce_sum(batch[0]))

    assert total() == sum(range(COUNT))


def test_a_very_deep_tree():
    dataset = tf.data.Dataset.range(1)
    for _ in range(600):
        dataset = dataset.concatenate(tf.data.Dataset.range(1))
    assert tfpipe.optimize(dataset).cardinality() == 601


def test_an_epoch_that_is_abandoned_loses_nothing(files):
    dataset = tfpipe.optimize(guide(files).batch(2))
    first = iter(dataset)
    next(first)
    assert sorted(ids(dataset)) == list(range(COUNT))
    del first
    assert sorted(ids(dataset)) == sorted(ids(dataset)) == list(range(COUNT))


def test_random_ops_draw_once_for_each_example(files, mode):
    def load(record):
        number, image = decode(record)
        noise = tf.random.uniform([], dtype=tf.float64)
        return number, image, noise, noise * 2

    dataset = guide(files, load).repeat(3).batch(5)
    assert {"cache", "vectorize"} <= plan(dataset).applied.keys()
    *_, noise, twice = map(np.concatenate, zip(*elements(tfpipe.optimize(dataset)), strict=True))
    assert len(set(noise)) == 3 * COUNT
    np.testing.assert_array_equal(twice, noise * 2)


def test_keras_augmentation_is_not_frozen(files):
    brighten = tf.keras.layers.RandomBrightness(0.5, value_range=(-9, 9))
    dataset = tf.data.TFRecordDataset(files).map(decode).map(lambda n, x: brighten(x)).batch(COUNT)
    dataset = tfpipe.optimize(dataset)
    assert len({elements(dataset)[0][0].tobytes() for _ in range(3)}) == 3


def test_python_runs_as_often_and_in_the_same_order(files):
    calls = []

    def load(record):
        number, image = decode(record)
        return tf.numpy_function(lambda n: calls.append(n) or n, [number], tf.int64), image

    dataset = tfpipe.optimize(tf.data.TFRecordDataset(files).map(load).repeat(2).batch(4))
    assert calls == []
    elements(dataset)
    assert calls == list(range(COUNT)) * 2


def test_python_that_changes_an_array_does_not_change_the_cache(files):
    def brighten(image):
        image += 1
        return image

    def load(record):
        image = tf.io.decode_png(tf.io.parse_single_example(record, FEATURES)["png"])
        return tf.numpy_function(brighten, [image], tf.uint8)

    dataset = tf.data.TFRecordDataset(files).map(load).repeat(3)
    assert_same(elements(tfpipe.optimize(dataset)), elements(dataset))


def test_python_that_is_added_later_does_not_change_the_cache(files):
    dataset = tf.data.TFRecordDataset(files).map(lambda r: tf.image.resize(decode(r)[1], [2, 2]))
    optimized = tfpipe.optimize(dataset)
    elements(optimized.map(lambda x: tf.numpy_function(lambda a: a.__imul__(2), [x], tf.float32)))
    assert_same(elements(optimized), elements(dataset))


def test_what_the_user_does_to_a_batch_does_not_change_the_cache(files):
    dataset = tf.data.TFRecordDataset(files).map(lambda r: tf.image.resize(decode(r)[1], [2, 2]))
    optimized = tfpipe.optimize(dataset)
    for image in optimized:
        image.numpy()[:] = 0
    assert_same(elements(optimized), elements(dataset))


def test_a_generator_is_not_started_or_read_ahead():
    pulled = []

    def generate():
        for number in range(9):
            pulled.append(number)
            yield str(number)

    source = tf.data.Dataset.from_generator(generate, output_signature=tf.TensorSpec([], tf.string))
    dataset = tfpipe.optimize(source.map(tf.strings.to_number).batch(3))
    assert pulled == []
    assert ids(dataset) == ids(dataset) == list(range(9))
    assert pulled == list(range(9)) * 2


def test_a_variable_is_read_afresh(files):
    offset = tf.Variable(0, dtype=tf.int64)
    dataset = tfpipe.optimize(tf.data.TFRecordDataset(files).map(lambda r: decode(r)[0] + offset))
    assert ids(dataset) == list(range(COUNT))
    offset.assign(100)
    assert ids(dataset) == list(range(100, 100 + COUNT))


def test_ignore_errors_drops_one_example(files):
    records = [*tf.data.TFRecordDataset(files[0]).as_numpy_iterator()]
    records[3] = b"\xff"
    dataset = tf.data.Dataset.from_tensor_slices(records).map(decode).ignore_errors().batch(4)
    optimized = tfpipe.optimize(dataset)
    assert ids(optimized) == ids(optimized) == [0, 1, 2, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("memory_budget", [None, 0])
def test_a_failed_check_is_still_raised(files, memory_budget):
    def load(record):
        number, image = decode(record)
        tf.debugging.assert_less(number, tf.constant(20, tf.int64), "too large")
        return image + tf.random.uniform([])

    dataset = tf.data.TFRecordDataset(files).map(load).batch(4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        elements(tfpipe.optimize(dataset, memory_budget=memory_budget))


def test_sparse_and_ragged_elements(files, mode):
    def load(record):
        words = tf.io.parse_single_example(record, {"words": tf.io.VarLenFeature(tf.int64)})
        return words["words"], tf.ragged.range(words["words"].values), decode(record)

    dataset = tf.data.TFRecordDataset(files).map(load).repeat(2).batch(4)
    optimized = tfpipe.optimize(dataset)
    assert optimized.element_spec == dataset.element_spec
    assert_same(elements(optimized), elements(dataset))


def test_an_iterator_checkpoint_resumes_in_place(files, tmp_path):
    def build():
        names = tf.data.Dataset.from_tensor_slices(files).shuffle(4, seed=1)
        return tfpipe.optimize(names.flat_map(tf.data.TFRecordDataset).map(decode).batch(4))

    iterator = iter(build())
    next(iterator)
    path = tf.train.Checkpoint(iterator=iterator).save(tmp_path / "input")
    rest = elements(iterator)
    restored = iter(build())
    tf.train.Checkpoint(iterator=restored).restore(path)
    assert len(rest) == 7
    assert_same(elements(restored), rest)


@pytest.mark.parametrize("policy", ["FILE", "DATA", "AUTO"])
@pytest.mark.parametrize("memory_budget", [None, 0])
def test_sharding_gives_each_example_to_one_worker(files, policy, memory_budget):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy[policy]

    def shard(index, finish):
        names = tf.data.Dataset.from_tensor_slices(files).shuffle(4, seed=1)
        dataset = names.flat_map(tf.data.TFRecordDataset).map(decode).batch(4)
        return ids(auto_shard_dataset(finish(dataset.with_options(options)), 2, index))

    shards = [shard(i, lambda d: tfpipe.optimize(d, memory_budget=memory_budget)) for i in (0, 1)]
    assert shards == [shard(i, lambda d: d) for i in (0, 1)]
    assert sorted(shards[0] + shards[1]) == list(range(COUNT))


def test_a_full_cache_is_still_sharded_by_file(files):
    dataset = tfpipe.optimize(tf.data.TFRecordDataset(files).map(decode).batch(4))
    whole = ids(dataset)
    assert sorted(n for i in (0, 1) for n in ids(auto_shard_dataset(dataset, 2, i))) == whole


def test_a_symbolic_checkpoint_can_be_saved(files, tmp_path):
    options = tf.data.Options()
    options.experimental_symbolic_checkpoint = True
    records = list(tf.data.TFRecordDataset(files))
    dataset = tf.data.Dataset.from_tensor_slices(records).map(decode).batch(4)
    iterator = iter(tfpipe.optimize(dataset.with_options(options)))
    next(iterator)
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    path = checkpoint.save(tmp_path / "input")
    rest = ids(iterator)
    checkpoint.restore(path)
    assert ids(iterator) == rest == list(range(4, COUNT))


def test_a_mirrored_strategy_splits_each_batch_evenly(files):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    dataset = guide(files).batch(6, drop_remainder=True)
    batches = list(strategy.experimental_distribute_dataset(tfpipe.optimize(dataset)))
    parts = [part.numpy() for numbers, _ in batches for part in numbers.values]
    assert {len(part) for part in parts} == {3}
    assert sorted(np.concatenate(parts)) == list(range(COUNT))


@pytest.mark.parametrize("device", ["auto", "/CPU:1"])
def test_keras_learns_the_same(files, device):
    def losses(finish):
        layers = [tf.keras.layers.Flatten(), tf.keras.layers.Dense(1, kernel_initializer="zeros")]
        model = tf.keras.Sequential(layers)
        model.compile("sgd", "mse")
        dataset = tf.data.TFRecordDataset(files).map(decode).map(lambda n, x: (x, n)).batch(5)
        return model.fit(finish(dataset), epochs=3, shuffle=False, verbose=0).history["loss"]

    optimized = losses(lambda dataset: tfpipe.optimize(dataset, device=device))
    assert optimized == pytest.approx(losses(lambda dataset: dataset), rel=1e-4)


def test_it_logs_one_line(files, caplog):
    with caplog.at_level(logging.INFO, "tfpipe"):
        tfpipe.optimize(guide(files).batch(4))
    (line,) = [record.getMessage() for record in caplog.records if record.name == "tfpipe"]
    assert f"cache {COUNT} examples" in line and "prefetch" in line and "kB of memory" in line


def test_the_line_shows_once_in_a_script_with_no_logging():
    code = "import tensorflow as tf, tfpipe; tfpipe.optimize(tf.data.Dataset.range(3))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stderr.count("tfpipe: prefetch") == 1


def test_it_can_be_turned_off(files, monkeypatch):
    dataset = guide(files)
    monkeypatch.setenv("TFPIPE_DISABLE", "1")
    assert tfpipe.optimize(dataset, device="auto") is dataset
    monkeypatch.setenv("TFPIPE_DISABLE", "0")
    assert tfpipe.optimize(dataset) is not dataset


@pytest.fixture
def failing_pass(monkeypatch, bugs_are_survived):
    broken = Pass("cache", "", lambda site: 1 / 0)
    monkeypatch.setattr("tfpipe.planner.plan.PASSES", [broken, *PASSES])


def test_a_pass_that_fails_is_named_and_skipped(files, failing_pass, caplog):
    assert sorted(ids(tfpipe.optimize(guide(files).batch(4)))) == list(range(COUNT))
    assert "without the pass 'cache', through a bug in tfpipe (ZeroDivisionError" in caplog.text


def test_a_missing_file_fails_where_it_did(files, mode):
    dataset = tfpipe.optimize(tf.data.TFRecordDataset([files[0], "gone"]).map(decode).repeat(2))
    assert ids(dataset, limit=9) == list(range(9))
    with pytest.raises(tf.errors.NotFoundError, match="gone"):
        elements(dataset)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="not list"):
        tfpipe.optimize([1, 2])
    with pytest.raises(ValueError, match="'lots'"):
        tfpipe.optimize(tf.data.Dataset.range(3), memory_budget="lots")
    with pytest.raises(ValueError, match="'/GPU:7' is not present"):
        tfpipe.optimize(tf.data.Dataset.range(3), device="/GPU:7")


def test_next_gives_the_structure_that_tensorflows_own_does():
    pair = collections.namedtuple("pair", "b a")
    element = {"z": (1, pair(2, {"k": 3})), "a": collections.OrderedDict(y=4, x=5)}
    for parts in (element, (element, None), tf.ragged.range([1, 2])):
        dataset = tf.data.Dataset.from_tensors(parts)
        assert repr(next(iter(tfpipe.optimize(dataset)))) == repr(next(iter(dataset)))
