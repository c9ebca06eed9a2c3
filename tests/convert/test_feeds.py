"""Training loops before and after: the model must see the same batches and learn the same."""

import textwrap

import pytest

from tests.convert import legacy
from tests.convert.scripts import Conversion, rewritten, runnable, script
from tfpipe.convert.findings import Kind

INPUT = """
    def inputs(start=0, epochs=None):
        n = tf.train.range_input_producer(9, num_epochs=epochs, shuffle=False).dequeue()
        return tf.train.batch([tf.cast(n + start, tf.float32), n * 2], 4)
"""
BATCH = "x_batch, y_batch = inputs()\n"
MODEL = """
    x = tf.placeholder(tf.float32, [None], name='x')
    y = tf.placeholder(tf.float32)
    rate = tf.placeholder_with_default(0.001, [])
    w = tf.Variable(0.5)
    error = tf.reduce_sum(x * 100 + y)
    train_op = tf.train.GradientDescentOptimizer(rate).minimize(tf.reduce_mean((w * x - y) ** 2))
"""
START = """
    sess = tf.InteractiveSession()
    sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(sess, coord)
    result = []
"""
STOP = """
    result.append(sess.run(w))
    result.append(sess.run(error, {'x:0': [1, 2], 'Placeholder:0': [3, 4]}))
    result.append([variable.name for variable in tf.global_variables()])
    result = repr(result)
    coord.request_stop()
    coord.join(threads)
    sess.close()
"""
LOOP = "for step in xrange(6):\n    xs, ys = sess.run([x_batch, y_batch])\n"
TRAIN = "sess.run(train_op, feed_dict={x: xs, y: ys})"


def loop(*lines):
    return LOOP + "".join(f"    {line}\n" for line in lines)


@pytest.fixture
def notes(tf1):
    """Checks that a script gives the same result before and after, and returns the notes."""

    def run(body, setup=(BATCH, MODEL)):
        source = script(INPUT, *setup, START, body, STOP)
        expected = tf1(legacy.result_of, runnable(source))
        assert tf1(legacy.result_of, rewritten(source)) == expected
        return [note for note in Conversion(source).messages(Kind.NOTE) if "round trip" in note]

    return run


REMOVED = {
    "plain": loop(TRAIN),
    "other feeds": loop("_, e = sess.run([train_op, error], {x: xs, rate: .002, y: ys})"),
    "arrays used afterwards": loop(TRAIN, "result.append((xs, ys))"),
    "two runs on one batch": loop(TRAIN, "result.append(sess.run(error, {x: xs, y: ys}))"),
    "a second run now and then": loop(
        "_, e = sess.run([train_op, error], feed_dict={x: xs, y: ys})",
        "if step % 2:",
        "    result.append((e, error.eval(feed_dict={x: xs, y: ys})))",
    ),
    "a named feed": loop("feed = {x: xs, y: ys}", "sess.run(train_op, feed_dict=feed)"),
    "a named feed used twice": loop(
        "feed = {x: xs, y: ys, rate: .002}",
        "sess.run(train_op, feed_dict=feed)",
        "result.append(sess.run(error, feed))",
    ),
    "the op's own run": loop("train_op.run(feed_dict={x: xs, y: ys})", "result.append(xs)"),
    "a step that reads no batch": loop("sess.run(w, {x: xs, y: ys})") + loop(TRAIN),
    "noise made in between": loop("z = np.ones(4)", "sess.run(train_op, {x: xs, y: z})"),
    "one name for the batch": (
        "for step in xrange(6):\n"
        "    b = sess.run([x_batch, y_batch])\n"
        "    sess.run(train_op, {x: b[0], y: b[1]})\n"
        "    result.append(b)\n"
    ),
    "arrays used after the loop": loop(TRAIN) + "result.append(ys)\n",
}


@pytest.mark.parametrize("case", REMOVED)
def test_round_trip_is_removed(notes, case):
    assert "round trip removed" in notes(REMOVED[case])[-1]


KEPT = {
    "arrays changed first": loop("xs = xs + 1", TRAIN),
    "arrays changed in place": loop("xs[0] = 7", TRAIN),
    "arrays changed in the feed": loop("sess.run(train_op, {x: xs / 2, y: ys})"),
    "arrays read first": loop("result.append(xs)", TRAIN),
    "a run now and then comes first": loop(
        "if step % 2:", "    result.append(sess.run(error, {x: xs, y: ys}))", TRAIN
    ),
    "several steps on one batch": loop("for _ in xrange(2):", f"    {TRAIN}"),
    "a step that may be skipped": loop("if step == 2: continue", TRAIN),
}


@pytest.mark.parametrize("case", KEPT)
def test_round_trip_is_kept_with_a_reason(notes, case):
    (note,) = notes(KEPT[case])
    assert note.startswith("feed round trip kept: ")


def test_input_built_after_the_model(notes):
    assert "removed" in notes(loop(TRAIN), setup=(MODEL, BATCH))[0]


def test_validation_is_still_fed_and_takes_nothing_from_training(notes):
    validate = (
        "vx, vy = sess.run([vx_batch, vy_batch])",
        "result.append(sess.run(error, {x: vx, y: vy}))",
    )
    setup = (BATCH, "vx_batch, vy_batch = inputs(start=50)\n", MODEL)
    training, validation = notes(loop(TRAIN, *validate), setup)
    assert "removed" in training and "another pipeline" in validation


def test_the_data_ends_at_the_same_step(notes):
    body = f"""
        try:
            while not coord.should_stop():
                xs, ys = sess.run([x_batch, y_batch])
                {TRAIN}
                result.append('step')
        except tf.errors.OutOfRangeError:
            result.append('end')
    """
    assert "removed" in notes(body, setup=("x_batch, y_batch = inputs(epochs=2)\n", MODEL))[0]


def test_one_array_fed_and_the_other_only_looked_at(notes):
    body = loop("sess.run(train_op, {x: xs, y: [1, 2, 3, 4]})", "result.append(ys)")
    assert "removed" in notes(body)[0]


def test_a_batch_that_is_never_unpacked(notes):
    body = (
        "for _ in xrange(6):\n    b = sess.run(pair)\n    sess.run(train_op, {x: b[0], y: b[1]})\n"
    )
    assert "removed" in notes(body, setup=("pair = inputs()\n", MODEL))[0]


@pytest.mark.parametrize(
    "change",
    ["OFFSET = OFFSET / 8", "def halve(a):\n    a /= 2\nhalve(OFFSET)", "OFFSET[0] = 3"],
)
def test_the_input_does_not_move_above_what_it_reads(notes, change):
    reads = "OFFSET = np.array([8.])\ndef shifted():\n    return inputs(int(OFFSET[0]))\n"
    setup = (reads, MODEL, change + "\n", "x_batch, y_batch = shifted()\n")
    assert "kept" in notes(loop(TRAIN), setup)[0]


def test_two_pipelines_stay_in_step_when_the_step_reads_one(notes):
    setup = (
        "x_batch, _ = inputs()\n_, y_batch = inputs()\n",
        MODEL,
        "def pick(a, b, first):\n    return a if first else b\nonly_x = pick(x, y, True)\n",
    )
    body = loop("sess.run(only_x, {x: xs, y: ys})") + "result.append(sess.run(y_batch))\n"
    assert "removed" in notes(body, setup)[0]


def test_input_built_inside_the_session(tf1):
    inside = textwrap.dedent(START).replace("sess = tf.InteractiveSession()", BATCH)
    inside += loop(TRAIN) + textwrap.dedent(STOP).replace("sess.close()", "")
    source = script(INPUT, MODEL, "with tf.Session() as sess:\n" + textwrap.indent(inside, "    "))
    assert b"xs" not in rewritten(source)
    assert tf1(legacy.result_of, rewritten(source)) == tf1(legacy.result_of, runnable(source))


def test_a_batch_that_is_not_always_made_is_no_default():
    source = script(INPUT, "if len(TABLES):\n    " + BATCH, MODEL, START, loop(TRAIN))
    assert "not made whenever" in Conversion(source).messages(Kind.NOTE)[0]


def test_no_gradient_reaches_a_variable_behind_the_feed():
    trainer = """
        class Trainer:
            def __init__(self):
                self.gain = tf.Variable(1.0)
            def train(self, sess):
                raw, _ = inputs()
                scaled = raw * self.gain
                x = tf.placeholder(tf.float32)
                step = tf.train.AdamOptimizer().minimize(x)
                xs = sess.run(scaled)
                sess.run(step, {x: xs})
    """
    assert b"placeholder_with_default" not in rewritten(script(INPUT, trainer))
