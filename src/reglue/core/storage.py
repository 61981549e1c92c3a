"""Our own count of the writes to an array's memory.

torch's ``_version`` will not do. MXNet lets weights be stepped between forward and backward, which
torch would refuse if it saw the write, and its fused optimizers do not count their writes.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from weakref import ref

from torch import Tensor

latest_write = [object()]  # while this holds the same object, no version has moved
_VERSION = operator.attrgetter("version")
_CALLS_BEFORE_DERIVING = 4


class Storage:
    """Shared by the tensors of all the arrays that see the same memory."""

    version = 0
    crowd = 64  # when ``arrays`` is this long, its dead references are dropped
    is_unread = False  # a recorded write made this memory, and the tape has not been given it since
    on_tape = False  # a recorded call has taken it, so a backward pass may read it
    takes_gradients = False  # a backward pass writes to it
    is_lent = False  # another library may write at any time
    derived: dict[Any, Any] | None = None  # what was made of these values, such as packed weights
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
        self.derived = None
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
        storage.derived = None
    latest_write[0] = object()


def derived(tensor: Tensor, key: Any, make: Callable[[], Any]) -> Any:
    """Return what ``make`` made of an array's tensor, once a few calls have found it unchanged. Until then, None."""
    storage: Storage | None = tensor.__dict__.get("_storage")
    if storage is None:  # no array holds it, so its writes are not counted
        return None
    table = storage.derived = storage.derived or {}
    key = key, tensor.data_ptr(), tensor.shape
    found = table.get(key, 1)
    if type(found) is not int:
        return found
    table[key] = found + 1 if found < _CALLS_BEFORE_DERIVING or not storage.holds_still else make()
    return None if type(table[key]) is int else table[key]


class Watch:
    """Tells whether the tensors at some positions of a list have been written to or replaced."""

    def __init__(self, positions: Sequence[int]) -> None:
        self._positions = positions
        self.tensors: Sequence[Tensor] = ()
        self.storages: list[Storage] = []
        self.versions: list[int] | None = None
        self._seen: Any = None

    def changed(self, given: Sequence[Tensor]) -> bool:
        """Since it was last asked. This runs on every call, over hundreds of weights, so the loops are left to map."""
        tensors = list(map(given.__getitem__, self._positions))
        replaced = self.versions is None or not all(map(operator.is_, tensors, self.tensors))
        if replaced:
            self.tensors, self.storages = tensors, list(map(storage_of, tensors))
        seen, self._seen = self._seen, latest_write[0]
        if seen is self._seen and not replaced:
            return False
        before, self.versions = self.versions, list(map(_VERSION, self.storages))
        return replaced or before != self.versions
