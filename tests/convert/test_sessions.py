"""Converted scripts under each way of running a session."""

import pytest

from tests.convert import legacy
from tests.convert.scripts import Conversion, rewritten, runnable, script

GRAPH = """
    queue = tf.train.string_input_producer({files}, num_epochs=2, shuffle=False)
    _, line = tf.TextLineReader().read(queue)
    lengths = tf.train.batch([tf.strings.length(line)], 4)
    total = tf.Variable(0)
    step = tf.train.get_or_create_global_step()
    add = tf.assign_add(total, tf.reduce_sum(lengths))
    result = []
"""
SESSIONS = {
    "MonitoredTrainingSession": """
        import tempfile
        with tempfile.TemporaryDirectory() as folder:
            with tf.train.MonitoredTrainingSession(checkpoint_dir=folder) as sess:
                while not sess.should_stop():
                    result.append(sess.run(add))
    """,
    "Supervisor": """
        supervisor = tf.train.Supervisor()
        with supervisor.managed_session() as sess:
            for _ in xrange(5):
                result.append(sess.run(add))
    """,
    "only the queues' summaries": """
        merged = tf.summary.merge_all()
        with tf.train.SingularMonitoredSession() as sess:
            result.append(sess.run([add, merged])[0])
    """,
    "two sessions": """
        for _ in xrange(2):
            with tf.Session() as sess:
                sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
                coord = tf.train.Coordinator()
                threads = tf.train.start_queue_runners(coord=coord)
                result += [sess.run(add) for _ in xrange(3)]
                coord.request_stop()
                coord.join(threads)
    """,
    "runners started one by one": """
        with tf.Session() as sess:
            sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
            coord, threads = tf.train.Coordinator(), []
            for runner in tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS):
                threads += runner.create_threads(sess, coord=coord, daemon=True, start=True)
            result.append(sess.run(add))
            coord.request_stop()
            coord.join(threads)
    """,
}


@pytest.mark.parametrize("files", ["TABLES", "tf.train.match_filenames_once('*.csv')"])
@pytest.mark.parametrize("session", SESSIONS)
def test_same_result(tf1, session, files):
    source = script(GRAPH.format(files=files), SESSIONS[session])
    expected = tf1(legacy.result_of, runnable(source))
    assert expected and tf1(legacy.result_of, rewritten(source)) == expected


def test_a_checkpoint_from_before_restores_after(tf1, tmp_path):
    graph = GRAPH.format(files="TABLES")
    save = f"""
        with tf.Session() as sess:
            sess.run(tf.global_variables_initializer())
            sess.run(total.assign(41))
            tf.train.Saver().save(sess, {str(tmp_path / "model")!r})
    """
    restore = f"""
        with tf.Session() as sess:
            tf.train.Saver().restore(sess, {str(tmp_path / "model")!r})
            result = sess.run(total)
            tf.train.Saver().save(sess, {str(tmp_path / "again")!r})
        with tf.Graph().as_default(), tf.Session() as sess:
            tf.train.import_meta_graph({str(tmp_path / "again.meta")!r})
    """
    tf1(legacy.result_of, runnable(script(graph, save)))
    assert tf1(legacy.result_of, rewritten(script(graph, restore))) == 41


def test_a_coordinator_goes_once_nothing_needs_it():
    graph, session = GRAPH.format(files="TABLES"), SESSIONS["two sessions"]
    result = rewritten(script(graph, session))
    assert b"coord" not in result and b"tf.train.start_queue_runners()" in result
    waits = session.replace("xrange(3)]", "xrange(3) if not coord.should_stop()]")
    assert b"coord.join(threads)" in rewritten(script(graph, waits))
    queue = "other = tf.train.batch([tf.zeros([])], 4)\n"
    assert b"coord.join(threads)" in Conversion(script(graph, queue, session)).source
