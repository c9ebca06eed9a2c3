"""Simulates storage with latency, through slow_opens.c."""

import os
import subprocess
import time
from pathlib import Path

from benchmarks.workload import DATA

FOLDER = DATA / "latency"


def install() -> None:
    """Takes effect in new programs, so it comes before the fork server starts."""
    DATA.mkdir(parents=True, exist_ok=True)
    source, library = Path(__file__).with_suffix(".c"), DATA / "slow_opens.so"
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    os.environ["LD_PRELOAD"] = f"{library} {os.environ.get('LD_PRELOAD', '')}"
    os.environ["SLOW_FOLDER"] = f"{FOLDER}/"


def check() -> None:
    """A loader that cannot preload the library goes on without it, which would flatter."""
    import tensorflow as tf

    path = str(next(FOLDER.glob("*/*")))
    tf.io.read_file(path)  # the first op is slow anyway
    start = time.perf_counter()
    tf.io.read_file(path)
    if time.perf_counter() - start < 0.02:
        raise RuntimeError("opens are not delayed: the latency workload needs Linux's LD_PRELOAD")
