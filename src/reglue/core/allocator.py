"""Once a program repeats its work, freed memory stays with the process, ready for the next call."""

import ctypes
import functools
import math
import mmap
import platform

import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT_BLOCK = 2**25  # the most that glibc allows
_KEPT_IN_ALL = 2**30
_SMALLEST_MAPPED = 2**18  # bytes


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and each page faults again on its next use. This is process-wide."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_IN_ALL)


def zeros_like(like: Tensor, lazily: bool) -> Tensor:
    """With ``lazily`` they take no memory until they are written, which a model that only predicts never does."""
    size = math.prod(like.shape) * like.dtype.itemsize
    if not lazily or like.device.type != "cpu" or size < _SMALLEST_MAPPED:
        return torch.zeros(like.shape, dtype=like.dtype, device=like.device)
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    return torch.frombuffer(pages, dtype=like.dtype).view(like.shape).detach()
