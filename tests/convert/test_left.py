"""Pipelines that must not be rewritten. `# here` marks the line that the reason names."""

import pytest

from tests.convert.scripts import script
from tfpipe.convert.source import Kind, convert_source

NUMBERS = "n = tf.train.range_input_producer(9).dequeue()\n"
FILES = "queue = tf.train.string_input_producer(RECORDS)\n"

CASES = {
    "batch_join": (NUMBERS, "batch = tf.train.batch_join([[n], [n]], 4)  # here"),
    "FIFOQueue": ("queue = tf.FIFOQueue(9, [tf.int32])  # here",),
    "cannot follow these examples": (NUMBERS[:-1] + "  # here\n", "y = n * 2"),
    "no string, slice or range producer": ("batch = tf.train.batch([tf.zeros([])], 4)  # here",),
    "read_up_to": (
        FILES,
        """
        _, records = tf.TFRecordReader().read_up_to(queue, 8)  # here
        batch = tf.train.batch([records], 4, enqueue_many=True)
        """,
    ),
    "hop_bytes": (
        FILES,
        """
        reader = tf.FixedLengthRecordReader(5, hop_bytes=2)  # here
        batch = tf.train.batch([reader.read(queue)[1]], 4)
        """,
    ),
    "used more than once": (
        FILES,
        """
        _, a = tf.TFRecordReader().read(queue)
        _, b = tf.TFRecordReader().read(queue)  # here
        batch = tf.train.batch([a, b], 4)
        """,
    ),
    "second queue": (
        NUMBERS[:-1] + "  # here\n",
        "m = tf.train.range_input_producer(9).dequeue()\nbatch = tf.train.batch([n, m], 4)",
    ),
    "also go here": (NUMBERS, "a = tf.train.batch([n], 4)\nb = tf.train.batch([n], 2)  # here"),
    "outside the batches": (NUMBERS, "batch = tf.train.batch([n], 4)\nsess.run(n)  # here"),
    "shared_name": (NUMBERS, "batch = tf.train.batch([n], 4, shared_name='q')  # here"),
    "starred": (NUMBERS, "batch = tf.train.batch([n], **settings)  # here"),
    "adds a summary": (NUMBERS, "tf.summary.scalar('n', n)  # here\nb = tf.train.batch([n], 4)"),
    "would freeze": (
        "scale = tf.placeholder(tf.int32, [])  # here\n",
        NUMBERS,
        "batch = tf.train.batch([n * scale], 4)",
    ),
    "reads it only once": (
        "size = tf.placeholder_with_default(4, [])\n",
        NUMBERS,
        "batch = tf.train.batch([n], size)  # here",
    ),
    "changes here": (
        "scale = 2\n",
        NUMBERS,
        "m = n * scale\nscale = 3  # here\nbatch = tf.train.batch([m], scale)",
    ),
    "one function of this file": (
        "import loaders\n",
        FILES,
        "example = loaders.read(queue)  # here\nbatch = tf.train.batch([example], 4)",
    ),
    "this use of it cannot be converted": (
        """
        def read(queue):
            return tf.TFRecordReader().read(queue)[1]
        READERS = {'records': read}  # here
        """,
        FILES,
        "batch = tf.train.batch([read(queue)], 4)",
    ),
    "must be made per example": (
        """
        def inputs(noise):
            n = tf.train.range_input_producer(9).dequeue()
            return tf.train.batch([n + noise], 4)  # here
        batch = inputs(tf.random_uniform([], 0, 9, tf.int32))
        """,
    ),
    "keep it in step": (
        """
        n = tf.train.range_input_producer(9, seed=1).dequeue()  # here
        images = tf.train.batch([n], 4)
        m = tf.train.range_input_producer(9, None, True, 1).dequeue()
        labels = tf.train.batch_join([[m]], 4)
        """,
    ),
    "`SCALE` changes here": (
        "SCALE = 1\ndef scaled(n):\n    return n * SCALE\n",
        NUMBERS,
        "m = scaled(n)\nSCALE = 10  # here\nbatch = tf.train.batch([m], 4)",
    ),
    "`table` changes here": (
        "table = np.arange(9)\n",
        NUMBERS,
        "m = tf.gather(table, n)\nnp.random.shuffle(table)  # here\nb = tf.train.batch([m], 4)",
    ),
    "scale` changes here": (
        """
        class Loader:
            def grow(self):
                self.scale += 1
            def batches(self):
                m = tf.train.range_input_producer(9).dequeue() * self.scale
                self.grow()  # here
                return tf.train.batch([m], 4)
        """,
    ),
    "`self.noise` must be made per example": (
        """
        class Loader:
            def __init__(self):
                self.noise = tf.random_uniform([], 0, 9, tf.int32)
            def distort(self, n):
                return n + self.noise  # here
            def batches(self):
                n = tf.train.range_input_producer(9).dequeue()
                return tf.train.batch([self.distort(n)], 4)
        """,
    ),
    "cannot pad": (
        FILES,
        """
        _, record = tf.TFRecordReader().read(queue)
        features = tf.parse_single_example(record, {'words': tf.VarLenFeature(tf.int64)})
        batch = tf.train.batch(features, 4, dynamic_pad=True)  # here
        """,
    ),
}


@pytest.mark.parametrize("reason", CASES)
def test_left_whole_with_line_and_reason(reason):
    source = script(*CASES[reason])
    line = source[: source.index(b"# here")].count(b"\n") + 1
    conversion = convert_source(source)
    assert conversion.source == source
    left = [finding for finding in conversion.findings if finding.kind is Kind.LEFT]
    assert any(reason in f.message and f.line == line for f in left), left


def test_one_pipeline_is_rewritten_beside_one_that_is_left():
    left = "m = tf.train.range_input_producer(3).dequeue()\nb = tf.train.batch_join([[m]], 2)\n"
    conversion = convert_source(script(NUMBERS, "a = tf.train.batch([n], 4)\n", left))
    assert [finding.kind for finding in conversion.findings] == [Kind.REWRITTEN, Kind.LEFT]
    assert conversion.source.endswith(left.encode())
    assert b"tfpipe.next_batch" in conversion.source
