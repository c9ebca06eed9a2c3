"""Small image files, and ways to read a dataset, for the tests of optimize."""

import io
import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from tfpipe.planner.order import MEMORY_CACHES, PASSES
from tfpipe.planner.plan import make_plan
from tfpipe.rewriting.rewrite import Settings

COUNT = 30
FEATURES = {"id": tf.io.FixedLenFeature([], tf.int64), "png": tf.io.FixedLenFeature([], tf.string)}


def png(number, shape=(4, 6, 3)):
    pixels = np.random.default_rng(number).integers(0, 256, shape, np.uint8)
    Image.fromarray(pixels.squeeze(-1) if shape[-1] == 1 else pixels).save(
        file := io.BytesIO(), "PNG"
    )
    return file.getvalue()


def write_records(path, numbers, compression="", shape=(4, 6, 3)):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for number in numbers:
            example = tf.train.Example()
            example.features.feature["id"].int64_list.value.append(number)
            example.features.feature["png"].bytes_list.value.append(png(number, shape))
            example.features.feature["words"].int64_list.value.extend(range(1, 2 + number % 4))
            writer.write(example.SerializeToString())
    return str(path)


def write_shards(folder, **options):
    shards = [range(9), range(9, 14), range(14, 23), range(23, COUNT)]
    return [write_records(folder / f"{i}.rec", ids, **options) for i, ids in enumerate(shards)]


def write_pictures(folder, count=12, shape=(20, 30, 3)):
    for number in range(count):
        (folder / f"{number}.png").write_bytes(png(number, shape))
    return [str(folder / f"{number}.png") for number in range(count)]


def spoil(paths):
    """Keeps each file's size and time, so that only a cache can still give its pixels."""
    for path in paths:
        status = os.stat(path)
        Path(path).write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def decode(record):
    features = tf.io.parse_single_example(record, FEATURES)
    image = tf.ensure_shape(tf.io.decode_png(features["png"], 3), [4, 6, 3])
    return features["id"], tf.cast(image, tf.float32) / 255


def elements(dataset, limit=None):
    """Each element as a flat list of arrays, in eager or graph mode."""
    if tf.executing_eagerly():
        flat = (tf.nest.flatten(element, expand_composites=True) for element in dataset)
        found = ([np.asarray(part) for part in parts] for parts in flat)
        return [element for _, element in zip(range(limit or 10**6), found, strict=False)]
    iterator = tf.compat.v1.data.make_initializable_iterator(dataset)
    parts, found = tf.nest.flatten(iterator.get_next(), expand_composites=True), []
    with tf.compat.v1.Session() as session:
        session.run(iterator.initializer)
        try:
            while len(found) != limit:
                found.append([np.asarray(part) for part in session.run(parts)])
        except tf.errors.OutOfRangeError:
            pass
    return found


def ids(dataset, limit=None):
    return [int(n) for element in elements(dataset, limit) for n in np.ravel(element[0])]


def assert_same(actual, expected):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        for a, b in zip(got, wanted, strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            if a.dtype.kind == "f":
                np.testing.assert_allclose(a, b, rtol=1e-6, atol=1e-6)
                is_whole = b == np.round(b)  # as labels and masks are
                np.testing.assert_array_equal(a[is_whole], b[is_whole])
            else:
                np.testing.assert_array_equal(a, b)


def plan(dataset, memory_budget=10**9, approximate=False, **more):
    """With `applied`, the outcome of each pass by its name, and as "cache" any cache in memory."""
    made = make_plan(dataset, Settings(memory_budget, approximate, **more), lambda step: None)
    steps = [step for each in made.all_plans() for step in each.steps]
    made.applied = {step.rewrite.name: step.outcome for step in steps}
    for cache in (step.outcome for step in steps if step.rewrite in MEMORY_CACHES):
        made.applied["cache"] = cache
    return made


def without(*words):
    """For `plan(only=...)`: the passes with none of these in their names."""
    return frozenset(each.name for each in PASSES if not any(word in each.name for word in words))
