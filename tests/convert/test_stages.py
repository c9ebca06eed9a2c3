"""Every producer, reader and batcher argument, against real queues."""

from itertools import pairwise

import pytest

PARSED = """
    queue = tf.train.string_input_producer(RECORDS, num_epochs=2, shuffle=False)
    _, record = tf.TFRecordReader().read(queue)
    features = tf.parse_single_example(record, dict(FEATURES, words=tf.VarLenFeature(tf.int64)))
    number = features['id']
"""


@pytest.mark.parametrize(
    "producer",
    [
        "tf.train.string_input_producer(IMAGES, shuffle=False)",
        "tf.train.string_input_producer(IMAGES, 3, False)",
        "tf.train.string_input_producer(tuple(IMAGES), num_epochs=None, shuffle=0, name='files')",
        "tf.train.string_input_producer(tf.constant(IMAGES), shuffle=len(IMAGES) > 9, capacity=2)",
        "tf.train.string_input_producer(sorted(IMAGES), num_epochs=1 + 1, shuffle=False)",
        "tf.train.string_input_producer(tf.train.match_filenames_once('*.png'), 2, False)",
        "tf.train.range_input_producer(5, shuffle=False)",
        "tf.train.range_input_producer(tf.size(IMAGES), num_epochs=3, shuffle=False)",
    ],
)
def test_producers(same_order, producer):
    same_order(f"queue = {producer}\nitem = queue.dequeue()\nbatch = tf.train.batch([item], 3)\n")


def test_file_names_in_a_tuple_from_elsewhere(same_order):
    same_order("""
        import collections
        config = collections.namedtuple('Config', 'files')(('0.png', '1.png'))
        queue = tf.train.string_input_producer(config.files, shuffle=False)
        batch = tf.train.batch([queue.dequeue()], 3)
    """)


@pytest.mark.parametrize(
    "code",
    [
        "name, n = tf.train.slice_input_producer([IMAGES, list(range(7))], 2, shuffle=False)",
        "name, n = tf.train.slice_input_producer([IMAGES, range(7)], 2, shuffle=False)",
        "name, n = tf.train.slice_input_producer([IMAGES, np.eye(7)], shuffle=False)",
        "both = [IMAGES, np.arange(7)]\nname, n = tf.train.slice_input_producer(both, 2, False)",
        "a, b = zip(*enumerate(IMAGES))\nn, name = tf.train.slice_input_producer([a, b], 2, False)",
        "q = tf.train.slice_input_producer([IMAGES, np.arange(7)], 2, False)\nname, n = q[0], q[1]",
        "q = tf.train.slice_input_producer([IMAGES, np.arange(7)], 2, False)\nname, n = q",
        "name = tf.train.slice_input_producer([IMAGES], 2, False)[0]\nn = 1",
        "[name] = tf.train.slice_input_producer([IMAGES], 2, False)\nn = tf.constant(1)",
        "name, = tf.train.slice_input_producer([IMAGES], 2, False)\nn = [1, 2]",
    ],
)
def test_slices(same_order, code):
    same_order(
        code + "\n",
        """
        image = tf.image.decode_png(tf.read_file(name), channels=3)
        image.set_shape([4, 6, 3])
        batch = tf.train.batch([image, n], 3)
        """,
    )


@pytest.mark.parametrize("columns", ["[IMAGES]", "[IMAGES, np.arange(7)]"])
def test_slices_go_straight_to_the_batcher(same_order, columns):
    same_order(f"""
        example = tf.train.slice_input_producer({columns}, shuffle=False)
        batch = tf.train.batch(example, 3)
    """)


@pytest.mark.parametrize("wanted", ["[value]", "[key, value]"])
@pytest.mark.parametrize(
    ("files", "reader"),
    [
        ("RECORDS", "tf.TFRecordReader()"),
        ("['a.gz', 'b.gz']", "tf.TFRecordReader(options=tf.python_io.TFRecordOptions('GZIP'))"),
        (
            "['a.gz']",
            "tf.TFRecordReader(None, tf.python_io.TFRecordOptions("
            "tf.python_io.TFRecordCompressionType.GZIP))",
        ),
        ("TABLES", "tf.TextLineReader()"),
        ("TABLES", "tf.TextLineReader(skip_header_lines=1)"),
        ("TABLES", "tf.TextLineReader(skip_header_lines=len(TABLES))"),
        ("IMAGES", "tf.WholeFileReader(name='whole')"),
        ("['a.bin', 'b.bin']", "tf.FixedLengthRecordReader(5, 2, 1)"),
        ("['a.bin']", "tf.FixedLengthRecordReader(record_bytes=2 * 3, hop_bytes=0)"),
    ],
)
def test_readers(same_order, files, reader, wanted):
    same_order(f"""
        queue = tf.train.string_input_producer({files}, num_epochs=2, shuffle=False)
        reader = {reader}
        key, value = reader.read(queue)
        batch = tf.train.batch({wanted}, 4)
    """)


@pytest.mark.parametrize(
    "batcher",
    [
        "[number], 4",
        "tensors=(number, features['png']), batch_size=4, capacity=9, name='input'",
        "{'n': number, 'png': features['png']}, 4",
        "{'n': number}, 4",
        "features, 4",
        "[number, [number, number + 1]], 4",
        "[number, (number, number + 1)], 4",
        "[number, features['words']], 4",
        "[number], 4, allow_smaller_final_batch=True",
        "[number], 4, allow_smaller_final_batch=len(RECORDS) == 3",
        "[number], tf.constant(4)",
        "[number, features['words'].values], 4, dynamic_pad=True",
        "[tf.as_string(features['words'].values)], 4, dynamic_pad=len(RECORDS) == 3",
        "[features['words'].values], 4, enqueue_many=True",
        "[tf.range(3), tf.fill([3, 2], number)], 4, enqueue_many=len(RECORDS) == 3",
        "[tf.image.decode_png(features['png']), number], 4, shapes=[[4, 6, 3], []]",
        "[tf.image.decode_png(features['png'])], 4, shapes=[4, 6, 3]",
        "[features['words'].values], 4, shapes=[[None]], dynamic_pad=True",
    ],
)
def test_batch_arguments(same_order, batcher):
    same_order(PARSED, f"batch = tf.train.batch({batcher})\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "2, 20, 10",
        "batch_size=2, capacity=20, min_after_dequeue=10, num_threads=4",
        "4, 20, 10, seed=3, allow_smaller_final_batch=True",
    ],
)
def test_shuffle_batch(same_examples, arguments):
    converted = same_examples(PARSED, f"batch = tf.train.shuffle_batch([number], {arguments})\n")
    assert converted.examples() != [(n,) for n in range(23)] * 2


def test_shuffled_files_hold_every_record_once_an_epoch(same_examples):
    same_examples("""
        queue = tf.train.string_input_producer(RECORDS, num_epochs=3)
        _, record = tf.TFRecordReader().read(queue)
        features = tf.parse_single_example(record, FEATURES)
        image = tf.cast(tf.image.decode_png(features['png'], 3), tf.float32) / 255
        image.set_shape([4, 6, 3])
        batch = tf.train.shuffle_batch([features['id'], image], 3, 30, 10, num_threads=3)
    """)


def test_a_shuffling_producer_reshuffles_and_keeps_epochs_apart(streams):
    _, converted = streams("""
        n, twice = tf.train.slice_input_producer([np.arange(30), 2 * np.arange(30)])
        batch = tf.train.batch([n, twice], 30)
    """)
    assert all(sorted(numbers) == list(range(30)) for numbers, _ in converted.batches)
    assert len({tuple(numbers) for numbers, _ in converted.batches}) == len(converted.batches)
    assert all(twice == 2 * n for n, twice in converted.examples())


def test_shuffled_files_are_read_one_after_another_for_plain_batch(streams):
    for stream in streams("""
        queue = tf.train.string_input_producer(RECORDS)
        _, record = tf.TFRecordReader().read(queue)
        batch = tf.train.batch([tf.parse_single_example(record, FEATURES)['id']], 23)
    """):
        for (numbers,) in stream.batches:
            assert sum(b != a + 1 for a, b in pairwise(numbers)) <= 2


def test_a_seeded_pipeline_repeats_itself(streams):
    code = """
        n = tf.train.range_input_producer(30, seed=1).dequeue()
        batch = tf.train.shuffle_batch([n, tf.random_uniform([], seed=2)], 5, 20, 10, seed=3)
    """
    assert streams(code)[1].batches == streams(code)[1].batches
