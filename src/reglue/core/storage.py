"""Our own count of the writes to an array's memory.

torch's ``_version`` will not do. MXNet lets weights be stepped between forward and backward, which
torch would refuse if it saw the write, and its fused optimizers do not count their writes.
"""

from typing import Any
from weakref import ref

import torch
from torch import Tensor


class Storage:
    """Shared by the tensors of all the arrays that see the same memory."""

    __slots__ = ("arrays", "version")

    def __init__(self) -> None:
        self.version = 0
        self.arrays: list[ref[Any]] = []  # filled once there is more than one


def storage_of(tensor: Tensor) -> Storage:
    fields = tensor.__dict__
    storage: Storage | None = fields.get("_storage")
    return storage or fields.setdefault("_storage", Storage())


def share_storage(source: Tensor, alias: Tensor) -> Storage:
    """Note that ``alias`` sees the memory of ``source``."""
    storage = alias.__dict__["_storage"] = storage_of(source)
    return storage


def writable(tensor: Tensor) -> Tensor:
    """Count a write to ``tensor``, and return the handle to write through. Every write comes here."""
    storage_of(tensor).version += 1
    return tensor.data


def give_away(gradient: Tensor, source: Tensor) -> Tensor:
    """Note that nothing else holds the gradient of ``source``, so that a variable's buffer may take its memory."""
    gradient.__dict__["_unclaimed"] = source.is_leaf
    return gradient


def _holders(tensor: Tensor) -> tuple[int, int]:
    return tensor._use_count(), torch._C._storage_Use_Count(tensor.untyped_storage()._cdata)  # type: ignore[attr-defined]


_ALONE = _holders(torch.empty(1, device="cpu"))


def take_over(buffer: Tensor, gradient: Tensor) -> bool:
    """Move ``buffer`` to the memory of a gradient that was given away, unless anything else sees its present memory."""
    if not (gradient.__dict__.pop("_unclaimed", False) and gradient.is_contiguous() and gradient.dtype is buffer.dtype):
        return False
    # Memory from NumPy, DLPack or another process cannot be resized.
    if _holders(buffer) != _ALONE or not buffer.untyped_storage().resizable():
        return False
    if gradient.shape != buffer.shape or gradient.device != buffer.device:
        return False
    storage_of(buffer).version += 1
    buffer.data = gradient
    return True
