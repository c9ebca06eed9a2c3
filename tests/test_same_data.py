"""The contract of optimize, on pipelines put together at random."""

import contextlib
import os

import tensorflow as tf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import tfpipe
from tests.datasets import FEATURES, assert_same, decode, elements

AUTOTUNE = tf.data.AUTOTUNE


def _decode_and_crop(record):
    number, image = decode(record)
    return number, tf.image.random_crop(image, [3, 3, 3], seed=5)


def _decode_to_any_size(record):
    features = tf.io.parse_single_example(record, FEATURES)
    image = tf.image.resize(tf.io.decode_png(features["png"], 3), [3, 3])
    return features["id"], image - [1.0, 2.0, 3.0]


def _only_parse(record):
    number = tf.io.parse_single_example(record, FEATURES)["id"]
    return number, tf.cast(tf.reshape(tf.range(27, dtype=tf.int64) * number, [3, 3, 3]), tf.float32)


ORDER = {
    "shuffle": lambda d: d.shuffle(7, seed=1),
    "shuffle once": lambda d: d.shuffle(40, seed=2, reshuffle_each_iteration=False),
    "repeat": lambda d: d.repeat(2),
    "take": lambda d: d.take(11),
    "skip": lambda d: d.skip(1),
    "shard": lambda d: d.shard(2, 1),
    "prefetch": lambda d: d.prefetch(2),
    "options": lambda d: d.with_options(tf.data.Options()),
}
READERS = {
    "one reader": tf.data.TFRecordDataset,
    "flat_map": lambda d: d.flat_map(tf.data.TFRecordDataset),
    "interleave": lambda d: d.interleave(tf.data.TFRecordDataset, 3, 2),
    "parallel": lambda d: d.interleave(tf.data.TFRecordDataset, 2, num_parallel_calls=AUTOTUNE),
}
DECODERS = {
    "serial": lambda d: d.map(decode),
    "parallel": lambda d: d.map(decode, AUTOTUNE),
    "resized": lambda d: d.map(_decode_to_any_size),
    "seeded crop": lambda d: d.map(_decode_and_crop),
    "no image": lambda d: d.map(_only_parse),
}
LATER = ORDER | {
    "scale": lambda d: d.map(lambda n, x: (n + 1, x * 2 - 1)),
    "flip": lambda d: d.map(lambda n, x: (n, tf.image.flip_left_right(x)), AUTOTUNE),
    "seeded noise": lambda d: d.map(lambda n, x: (n, x + tf.random.uniform([], seed=3))),
    "filter": lambda d: d.filter(lambda n, x: n % 3 > 0),
    "cache": lambda d: d.cache(),
    "crop": lambda d: d.map(lambda n, x: (n, tf.transpose(x[1:], [1, 0, 2]))),
    "ignore errors": lambda d: d.ignore_errors(),
    "twice": lambda d: d.concatenate(d),
    "take while": lambda d: d.take_while(lambda n, x: tf.not_equal(n, 17)),
    "rebatch": lambda d: d.batch(2).unbatch(),
    "enumerate": lambda d: d.enumerate().map(lambda i, pair: (i * 100 + pair[0], pair[1])),
}
ENDS = {
    "none": lambda d: d,
    "batch": lambda d: d.batch(4),
    "whole batches": lambda d: d.batch(4, drop_remainder=True).repeat(2),
    "dict": lambda d: d.map(lambda n, x: {"n": n, "x": (x, x + 1)}).batch(5).prefetch(1),
    "padded": lambda d: d.padded_batch(4),
}


def _some(choices, most):
    return st.lists(st.sampled_from(list(choices)), max_size=most)


def _one(choices):
    return st.sampled_from(list(choices))


@settings(
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    derandomize=True,
    deadline=None,
    phases=[Phase.generate],
)
@given(
    steps=st.tuples(
        _some(ORDER, 2), _one(READERS), _some(ORDER, 2), _one(DECODERS), _some(LATER, 3), _one(ENDS)
    ),
    memory_budget=st.sampled_from([None, 0, 8_000]),
    eager=st.booleans(),
)
def test_seeded_pipelines_yield_the_same_in_every_epoch(files, steps, memory_budget, eager):
    on_names, reader, on_records, decoder, later, end = steps
    stages = [
        *(ORDER[name] for name in on_names),
        READERS[reader],
        *(ORDER[name] for name in on_records),
        DECODERS[decoder],
        *(LATER[name] for name in later),
        ENDS[end],
    ]

    def observe(finish):
        with contextlib.nullcontext() if eager else tf.Graph().as_default():
            tf.random.set_seed(7)
            dataset = tf.data.Dataset.from_tensor_slices(files)
            for stage in stages:
                dataset = stage(dataset)
            dataset = finish(dataset)
            length = int(dataset.cardinality()) if eager else None
            epochs = [elements(dataset) for _ in range(3 if eager else 1)]
            tf.random.set_seed(None)
            return dataset.element_spec, length, epochs

    spec, length, epochs = observe(lambda dataset: dataset)
    new_spec, new_length, new_epochs = observe(
        lambda dataset: tfpipe.optimize(dataset, memory_budget=memory_budget)
    )
    assert (new_spec, new_length) == (spec, length)
    for new_epoch, epoch in zip(new_epochs, epochs, strict=True):
        assert_same(new_epoch, epoch)
