"""What `optimize` adds to a process's peak stays within its budget."""

import pytest
import tensorflow as tf

from tests.commands import python
from tests.datasets import plan, png

MEASURE = """
import resource, sys, numpy as np, tensorflow as tf, tfpipe
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
def decode(data, shape):
    return tf.ensure_shape(tf.io.decode_png(data, 3), shape)
{}
sum(1 for _ in dataset.take(20))
optimized, before = tfpipe.optimize(dataset, memory_budget="60MB"), peak()
sum(1 for _ in optimized.take(250))
print(peak() - before)
"""
JOBS = {
    "many small features": """
tiny = tf.io.encode_png(np.zeros([2, 2, 3], np.uint8)).numpy()
def load(data, text):
    return decode(data, [2, 2, 3]), *(tf.strings.to_number(text) + n for n in range(80))
dataset = tf.data.Dataset.range(10**6).map(lambda n: (tiny, tf.as_string(n))).map(load).batch(64)
""",
    "many features in records": """
example = tf.train.Example()
feature = example.features.feature
feature["png"].bytes_list.value.append(tf.io.encode_png(np.zeros([2, 2, 3], np.uint8)).numpy())
with tf.io.TFRecordWriter(path := sys.argv[1] + "/records") as writer:
    for n in range(8000):
        for k in range(90):
            feature[str(k)].int64_list.value[:] = [n]
        writer.write(example.SerializeToString())
spec = {name: tf.io.FixedLenFeature([], "string" if name == "png" else "int64") for name in feature}
dataset = tf.data.TFRecordDataset(path).map(lambda record: tf.io.parse_single_example(record, spec))
dataset = dataset.map(lambda row: row | {"png": decode(row["png"], [2, 2, 3])}).batch(32)
""",
    "copies behind a shuffle of names": """
images = [tf.io.encode_png(np.full([200, 200, 3], n, np.uint8)).numpy() for n in range(40)]
dataset = tf.data.Dataset.from_tensor_slices(images).repeat().shuffle(5000)
dataset = dataset.map(lambda data: decode(data, [200, 200, 3]))
dataset = dataset.map(lambda x: tf.numpy_function(np.fliplr, [x], tf.uint8)).batch(2)
""",
    "large records that a map makes small": """
with tf.io.TFRecordWriter(path := sys.argv[1] + "/records") as writer:
    for _ in range(8):
        writer.write(bytes(2_000_000))
dataset = tf.data.TFRecordDataset([path] * 30).shuffle(2)
dataset = dataset.map(lambda r: tf.reduce_max(tf.io.decode_raw(r, tf.uint8))).batch(64)
""",
}


@pytest.mark.parametrize("name", JOBS)
def test_the_peak(name, tmp_path):
    run = python("-c", MEASURE.format(JOBS[name]), tmp_path)
    assert float(run.stdout) < 60, run.stderr


def test_batches_of_unknown_shape_are_counted():
    images = tf.data.Dataset.from_tensors(png(0, (100, 100, 3))).repeat(16)
    assert plan(images.map(tf.io.decode_png).batch(8), 0).buffer_bytes >= 3 * 8 * 100 * 100 * 3


def test_a_cache_that_saves_nothing_is_dropped(trials, monkeypatch):
    monkeypatch.setattr("tfpipe.planner.plan.PROBE_S", 600)
    lines = tf.data.Dataset.from_tensor_slices([f"w{n} x" for n in range(99)])
    made = plan(lines.map(lambda line: tf.strings.unicode_decode(line, "UTF-8")).padded_batch(8))
    assert "save too little" in made.refused["cache by key"]
