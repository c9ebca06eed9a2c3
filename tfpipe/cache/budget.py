"""How much memory a new cache may take."""

import operator
import weakref

from tfpipe.hardware import limits, sizes

_SHARE_OF_FREE_MEMORY = 0.25

# Caches fill after they are planned, so free memory does not show them yet.
_promised: dict[object, int] = {}


def allowance(memory_budget: int | float | str | None) -> int:
    """The user's budget in bytes or, by default, what is left of the pool for this process."""
    if memory_budget is None:
        pool = int(limits.free_memory() * _SHARE_OF_FREE_MEMORY)
        return max(0, pool - sum(_promised.copy().values()))
    if isinstance(memory_budget, str):
        if (size := sizes.parse(memory_budget)) is not None:
            return size
    elif isinstance(memory_budget, float):
        # A fraction is more likely meant as a share of memory than as no memory.
        if memory_budget == 0 or 1 <= memory_budget < float("inf"):
            return int(memory_budget)
    elif hasattr(memory_budget, "__index__") and not isinstance(memory_budget, bool):  # noqa: SIM102
        if memory_budget >= 0:
            return operator.index(memory_budget)
    raise ValueError(
        f"memory_budget={memory_budget!r} is not a size; "
        'give a number of bytes, or text such as "4GB" or "512MiB"'
    )


def promise(size: int, owner: object) -> None:
    """Keeps `size` bytes out of the default pool for as long as `owner` lives."""
    key = object()
    _promised[key] = size
    weakref.finalize(owner, _promised.pop, key)
