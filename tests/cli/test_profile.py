"""`tfpipe profile` on real scripts. They sleep, so that a busy machine changes no verdict."""

import json
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from tfpipe.cli.main import main

QUEUES = """
    import time
    import numpy as np
    import tensorflow as tf

    def load(n):
        time.sleep(0.005)
        return np.float32(n)

    n = tf.train.range_input_producer(99).dequeue()
    x = tf.reshape(tf.py_func(load, [n], tf.float32), [])  # here
    batch = tf.train.batch([x], 4)
    w = tf.Variable(1.0)
    critic = tf.train.GradientDescentOptimizer(1e-6).minimize(tf.reduce_sum(batch * w))
    saver = tf.train.Saver()
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        saver.save(sess, 'saved/model')
        tf.train.start_queue_runners(sess)
        for step in xrange(100000):
            sess.run(critic)
            sess.run(w)
"""
CUSTOM = """
    import sys, time
    import tensorflow as tf

    w = tf.Variable(1.0)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            tf.numpy_function(lambda: time.sleep(0.02), [], [])
            loss = tf.reduce_sum(x * w)
        w.assign_sub(tape.gradient(loss, w) * 1e-6)

    def report():
        time.sleep(0.2)  # here

    for n, x in enumerate(tf.data.Dataset.from_tensors(tf.ones(8)).repeat(int(sys.argv[1]))):
        step(x)
        if n % 10 == 9:
            report()
"""
KERAS = """
    import time
    import keras, numpy as np

    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 500
        def __getitem__(self, index):
            time.sleep(0.03)
            return np.ones((16, 3), 'float32'), np.ones(16, 'float32')

    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    model.compile('sgd', 'mse')
    model.fit(Batches(), epochs=100)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_script(text, name="train.py"):
        Path(name).write_text(text := textwrap.dedent(text).lstrip("\n"))
        return f"{name}:{text[: text.find('# here')].count(chr(10)) + 1}"

    return write_script


def profile(*arguments):
    assert main(["profile", "--duration", "1.5", "--json", "report.json", *arguments]) == 0
    return json.loads(Path("report.json").read_text())


def test_an_old_queue_script_is_measured_and_its_checkpoint_is_kept(write, capfd):
    place = write(QUEUES)
    Path("saved").mkdir()
    Path("saved/model.index").write_bytes(b"last week's")
    report = profile("--logdir", "trace", "--html", "report.html", "train.py")
    assert (report["format"], report["format_version"]) == ("tfpipe-profile", 1)
    assert (report["verdict"], report["cause"], report["confirmed"]) == (
        "input-bound",
        "python",
        True,
    )
    assert (report["loop"], report["batch_size"], report["culprit"]["place"]) == (
        "session",
        4,
        place,
    )
    assert {path.name: path.read_bytes() for path in Path("saved").iterdir()} == {
        "model.index": b"last week's"
    }
    assert (
        list(Path("trace").rglob("*.xplane.pb"))
        and "input-bound" in Path("report.html").read_text()
    )
    out, err = capfd.readouterr()
    assert "input-bound" in out.splitlines()[0].lower() and "tensorflow" not in err.lower()


def test_a_custom_loop_as_a_module_with_a_stall_between_steps(write):
    place = write(CUSTOM)
    report = profile("-m", "train", "--", "100000")
    assert (report["verdict"], report["cause"], report["loop"]) == (
        "compute-bound",
        "host",
        "custom",
    )
    assert (report["steps"]["stall_every_steps"], report["culprit"]["place"]) == (10, place)


def test_keras_on_a_slow_loader(write):
    write(KERAS)
    report = profile("train.py")
    assert (report["verdict"], report["cause"], report["confirmed"]) == (
        "input-bound",
        "python",
        True,
    )
    assert (report["loop"], report["batch_size"]) == ("keras", 16)
    assert report["experiment"]["most_speedup"] > 2


def test_keras_under_a_strategy_on_logical_devices(write):
    place = write("""
        import time
        import tensorflow as tf
        cpu = tf.config.list_physical_devices('CPU')[0]
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, halves)
        def load(n):
            tf.numpy_function(lambda: time.sleep(0.005), [], [])  # here
            return tf.ones(3), 1.0
        with tf.distribute.MirroredStrategy(['CPU:0', 'CPU:1']).scope():
            model = tf.keras.Sequential([tf.keras.Input([3]), tf.keras.layers.Dense(1)])
            model.compile('sgd', 'mse')
        model.fit(tf.data.Dataset.range(10**6).map(load).batch(8))
    """)
    report = profile("train.py")
    assert (report["cause"], report["batch_size"], report["culprit"]["place"]) == (
        "python",
        8,
        place,
    )


@pytest.mark.parametrize(
    ("script", "messages"),
    [
        ("print('starting')\n{}['key']\n", ["raised KeyError at train.py:2", "KeyError: 'key'"]),
        ("print('nothing to do')\n", ["without a training step", "nothing to do"]),
        (CUSTOM.replace("int(sys.argv[1])", "4"), ["ended after 4 training steps"]),
        ("def broken(:\n", ["SyntaxError"]),
    ],
    ids=["fails", "no training", "too short", "syntax"],
)
def test_a_script_that_gives_no_verdict(write, capfd, script, messages):
    write(script)
    assert main(["profile", "train.py"]) == 1
    err = capfd.readouterr().err
    assert all(message in err for message in messages) and "tfpipe/" not in err, err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.py"], "no such file"),
        (["--html", "train.py", "train.py"], "would overwrite"),
        (["--baseline", "gone.json", "train.py"], "gone.json"),
        (["--logdir", "train.py", "train.py"], "cannot write under"),
    ],
)
def test_bad_input(write, capfd, arguments, message):
    write("pass\n")
    assert main(["profile", *arguments]) == 2
    assert message in capfd.readouterr().err and Path("train.py").read_text() == "pass\n"


def test_ctrl_c_leaves_no_child(write):
    write("import os, time\nos.fork()\ntime.sleep(600)\n")
    parent = psutil.Popen(
        [sys.executable, "-m", "tfpipe", "profile", "train.py"], stderr=subprocess.DEVNULL
    )
    while len(children := parent.children(recursive=True)) < 2:
        assert parent.poll() is None
        time.sleep(0.05)
    parent.send_signal(signal.SIGINT)
    assert parent.wait(20) == 130
    _, alive = psutil.wait_procs(children, timeout=5)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
