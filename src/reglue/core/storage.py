"""Our own count of the writes to an array's memory.

torch's ``_version`` will not do. MXNet lets weights be stepped between forward and backward, which
torch would refuse if it saw the write, and its fused optimizers do not count their writes.
"""

from typing import Any
from weakref import ref

from torch import Tensor

latest_write = [object()]  # while this holds the same object, no version has moved


class Storage:
    """Shared by the tensors of all the arrays that see the same memory."""

    __slots__ = ("arrays", "version")

    def __init__(self) -> None:
        self.version = 0
        self.arrays: list[ref[Any]] = []  # filled once there is more than one

    def count_write(self) -> None:
        self.version += 1
        latest_write[0] = object()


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
    storage_of(tensor).count_write()
    return tensor.data
