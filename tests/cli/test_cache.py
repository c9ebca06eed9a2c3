import json

import pytest
import tensorflow as tf

import tfpipe
from tests.datasets import elements, write_pictures
from tfpipe.cli.main import main


@pytest.fixture
def folder(tmp_path):
    """Two entries, among the user's own pictures."""
    contents = tf.data.Dataset.from_tensor_slices(write_pictures(tmp_path, 3)).map(tf.io.read_file)
    for dataset in (contents, contents.map(tf.io.decode_png)):
        elements(tfpipe.optimize(dataset, memory_budget=0, cache_dir=tmp_path))
    return tmp_path


def listed(folder, capsys):
    capsys.readouterr()
    assert main(["cache", "list", str(folder), "--json"]) == 0
    return json.loads(capsys.readouterr().out)["entries"]


def test_list(folder, capsys):
    assert main(["cache", "list", str(folder)]) == 0
    text = capsys.readouterr().out
    assert (
        "ReadFile, DecodePng" in text and "2 entries" in text and "6 examples in 2 shards" in text
    )


def test_clear_removes_only_what_tfpipe_wrote(folder, capsys, tmp_path_factory):
    first, second = (folder / entry["name"] for entry in listed(folder, capsys))
    (elsewhere := tmp_path_factory.mktemp("elsewhere") / "index").write_text("mine")
    (link := folder / f"tfpipe-1-{'0' * 32}").symlink_to(elsewhere.parent)
    (folder / "tfpipe-notes").mkdir()
    kept = [first / "notes.txt", folder / "00000.tfrecord", folder / "tfpipe-notes/index"]
    for file in kept:
        file.write_text("mine")
    assert main(["cache", "clear", str(folder)]) == 0
    assert all(file.read_text() == "mine" for file in [*kept, elsewhere, link / "index"])
    assert list(first.iterdir()) == kept[:1] and not second.exists()
    assert len(list(folder.glob("*.png"))) == 3 and not listed(folder, capsys)


def test_clear_one(folder, capsys):
    first, second = listed(folder, capsys)
    assert main(["cache", "clear", str(folder), first["name"], "../other"]) == 2
    assert "no entry ../other" in capsys.readouterr().err
    assert main(["cache", "clear", str(folder), first["name"]]) == 0
    assert listed(folder, capsys) == [second]


@pytest.mark.parametrize("action", ["list", "clear"])
@pytest.mark.parametrize(("path", "cause"), [("/no/such", "No such"), (__file__, "Not a dir")])
def test_what_is_not_a_folder(action, path, cause, capsys):
    assert main(["cache", action, path]) == 2
    assert capsys.readouterr().err.startswith(f"{path}: error: {cause}")
