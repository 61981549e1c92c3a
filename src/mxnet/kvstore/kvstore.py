"""The store for the devices of one process."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from mxnet.base import _as_list
from mxnet.kvstore.base import Keys, KVStoreBase, Values, hand_out, total
from mxnet.ndarray.ndarray import NDArray
from mxnet.optimizer import get_updater
from reglue.core.checks import one_of, require
from reglue.core.errors import entry_point
from reglue.core.modes import switched
from reglue.formats import files

if TYPE_CHECKING:
    from mxnet.optimizer import Optimizer

__all__ = ["KVStore"]


class KVStore(KVStoreBase):
    """Holds an array for each key. Make one with ``mx.kv.create``.

    A call takes a key with an array or a list of them, or a list of keys with one such value each.
    Calls finish in order before they return, so ``priority`` changes nothing.
    """

    def __init__(self, handle: str) -> None:
        self._type = handle
        self._store: dict[Any, Any] = {}
        self._updater: Any = None
        self._threshold: float | None = None
        self._residuals: dict[tuple[Any, int], Any] = {}

    @property
    def type(self) -> str:
        """The name that the store was created with."""
        return self._type

    @property
    def rank(self) -> int:
        """The number of this worker."""
        return 0

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        return 1

    def is_capable(self, capability: str) -> bool:
        """It can run an optimizer."""
        one_of("capability", capability.lower(), [self.OPTIMIZER])
        return True

    def _by_key(self, key: Any, value: Any, new: bool = False) -> dict[Any, list[Any]]:
        keys, values = (key, value) if isinstance(key, list | tuple) else ([key], [value])
        require(len(keys) == len(values), f"There are {len(keys)} keys, but {len(values)} values.")
        grouped: dict[Any, list[Any]] = {}
        for each, arrays in zip(keys, values):
            require(isinstance(each, Integral | str), f"A key must be an integer or a string, but it is {each!r}.")
            other = next(iter(self._store), keys[0])
            require(isinstance(each, str) == isinstance(other, str), f"Keys {other!r} and {each!r} are of two types.")
            require((each in self._store) != new, f"Key {each!r} has {'already' if new else 'not'} been initialized.")
            require(all(isinstance(a, NDArray) for a in _as_list(arrays)), f"Key {each!r} needs NDArrays as values.")
            grouped.setdefault(each, []).extend(_as_list(arrays))
        return grouped

    @entry_point
    def init(self, key: Keys, value: Values) -> None:
        """Give new keys their first values.

        Args:
            key: An integer or a string, or a list of them.
            value: An array for each key, which is copied.

        Example:
            >>> store, out = mx.kv.create(), nd.zeros(2)
            >>> store.init("weight", nd.ones(2))
            >>> store.pull("weight", out)
            >>> out.asnumpy().tolist()
            [1.0, 1.0]
        """
        with switched(recording=False):
            for each, arrays in self._by_key(key, value, new=True).items():
                require(len(arrays) == 1, f"Key {each!r} takes one first value, but was given {len(arrays)}.")
                self._store[each] = arrays[0].copy()

    def _adopt(self, key: Any, array: Any) -> None:
        """``init``, but the store updates ``array`` itself."""
        self.init(key, array)
        with switched(recording=False):
            self._store[key] = self._store[key].copyto(array)

    @entry_point
    def push(self, key: Keys, value: Values, priority: int = 0) -> None:
        """Sum each key's arrays. The sum replaces the stored value, or goes to the optimizer as its gradient.

        Args:
            key: An integer or a string, or a list of them.
            value: For each key, an array, or a list with one from each device.
            priority: Has no effect, since calls finish in order.

        Example:
            >>> store, out = mx.kv.create(), nd.zeros(1)
            >>> store.init(0, nd.array([10]))
            >>> store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
            >>> store.push(0, [nd.array([1]), nd.array([2])])
            >>> store.pull(0, out)
            >>> out.asnumpy().tolist()
            [7.0]
        """
        with switched(recording=False):
            pushed = self._by_key(key, value)
            for each, merged in zip(pushed, self._reduce_all(pushed)):
                stored = self._store[each]
                merged = merged.as_in_context(stored.context)
                if self._updater is None:
                    self._store[each] = merged.copy()
                else:
                    self._updater(each, merged, stored)

    def _reduce_all(self, pushed: dict[Any, list[Any]]) -> list[Any]:
        return [self._reduce(key, arrays) for key, arrays in pushed.items()]

    def _reduce(self, key: Any, arrays: list[Any]) -> Any:
        if self._threshold is not None:
            arrays = [self._compressed((key, place), array, self._threshold) for place, array in enumerate(arrays)]
        return total(arrays)

    def _compressed(self, slot: tuple[Any, int], array: Any, threshold: float) -> Any:
        require(not array._is_sparse, "A sparse gradient cannot be compressed. Leave compression_params out.")
        owed = array + self._residuals.get(slot, 0)
        sent = ((owed >= threshold) - (owed <= -threshold)) * threshold
        self._residuals[slot] = owed - sent
        return sent

    @entry_point
    def pull(self, key: Keys, out: Values | None = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy each key's value into its arrays in ``out``.

        Args:
            key: An integer or a string, or a list of them.
            out: For each key, an array, or a list with one on each device.
            priority: Has no effect, since calls finish in order.
            ignore_sparse: Leave the sparse arrays in ``out`` alone. ``row_sparse_pull`` is for those.

        Example:
            >>> store, copies = mx.kv.create(), [nd.zeros(1, mx.cpu(number)) for number in range(2)]
            >>> store.init(0, nd.array([5]))
            >>> store.pull(0, copies)
            >>> [float(each) for each in copies]
            [5.0, 5.0]
        """
        with switched(recording=False):
            for each, arrays in self._by_key(key, out).items():
                hand_out(self._store[each], [a for a in arrays if a.stype == "default" or not ignore_sparse])

    @entry_point
    def row_sparse_pull(
        self, key: Keys, out: Values | None = None, priority: int = 0, row_ids: Values | None = None
    ) -> None:
        """Give each row_sparse array in ``out`` the rows that its ``row_ids`` name. One array of ids serves for all."""
        require(row_ids is not None, "row_sparse_pull needs row_ids.")
        if isinstance(key, list | tuple) and isinstance(row_ids, NDArray):
            row_ids = [row_ids] * len(key)
        targets, wanted = self._by_key(key, out), self._by_key(key, row_ids)
        with switched(recording=False):
            for each, arrays in targets.items():
                ids, stored = wanted[each], self._store[each]
                stypes = {array.stype for array in (stored, *arrays)}
                require(stypes == {"row_sparse"}, f"Key {each!r} and out must be row_sparse. Use pull for others.")
                require(len(ids) in (1, len(arrays)), f"Key {each!r} has {len(arrays)} outs, but {len(ids)} row_ids.")
                for rows, takers in zip(ids, [arrays] if len(ids) == 1 else arrays):
                    hand_out(stored.retain(rows.as_in_context(stored.context)), takers)

    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        """``push``, then ``pull`` into ``out``, or else back into ``value``."""
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=out is not None)

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        """``init``, then ``pull`` into ``out``."""
        self.init(key, value)
        self.pull(key, out)

    @entry_point
    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        """With ``{"type": "2bit"}``, push only 0 or plus or minus ``threshold``, and carry the rest over."""
        require("device" in self.type or "dist" in self.type, f"A {self.type!r} store cannot compress. Use 'device'.")
        for name in compression_params:
            one_of("A key of compression_params", name, ("type", "threshold"))
        one_of("The type of compression", compression_params.get("type"), ["2bit"])
        threshold = float(compression_params.get("threshold", 0.5))
        require(threshold > 0, f"threshold must be above 0, but it is {threshold}.")
        self._threshold = threshold

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Treat what is pushed as gradients of what is stored."""
        self._set_updater(get_updater(optimizer))

    def _set_updater(self, updater: Callable[[Any, Any, Any], None]) -> None:
        self._updater = updater

    def _barrier(self) -> None:
        """Wait for the other workers, of which there are none."""

    @entry_point
    def save_optimizer_states(self, fname: files.Path, dump_optimizer: bool = False) -> None:
        """Write the optimizer's states, and with ``dump_optimizer`` its settings too."""
        require(self._updater, "The store has no optimizer. Call set_optimizer first.")
        self._updater._save(fname, dump_optimizer)

    @entry_point
    def load_optimizer_states(self, fname: files.Path) -> None:
        """Read what ``save_optimizer_states`` wrote."""
        require(self._updater, "The store has no optimizer. Call set_optimizer first.")
        self._updater._load(fname)
