"""The meters here are written by the tests."""

import pytest

from tfpipe.hardware.gpu_use import GpuSample
from tfpipe.watch import findings
from tfpipe.watch.job import Usage
from tfpipe.watch.sampling import Sample
from tfpipe.watch.summary import summarize


@pytest.fixture(autouse=True)
def on_linux(monkeypatch):
    monkeypatch.setattr(findings.platform, "system", lambda: "Linux")
    monkeypatch.setattr(findings.platform, "release", lambda: "6.1.0")


def _notes(percents=None, cores=2.0, thread=0.5, waits=False, machine=0.5, used=1e9, has_job=True):
    usage = Usage(1.0, frozenset([1]), cores, thread, 0.0, waits, 10**9)
    gpus = [{0: GpuSample(p, used, 8e9, has_job, False)} for p in percents or ()] or [{}] * 9
    samples = [Sample(usage, machine, each) for each in gpus]
    return findings.findings(summarize(samples, 8, {0: "card"} if percents else {}))


@pytest.mark.parametrize(
    ("meters", "expected"),
    [
        ({}, []),
        ({"cores": 7.5}, ["cores-saturated"]),
        ({"cores": 1.0, "thread": 1.0}, ["one-thread"]),
        ({"cores": 0.01, "thread": 0, "waits": True}, ["disk-wait"]),
        ({"cores": 0.01, "thread": 0, "waits": None}, ["asleep"]),
        ({"cores": 1.0, "thread": 0.25}, ["one-thread"]),
        ({"percents": [0] * 60 + [99] * 120}, ["gpu-busy"]),
        ({"percents": ([99] * 500 + [0]) * 2 + [99]}, ["gpu-busy"]),
        ({"machine": 1.0}, ["machine-busy"]),
        ({"percents": [97] * 9, "cores": 1.0, "thread": 1.0, "used": 7.9e9}, ["gpu-busy"]),
        ({"percents": [0] * 9, "used": 7.9e9}, ["gpu-idle", "memory-is-not-work"]),
        ({"percents": [60] * 9, "cores": 8}, ["gpu-waits", "cores-saturated"]),
        ({"percents": [0, 0, 0, 90, 90, 90, 0, 0]}, ["gpu-waits"]),
        ({"percents": [90] * 9, "has_job": False}, ["gpu-unused"]),
        ({"percents": [90] * 9, "has_job": None}, ["gpu-busy", "gpu-owner-unknown"]),
        ({"percents": [None] * 9}, ["gpu-unreported"]),
        ({"percents": [90]}, ["gpu-busy", "too-short"]),
    ],
)
def test_findings(meters, expected):
    assert [note.kind for note in _notes(**meters)] == expected


def test_the_period_of_a_stall():
    (note,) = _notes([95, 95, 95, 0, 2] * 4 + [95])
    assert "dropped to zero 4 times, about every 5.0 s" in note.text


def test_task_manager_is_explained_under_wsl(monkeypatch):
    monkeypatch.setattr(findings.platform, "release", lambda: "5.15.0-microsoft-standard-WSL2")
    assert "Task Manager" in _notes([90] * 9)[-1].text
