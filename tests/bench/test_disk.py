import os
import tempfile
from pathlib import Path

import pytest

from tests.commands import document, kinds, tfpipe
from tfpipe.bench import files
from tfpipe.hardware import storage


def _state(folder):
    found = [folder, *sorted(folder.rglob("*"))]
    return [(p, p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in found]


def test_every_byte_is_read_and_nothing_is_changed(tmp_path):
    sizes = [1, 4095, 65_536, 70_001, 20_000_003]
    for size in sizes:
        (tmp_path / f"{size}.bin").write_bytes(os.urandom(size))
    before = _state(tmp_path)
    disk = document(tfpipe("bench", "--disk", tmp_path, "--json"))["disk"]
    assert (disk["sequential"]["reads"], disk["sequential"]["size_bytes"]) == (5, sum(sizes))
    assert [reads["threads"] for reads in disk["small_files"]] == [1, 16]
    assert all(reads["reads"] > 5 for reads in disk["small_files"])
    assert _state(tmp_path) == before


def test_a_file_in_the_page_cache_is_read_from_the_disk(tmp_path):
    (path := tmp_path / "data").write_bytes(os.urandom(3_000_000))
    if not storage.is_local(str(path)) or not os.major(path.stat().st_dev):
        pytest.skip("the temporary folder is not on a block device")
    path.read_bytes()
    assert "maybe-cached" not in kinds(document(tfpipe("bench", "--disk", path, "--json"))["disk"])


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="there is no file system in memory")
def test_files_in_memory_are_not_passed_off_as_a_disk():
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as file:
        file.write(bytes(1_000_000))
        assert "may have come from memory" in tfpipe("bench", "--disk", file.name).stdout


def test_pipes_loops_and_empty_files_are_passed_over(tmp_path):
    (tmp_path / "data").write_text("x")
    (tmp_path / "empty").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to("gone")
    os.mkfifo(tmp_path / "pipe")
    assert files.under(tmp_path) == [files.File(str(tmp_path / "data"), 1)]


@pytest.mark.parametrize(("name", "cause"), [("gone", "No such file"), ("", "no readable file")])
def test_a_path_without_data(tmp_path, name, cause):
    run = tfpipe("bench", "--disk", tmp_path / name)
    assert run.returncode == 2 and f"{tmp_path / name}: " in run.stderr and cause in run.stderr


def test_one_large_folder_does_not_crowd_out_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MOST_FILES", 20)
    for path in [*(f"annotations/{n}" for n in range(50)), "train/cats/1.jpg"]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("x")
    assert files.under(tmp_path)[-1].path.endswith("1.jpg")
