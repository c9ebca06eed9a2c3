"""This trace is made up, after XLA's cupti_collector.cc. No GPU has produced it."""

import pytest

from tfpipe._tf import traces
from tfpipe.profile.trace import summary


def add_line(plane, name, events):
    """Each event is a name, its start and end in milliseconds, and its stats."""

    def id_of(table, text):
        key = next((key for key in table if table[key].name == text), len(table) + 1)
        table[key].id, table[key].name = key, text
        return key

    line = plane.lines.add(name=name)
    for title, start, end, stats in events:
        event = line.events.add(metadata_id=id_of(plane.event_metadata, title))
        event.offset_ps, event.duration_ps = start * 10**9, (end - start) * 10**9
        for key, value in stats.items():
            ids = (id_of(plane.stat_metadata, text) for text in (key, value))
            event.stats.add(metadata_id=next(ids), ref_value=next(ids))


def test_kernels_and_copies():
    space = traces.XSpace()
    host, gpu = space.planes.add(name="/host:CPU"), space.planes.add(name="/device:GPU:0")
    add_line(host, "python", [("train", 0, 20, {"tfpipe": "1"})])
    add_line(host, "tf_Compute", [("conv:Conv2D", 4, 5, {}), ("top:TopKV2", 14, 16, {})])
    kernel = {"kernel_details": "regs:32", "tf_op": "conv:Conv2D"}
    add_line(gpu, "Stream #13(Compute)", [("implicit_gemm", 5, 13, kernel)])
    add_line(gpu, "Stream #14(MemcpyH2D)", [("MemcpyH2D", 2, 7, {})])  # 2 ms are hidden
    add_line(gpu, "Stream #15(MemcpyD2H)", [("MemcpyD2H", 13, 14, {}), ("MemcpyD2D", 17, 19, {})])
    add_line(gpu, "TensorFlow Ops", [("conv:Conv2D", 5, 13, kernel)])
    trace = summary.summarize(space, None, "{}:{}".format, summary.CpuUse(1, 1))
    assert trace.copy_s == pytest.approx(0.004)
    assert trace.model_s == pytest.approx(0.010)
    assert trace.model_devices == pytest.approx({"GPU:0": 0.8, "CPU:0": 0.2})
    assert (trace.costliest_model_op, trace.model_ops) == ("Conv2D", 2)
