"""Which stage is the bottleneck, on made-up work."""

import pytest

from tfpipe.hardware import limits
from tfpipe.profile.trace import parts


@pytest.mark.parametrize(
    ("op_type", "cores", "expected"),
    [("DecodeJpeg", 2, "ops"), ("DecodeJpeg", 8, "reader"), ("ReadFile", 2, "reader")],
)
def test_more_threads_than_cores_help_only_with_waiting(monkeypatch, op_type, cores, expected):
    monkeypatch.setattr(limits, "cores", lambda: cores)
    reader = parts.Part("reader", "reader")
    reader.add([(0, 7)], "read", "ReaderReadV2")
    work = parts.Part("ops", "ops", inputs=[reader], threads=8)
    work.add([(0, 12), (8, 20)], "op", op_type)
    assert [s.name for s in parts.stages([work], 1, str) if s.is_bottleneck] == [expected]
