"""Pipelines that pass through several files and classes, against real queues."""

import pytest

from tests.convert import legacy
from tests.convert.scripts import Conversion, lifted, rewritten, runnable, script
from tfpipe.convert.findings import Kind

READ = """
    WIDTH = 5
    def read(queue):
        _, record = tf.FixedLengthRecordReader(WIDTH, 2, 1).read(queue)
        return tf.decode_raw(record, tf.uint8)[0]
"""
USE = """
    queue = tf.train.string_input_producer(['a.bin', 'b.bin'], shuffle=False)
    batch = tf.train.batch([{read}(queue) * 2], 4)
"""
IMPORTS = {
    "import lib.data": "lib.data.read",
    "import lib.data as d": "d.read",
    "from lib import data": "data.read",
    "from lib.data import read": "read",
    "from lib.data import read as load": "load",
    "from lib.data import *": "read",
    "from lib import exported": "exported",
}


def project(main, **others):
    files = {f"{name.replace('_', '/', 1)}.py": script(text) for name, text in others.items()}
    return {"script.py": script(*main), **files}


@pytest.mark.parametrize("line", IMPORTS)
def test_a_reader_in_another_file(same_order, line):
    files = project([line + "\n", USE.format(read=IMPORTS[line])], lib_data=READ)
    same_order({**files, "lib/__init__.py": b"from .data import read as exported\n"})


LOADER = """
    class Loader(object):
        def __init__(self, files):
            self.queue = tf.train.slice_input_producer([files, list(range(7))], shuffle=False)
            self.image = tf.image.decode_png(tf.read_file(self.queue[0]), 3)
            self.image.set_shape([4, 6, 3])
            self.label = self.queue[1] + 1
        def dequeue(self, size):
            return tf.train.batch([tf.cast(self.image, tf.int32), self.label], size)
"""
TRAINS = "import loader\nreader = loader.Loader(IMAGES)\nbatch = reader.dequeue(3)\n"
EVALUATES = "import loader\nreader = loader.Loader(IMAGES)\nbatch = [reader.image, reader.label]\n"
PROJECTS = {
    "three files": project(
        ["import ends, starts\nbatch = ends.batches(n=starts.numbers())"],
        starts="def numbers():\n\treturn tf.train.range_input_producer(9, 2, False).dequeue() + 1",
        ends="def batches(n):\n  return tf.train.batch([n * n], 4)\n",
    ),
    "a constructor, and a method that batches": project([TRAINS], loader=LOADER, other=EVALUATES),
    "the same class with no batcher": project([EVALUATES], loader=LOADER, other=TRAINS),
    "a queue and a reader in attributes": project(
        ["from loader import Loader\nbatch = Loader(TABLES).batches()\n"],
        loader="""
            class Loader:
                def __init__(self, files):
                    self.reader = tf.TextLineReader()
                    self.names = tf.train.string_input_producer(files, 1, shuffle=False)
                def batches(self):
                    return tf.train.batch([self.reader.read(self.names)[1]], 4)
        """,
    ),
    "a static method": project(
        [
            """
            class Data:
                @staticmethod
                def line(queue):
                    return tf.TextLineReader().read(queue)[1]
            queue = tf.train.string_input_producer(TABLES, shuffle=False)
            batch = tf.train.batch([Data.line(queue)], 4)
            """
        ]
    ),
    "a flag chooses the reader": project(
        [
            """
            def lines(queue):
                return tf.TextLineReader().read(queue)[1]
            def records(queue):
                return tf.TFRecordReader().read(queue)[1]
            def inputs(is_text):
                if is_text:
                    read = lines
                else:
                    read = records
                queue = tf.train.string_input_producer(TABLES if is_text else RECORDS, 1, False)
                return tf.train.batch([tf.strings.length(read(queue))], 4)
            batch = [inputs(True), inputs(False)]
            """
        ]
    ),
    "TensorFlow through another file": {
        "common.py": b"import tensorflow as tf\n"
        b"from tensorflow.python.training import input as q\n",
        "script.py": b"from common import *\nn = q.range_input_producer(9, 1, False).dequeue()\n"
        b"batch = q.batch([n], 4)\n",
    },
}


@pytest.mark.parametrize("name", PROJECTS)
def test_project(same_order, name):
    same_order(PROJECTS[name])


def test_each_file_keeps_its_own_style():
    files = PROJECTS["three files"]
    result = rewritten({**files, "ends.py": files["ends.py"].replace(b"\n", b"\r\n")})
    assert b"\n\t\treturn" in result["starts.py"] and b"\r" not in result["starts.py"]
    assert result["ends.py"].count(b"\n") == result["ends.py"].count(b"\r\n")


def test_a_random_tensor_of_another_file_is_not_frozen(streams):
    main = """
        from noise import noise
        n = tf.train.range_input_producer(1).dequeue()
        batch = tf.train.batch([n + noise], 20)
    """
    files = project([main], noise="noise = tf.random_uniform([], 0, 1000, tf.int32)\n")
    _, after = streams(files, convert=lifted, limit=2)
    assert len(set(after.examples())) > 20


def test_a_helper_that_a_broken_file_may_use_does_not_change():
    files = project(["import data\n", USE.format(read="data.read")], data=READ)
    conversion = Conversion({**files, "evaluate.py": b"import data\ndata.read(queue"})
    assert "evaluate.py cannot be read" in conversion.messages(Kind.LIFTED)[0]
    assert conversion.source["data.py"] == runnable(files)["data.py"]


def test_the_round_trip_goes_when_the_batch_comes_from_another_file(tf1):
    main = """
        import data
        numbers, _ = data.inputs()
        x = tf.placeholder(tf.int32, [4])
        total = tf.reduce_sum(x)
        result = []
        with tf.Session() as sess:
            coord = tf.train.Coordinator()
            threads = tf.train.start_queue_runners(sess=sess, coord=coord)
            for _ in xrange(3):
                xs = sess.run(numbers)
                value = sess.run(total, {x: xs})
                result.append(value)
            coord.request_stop()
            coord.join(threads)
    """
    data = """
        def inputs():
            n = tf.train.range_input_producer(9, shuffle=False).dequeue()
            a, b = tf.train.batch([n, -n], 4)
            return a, b
    """
    files = project([main], data=data)
    after = rewritten(files)
    assert b"placeholder_with_default" in after["script.py"] and b"coord" not in after["script.py"]
    assert tf1(legacy.result_of, after) == tf1(legacy.result_of, runnable(files)) == [6, 22, 11]
