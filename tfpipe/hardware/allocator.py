"""Stops glibc from handing each freed batch back to the kernel."""

import ctypes
import functools
import os
import platform

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # from malloc.h
_ONE_HEAP = 64 * 2**20  # glibc unmaps an empty heap unless the pad is this large


@functools.cache
def reuse_freed_memory() -> None:
    """Applies to the whole process, unless the user has tuned malloc already.

    The kernel zeroes every page that it hands out again. For cached images, that took as long
    as all the rest of the pipeline.
    """
    tuned = any(name.startswith("MALLOC_") for name in os.environ)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _ONE_HEAP // 2)  # the most that it accepts
        libc.mallopt(_M_TOP_PAD, _ONE_HEAP)
