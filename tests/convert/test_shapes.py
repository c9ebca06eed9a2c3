"""The ways that people lay a pipeline out, against real queues."""

import pytest

SHAPES = {
    "reader in a helper": """
        def read(queue, scale=2):
            '''Reads one example.'''
            reader = tf.TFRecordReader()
            _, record = reader.read(queue)
            features = tf.parse_single_example(record, FEATURES)
            return features['id'] * scale, features['png']
        def inputs(files):
            with tf.name_scope('input'):
                queue = tf.train.string_input_producer(files, shuffle=False)
                number, png = read(queue)
                image = tf.image.decode_png(png, 3)
                image.set_shape([4, 6, 3])
                return tf.train.batch([image, number], batch_size=4)
        batch = inputs(RECORDS)
    """,
    "a record object, and a batching helper with two callers": """
        def read(filename_queue):
            class Record(object):
                pass
            result = Record()
            label_bytes = 1
            result.width = 4
            record_bytes = label_bytes + result.width
            reader = tf.FixedLengthRecordReader(record_bytes, header_bytes=2, footer_bytes=1)
            result.key, value = reader.read(filename_queue)
            raw = tf.decode_raw(value, tf.uint8)
            result.label = tf.cast(tf.slice(raw, [0], [label_bytes]), tf.int32)
            result.image = tf.reshape(raw[label_bytes:], [result.width])
            return result
        def make_batch(image, label, size, shuffle):
            threads = 1
            if shuffle:
                images, labels = tf.train.shuffle_batch([image, label], size, 20, 5, threads)
            else:
                images, labels = tf.train.batch([image, label], size, num_threads=threads)
            return images, tf.reshape(labels, [size])
        def train_inputs():
            queue = tf.train.string_input_producer(['a.bin', 'b.bin'], shuffle=False)
            example = read(queue)
            image = tf.cast(example.image, tf.float32) * 2
            example.label.set_shape([1])
            size = 4
            return make_batch(image, example.label, size, shuffle=False)
        def test_inputs():
            queue = tf.train.string_input_producer(['c.bin'], shuffle=False)
            example = read(queue)
            return make_batch(example.image, example.label, 4, shuffle=False)
        batch = [*train_inputs(), *test_inputs()]
    """,
    "a helper that returns single examples": """
        def examples(files):
            queue = tf.train.string_input_producer(files, shuffle=False)
            _, line = tf.TextLineReader(skip_header_lines=1).read(queue)
            number, x, word = tf.decode_csv(line, [[0], [0.], ['']])
            return number, x
        number, x = examples(TABLES)
        x = x * 2
        batch = tf.train.batch([number, x], 4)
    """,
    "a helper that returns the queue": """
        def files():
            return tf.train.string_input_producer(TABLES, shuffle=False)
        reader = tf.TextLineReader()
        _, line = reader.read(files())
        batch = tf.train.batch([line], 4)
    """,
    "a helper that also returns a count": """
        def examples():
            name, n = tf.train.slice_input_producer([IMAGES, np.arange(7)], shuffle=False)
            return tf.read_file(name), len(IMAGES), n
        contents, count, n = examples()
        batch = tf.train.batch([contents, n], count)
    """,
    "a helper that reads and batches": """
        def load(size, queue):
            _, line = tf.TextLineReader().read(queue)
            return tf.train.batch([tf.strings.length(line)], size)
        batch = load(queue=tf.train.string_input_producer(TABLES, shuffle=False), size=3)
    """,
    "helpers two deep": """
        def raw(queue):
            reader = tf.TFRecordReader()
            return reader.read(queue)[1]
        def parsed(queue):
            record = raw(queue)
            return tf.parse_single_example(record, FEATURES)
        queue = tf.train.string_input_producer(RECORDS, shuffle=False)
        batch = tf.train.batch(parsed(queue), 4)
    """,
    "a helper that takes the slices": """
        def load(pair):
            return tf.read_file(pair[0]), pair[1]
        pair = tf.train.slice_input_producer([IMAGES, np.arange(7)], shuffle=False)
        contents, n = load(pair)
        batch = tf.train.batch([contents, n], 4)
    """,
    "a helper that returns a tuple of features": """
        def read(queue):
            _, line = tf.TextLineReader(skip_header_lines=1).read(queue)
            number, x, word = tf.decode_csv(line, [[0.], [0.], ['']])
            return (number, x), word
        features, label = read(tf.train.string_input_producer(TABLES, shuffle=False))
        batch = tf.train.batch([features, label], 2)
        queue = tf.train.string_input_producer(TABLES, shuffle=False)
        batch += tf.train.batch(read(queue), 2)
    """,
    "a variable named list": """
        list = [IMAGES, np.arange(7)]
        pair = tf.train.slice_input_producer(list, shuffle=False)
        batch = tf.train.batch(pair[::-1], 4)
    """,
    "methods": """
        class Loader(object):
            def __init__(self, files):
                self.files, self.size = files, 4
            def read(self, queue):
                reader = tf.TFRecordReader()
                _, record = reader.read(queue)
                return tf.parse_single_example(record, FEATURES)['id'] + self.size
            def batches(self):
                queue = tf.train.string_input_producer(self.files, shuffle=False)
                self.batch = tf.train.batch([self.read(queue)], self.size)
                return self.batch
        batch = Loader(RECORDS).batches()
    """,
    "columns of a CSV file": """
        queue = tf.train.string_input_producer(TABLES, shuffle=False)
        key, line = tf.TextLineReader(skip_header_lines=1).read(queue)
        columns = tf.decode_csv(line, record_defaults=[[0.], [0.], ['']])
        batch = tf.train.batch([columns[0:-1], columns[-1:]], batch_size=4)
    """,
    "conditions and loops in the per-example code": """
        def inputs(double):
            n = tf.train.range_input_producer(9, shuffle=False).dequeue()
            if double:
                n = n * 2
            else:
                n = n + 1
            parts = []
            for power in xrange(3):
                parts.append(n ** power)
            odd = tf.cond(n > 5, lambda: n, lambda: -n)
            return tf.train.batch(parts + [odd], 4)
        batch = inputs(True) + inputs(False)
    """,
    "a producer in each branch": """
        def inputs(train):
            if train:
                queue = tf.train.string_input_producer(TABLES, shuffle=False)
            else:
                queue = tf.train.string_input_producer(['c.csv'], shuffle=False)
            _, line = tf.TextLineReader().read(queue)
            return tf.train.batch([line], 4)
        batch = [inputs(True), inputs(False)]
    """,
    "blocks around the stages": """
        with tf.device('/cpu:0'):
            with tf.name_scope('read'):
                queue = tf.train.string_input_producer(IMAGES, shuffle=False)
                _, contents = tf.WholeFileReader().read(queue)
            with tf.name_scope('decode'):
                image = tf.image.decode_png(contents, 3)
                image = tf.image.resize_images(image, [2, 2])
            batch = tf.train.batch([image], 4)
    """,
    "names bound again by the batcher": """
        dataset = 'in use'
        image, label = tf.train.slice_input_producer([np.eye(5), np.arange(5)], shuffle=False)
        image = image + len(dataset)
        image, label = tf.train.batch([image, label], 2)
        batch = [image + 1, label]
    """,
    "Python code for each example": """
        import itertools
        counter = itertools.count()
        n = tf.train.range_input_producer(9, num_epochs=2, shuffle=False).dequeue()
        call = tf.py_func(lambda n: np.int64(next(counter)), [n], tf.int64)
        call.set_shape([])
        batch = tf.train.batch([n, call], 3)
    """,
    "a table made beforehand": """
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(['w1'], [7]), -1)
        queue = tf.train.string_input_producer(TABLES, shuffle=False)
        _, line = tf.TextLineReader(skip_header_lines=1).read(queue)
        batch = tf.train.batch([table.lookup(tf.decode_csv(line, [[0], [0.], ['']])[2])], 4)
    """,
    "a constant made beforehand": """
        rows = tf.constant(np.arange(12).reshape(6, 2))
        n = tf.train.range_input_producer(6, shuffle=False).dequeue()
        batch = tf.train.batch([rows[n]], 4)
    """,
    "a Python list looked at for each example": """
        def inputs(scales):
            n = tf.train.range_input_producer(6, shuffle=False).dequeue()
            total = sum(n * scale for scale in scales if scale)
            return tf.train.batch([total], 4)
        batch = inputs([0, 1, 2])
    """,
    "towers that each build their own": """
        batch = []
        for tower in xrange(2):
            n = tf.train.range_input_producer(5 + tower, shuffle=False).dequeue()
            batch.append(tf.train.batch([n * (tower + 1)], 4))
    """,
    "other spellings of the import": """
        from tensorflow import train
        n = train.range_input_producer(5, shuffle=False).dequeue()
        batch = train.batch([n], 4)
    """,
    "a setting that is read after the examples": """
        n = tf.train.range_input_producer(6, shuffle=False).dequeue()
        doubled = n * 2
        size = 2 + 2
        print('filling the queue')
        batch = tf.train.batch([doubled], size)
    """,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(same_order, shape):
    same_order(SHAPES[shape])


@pytest.mark.parametrize(
    "draw",
    [
        "tf.random_uniform([])",
        "random_ops.random_uniform([])",
        "tf.distributions.Uniform().sample()",
        "tf.raw_ops.RandomUniform(shape=tf.shape(0), dtype=tf.float32)",
    ],
)
def test_a_random_tensor_made_beforehand_is_drawn_for_each_example(streams, draw):
    for stream in streams(f"""
        from tensorflow.python.ops import random_ops
        noise = {draw}
        n = tf.train.range_input_producer(4, shuffle=False).dequeue()
        batch = tf.train.batch([noise + tf.cast(n, tf.float32), noise], 5)
    """):
        assert len({noise for _, noise in stream.examples()}) > 150


def test_augmentation_is_drawn_afresh_behind_the_cache(streams):
    for stream in streams("""
        queue = tf.train.string_input_producer(IMAGES[:1])
        _, contents = tf.WholeFileReader().read(queue)
        image = tf.random_crop(tf.image.decode_png(contents, 3), [3, 5, 3])
        batch = tf.train.batch([tf.image.random_flip_left_right(image)], 5)
    """):
        assert len({str(image) for image in stream.examples()}) == 2 * 2 * 2


def test_crops_that_share_a_seed_stay_in_step(streams):
    _, converted = streams("""
        name, = tf.train.slice_input_producer([IMAGES])
        image = tf.image.decode_png(tf.read_file(name), 3)
        left = tf.random_crop(image, [2, 2, 3], seed=4)
        right = tf.random_crop(image, [2, 2, 3], seed=4)
        batch = tf.train.batch([left, right], 16)
    """)
    assert all(left == right for left, right in converted.examples())
    assert len({str(left) for left, _ in converted.examples()}) > 50


def test_two_maps_under_a_graph_seed_draw_apart_and_repeat_themselves(streams):
    towers = """
        tf.set_random_seed(0)
        def inputs():
            n = tf.train.range_input_producer(1).dequeue()
            return tf.train.batch([n + tf.random_uniform([], 0, 10**6, tf.int32)], 8)
        batch = [inputs(), inputs()]
    """
    first, again = (streams(towers, limit=2)[1].batches for _ in range(2))
    assert first == again and first[0][0] != first[0][1]
