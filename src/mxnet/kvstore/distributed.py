"""The store for several processes. There are no servers: each worker keeps a copy, and all apply the same sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mxnet import ndarray
from mxnet.kvstore.base import Keys, Values, hand_out
from mxnet.kvstore.kvstore import KVStore
from reglue.core import settings
from reglue.core.errors import entry_point
from reglue.core.modes import switched
from reglue.core.storage import writable
from reglue.core.workers import Workers, refuse_other_launchers

__all__ = ["DistributedStore"]


class DistributedStore(KVStore):
    """Every worker must make the same calls in the same order. Give a list of keys, so that arrays travel together."""

    def __init__(self, handle: str) -> None:
        super().__init__(handle)
        if handle != "nccl":  # MXNet's nccl store was local to one process, so a launcher does not matter
            refuse_other_launchers()
        self._workers = Workers()

    @property
    def rank(self) -> int:
        """The number of this worker."""
        return self._workers.rank

    @property
    def local_rank(self) -> int:
        """The number of this worker among those on its machine."""
        return settings.LOCAL_RANK.get() or 0

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        return self._workers.size

    def _barrier(self) -> None:
        self._workers.wait_for_all()

    def _copy_from_first(self, arrays: Sequence[Any]) -> None:
        self._workers.copy_from_first([writable(each._data) for each in arrays if each.stype == "default"])
        for each in arrays:
            if each.stype != "default":
                self._add_up_rows(each if self.rank == 0 else each * 0).copyto(each)

    def _add_up_rows(self, array: Any) -> Any:
        indices, rows = self._workers.add_up_rows(array.indices._data, array.data._data)
        parts = ndarray.NDArray._wrap(rows, array.context), ndarray.NDArray._wrap(indices, array.context)
        return ndarray.sparse.row_sparse_array(parts, shape=array.shape, ctx=array.context)

    def _add_up(self, arrays: Sequence[Any]) -> list[Any]:
        """Dense arrays are summed in place."""
        self._workers.add_up([writable(each._data) for each in arrays if each.stype == "default"])
        return [each if each.stype == "default" else self._add_up_rows(each) for each in arrays]

    @entry_point
    def init(self, key: Keys, value: Values) -> None:
        """Give new keys the first values of worker 0."""
        super().init(key, value)
        with switched(recording=False):
            self._copy_from_first([self._store[each] for each in self._by_key(key, value)])

    def _reduce_all(self, pushed: dict[Any, list[Any]]) -> list[Any]:
        sums = super()._reduce_all(pushed)
        return self._add_up([each.copy() if each is arrays[0] else each for each, arrays in zip(sums, pushed.values())])

    @entry_point
    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        """``push``, then ``pull`` into ``out``, or else back into ``value``."""
        if out is not None or self._updater is not None:
            super().pushpull(key, value, out)
            return
        with switched(recording=False):  # the values will be overwritten, so they are summed in place
            pushed = self._by_key(key, value)
            for (each, arrays), total in zip(pushed.items(), self._add_up(super()._reduce_all(pushed))):
                hand_out(total, arrays)
                self._store[each] = total
