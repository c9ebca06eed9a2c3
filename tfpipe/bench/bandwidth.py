"""The bandwidth test for one GPU. It needs neither TensorFlow nor psutil."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from tfpipe.bench import copies, link_health, timing
from tfpipe.bench.copies import Rates
from tfpipe.bench.link_health import LinkReport
from tfpipe.bench.outcome import BadInput, Note, Progress, Unmeasurable
from tfpipe.hardware import cuda, nvml
from tfpipe.hardware.pcie import Link

_DEFAULT_BYTES = 256_000_000
_PILOT_BYTES = 16_000_000
_LONGEST_DEFAULT_COPY_S = 0.05
_SPARE_BYTES = 64_000_000  # the driver cannot hand out all that it reports free
_SMALLEST_SWEPT_BYTES = 4_000
_BUDGET_S, _SWEEP_BUDGET_S, _WAKE_UP_S = 0.7, 0.1, 0.3


@dataclass(frozen=True)
class Transfer:
    size_bytes: int
    pinned: Rates
    pageable: Rates


@dataclass(frozen=True)
class Bandwidth:
    device: cuda.Device
    transfer: Transfer
    sweep: list[Transfer]  # by rising size; empty unless asked for
    link: LinkReport | None  # None if it is unknown, or not PCIe
    notes: list[Note]


def measure(
    device: cuda.Device,
    progress: Progress,
    *,
    size: int | None = None,
    sweep: bool = False,
    free_host_bytes: int | None = None,
) -> Bandwidth:
    """Raises BadInput if `size` does not fit, and Unmeasurable if CUDA or the hardware fails."""
    with nvml.card_at(device.bus_id) as card:
        before = card.read() if card else None  # while every process on it is someone else's
        try:
            with nvml.running_near(card), cuda.opened(device) as gpu:
                fits = _room(gpu, device, free_host_bytes)
                if size is not None and size > fits:
                    raise BadInput(
                        f"{size / 1e6:,.0f} MB does not fit in the free memory of both the host "
                        f"and GPU {device.index}; {_advice(fits)}"
                    )
                progress(f"GPU {device.index}: warming up")
                pilot_rate, loaded = _wake_up(gpu, card, min(_PILOT_BYTES, size or max(fits, 1)))
                size = size or _default_size(pilot_rate, fits)
                transfers = _transfers(gpu, device, _sizes(size, sweep), progress)
        except (cuda.CudaError, Unmeasurable) as error:
            held = "; another process may have it to itself" * ("UNAVAILABLE" in str(error))
            raise Unmeasurable(
                f"GPU {device.index} could not be measured: {error}{held}"
            ) from error
        link, notes = link_health.judge(device, card, loaded, before, transfers[-1].pinned, size)
    return Bandwidth(device, transfers[-1], transfers if sweep else [], link, notes)


def _room(gpu: cuda.Gpu, device: cuda.Device, free_host_bytes: int | None) -> int:
    free = gpu.free_bytes()
    if free_host_bytes is not None:
        free = min(free, int(free_host_bytes * 0.8))  # pinned memory cannot be swapped out
    return max(0, free // (2 if device.is_integrated else 1) - _SPARE_BYTES)


def _advice(fits: int) -> str:
    return f"--size {fits // 10**6}MB would" if fits >= 10**6 else "almost none is free"


def _wake_up(gpu: cuda.Gpu, card: nvml.Card | None, size: int) -> tuple[float, Link | None]:
    """Loads the link. Returns its rough rate in bytes per second, and its state under load."""
    with (
        _allocated(gpu.device_memory(size), size, "GPU memory") as pointer,
        _allocated(gpu.pinned_memory(size), size, "pinned host memory") as host,
    ):
        copy = gpu.copier(host, pointer, to_device=True)
        rate = timing.rate(copies.timer(gpu, copy, is_pinned=True), size, _WAKE_UP_S).median
        for _ in range(min(500, 1 + int(rate * _LONGEST_DEFAULT_COPY_S / size))):
            copy()
        loaded = card.link_now() if card else None  # those copies are still in flight
        gpu.wait()
    return rate, loaded


def _default_size(bytes_per_s: float, fits: int) -> int:
    """Smaller on a slow link, to keep the test short, and on a card that is nearly full."""
    wanted = min(_DEFAULT_BYTES, max(_PILOT_BYTES, bytes_per_s * _LONGEST_DEFAULT_COPY_S))
    return max(1, int(min(wanted, fits / 2)) // 10**6) * 10**6


def _sizes(size: int, sweep: bool) -> list[int]:
    ladder = (_SMALLEST_SWEPT_BYTES * 4**step for step in range(20) if sweep)
    return [*(smaller for smaller in ladder if smaller * 2 <= size), size]


def _transfers(
    gpu: cuda.Gpu, device: cuda.Device, sizes: list[int], progress: Progress
) -> list[Transfer]:
    def trips(pointer: Any, is_pinned: bool) -> list[Rates]:
        kind, found = "pinned" if is_pinned else "pageable", []
        allocate = gpu.pinned_memory if is_pinned else gpu.pageable_memory
        with _allocated(allocate(sizes[-1]), sizes[-1], f"{kind} host memory") as host:
            for size in sizes:
                progress(f"GPU {device.index}: copying {size / 1e6:g} MB, {kind}")
                budget_s = _BUDGET_S if size == sizes[-1] else _SWEEP_BUDGET_S
                found.append(copies.round_trip(gpu, host[:size], pointer, is_pinned, budget_s))
        return found

    with _allocated(gpu.device_memory(sizes[-1]), sizes[-1], "GPU memory") as pointer:
        return list(map(Transfer, sizes, trips(pointer, True), trips(pointer, False)))


@contextmanager
def _allocated(allocation: Any, size: int, kind: str) -> Iterator[Any]:
    """Memory that is reported free can still be refused. WSL, for one, limits pinned memory."""
    with ExitStack() as stack:
        try:
            memory = stack.enter_context(allocation)
        except (cuda.CudaError, MemoryError) as error:
            if isinstance(error, cuda.CudaError) and error.code != "CUDA_ERROR_OUT_OF_MEMORY":
                raise
            advice = f"try --size {max(1, size // 2 // 10**6)}MB"
            raise BadInput(f"{size / 1e6:,.0f} MB of {kind} was refused; {advice}") from error
        yield memory
