"""The steering example, end to end, on fewer frames."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tfpipe.cli.main import main

EXAMPLE = Path(__file__).parents[2] / "examples/steering/train.py"

# Records what the model's two inputs hold at each training step, fed or not.
WATCH = """
import runpy, sys
import numpy as np
import tensorflow.compat.v1 as tf
seen, run = [], tf.Session.run
def watched(session, fetches, feed_dict=None):
    if not feed_dict:
        return run(session, fetches)
    result, frames, angles = run(session, [fetches, 'frames:0', 'angles:0'], feed_dict)
    seen.append(np.column_stack([angles, frames.mean(axis=(1, 2), dtype=float)]))
    return result
tf.Session.run = watched
sys.argv = ['train.py', '--data_dir=../data', '--frames=128', '--steps=100']
try:
    runpy.run_path('train.py', run_name='__main__')
finally:
    np.save('seen.npy', np.concatenate(seen))
"""


def _train(folder, *flags):
    assert main(["convert", str(EXAMPLE), "--output", str(folder), *flags]) == 0
    run = subprocess.run([sys.executable, "-c", WATCH], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", run.stdout)]
    assert losses[-1] < losses[0] / 2
    seen = np.load(folder / "seen.npy")
    _, first, counts = np.unique(seen[:, 0], return_index=True, return_counts=True)
    assert np.allclose(np.repeat(seen[first], counts, axis=0), seen[seen[:, 0].argsort()])
    return seen[first], counts, run.stderr


def test_the_model_receives_the_same_frames_with_the_same_angles(tmp_path):
    before, counts_before, _ = _train(tmp_path / "before", "--compat-only")
    after, counts_after, log = _train(tmp_path / "after")
    assert len(before) == 128
    assert after == pytest.approx(before, abs=1e-6)
    assert counts_after.sum() == counts_before.sum()
    assert counts_after.min() > 75 and counts_after.max() < 125  # each about 100 times
    assert "tfpipe: " in log and "cache 128 examples" in log
