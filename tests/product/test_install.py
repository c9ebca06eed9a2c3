"""What each extra and each example installs. pip is a script that only reports."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# As `python -m venv FOLDER` it copies itself there, and as pip it prints its last argument.
PYTHON = """#!/bin/sh
if [ "$2" = venv ]; then mkdir -p "$3/bin" && cp "$0" "$3/bin/python"; exit; fi
for last; do :; done; echo "$0 $last"; exit 9
"""


def test_pytorch_and_tensorflows_cuda_are_never_installed_together():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert [name for name, needs in extras.items() if "torch" in str(needs)] == [
        "benchmarks",
        "torch",
    ]
    assert "gpu" not in str(extras["benchmarks"] + extras["torch"])
    assert [name for name, needs in extras.items() if "and-cuda" in str(needs)] == ["gpu"]


@pytest.mark.parametrize(
    ("script", "gpus", "installed"),
    [
        ("examples/steering/run", "", ".venv-examples/bin/python .[examples]"),
        ("examples/steering/run", "GPU 0: A", ".venv-gpu/bin/python .[examples,gpu]"),
        ("examples/pytorch_loader/run", "GPU 0: A", ".venv-torch/bin/python .[torch]"),
        (".ci/run", "GPU 0: A", ".venv/bin/python .[dev,torch]"),
    ],
)
def test_a_fresh_clone(script, gpus, installed, tmp_path):
    for folder in (".ci", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name, text in {"python": PYTHON, "nvidia-smi": f"#!/bin/sh\necho {gpus}"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    variables = {"PYTHON": str(tmp_path / "python"), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    run = subprocess.run(tmp_path / script, env=variables, capture_output=True, text=True)
    assert (run.returncode, run.stdout.strip()) == (9, installed), run.stderr
