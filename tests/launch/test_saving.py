"""A script that really trains and saves. The `run` fixture checks that no real file has changed."""

import subprocess
import sys
from pathlib import Path

SAVING = Path(__file__).with_name("saving.py")


def test_a_script_resumes_saves_and_reads_back_without_changing_a_file(run, project):
    subprocess.run([sys.executable, SAVING, "1"], check=True, capture_output=True)
    assert (project / "managed" / "ckpt-1.index").exists()
    assert run(SAVING.read_text(), "2") == [
        {
            "checkpoints": ([1, 2, 2, 2, 2], ["managed/ckpt-2.index"]),
            "saved_model": [2, 2],
            "keras_models": ({2}, 2),
            "summaries": (2, 2, [1, 2]),
            "datasets": [[1, 2], [2, 3], [2, 3], [2, 3], [2, 3], [2], [1, 2]],
            "sessions": [2, 2],
        }
    ]


def test_torch_saves_to_the_scratch(run):
    source = """
        import io, torch
        torch.save(torch.tensor(3), "log.txt")
        torch.save(torch.tensor(4), io.BytesIO())
        result = torch.load("log.txt").item()
    """
    assert run(source) == [3]
