"""Checks the bandwidth test and the NVML sampler on a real GPU, against PyTorch if it is there.

Run it from a plain checkout: python benchmarks/gpu_check.py
It needs cuda-bindings, nvidia-ml-py, rich and numpy, and exits 1 if a check fails.
"""

import importlib.util
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tfpipe.bench import bandwidth
from tfpipe.bench.outcome import BadInput, Unmeasurable
from tfpipe.cli import bench_text, output
from tfpipe.hardware import cuda, nvml

TOLERANCE = 0.03
LONGEST_S = 10


@contextmanager
def sampled(card: nvml.Card | None) -> Iterator[list[nvml.Reading]]:
    readings: list[nvml.Reading] = []
    done = threading.Event()

    def sample() -> None:
        while card and not done.wait(0.25):
            readings.append(card.read())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()


def describe(readings: list[nvml.Reading]) -> str:
    percents = [r.utilization for r in readings if r.utilization is not None]
    used = [r.used_bytes for r in readings if r.used_bytes is not None]
    utilization = f"{min(percents)}% to {max(percents)}%" if percents else "not reported"
    memory = f"up to {max(used) / 1e6:,.0f} MB" if used else "not reported"
    pids = sorted({pid for reading in readings for pid in reading.pids or ()})
    return f"{len(readings)} readings, utilization {utilization}, memory {memory}, PIDs {pids}"


def torch_gb_per_s(index: int, size: int, to_device: bool) -> float:
    """Timed on the host's clock, so that it shares no method with tfpipe's figure."""
    import torch

    host = torch.randint(256, (size,), dtype=torch.uint8).pin_memory()
    device = host.to(f"cuda:{index}")
    target, source = (device, host) if to_device else (host, device)
    rates = []
    for _ in range(8):
        torch.cuda.synchronize(index)
        start = time.perf_counter()
        for _ in range(16):
            target.copy_(source, non_blocking=True)
        torch.cuda.synchronize(index)
        rates.append(16 * size / (time.perf_counter() - start) / 1e9)
    return statistics.median(rates[1:])


def torch_has_cuda() -> bool:
    return importlib.util.find_spec("torch") is not None and __import__("torch").cuda.is_available()


def check(device: cuda.Device) -> bool:
    with nvml.card_at(device.bus_id) as card:
        start = time.monotonic()
        with sampled(card) as readings, output.progress() as progress:
            result = bandwidth.measure(device, progress)
        seconds = time.monotonic() - start
        print(*bench_text.bandwidth(result), sep="\n")
        print(f"  NVML meanwhile: {describe(readings)}")
        print(f"  It took {seconds:.1f} s; the target is under {LONGEST_S} s.")
        has_figures = any(reading.used_bytes for reading in readings)
        passed = seconds < LONGEST_S and has_figures
        if not has_figures:
            print("  NVML did not show the memory that the test took.")
        if not torch_has_cuda():
            print("  PyTorch with CUDA is not installed, so nothing is compared.")
            return passed

        pinned = result.transfer.pinned
        for label, own in (("to device", pinned.to_device), ("to host", pinned.to_host)):
            with nvml.running_near(card):
                peer = torch_gb_per_s(
                    device.index, result.transfer.size_bytes, label == "to device"
                )
            difference = own.median / peer - 1
            passed &= abs(difference) <= TOLERANCE
            print(f"  pinned {label}: PyTorch {peer:.2f} GB/s, tfpipe {difference:+.1%}")
    return passed


def main() -> int:
    try:
        devices = cuda.devices()
    except cuda.NoGpu as reason:
        sys.exit(f"There is no GPU to measure: {reason}.")
    failed = []
    for device in devices:
        try:
            failed += [] if check(device) else [device.index]
        except (BadInput, Unmeasurable) as error:
            output.say(f"error: {error}")
            failed.append(device.index)
    print(f"Failed on GPU {', '.join(map(str, failed))}." if failed else "Passed.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
