"""The memory budget, and caches that keep within it."""
