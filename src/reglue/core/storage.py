"""Our own count of the writes to an array's memory.

torch's ``_version`` will not do. MXNet lets weights be stepped between forward and backward, which
torch would refuse if it saw the write, and its fused optimizers do not count their writes.
"""

from collections.abc import Iterable
from typing import Any
from weakref import ref

from torch import Tensor

latest_write = [object()]  # while this holds the same object, no version has moved


class Storage:
    """Shared by the tensors of all the arrays that see the same memory."""

    version = 0
    crowd = 64  # at this many ``arrays``, the dead ones are dropped
    is_unread = False  # a recorded write made this memory, and the tape has not been given it since
    on_tape = False  # a recorded call has taken it, so a backward pass may read it
    is_lent = False  # another library may write at any time
    writer: ref[Tensor] | None = None  # the handle of the latest write, which is under way while that lives

    def __init__(self) -> None:
        self.arrays: list[ref[Any]] = []  # filled once there is more than one

    def __reduce__(self) -> tuple[Any, ...]:
        """It travels with a pickled tensor, whose memory is new."""
        return Storage, ()

    @property
    def holds_still(self) -> bool:
        """Whether a copy made now is good until ``version`` moves. Read ``version`` first."""
        return not self.is_lent and (self.writer is None or self.writer() is None)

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
    """Count a write to ``tensor``, and return a handle to write through, once. Every write comes here."""
    storage, handle = storage_of(tensor), tensor.data
    storage.writer = ref(handle)
    storage.count_write()
    return handle


def lent(tensor: Tensor) -> Tensor:
    """Note that another library sees the memory of ``tensor``, and that its writes will not be counted."""
    storage = storage_of(tensor)
    storage.is_lent = True
    storage.count_write()
    return tensor


def count_writes(storages: Iterable[Storage]) -> None:
    """For a caller that keeps its own handles. It calls this once it has written through them."""
    for storage in storages:
        storage.version += 1
    latest_write[0] = object()
