"""What a PCIe link can carry."""

from dataclasses import dataclass
from pathlib import Path

# For each generation: gigatransfers per second on a lane, and the share that encoding leaves.
_LANES = {
    1: (2.5, 8 / 10),
    2: (5, 8 / 10),
    3: (8, 128 / 130),
    4: (16, 128 / 130),
    5: (32, 128 / 130),
    6: (64, 1),  # before framing
}


@dataclass(frozen=True)
class Link:
    generation: int
    width: int

    def __str__(self) -> str:
        return f"gen {self.generation} x{self.width}"

    @property
    def gb_per_s(self) -> float | None:
        """In theory, one way. None for a generation newer than this table."""
        if self.generation not in _LANES:
            return None
        gigatransfers, payload = _LANES[self.generation]
        return gigatransfers * payload * self.width / 8


def lanes_of_card(bus_id: str, devices: Path = Path("/sys/bus/pci/devices")) -> int | None:
    """Linux knows the card's own width. NVML documents only the lesser of card and slot."""
    try:
        lanes = int((devices / bus_id.lower() / "max_link_width").read_text())
    except (OSError, ValueError):
        return None
    return lanes if 0 < lanes <= 32 else None  # a virtual machine may report 63 or 255
