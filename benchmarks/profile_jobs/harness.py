"""What every job shares: its flags, its data, and a stopwatch that owes nothing to tfpipe."""

import argparse
import os
import time
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "build/benchmarks/profile"
STEPS = 1_000_000  # more than any run lasts

_WARM_UP_S = 1.0

_parser = argparse.ArgumentParser()
_parser.add_argument("--fixed", action="store_true", help="follow tfpipe's advice")
_parser.add_argument("--constant", action="store_true", help="train on one batch, over and over")
_parser.add_argument("--time", type=float, metavar="SECONDS", help="print the mean step and stop")
FLAGS = _parser.parse_args()


def files(folder: str) -> list[str]:
    return sorted(map(str, (DATA / folder).iterdir()))


class Stopwatch:
    """Skips at least `warm_up` steps, and times a whole number of periods of `period` steps."""

    def __init__(self, warm_up: int = 10, period: int = 1) -> None:
        self._warm_up, self._period = warm_up, period
        self._steps = self._skipped = 0
        self._first_at = self._start = 0.0

    def tick(self, steps: int = 1) -> None:
        if FLAGS.time is None:
            return
        now, self._steps = time.time(), self._steps + steps
        self._first_at = self._first_at or now
        timed = self._steps - self._skipped
        if not self._start:
            if self._steps >= self._warm_up and now - self._first_at >= _WARM_UP_S:
                self._start, self._skipped = now, self._steps
        elif timed % self._period == 0 and now - self._start >= FLAGS.time:
            print(self._first_at, 1e3 * (now - self._start) / timed, flush=True)
            os._exit(0)  # from inside `fit` too, and whatever threads are running
