"""Batches from arrays in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._frontend.types import SupportsArray
from mxnet.io._batches import DataBatch, DataDesc, Holding
from mxnet.io.utils import _init_data
from mxnet.ndarray._gather import gather
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import one_of, require

Sources = SupportsArray | Sequence[SupportsArray] | Mapping[str, SupportsArray]


class NDArrayIter(Holding):
    """Batches from arrays in memory. Call ``reset`` before each epoch after the first.

    NumPy data, and all shuffled data, comes out as float32.

    Args:
        data: An NDArray, a NumPy array or an HDF5 dataset; a list of them; or a dict by input name. The first axis
            counts the examples.
        label: Likewise, or None.
        batch_size: The examples in a batch.
        shuffle: Take another order in each epoch, from NumPy's random numbers.
        last_batch_handle: What becomes of a short last batch. "pad" fills it from the start, and its ``pad`` says by
            how many. "discard" drops it, which sparse data needs. "roll_over" begins the next epoch with it.
        data_name: The name of the data, unless a dict gives it.
        label_name: The name of the labels, unless a dict gives it.
        layout: Its ``N`` marks the axis of the examples, as in "TNC" for sequences with the steps first.

    Example:
        >>> batches = mx.io.NDArrayIter(np.arange(5), np.zeros(5), batch_size=3)
        >>> [(batch.data[0].asnumpy().tolist(), batch.pad) for batch in batches]
        [([0.0, 1.0, 2.0], 0), ([3.0, 4.0, 0.0], 1)]
    """

    def __init__(
        self,
        data: Sources,
        label: Sources | None = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        one_of("last_batch_handle", last_batch_handle, ("pad", "discard", "roll_over"))
        require(batch_size >= 1, f"batch_size must be at least 1, but it is {batch_size}.")
        require("N" in layout, f"layout must have a batch axis N, but it is {layout!r}.")
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.data, self.label = (
            [
                (name, array.astype("float32", copy=False) if shuffle and isinstance(array, NDArray) else array)
                for name, array in named
            ]
            for named in (_init_data(data, False, data_name), _init_data(label, True, label_name))
        )
        self.data_list = [array for _, array in self.data + self.label]
        if last_batch_handle != "discard" and any(getattr(array, "_is_sparse", False) for array in self.data_list):
            raise NotImplementedError("Sparse data needs last_batch_handle='discard'.")
        self.num_source = len(self.data_list)
        lengths = {name: array.shape[self._axis(array)] for name, array in self.data + self.label}
        self.num_data: int = lengths[self.data[0][0]]
        require(min(lengths.values()) >= self.num_data, f"Each array needs {self.num_data} examples, not {lengths}.")
        self.idx = self._order = np.arange(self.num_data)
        self.hard_reset()

    def _axis(self, array: Any) -> int:
        return min(self.layout.find("N"), len(array.shape) - 1)

    def _described(self, named: list[tuple[str, Any]]) -> list[DataDesc]:
        shapes = (
            [self.batch_size if axis == self._axis(a) else size for axis, size in enumerate(a.shape)] for _, a in named
        )
        return [DataDesc(name, tuple(shape), array.dtype, self.layout) for (name, array), shape in zip(named, shapes)]

    @property
    def provide_data(self) -> list[DataDesc]:
        """The descriptions of the data."""
        return self._described(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The descriptions of the labels."""
        return self._described(self.label)

    def hard_reset(self) -> None:
        """Go back to the beginning, and forget what was to roll over."""
        self._left_over = self._order[:0]
        self.reset()

    def reset(self) -> None:
        """Begin a new epoch."""
        if self.shuffle:
            self.idx = np.random.permutation(self.idx)
            self._order = self._order[self.idx]
        self._rows = np.concatenate([self._left_over, self._order])
        self._carried, self._left_over = len(self._left_over), self._order[:0]
        self.cursor = -self.batch_size

    def _advance(self) -> Any:
        self.cursor += self.batch_size
        rows = self._rows[self.cursor : self.cursor + self.batch_size]
        if not len(rows):
            return None
        if pad := self.batch_size - len(rows):
            if self.last_batch_handle != "pad":
                self._left_over = rows if self.last_batch_handle == "roll_over" else rows[:0]
                return None
            rows = np.concatenate([rows, np.resize(self._order[:pad], pad)])
        data, label = ([self._take(array, rows) for _, array in named] for named in (self.data, self.label))
        return DataBatch(data, label, pad or (0 if self.cursor else self._carried))

    def _take(self, array: Any, rows: np.ndarray[Any, Any]) -> Any:
        if isinstance(array, NDArray):
            if array.stype == "default":
                return gather(array, rows, self._axis(array))
            return nd.take(array, nd.array(rows, array.context, "int64"), axis=self._axis(array))
        rising, places = np.unique(rows, return_inverse=True)  # HDF5 reads rows only in order
        before = (slice(None),) * self._axis(array)
        return nd.array(array[(*before, rising)][(*before, places)])
