"""Looks now and then at where the training thread is, to name the line behind a delay."""

import inspect
import re
import statistics
import sys
import threading
import time
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from types import FrameType

from tfpipe.launch import frames
from tfpipe.profile.evidence import Line

_LOADS = re.compile(r"__next__|__getitem__|.*(batch|load|read).*", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    at: float
    file: str
    line: int
    function: str  # that this line was calling, or else the one that holds it
    is_loading: bool


class Sampler:
    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._samples: deque[Sample] = deque(maxlen=10_000)
        self.loading: deque[Sample] = deque(maxlen=10_000)  # on any thread
        self._stop = threading.Event()

    def start(self) -> None:
        """Watches the thread that calls it."""
        self._stop = threading.Event()
        arguments = (threading.get_ident(), self._stop)
        threading.Thread(target=self._watch, args=arguments, daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _watch(self, thread: int, stop: threading.Event) -> None:
        while not stop.wait(self._interval_s):
            pythons = {
                each.ident
                for each in threading.enumerate()
                if type(each).__name__ != "_DummyThread"
            }
            for ident, frame in sys._current_frames().items():
                if sample := _sample(frame):
                    if ident == thread:
                        self._samples.append(sample)
                    is_loading = sample.is_loading and sample.function != "__next__"  # or waiting
                    if is_loading or ident not in pythons:  # then TensorFlow has called it
                        self.loading.append(sample)
            del frame  # it holds its variables

    def between(self, start: float, end: float) -> list[Sample]:
        """Forgets these samples, and all before them."""
        found = []
        while self._samples and self._samples[0].at <= end:
            if (sample := self._samples.popleft()).at >= start:
                found.append(sample)
        return found


def _sample(frame: FrameType | None) -> Sample | None:
    stack = []
    while frame is not None:
        stack.append(frame)
        frame = frame.f_back
    users = [i for i, found in enumerate(stack) if frames.is_users(found.f_code.co_filename)]
    if not users:
        return None
    place = stack[users[0]]
    called = [f.f_code.co_name for f in stack[: users[0]] if not _is_plumbing(f)]
    # In Keras, the user's line is always the fit, and what matters is further down.
    telling = [name for name in called if re.fullmatch(r"evaluate|save\w*", name)]
    is_loading = (
        any(
            f.f_code.co_flags & inspect.CO_GENERATOR or _LOADS.fullmatch(f.f_code.co_name)
            for f in (stack[i] for i in users)
        )
        or "__next__" in called
    )
    function = (telling[-1:] or called[-1:] or [place.f_code.co_name])[0]
    return Sample(time.monotonic(), place.f_code.co_filename, place.f_lineno, function, is_loading)


def _is_plumbing(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_filename.startswith(frames.OWN_CODE) or code.co_name in (
        "error_handler",
        "wrapper",
    )


def commonest(samples: Sequence[Sample]) -> Line | None:
    if not samples:
        return None
    file, line, function = statistics.mode((s.file, s.line, s.function) for s in samples)
    return Line(frames.place(file, line), function)


def calling_line() -> Hashable:
    """A key for the user's line that led here. It is cheap enough for every call."""
    frame = sys._getframe(1)
    while frame.f_back and not frames.is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code, frame.f_lineno


def caller() -> str | None:
    """The user's line that led here."""
    sample = _sample(sys._getframe())
    return frames.place(sample.file, sample.line) if sample else None
