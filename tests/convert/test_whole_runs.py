"""Converted scripts as their users run them: in a new process, from the start to a checkpoint."""

import pytest

from tests import commands
from tfpipe.cli.main import main

TRAINING = """
import sys
number, = V1.train.slice_input_producer([[1.0, 2.0, 3.0, 4.0]])
batch = V1.train.shuffle_batch([V1.cond(number > 2, lambda: number, lambda: -number)], 4, 100, 10)
steps = V1.Variable(0.0)
step = V1.assign_add(steps, 1 + 0 * V1.reduce_sum(batch))
saver = V1.train.Saver()
with V1.Session() as sess:
    if "resume" in sys.argv:
        V1.train.import_meta_graph("saved/model.meta")
        saver.restore(sess, "saved/model")
    else:
        sess.run(V1.global_variables_initializer())
    V1.train.start_queue_runners(sess)
    print(sess.run(step))
    saver.save(sess, "saved/model")
"""


@pytest.fixture
def converted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def convert(text, *flags):
        (file := tmp_path / "train.py").write_text(text)
        main(["convert", "--in-place", *flags, "train.py"])
        once = file.read_text()
        main(["convert", "--in-place", *flags, "train.py"])
        assert file.read_text() == once
        return once

    return convert


@pytest.mark.parametrize("flags", [[], ["--standalone"]])
def test_it_resumes_after_importing_its_own_graph(converted, flags):
    assert "tf.data" in converted("import tensorflow as tf" + TRAINING.replace("V1", "tf"), *flags)
    assert [commands.python("train.py", *a).stdout for a in ([], ["resume"])] == ["1.0\n", "2.0\n"]


@pytest.mark.parametrize(
    ("module", "prefix"), [("tensorflow", "tf.compat.v1"), ("tensorflow.compat.v1", "tf")]
)
def test_names_that_were_moved_to_compat_get_graph_mode(converted, module, prefix):
    converted(f"import {module} as tf" + TRAINING.replace("V1", prefix))
    assert commands.python("train.py").stdout == "1.0\n"


@pytest.mark.parametrize(
    "rest",
    [
        "with tf.Graph().as_default():\n    tf.Session().run(inputs())\n",
        "print(tf.ones(2).numpy())\n",
    ],
)
def test_a_script_that_may_need_eager_execution_keeps_it(converted, rest):
    inputs = "def inputs():\n    return tf.train.batch(tf.train.slice_input_producer([[1]]), 2)\n"
    assert "disable_" not in converted(f"import tensorflow.compat.v1 as tf\n{inputs}{rest}")
