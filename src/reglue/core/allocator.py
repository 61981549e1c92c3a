"""What ``static_alloc=True`` means on a CPU: freed memory stays with the process, ready for the next call."""

import ctypes
import functools
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT_BLOCK = 2**25  # the most that glibc allows
_KEPT_IN_ALL = 2**30


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and each page faults again on its next use. This is process-wide."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_IN_ALL)
