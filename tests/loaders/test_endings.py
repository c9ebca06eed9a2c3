"""However a script ends, it does so soon, and leaves no process and no shared memory."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.processes import survivors

# It has no guard for __main__, and changes one of its modules as it runs.
SCRIPT = """
import time
import keras, numpy as np, psutil, tensorflow as tf, tfpipe
from absl import flags
import settings

flags.DEFINE_integer("size", 1, "")
FLAGS = flags.FLAGS
FLAGS(["train", "--size=3"])
settings.VALUE = 7

def load(index):
    time.sleep(0.01)
    return np.full(FLAGS.size, settings.VALUE + 0 * np.random.rand())

class Loader(keras.utils.PyDataset):
    def __len__(self):
        return 10_000
    def __getitem__(self, index):
        return load(index)

rows = tf.data.Dataset.range(10_000).map(lambda n: tf.numpy_function(load, [n], tf.float64))
both = [iter(tfpipe.optimize(data, workers=2)) for data in (Loader(), rows)]
assert [list(np.asarray(next(each))) for each in both] == [[7] * 3] * 2
print(*(child.pid for child in psutil.Process().children()), flush=True)
if input() == "go on":
    for _ in zip(*both):
        pass
"""


@pytest.mark.parametrize(
    ("way", "status"), [(None, 0), (signal.SIGINT, -signal.SIGINT), (signal.SIGKILL, -9)]
)
def test_nothing_is_left(way, status, tmp_path):
    (tmp_path / "settings.py").write_text("import tensorflow as tf\nprint('run')\nVALUE = 0\n")
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, "train.py"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | {"text": True}
    with subprocess.Popen(command, cwd=tmp_path, process_group=0, **pipes) as script:
        assert script.stdout.readline() == "run\n"
        workers = [psutil.Process(int(pid)) for pid in script.stdout.readline().split()]
        assert len(workers) == 4, script.stderr.read()
        for worker in workers:
            mapped = Path(f"/proc/{worker.pid}/maps").read_text()
            assert "/dev/shm" not in mapped
            assert "libtensorflow" not in mapped
        print("go on" if way else "end", file=script.stdin, flush=True)
        if way:
            time.sleep(0.5)
            os.killpg(script.pid, way)
        printed, errors = script.communicate(timeout=20)  # the workers hold these pipes too
    assert (script.returncode, printed) == (status, ""), errors
    assert errors.count("Traceback") == (way == signal.SIGINT)
    assert not survivors(workers, 2)
