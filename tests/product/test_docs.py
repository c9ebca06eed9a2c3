"""Runs the code in the README and the docs, and checks their links and the command line's help."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfpipe
from benchmarks import chart
from tests import cluster as clusters
from tests.datasets import png, write_pictures
from tfpipe.cli.main import main, make_parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "BUILD_NOTES.md", *sorted(ROOT.glob("docs/*.md"))]
STEERING = ROOT / "examples/steering/train.py"


def blocks(language):
    found = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE).findall
    return [(page.stem, code) for page in PAGES for code in found(page.read_text())]


# The servers' scripts are run by tests/cluster.py, and porting's lines are convert's output.
PYTHON = [(p, c) for p, c in blocks("python") if p != "porting" and not re.match(r"# \w+\.py", c)]
COMMANDS = list(
    dict.fromkeys(
        shlex.join(shlex.split(line, comments=True))
        for _, code in blocks("sh")
        for line in code.splitlines()
        if line.startswith("tfpipe ")
    )
)


def _example(path):
    image = tf.ensure_shape(tf.io.decode_png(tf.io.read_file(path), 3), [20, 30, 3])
    return tf.cast(image, tf.float32), 1.0


class _Pictures(keras.utils.PyDataset):
    num_batches = 3

    def __getitem__(self, index):
        return np.random.rand(4, 20, 30, 3), np.ones(4)


@pytest.mark.parametrize(("page", "code"), PYTHON, ids=[page for page, _ in PYTHON])
def test_python(page, code, tmp_path, monkeypatch, request, caplog):
    monkeypatch.chdir(tmp_path)
    paths = write_pictures(tmp_path)

    def queued():
        return _example(tf.compat.v1.train.string_input_producer(paths).dequeue())

    def pictures():
        return tf.data.Dataset.from_tensor_slices(paths).shuffle(12).map(_example).batch(4)

    if "# Graph mode" in code:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            names = dict(zip(("image", "label"), queued(), strict=True))
            exec(
                code, names := names | {"tf": tf.compat.v1, "tfpipe": tfpipe, "dataset": pictures()}
            )
            assert "not lifted" not in caplog.text
            for runner in tf.compat.v1.get_collection("queue_runners") if page == "lift" else ():
                runner.create_threads(session, start=True, daemon=True)
            assert session.run(names["images"]).shape[1:] == (20, 30, 3)
        return
    if "service=" in code:
        cluster = (running := clusters.running(workers=1)).__enter__()
        request.addfinalizer(lambda: running.__exit__(None, None, None))
        code = code.replace("grpc://localhost:5050", cluster.service)
    layers = [keras.Input([20, 30, 3]), keras.layers.Flatten(), keras.layers.Dense(1)]
    (model := keras.Sequential(layers)).compile("adam", "mse")
    names = {
        **{"tfpipe": tfpipe, "model": model, "dataset": pictures()},
        **{"loader": [np.ones(9)] * 9, "step": np.sum},
        "inputs": lambda batch_size: tf.compat.v1.train.batch(queued(), batch_size),
    }
    if "# Keras loader" in code:
        names["loader"] = _Pictures()
    exec(code, names)
    assert ("model.fit" in code) == (int(model.optimizer.iterations) > 0)
    assert next(iter(names["dataset"]))[0].shape[1:] == (20, 30, 3)


@pytest.mark.parametrize("command", COMMANDS)
def test_command(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(STEERING.read_text().replace("8192", "256"))
    for folder in ("cache", "data"):
        Path(folder).mkdir()
    Path("data/0.png").write_bytes(png(0))
    needs_gpu = "--bandwidth" in command or command.startswith("tfpipe check")
    has_no_gpu = needs_gpu and not shutil.which("nvidia-smi")
    command = command.replace("PID", f"{os.getpid()} --duration 1")
    done = subprocess.run(
        [sys.executable, "-m", *shlex.split(command)], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == has_no_gpu, done.stderr


def test_the_readmes_diff_is_what_convert_prints(capfd):
    main(["convert", str(STEERING)])
    printed = capfd.readouterr().out.splitlines()
    (shown,) = [code for page, code in blocks("diff") if page == "README"]
    assert not [line for line in shown.splitlines() if line != " ..." and line not in printed]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_chart_shows_the_current_figures():
    assert chart.TARGET.read_text() == chart.draw()


def _flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _flags(command)
        else:
            yield action


def test_every_flag_has_help_and_is_in_the_docs():
    docs = "".join(page.read_text() for page in PAGES)
    for flag in _flags(make_parser()):
        assert flag.help, flag
        if flag.option_strings and not flag.option_strings[-1].startswith(("--help", "--undefok")):
            assert any(name in docs for name in flag.option_strings), flag
