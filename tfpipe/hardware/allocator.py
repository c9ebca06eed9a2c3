"""Stops glibc from handing each freed batch back to the kernel."""

import ctypes
import functools
import os
import platform

LARGE_BATCH_BYTES = 4_000_000

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_ONE_HEAP = 64 * 2**20  # of a thread; glibc unmaps an empty one unless the pad is this large
_MOST_KEPT = 512 * 2**20
_GENERATORS_TRIM = 128 * 2**10  # from generator_dataset_op.cc
_OWN_POOL = "TF_CPU_ALLOCATOR_USE_BFC"


@functools.cache
def reuse_freed_memory() -> None:
    """Applies to the whole process, unless the user has tuned malloc already.

    The kernel zeroes every page that it hands out again. For cached images, that took as long
    as all the rest of the pipeline.
    """
    tuned = any(name.startswith("MALLOC_") for name in os.environ)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return
    if _is_glibc():
        libc = ctypes.CDLL(None)
        if not libc.mallopt(_M_MMAP_THRESHOLD, _MOST_KEPT):
            libc.mallopt(_M_MMAP_THRESHOLD, _ONE_HEAP // 2)  # the most that older ones accept
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT)
        libc.mallopt(_M_TOP_PAD, _ONE_HEAP)


def advice(batch_bytes: int) -> str | None:
    """No setting lets a thread reuse a block larger than its heap, so that is left to the user.

    TensorFlow can keep a pool of its own, but reads the variable only when it starts.
    """
    has_pool = os.environ.get(_OWN_POOL, "").lower() in ("1", "true")
    if batch_bytes < _ONE_HEAP or has_pool or not _is_glibc():
        return None
    return (
        f"each batch of {batch_bytes / 1e6:,.0f} MB gets fresh memory from the kernel, which is "
        f"slow; start the job with {_OWN_POOL}=true to reuse it"
    )


def undo_generator_patch(is_undone: bool) -> None:
    """`Dataset.from_generator` makes the whole process return each freed block to the kernel."""
    if _is_glibc():
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT if is_undone else _GENERATORS_TRIM)
        libc.mallopt(_M_MMAP_THRESHOLD, _ONE_HEAP // 2)  # where glibc's own tuning would end


def return_freed_memory() -> None:
    """Hands the free pages of every heap back to the kernel."""
    if _is_glibc():
        ctypes.CDLL(None).malloc_trim(0)


@functools.cache
def _is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
