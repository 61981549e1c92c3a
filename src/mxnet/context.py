"""The devices that arrays live on."""

import os

import torch

from reglue.core.devices import Context, current_context, num_gpus

__all__ = ["Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "num_gpus"]

Context.__module__ = __name__  # pickles and GluonTS's files name the class, and MXNet must find it too


def cpu(device_id: int = 0) -> Context:
    """Return a CPU context. All of them use the same cores, but each holds its own copy of a parameter.

    Args:
        device_id: Any number. Several let a program for several GPUs be tried on a CPU.

    Example:
        >>> mx.cpu(), mx.cpu(1) == mx.cpu(0)
        (cpu(0), False)
    """
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Return the context for CPU memory that is on its way to a GPU."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """Return the context of a CUDA device. A missing one is only noticed when an array is put there.

    Args:
        device_id: The number of the device, below ``mx.context.num_gpus()``.

    Example:
        >>> mx.gpu(1).device_id
        1
    """
    return Context("gpu", device_id)


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """Return the free and the total bytes of a GPU."""
    device = gpu(device_id).device
    if device.type == "cpu":  # the CPU has been set to stand in for GPUs
        free, total = (os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE") for pages in ("SC_AVPHYS_PAGES", "SC_PHYS_PAGES"))
        return free, total
    return torch.cuda.mem_get_info(device)
