"""Says whether a measured bandwidth is good for its link, and what holds it back."""

from dataclasses import dataclass

from tfpipe.bench.copies import Rates
from tfpipe.bench.outcome import Note
from tfpipe.hardware import nvml, pcie
from tfpipe.hardware.cuda import Device
from tfpipe.hardware.pcie import Link

_HEALTHY_SHARE = 0.65  # packet overhead leaves about 80% to a good link
_SMALLEST_JUDGED_BYTES = 8_000_000
_BUSY_PERCENT = 20  # a desktop alone stays below this


@dataclass(frozen=True)
class LinkReport:
    under_load: Link
    at_most: Link  # what the card supports, in the best of slots
    theoretical_gb_per_s: float
    share: float  # that pinned copies to the device reach
    healthy: bool | None  # None if the transfer was too small to tell


def judge(
    device: Device,
    card: nvml.Card | None,
    loaded: Link | None,
    before: nvml.Reading | None,
    pinned: Rates,
    size: int,
) -> tuple[LinkReport | None, list[Note]]:
    notes = _other_users(before)
    if device.is_integrated:
        text = "This GPU shares the host's memory. These are copies within it, not over PCIe."
        return None, [Note("not-pcie", text), *notes]
    if card and card.is_chip_to_chip():
        return None, [Note("not-pcie", "These copies cross NVLink-C2C, not PCIe."), *notes]
    if card is None or loaded is None or loaded.gb_per_s is None:
        text = "NVML does not describe this link, so there is nothing to compare the figures with."
        return None, [Note("link-unknown", text), *notes]
    share = pinned.to_device.median / loaded.gb_per_s
    if share > 1:
        text = f"NVML reports {loaded}, which cannot carry this much, so it is not the real link."
        return None, [Note("link-unknown", text), *notes]

    slot = card.best_link_in_this_slot() or loaded
    at_most = Link(
        max(card.own_generation() or 0, slot.generation, loaded.generation),
        max(pcie.lanes_of_card(device.bus_id) or 0, slot.width, loaded.width),
    )
    notes += _below_its_best(loaded, slot, at_most)
    healthy = None if size < _SMALLEST_JUDGED_BYTES else share >= _HEALTHY_SHARE
    if healthy is None:
        text = "A transfer this small measures the cost of a call more than the link."
        text += " By default, it is this small only when memory is nearly full."
        notes.append(Note("small-transfer", text))
    elif not healthy:
        text = (
            "A healthy link reaches about 80% of its theoretical rate. Look for other traffic, "
            "a narrower link behind a PCIe switch or Thunderbolt, or slow host memory."
        )
        notes.append(Note("low-share", text))
    return LinkReport(loaded, at_most, loaded.gb_per_s, share, healthy), notes


def _other_users(before: nvml.Reading | None) -> list[Note]:
    if before is None:
        return []
    if before.pids:
        users = f"Another process (PID {', '.join(map(str, sorted(before.pids)))}) is using"
    elif (before.utilization or 0) >= _BUSY_PERCENT:
        users = f"Another process, {before.utilization}% of the time, is using"
    else:
        return []
    return [Note("in-use", f"{users} this GPU, so the figures may be low.")]


def _below_its_best(loaded: Link, slot: Link, at_most: Link) -> list[Note]:
    notes = []
    if loaded.width < at_most.width:
        text = (
            f"The card runs on {loaded.width} of its {at_most.width} lanes. Check its slot and any "
            "riser, and whether another card or an M.2 drive shares the lanes."
        )
        notes.append(Note("fewer-lanes", text))
    if loaded.generation < at_most.generation:
        cause = (
            f"The slot or the CPU allows only gen {slot.generation}."
            if loaded.generation == slot.generation
            else "Check the BIOS's link speed, power saving and any riser."
        )
        runs = f"The card supports gen {at_most.generation} but runs at gen {loaded.generation}."
        notes.append(Note("older-generation", f"{runs} {cause}"))
    return notes
