"""Real processes. The GPU is the fake driver's."""

import os
import signal
import subprocess
import sys

import pytest

from tests.commands import document, kinds, needs_no_driver, tfpipe


@pytest.fixture
def job():
    with subprocess.Popen(["sleep", "120"]) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, None])
def test_live_rows_and_then_a_summary(job, stop):
    command = [sys.executable, "-m", "tfpipe", "watch", str(job.pid)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        title, heading, row = (watcher.stdout.readline() for _ in range(3))
        watcher.send_signal(stop) if stop else job.kill()
        summary = watcher.stdout.read()
    assert watcher.returncode == 0 and f"sleep ({job.pid})" in title
    assert heading.split()[1] == "cores" and row.split()[2] == "0.0"
    assert "of 1 process:" in summary


@needs_no_driver
def test_without_a_gpu_it_shows_the_rest(job):
    run = tfpipe("watch", job.pid, "--duration", 0.5, "--json")
    result = document(run)
    assert (result["format"], result["format_version"]) == ("tfpipe-watch", 1)
    assert result["summary"]["gpus"] == [] and result["summary"]["cores"] == 0
    assert "No NVIDIA GPU" in run.stderr


@pytest.mark.parametrize(
    ("owner", "scene", "expected"),
    [
        ("job", {"utilization": 95, "stalls": 1}, {"gpu-stalls", "memory-is-not-work"}),
        ("job", {"utilization": -1}, {"gpu-unreported", "memory-is-not-work"}),
        ("another", {"utilization": 95}, {"gpu-unused"}),
        ("nobody", {"utilization": 4, "desktop_pid": 1}, {"gpu-unused"}),
        ("outside the container", {"utilization": 95}, {"gpu-busy", "gpu-owner-unknown"}),
    ],
)
def test_gpus(job, driver, owner, scene, expected):
    pid = {"job": job.pid, "another": os.getpid(), "nobody": 0}.get(owner, 2**22 + 1)
    flags = ["--duration", 3, "--json"]
    result = document(
        tfpipe("watch", job.pid, *flags, driver=driver, gpus=2, pid=pid, used=7e9, **scene)
    )
    assert {kind for kind in kinds(result) if kind.startswith(("gpu", "memory"))} == expected
    assert result["summary"]["gpus"][0]["has_job"] is False


@pytest.mark.parametrize("pid", [2**22 + 1, -5, 10**30])
def test_no_such_process(pid):
    run = tfpipe("watch", pid)
    assert (run.returncode, run.stderr) == (2, f"error: no process {pid} is running\n")
