import os
import textwrap
from pathlib import Path

import pytest

from tfpipe.launch.messages import Job
from tfpipe.launch.process import launch

ROOT = Path(__file__).parents[2]


def snapshot(folder):
    return {
        path: (path.lstat().st_mtime_ns, path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in [folder, *folder.rglob("*")]
    }


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path.resolve() / "project"
    (folder / "out").mkdir(parents=True)
    (folder / "out" / "old.txt").write_text("old")
    (folder / "log.txt").write_text("first\n")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def job(project):
    def make(source, *args, sources=(), module=None):
        (project / "train.py").write_text(textwrap.dedent(source))
        watcher, path = "tests.launch.watchers:result", {"PYTHONPATH": os.fspath(ROOT)}
        script = module or Path("train.py")
        return Job(script, args, watcher, sources=dict(sources), environment=path)

    return make


@pytest.fixture
def run(job, project, tmp_path):
    """Returns the script's messages, having checked that it changed no file."""

    def messages(source, *args, sources=(), module=None, **limits):
        work = job(source, *args, sources=sources, module=module)
        before = snapshot(project)
        try:
            with launch(work, tmp_path) as child:
                return list(child.messages(**limits))[1:]
        finally:
            assert snapshot(project) == before
            assert not (tmp_path / "child").exists()

    return messages
