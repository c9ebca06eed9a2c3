"""Runs tfpipe in a child process, with or without the fake NVIDIA driver."""

import ctypes.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

needs_no_driver = pytest.mark.skipif(
    ctypes.util.find_library("cuda") is not None, reason="this machine has an NVIDIA driver"
)


def build_fake_driver(folder):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the fake NVIDIA driver needs Linux and a C compiler")
    headers = Path(tf.sysconfig.get_include(), "third_party/gpus/cuda")  # NVIDIA's own
    source, library = Path(__file__).with_name("fake_nvidia.c"), folder / "libcuda.so.1"
    flags = ["-shared", "-fPIC", f"-I{headers}/include", f"-I{headers}/nvml/include"]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    (folder / "libnvidia-ml.so.1").symlink_to(library)
    return folder


def python(*arguments, driver=None, **scene):
    environment = os.environ | {f"FAKE_{name.upper()}": str(v) for name, v in scene.items()}
    if driver:
        environment["LD_LIBRARY_PATH"] = str(driver)
    command = [sys.executable, *map(str, arguments)]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in run.stderr and "FAKE:" not in run.stderr, run.stderr
    return run


def tfpipe(*arguments, **options):
    return python("-m", "tfpipe", *arguments, **options)


def document(run):
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


def kinds(result):
    return [note["kind"] for note in result["notes"]]
