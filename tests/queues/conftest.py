"""A test that takes `tf1` runs in one child process, as `disable_v2_behavior` cannot be undone."""

import multiprocessing
from pathlib import Path

import pytest

from tests.datasets import png, write_records
from tests.queues import running


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queues")
    for name, numbers in {"a": range(9), "b": range(9, 14), "c": range(14, 23)}.items():
        write_records(folder / f"{name}.rec", numbers)
        write_records(folder / f"{name}.gz", numbers, "GZIP")
        Path(folder, f"{name}.csv").write_text(
            "id,word\n" + "".join(f"{n},w{n}\n" for n in numbers)
        )
        Path(folder, f"{name}.bin").write_bytes(b"HH" + b"".join(bytes([n] * 5) for n in numbers))
    write_records(folder / "long.tfr", range(20))
    for number in range(7):
        Path(folder, f"{number}.png").write_bytes(png(number))
    return folder


@pytest.fixture(scope="session")
def tf1(folder):
    with multiprocessing.get_context("spawn").Pool(1, running.start, [folder]) as pool:
        yield pool


def pytest_pyfunc_call(pyfuncitem):
    if "tf1" not in pyfuncitem.funcargs:
        return None
    arguments = pyfuncitem.callspec.params if hasattr(pyfuncitem, "callspec") else {}
    call = pyfuncitem.funcargs["tf1"].apply_async(running.call, (pyfuncitem.function, arguments))
    call.get(timeout=120)
    return True
