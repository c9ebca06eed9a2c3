"""Sizes as people write them."""

import re
from decimal import Decimal

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def parse(text: str) -> int | None:
    """The bytes in "4GB" or "512 MiB", or None if `text` is not a size."""
    if not (size := _SIZE.fullmatch(text)):
        return None
    number, prefix, binary = size.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(Decimal(number) * (1024 if binary else 1000) ** power)
