"""Times `tfpipe convert --in-place` on made-up projects in which one file in 50 has queues."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = (Path(__file__).parents[1] / "examples/steering/train.py").read_text("utf-8")
LAYER = """

def layer_{n}(x, units={n}):
    with tf.variable_scope("layer_{n}"):
        weights = tf.get_variable("weights", [x.shape[1], units])
        return tf.nn.relu(tf.matmul(x, weights) + util.offset(units))
"""
MODEL = "import tensorflow as tf\nimport util\n" + "".join(LAYER.format(n=n) for n in range(33))


def seconds(files: int) -> float:
    with tempfile.TemporaryDirectory() as project:
        Path(project, "util.py").write_text("def offset(units):\n    return 1 / units\n")
        for number in range(files - 1):
            file = Path(project, f"part_{number // 50}", f"module_{number}.py")
            file.parent.mkdir(exist_ok=True)
            uses = f"import util, module_{number + 1}\n"
            file.write_text(MODEL if number % 50 else EXAMPLE.replace("import io\n", uses, 1))
        start = time.perf_counter()
        command = [sys.executable, "-m", "tfpipe", "convert", "--in-place", project]
        summary = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        taken = time.perf_counter() - start
        assert f"{files // 50} pipelines rewritten" in summary, summary
        return taken


if __name__ == "__main__":
    for count in (1_000, 10_000):
        print(f"{count:,} files: {seconds(count):.1f} s", flush=True)
