import pickle
import time
from pathlib import Path

import pytest
import tensorflow as tf

from tfpipe.profile.trace import host, overview
from tfpipe.profile.trace.tracer import Busy


def test_xprof_reads_the_steps_in_silence(trace_of, capfd):
    def slowly(number):
        return tf.numpy_function(lambda n: time.sleep(0.02) or n, [number], tf.int64)

    iterator = iter(dataset := tf.data.Dataset.range(100).map(slowly))
    square, matrix = tf.function(lambda x: x @ x), tf.ones([100, 100])
    capfd.readouterr()
    trace = trace_of(dataset, lambda: (next(iterator), square(matrix)))
    assert trace.steps == 8
    assert "HIGHLY input-bound" in trace.xprof_conclusion and "<" not in trace.xprof_conclusion
    assert 0.5 < trace.xprof_input_share <= 1
    assert capfd.readouterr() == ("", "")
    assert pickle.loads(pickle.dumps(trace)) == trace


def test_xprof_failing_is_no_error(tmp_path, capfd):
    (broken := tmp_path / "broken.xplane.pb").write_bytes(b"not a trace")
    with overview.asking(broken) as answer:
        assert answer() == (None, None)
    assert capfd.readouterr() == ("", "")


def test_zero_steps_twice_in_one_folder(start):
    first, second = (start(tf.data.Dataset.range(3)).finish() for _ in range(2))
    assert (first.steps, first.step_s, first.stages[0].ms_per_step) == (0, 0, None)
    assert first.logdir != second.logdir
    for trace in (first, second):
        assert len(list(Path(trace.logdir).glob("plugins/profile/*/*.xplane.pb"))) == 1


def test_the_scripts_own_profiler_is_left_running(start, tmp_path):
    tf.profiler.experimental.start(str(tmp_path / "own"))
    with pytest.raises(Busy):
        start(None)
    tf.profiler.experimental.stop()
    assert list((tmp_path / "own").rglob("*.xplane.pb"))
    assert not list((tmp_path / "logs").iterdir())


def test_only_the_end_of_a_long_trace_is_read(trace_of, monkeypatch):
    monkeypatch.setattr(host, "_MOST_EVENTS", 100)
    trace = trace_of(tf.data.Dataset.range(10_000).batch(100), steps=20)
    assert trace.steps == 3
    assert 0 < trace.wait_s <= trace.step_s
