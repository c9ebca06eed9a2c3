"""What a kernel must leave to TensorFlow, and what happens where it cannot run."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import assert_same, elements, plan
from tests.kernels.running import assert_equal, check, compiled, dataset_of, image
from tfpipe.kernels.native import compiler, store


def _augment(x):
    return tf.image.resize(x[2:], [24, 30]) / 3 - 1


def _dataset(change=_augment):
    return tf.data.Dataset.from_tensor_slices(np.stack([image(), image(seed=1)])).map(change)


def _python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_op_with_no_rule_splits_the_kernel_and_explain_names_its_line():
    def augment(x):
        return _augment(tf.math.erf(_augment(x)))

    line = f"{__file__}:{augment.__code__.co_firstlineno + 1}"
    assert check(augment, (image(),)).summary == "2 kernels"
    assert f"Erf at {line} is not compiled, since it has no rule" in str(
        tfpipe.explain(_dataset(augment))
    )


def test_a_mean_that_is_cast_to_bytes_is_left():
    outcome = check(lambda x: tf.image.adjust_contrast(x[::-1], 1.7), (image(dtype=np.uint8),))
    assert any("AdjustContrastv2" in note and "its rounding" in note for note in outcome.notes)


def test_a_mean_is_left_if_a_later_map_rounds():
    dataset = _dataset(lambda x: tf.image.adjust_contrast(tf.image.resize(x, [48, 48]) / 3, 1.7))
    assert not plan(dataset.batch(2).map(lambda x: x * 2), 0).applied["batch kernel"].notes
    assert plan(dataset.batch(2).map(tf.floor), 0).applied["kernel loop"].notes


def test_products_that_tensorflow_regroups_are_left_ahead_of_a_cast():
    def scale(x, by):
        return tf.cast(tf.cast(x[::-1], tf.float32) * (1 / 255) * by * 300, tf.int32)

    check(scale, *((image(dtype=np.uint8), np.float32(by)) for by in (0.85, 0.17, 1.7)))


def test_a_place_outside_the_image_is_never_read():
    """A warp asks for such places, and then does not use them. Bounds checks end the process."""
    code = """
import numpy as np, tensorflow as tf
from tests.kernels.running import check, image
warp = lambda x: tf.raw_ops.ImageProjectiveTransformV3(images=x[None], fill_value=0.0,
    transforms=[[9.0, 0, -99, 0, 9, -99, 0, 0]], output_shape=[40, 40], interpolation="BILINEAR")
for dtype in (np.uint8, np.float32):
    print(check(warp, (image(dtype=dtype),)).summary)"""
    assert _python(code).splitlines() == ["one kernel"] * 2


@pytest.mark.parametrize("channels", [1, 4])
def test_an_image_that_is_not_as_declared_gives_what_it_gave(channels):
    def load(encoded):
        pixels = tf.io.decode_png(encoded)
        pixels.set_shape([None, None, 3])
        made = _augment(pixels)
        return tf.reduce_max(made), tf.raw_ops.Shape(input=made), tf.math.erf(made)[0, 0, 0]

    encoded = [tf.io.encode_png(image(channels=n, dtype=np.uint8)) for n in (3, channels)]
    original = tf.data.Dataset.from_tensor_slices(encoded).map(load)
    assert_equal(elements(compiled(original, strict=False)[0]), elements(original))


@pytest.mark.parametrize("channels", [(3, 1), (1, 1)])
def test_channels_that_are_not_declared(channels):
    files = tuple([tf.io.encode_png(image(channels=n, dtype=np.uint8))] for n in channels)
    original = tf.data.Dataset.from_tensor_slices(files)
    original = original.map(lambda *both: tuple(_augment(tf.io.decode_png(png)) for png in both))
    assert_equal(elements(compiled(original)[0]), elements(original))


def test_a_mean_drifts_as_tensorflows_does():
    pale = 0.98 + image(224, 224) / 50
    check(lambda x: x / 3 - tf.reduce_mean(x / 3, [0, 1]), (pale,), exact=False)


def test_many_holes_do_not_multiply_the_code():
    def with_holes(x, corners):
        for top, left in map(tf.unstack, tf.unstack(corners, 8)):
            band = x[top : top + 9]
            band = tf.concat([band[:, :left], tf.zeros([9, 9, 3]), band[:, left + 9 :]], 1)
            x = tf.reshape(tf.concat([x[:top], band, x[top + 9 :]], 0), [40, 52, 3])
        return x

    check(with_holes, (image(), np.arange(16, dtype=np.int32).reshape(8, 2) + 9), fixed=True)


def test_a_size_that_is_picked_from_a_table():
    sizes = np.int32([[20, 30], [25, 9]])
    check(lambda x, table, n: x[: table[n, 0], : table[n, 1]] / 2, (image(), sizes, np.int32(1)))


def test_a_window_too_large_to_allocate_raises_the_ops_error():
    original = dataset_of(
        lambda x, n: tf.slice(x, [0, 0, 0], [n, n, 3]) * 2, [(image(), np.int32(2**20))]
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Expected size\[0\] in \[0, 40\]"):
        elements(compiled(original, strict=False)[0])


def test_a_serialized_dataset_runs_without_tfpipe(tmp_path):
    optimized = tfpipe.optimize(original := _dataset().batch(2), memory_budget=0)
    graph = optimized._as_serialized_graph(
        external_state_policy=tf.data.experimental.ExternalStatePolicy.IGNORE
    )
    assert b"Print" in graph.numpy()
    (tmp_path / "graph").write_bytes(graph.numpy())
    code = """
import sys, numpy as np, tensorflow as tf
variant = tf.raw_ops.DatasetFromGraph(graph_def=open(sys.argv[1] + "/graph", "rb").read())
(batch,) = tf.data.experimental.from_variant(variant, tf.TensorSpec(None))
np.save(sys.argv[1] + "/batch", batch)"""
    _python(code, str(tmp_path))
    assert_equal([[np.load(tmp_path / "batch.npy")]], elements(original))


def test_a_meta_graph_runs_without_tfpipe(tmp_path):
    with tf.Graph().as_default():
        iterator = tf.compat.v1.data.make_initializable_iterator(
            tfpipe.optimize(_dataset().batch(2))
        )
        tf.compat.v1.add_to_collection("parts", iterator.initializer)
        tf.compat.v1.add_to_collection("parts", iterator.get_next())
        assert "Print" in str(tf.compat.v1.train.export_meta_graph(str(tmp_path / "meta")))
    code = """
import sys, numpy as np, tensorflow.compat.v1 as tf
with tf.Graph().as_default(), tf.Session() as session:
    tf.train.import_meta_graph(sys.argv[1] + "/meta")
    start, batch = tf.get_collection("parts")
    session.run(start)
    np.save(sys.argv[1] + "/batch", session.run(batch))"""
    _python(code, str(tmp_path))
    assert_equal([[np.load(tmp_path / "batch.npy")]], elements(_dataset().batch(2)))


def test_an_unsupported_cpu_is_a_refusal(monkeypatch):
    """The CPU is faked."""
    monkeypatch.setattr(compiler, "why_none", lambda: "this CPU lacks AVX2")
    made = plan(_dataset().batch(2), 0)
    assert made.refused["kernel"] == "this CPU lacks AVX2, so TensorFlow's ops run"
    assert_same(elements(made.pipeline.build()), elements(_dataset().batch(2)))


def test_a_compile_that_fails_is_reported_and_the_ops_run(monkeypatch):
    monkeypatch.setattr("tfpipe.kernels.native.writer.written", lambda program: "not LLVM")
    dataset, outcome = compiled(_dataset(), strict=False)
    assert "could not be compiled, so TensorFlow's ops run" in outcome.warning
    assert_equal(elements(dataset), elements(_dataset()))


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiler, "_jobs", {})
    return tmp_path


def test_a_later_run_compiles_nothing(home, monkeypatch):
    compiled(_dataset())
    monkeypatch.setattr(compiler, "_jobs", {})
    monkeypatch.setattr("llvmlite.binding.TargetMachine.emit_object", None)
    assert compiled(_dataset())[1].warning is None
    assert store.folder().stat().st_mode & 0o777 == 0o700


def test_damaged_code_is_not_loaded(home):
    store.write("key", b"code")
    assert store.read("key") == b"code"
    whole = (file := store.folder() / "key").read_bytes()
    for damaged in (whole[:-1], whole[:-1] + b"x", b""):
        file.write_bytes(damaged)
        assert store.read("key") is None
    (store.folder() / "other").write_bytes(whole)
    assert store.read("other") is None


def test_code_that_another_user_could_have_written_is_not_loaded(home, monkeypatch):
    store.write("key", b"code")
    (store.folder() / "key").chmod(0o620)
    assert store.read("key") is None
    store.write("key", b"code")
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert store.read("key") is None


@pytest.mark.parametrize("fault", ["a file in the way", "open to all"])
def test_without_a_usable_folder_the_kernel_still_runs(home, fault):
    if fault == "open to all":
        store.folder().mkdir(parents=True)
        store.folder().chmod(0o777)
    else:
        (home / "tfpipe").touch()
    dataset, outcome = compiled(_dataset())
    assert "cannot be kept" in outcome.warning and not list(home.glob("*/*/*"))
    assert_equal(elements(dataset), elements(_dataset()))


def test_no_thread_outlasts_the_compiling(home):
    compiled(_dataset())
    for thread in (each for each in threading.enumerate() if "tfpipe-compiler" in each.name):
        thread.join(10)
        assert not thread.is_alive()
