"""Times copies between one host buffer and the GPU, and checks the bytes that come back."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfpipe.bench import timing
from tfpipe.bench.outcome import Spread, Unmeasurable
from tfpipe.hardware.cuda import Bytes, Gpu

_CHUNK_BYTES = 2**20
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # odd, so no two words of a pattern are equal


@dataclass(frozen=True)
class Rates:
    """In GB/s, where a GB is 10^9 bytes."""

    to_device: Spread
    to_host: Spread


def timer(gpu: Gpu, copy: Callable[[], None], is_pinned: bool) -> Callable[[int], float]:
    """Pinned copies are the GPU's work alone, so its events time them.

    Pageable ones are also staged by the CPU, so the host's clock times them, to their end.
    """

    def seconds_for(repeats: int) -> float:
        def queue() -> None:
            for _ in range(repeats):
                copy()

        if is_pinned:
            return gpu.seconds_on_device(queue)
        start = time.perf_counter()
        queue()
        gpu.wait()
        return time.perf_counter() - start

    return seconds_for


def round_trip(gpu: Gpu, host: Bytes, pointer: Any, is_pinned: bool, budget_s: float) -> Rates:
    def rate(to_device: bool) -> Spread:
        copy = gpu.copier(host, pointer, to_device)
        return timing.rate(timer(gpu, copy, is_pinned), host.size / 1e9, budget_s)

    seed = 2 * host.size + is_pinned  # what an earlier trip left on the GPU cannot pass for this
    for part, expected in _pattern(host, seed):
        part[:] = expected
    to_device = rate(to_device=True)
    host.fill(0)
    to_host = rate(to_device=False)
    if not all(np.array_equal(part, expected) for part, expected in _pattern(host, seed)):
        raise Unmeasurable("the bytes came back changed; suspect the card, its slot or a riser")
    return Rates(to_device, to_host)


def _pattern(host: Bytes, seed: int) -> Iterator[tuple[Bytes, Bytes]]:
    """Each chunk of `host` with what it should hold, so that no second buffer is needed."""
    words = (np.arange(_CHUNK_BYTES // 8, dtype=np.uint64) + np.uint64(seed)) * _SCRAMBLE
    step = np.uint64(words.size * int(_SCRAMBLE) % 2**64)
    for start in range(0, host.size, _CHUNK_BYTES):
        part = host[start : start + _CHUNK_BYTES]
        yield part, words.view(np.uint8)[: part.size]
        words += step
