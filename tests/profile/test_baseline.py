import json

import pytest

from tests.commands import tfpipe
from tfpipe.bench.outcome import BadInput
from tfpipe.profile import baseline

HEAD = {"format": "tfpipe-bench", "format_version": 1}


def test_it_reads_what_bench_wrote_even_after_windows_saved_it(tmp_path, driver):
    """The GPU is the fake driver's."""
    data, saved = tmp_path / "data", tmp_path / "bench.json"
    data.write_bytes(bytes(100_000))
    tfpipe("bench", "--disk", data, "--size", "1MB", "--json", saved, driver=driver)
    saved.write_text(saved.read_text(), encoding="utf-8-sig", newline="\r\n")
    found = baseline.load(saved)
    assert baseline.link(found)["pinned"] == pytest.approx(12.04e9, rel=0.05)
    assert baseline.disk(found) and baseline.images_per_s(found) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("{", "not valid JSON"),
        ("[]", "not a result of tfpipe bench"),
        (json.dumps(HEAD | {"format": "tfpipe-watch"}), "not a result of tfpipe bench"),
        (json.dumps(HEAD | {"format_version": 2}), "upgrade tfpipe"),
        (json.dumps(HEAD | {"disk": 3}), '"disk" part is malformed'),
        (json.dumps(HEAD | {"decode": {"all_cores": {"median": 0}}}), '"decode" part'),
    ],
)
def test_bad_files(tmp_path, text, cause):
    path = tmp_path / "bench.json"
    if text:
        path.write_text(text)
    with pytest.raises(BadInput, match=f"bench.json: .*{cause}"):
        baseline.load(path)
