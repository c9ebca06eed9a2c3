"""`optimize` on a PyDataset or a Sequence. The loader by itself is the oracle."""

import functools
import logging
import os
import random
import sqlite3
import sys
import threading
import time
from typing import NamedTuple

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
import tf_keras

import tfpipe

SCALE = 1


def busy(seconds=0.003):
    """Holds the GIL."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200))


def loader_of(make, base=keras.utils.PyDataset, length=12, work=busy, **held):
    class Loader(base):
        def __len__(self):
            return length

        def __getitem__(self, index):
            work()
            return make(self, index)

        def on_epoch_end(self):
            np.random.shuffle(self.order)

    loader = Loader()
    vars(loader).update(held, order=np.arange(length))
    return loader


def numbered(self, index):
    return np.full([4, 3], self.order[index], np.float32), np.zeros([4, 1], np.float32)


def epochs(loader, count=2):
    found = []
    for _ in range(count):
        found.append([[np.asarray(part).tolist() for part in batch] for batch in loader])
        loader.on_epoch_end()
    return found


@pytest.fixture
def said(caplog):
    caplog.set_level(logging.INFO, "tfpipe")
    return lambda: caplog.text


def recording_model(package):
    """It notes the first number of each batch that it is given."""
    seen = []

    class Noting(package.layers.Layer):
        def call(self, x):
            if tf.executing_eagerly():
                seen.append(int(x[0, 0]))
            return x

    model = package.Sequential([package.Input([3]), Noting(), package.layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=True)
    return model, seen


@pytest.mark.parametrize("package", [keras, tf_keras])
def test_fit_evaluate_and_predict_see_the_same_batches(package, said):
    def run(change):
        model, seen = recording_model(package)
        loader = change(loader_of(numbered, package.utils.Sequence))
        random.seed(1)
        np.random.seed(1)
        model.fit(loader, epochs=3, verbose=0, class_weight={0: 2.0})
        model.evaluate(loader, verbose=0)
        assert model.predict(loader, verbose=0).shape == (48, 1)
        return seen

    assert run(lambda loader: tfpipe.optimize(loader, workers=2)) == run(lambda loader: loader)
    assert "2 processes" in said()


def test_a_shuffled_fit_computes_few_batches_in_vain(tmp_path):
    def make(self, index):
        with open(tmp_path / "calls", "a") as file:
            file.write("x")
        return numbered(self, index)

    optimized = tfpipe.optimize(loader_of(make, length=60), workers=2)
    (tmp_path / "calls").write_text("")
    order, ahead = np.random.default_rng(0).permutation(60).tolist(), []
    for count, index in enumerate(order[:20], 1):
        optimized[index]
        time.sleep(0.05)
        ahead.append(len((tmp_path / "calls").read_text()) - count)
    assert np.median(ahead) >= 3 and max(ahead) <= 4


def test_with_no_declaration_it_is_left_as_it_is(said):
    loader = loader_of(numbered)
    assert tfpipe.optimize(loader) is loader
    assert 'workers="auto"' in said()
    loader.workers = 2
    assert tfpipe.optimize(loader).workers == 1 and "2 processes" in said()


def test_code_that_releases_the_gil_gets_threads(said):
    loader = loader_of(lambda self, index: [os.getpid()], work=lambda: time.sleep(0.2))
    assert epochs(tfpipe.optimize(loader, workers=3), 1) == [[[os.getpid()]] * 12]
    assert "3 threads" in said()


def _draws(self, index):
    return np.random.rand(), random.random(), self.new.random(), self.old.rand(), self.own.random()


def _drawing(**more):
    held = np.random.default_rng(1), np.random.RandomState(2), random.Random(3)
    return loader_of(_draws, **dict(zip(["new", "old", "own"], held, strict=True)), **more)


def test_no_draw_is_repeated_and_a_seeded_run_is_the_same_with_any_workers(said):
    def run(seed, workers, **more):
        keras.utils.set_random_seed(seed)
        optimized = tfpipe.optimize(_drawing(**more), workers=workers)
        return [*epochs(optimized), [list(optimized[0])], [list(optimized[0])]]

    first = run(0, 1)
    numbers = [number for epoch in first for batch in epoch for number in batch]
    assert len(set(numbers)) == len(numbers) == 26 * 5
    assert first == run(0, 2) == run(0, 3) == run(0, 2, db=sqlite3.connect(":memory:"))
    assert first[0][0][:2] != run(1, 2)[0][0][:2]
    assert "`db`, a sqlite3.Connection" in said() and "3 processes" in said()


def test_two_loaders_do_not_draw_alike():
    first, second = (tfpipe.optimize(_drawing(), workers=2) for _ in range(2))
    assert first[0][:2] != second[0][:2]


def test_a_draw_that_the_trial_does_not_meet_is_seeded_too():
    def run(workers):
        np.random.seed(0)
        loader = loader_of(lambda self, index: [index > 9 and np.random.rand()])
        return epochs(tfpipe.optimize(loader, workers=workers))

    first = run(1)
    assert first == run(2) and len({batch[0] for epoch in first for batch in epoch[10:]}) == 4


def test_copies_of_a_generator_that_cannot_be_seeded_are_refused(said):
    def make(self, index):
        self.state = self.state * 16807 % (2**31 - 1)
        return [self.state]

    (epoch,) = epochs(tfpipe.optimize(loader_of(make, state=1), workers=2), 1)
    assert len({batch[0] for batch in epoch}) == 12
    assert "would repeat each other" in said()


@pytest.mark.skipif("PYTHONHASHSEED" in os.environ, reason="every process then hashes alike")
def test_a_hash_that_differs_between_processes_is_noticed(said):
    make = lambda self, index: [hash(f"word {index}")]  # noqa: E731
    assert epochs(tfpipe.optimize(loader_of(make), workers=2)) == epochs(loader_of(make))
    assert "PYTHONHASHSEED" in said()


def test_workers_start_once_and_see_each_epochs_state(monkeypatch):
    make = lambda self, i: (self.table[i, 0] * SCALE * self.more, os.getpid())  # noqa: E731
    loader = loader_of(make, table=np.ones([12, 50_000]), more=1, chance=random.Random())
    optimized, found = tfpipe.optimize(loader, workers=2), []
    for change in (
        lambda: None,
        lambda: monkeypatch.setattr(sys.modules[__name__], "SCALE", 2),
        lambda: loader.table.__imul__(3),
        lambda: setattr(optimized, "more", 5),
    ):
        change()
        found += epochs(optimized, 1)
    assert [{batch[0] for batch in epoch} for epoch in found] == [{1}, {2}, {6}, {30}]


def _children():
    return {child for child in psutil.Process().children() if "tfpipe" in " ".join(child.cmdline())}


def _started(loader, **options):
    before = _children()
    optimized = tfpipe.optimize(loader, **{"workers": 2} | options)
    return optimized, _children() - before


@pytest.mark.parametrize("kind", ["array", "strided", "list", "file"])
def test_large_arrays_are_not_copied_into_a_worker(kind, tmp_path):
    table = np.ones([3000, 10_000])
    if kind == "file":
        np.save(tmp_path / "table.npy", table)
        table = np.load(tmp_path / "table.npy", mmap_mode="r")[5:]
    table = {"strided": table[:, ::2], "list": list(table)}.get(kind, table)
    loader = loader_of(
        lambda self, i: [sum(row.sum() for row in self.table)], length=4, table=table
    )
    loader.chance = random.Random()
    optimized, workers = _started(loader)
    assert epochs(optimized) == epochs(loader)
    assert _children() >= workers and len(workers) == 2
    for worker in workers:
        maps = worker.memory_maps()
        assert sum(part.anonymous for part in maps) < 100e6
        assert not any("libtensorflow" in part.path for part in maps)


def test_they_end_with_the_loader():
    optimized, workers = _started(loader_of(numbered))
    optimized[0]
    del optimized
    assert len(workers) == 2 and not psutil.wait_procs(workers, 5)[1]


def test_buffers_keep_within_the_budget(said):
    loader = loader_of(
        lambda self, index: [np.full(250_000, np.random.rand())], work=lambda: busy(0.02)
    )
    assert len(_started(loader, workers=4, memory_budget="20MB")[1]) == 2


def test_an_exception_keeps_its_type_and_traceback_and_names_the_batch():
    def make(self, index):
        return {}["no such file"] if index == 10 else numbered(self, index)

    optimized = tfpipe.optimize(loader_of(make), workers=2)
    with pytest.raises(KeyError, match=r"(?s)Batch 10 of Loader.*in make\n.*no such file"):
        list(optimized)
    with pytest.raises(tf.errors.OpError, match=r"(?s)Batch 10 of Loader.*in make\n"):
        recording_model(keras)[0].fit(optimized, verbose=0)
    assert optimized[11][0].shape == (4, 3)


def test_a_killed_worker_is_an_error_and_the_next_epoch_has_new_ones():
    optimized, workers = _started(loader_of(numbered, length=40))
    with pytest.raises(RuntimeError, match=r"worker process \d+ was ended by SIGKILL.* index \d"):
        for index, _ in enumerate(optimized):
            if index == 3:
                workers.pop().kill()
    assert len(list(optimized)) == 40


def test_locks_cached_functions_and_a_reused_buffer(said):
    @functools.cache
    def square(number):
        return number**2

    def make(self, index):
        with self.lock:
            self.buffer[:] = square(index)
        return self.buffer, [random.random() < 2]

    def build():
        return loader_of(make, lock=threading.Lock(), buffer=np.zeros(5000))

    assert epochs(tfpipe.optimize(build(), workers=2)) == epochs(build())
    assert "2 processes" in said()


def test_it_stands_in_for_the_loader():
    loader = loader_of(numbered, classes=["a"])
    optimized = tfpipe.optimize(loader, workers="auto", device="auto")
    assert isinstance(optimized, keras.utils.PyDataset)
    assert (len(optimized), optimized.classes, optimized[-1][0][0, 0]) == (12, ["a"], 11)
    assert tfpipe.optimize(optimized, workers=2) is optimized
    assert "2 processes" in str(tfpipe.explain(loader, workers=2))
    with pytest.raises(IndexError):
        optimized[12]


def test_an_endless_one():
    class Endless(keras.utils.PyDataset):
        num_batches = None

        def __getitem__(self, index):
            busy()
            return np.full([4, 3], index, np.float32), np.zeros([4, 1], np.float32)

    model, seen = recording_model(keras)
    model.fit(
        tfpipe.optimize(Endless(), workers=2), epochs=2, steps_per_epoch=5, shuffle=False, verbose=0
    )
    assert seen[-10:] == list(range(10))


@pytest.mark.parametrize("workers", [0, -2, 1.5, True, "many", 10**6])
def test_a_bad_number_of_workers(workers):
    for data in (loader_of(numbered), tf.data.Dataset.range(3)):
        with pytest.raises(ValueError, match=f"workers={workers!r} is not"):
            tfpipe.optimize(data, workers=workers)


def test_generators_that_keep_in_step_stay_so_and_others_come_apart():
    def make(self, index):
        return self.image.random(), self.mask.random(), self.other.random(2)[0]

    held = {name: np.random.default_rng(1) for name in ("image", "mask", "other")}
    for epoch in epochs(tfpipe.optimize(loader_of(make, **held), workers=2)):
        assert all(image == mask != other for image, mask, other in epoch)


def test_a_loader_that_fills_a_buffer_gets_no_threads(said):
    def make(self, index):
        self.buffer[:] = index
        time.sleep(0.02)
        return [self.buffer.copy()]

    optimized = tfpipe.optimize(loader_of(make, work=int, buffer=np.zeros(1)), workers=2)
    assert epochs(optimized, 1) == [[[[n]] for n in range(12)]] and "threads" not in said()


class Pair(NamedTuple):
    x: int

    def scaled(self):
        return self.x * SCALE


def test_a_class_that_comes_back_is_not_changed(monkeypatch):
    optimized = tfpipe.optimize(loader_of(lambda self, index: Pair(index)), workers=2)
    first = optimized[3]
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 2)
    assert type(first) is Pair and first.scaled() == 6


def test_the_environment_and_a_module_that_the_call_imports_are_current(
    tmp_path, monkeypatch, said
):
    def make(self, index):
        import late_settings

        return late_settings.LEVEL, int(os.environ["LEVEL"])

    (tmp_path / "late_settings.py").write_text("LEVEL = 0")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LEVEL", "0")
    optimized = tfpipe.optimize(loader_of(make), workers=2)
    monkeypatch.setenv("LEVEL", "1")
    sys.modules["late_settings"].LEVEL = 2
    assert set(optimized) == {(2, 1)} and "2 processes" in said()


@pytest.mark.parametrize("package", [keras, tf_keras])
def test_a_callback_changes_the_first_epoch_too(package):
    make = lambda self, index: (np.full([4, 3], self.level), np.zeros([4, 1]))  # noqa: E731
    loader, (model, seen) = (
        loader_of(make, package.utils.Sequence, level=0.0),
        recording_model(package),
    )
    raising = package.callbacks.LambdaCallback(
        on_train_begin=lambda _: setattr(loader, "level", 1.0)
    )
    model.fit(tfpipe.optimize(loader, workers=2), callbacks=[raising], verbose=0)
    assert seen[-12:] == [1] * 12


def test_a_seeded_run_repeats_when_an_epoch_is_a_part_of_a_pass():
    def run(workers):
        make = lambda self, index: (np.random.rand(4, 3) * 10**6, np.zeros([4, 1]))  # noqa: E731
        loader, (model, seen) = loader_of(make), recording_model(keras)
        loader.order = np.zeros(1)  # so that `on_epoch_end` draws nothing
        keras.utils.set_random_seed(0)
        model.fit(tfpipe.optimize(loader, workers=workers), epochs=6, steps_per_epoch=4, verbose=0)
        return seen[-24:]

    assert len(set(first := run(1))) == 24 and first == run(2)


def test_a_fork_is_an_error_and_no_hang(monkeypatch):
    optimized = tfpipe.optimize(loader_of(numbered), workers=2)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="use_multiprocessing"):
        patch.setattr(os, "getpid", lambda: 1)  # a real fork of TensorFlow's threads may hang
        optimized[0]
