"""Batches, their descriptions, and the iterators that wrap other iterators."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from mxnet._frontend.types import ArrayLike, DType, Int, MaybeNone
from mxnet.base import _as_list
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import require
from reglue.core.threads import Pool


class DataDesc(namedtuple("DataDesc", ["name", "shape"])):
    """The name and shape of an input, as a pair, with its ``dtype`` and ``layout`` as attributes.

    Args:
        name: The name of the variable in the graph.
        shape: Its shape, with the batch axis.
        dtype: The type of its elements.
        layout: A letter for each axis. Only the place of ``N``, the batch axis, matters.

    Example:
        >>> description = mx.io.DataDesc("words", (35, 8), "int32", "TN")
        >>> tuple(description), mx.io.DataDesc.get_batch_axis(description.layout)
        (('words', (35, 8)), 1)
    """

    dtype: Any
    layout: Any

    def __new__(cls, name: str, shape: Sequence[Int], dtype: DType = np.float32, layout: str | None = "NCHW") -> Self:
        self = super().__new__(cls, name, shape)
        self.dtype, self.layout = dtype, layout
        return self

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """Return the position of ``N``: 0 without a layout, and -1 if the input is not batched."""
        return ("N" if layout is None else layout).find("N")

    @staticmethod
    def get_list(shapes: Sequence[Any], types: Any) -> list[DataDesc]:
        """Make descriptions from pairs of name and shape, and optional pairs of name and dtype."""
        return [DataDesc(name, shape, np.float32 if types is None else dict(types)[name]) for name, shape in shapes]


def described(shapes: Any) -> list[DataDesc]:
    return [each if isinstance(each, DataDesc) else DataDesc(*each) for each in shapes or ()]


class DataBatch:
    """One batch, as an iterator gives it and a Module takes it. Each argument becomes an attribute.

    Args:
        data: A list of arrays, even of one, in the order of the bound ``data_shapes``.
        label: Likewise for the labels.
        pad: How many examples at the end only fill the batch up.
        index: The numbers of the examples, if they are known.
        bucket_key: For a BucketingModule, which graph to run.
        provide_data: For a BucketingModule, the name and the shape of each array in ``data``.
        provide_label: Likewise for ``label``.

    Example:
        >>> print(mx.io.DataBatch([nd.zeros((8, 3))], [nd.zeros(8)]))
        DataBatch: data shapes: [(8, 3)] label shapes: [(8,)]
    """

    data: list[NDArray] | MaybeNone
    label: list[NDArray] | MaybeNone
    pad: int | MaybeNone
    index: Any
    bucket_key: Any
    provide_data: Any
    provide_label: Any

    def __init__(
        self,
        data: Sequence[NDArray] | None,
        label: Sequence[NDArray] | None = None,
        pad: int | None = None,
        index: ArrayLike | None = None,
        bucket_key: Hashable | None = None,
        provide_data: Sequence[tuple[str, Sequence[Int]]] | None = None,
        provide_label: Sequence[tuple[str, Sequence[Int]]] | None = None,
    ) -> None:
        for name, arrays in (("data", data), ("label", label)):
            require(isinstance(arrays, list | tuple | None), f"{name} must be a list of NDArrays, even of one.")
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key, self.provide_data, self.provide_label = bucket_key, provide_data, provide_label

    def __str__(self) -> str:
        data, label = ([array.shape for array in arrays or ()] for arrays in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label or None}"


class DataIter:
    """The base of iterators over batches.

    A subclass writes ``reset``, and either ``next`` or else ``iter_next`` and the ``get`` methods. For ``Module.fit``
    it also needs ``provide_data`` and ``provide_label``, each a list of ``DataDesc``.

    Args:
        batch_size: The examples in a batch, which is kept as an attribute.

    Example:
        >>> class Ones(mx.io.DataIter):
        ...     left = 2
        ...
        ...     def reset(self):
        ...         self.left = 2
        ...
        ...     def next(self):
        ...         if not self.left:
        ...             raise StopIteration
        ...         self.left -= 1
        ...         return mx.io.DataBatch([nd.ones(self.batch_size)])
        >>> [batch.data[0].shape for batch in Ones(batch_size=4)]
        [(4,), (4,)]
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """Return the next ``DataBatch``, or raise StopIteration."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Go back to the beginning."""

    def iter_next(self) -> Any:
        """Move to the next batch, and say whether there is one."""

    def getdata(self) -> Any:
        """Return the data of the current batch."""

    def getlabel(self) -> Any:
        """Return the labels of the current batch."""

    def getindex(self) -> Any:
        """Return the numbers of the examples in the current batch, if they are known."""

    def getpad(self) -> Any:
        """Return how many examples only fill the current batch up."""


class Holding(DataIter):
    """An iterator that makes whole batches, in ``_advance``."""

    current_batch: DataBatch | MaybeNone = None

    def _advance(self) -> Any:
        """Return the next batch, or None."""
        raise NotImplementedError

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        batch = self._advance()
        self.current_batch = batch or self.current_batch
        return batch is not None

    def getdata(self) -> Any:
        """Return the data of the current batch."""
        return self.current_batch.data

    def getlabel(self) -> Any:
        """Return the labels of the current batch."""
        return self.current_batch.label

    def getindex(self) -> Any:
        """Return the numbers of the examples in the current batch, if they are known."""
        return self.current_batch.index

    def getpad(self) -> Any:
        """Return how many examples only fill the current batch up."""
        return self.current_batch.pad


class Relaying(Holding):
    """Hands batches on as they are, with their bucket keys."""

    def next(self) -> DataBatch:
        """Return the next ``DataBatch``, or raise StopIteration."""
        if not self.iter_next():
            raise StopIteration
        return self.current_batch


def _next_or_none(iterator: Any) -> Any:
    try:
        return iterator.next()
    except StopIteration:
        return None


class ResizeIter(Relaying):
    """Gives a fixed number of batches in each epoch.

    Args:
        data_iter: The iterator to take them from. It starts again whenever it ends.
        size: The batches in an epoch.
        reset_internal: Have ``reset`` reset ``data_iter`` too. If not, each epoch goes on where the last one stopped.

    Example:
        >>> batches = mx.io.ResizeIter(mx.io.NDArrayIter(np.arange(2)), size=3)
        >>> [int(batch.data[0]) for batch in batches]
        [0, 1, 0]
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal, self.cur = data_iter, size, reset_internal, 0
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        self.default_bucket_key = getattr(data_iter, "default_bucket_key", None)

    def reset(self) -> None:
        """Begin a new epoch."""
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def _advance(self) -> Any:
        if self.cur >= self.size:
            return None
        self.cur += 1
        if (batch := _next_or_none(self.data_iter)) is None:
            self.data_iter.reset()
        return batch or _next_or_none(self.data_iter)


class PrefetchingIter(Relaying):
    """Runs iterators one batch ahead, each in a thread, and joins the arrays of their batches into one.

    Args:
        iters: An iterator, or a list of them with equally many batches.
        rename_data: For each iterator, a dict from the old to the new names of its data.
        rename_label: Likewise for the labels.

    Example:
        >>> pair = [mx.io.NDArrayIter(np.ones((4, 3)), batch_size=2) for _ in range(2)]
        >>> batches = mx.io.PrefetchingIter(pair, rename_data=[{"data": "left"}, {"data": "right"}])
        >>> [each.name for each in batches.provide_data], len(next(batches).data)
        (['left', 'right'], 2)
    """

    def __init__(
        self,
        iters: Any,
        rename_data: Sequence[Mapping[str, str]] | None = None,
        rename_label: Sequence[Mapping[str, str]] | None = None,
    ) -> None:
        self.iters, self.rename_data, self.rename_label = _as_list(iters), rename_data, rename_label
        self.n_iter = len(self.iters)
        require(self.n_iter, "PrefetchingIter needs at least one iterator.")
        super().__init__(self.provide_data[0].shape[0])
        self._threads = Pool(self.n_iter)
        self._order()

    def _order(self) -> None:
        self._coming = [self._threads.submit(partial(_next_or_none, each), repeatable=False) for each in self.iters]

    def _provided(self, what: str, renames: Sequence[Mapping[str, str]] | None) -> list[DataDesc]:
        return [
            DataDesc(rename.get(desc.name, desc.name), desc.shape, desc.dtype, desc.layout)
            for each, rename in zip(self.iters, renames or [{}] * self.n_iter)
            for desc in described(getattr(each, what))
        ]

    @property
    def provide_data(self) -> list[DataDesc]:
        """The descriptions of the data."""
        return self._provided("provide_data", self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The descriptions of the labels."""
        return self._provided("provide_label", self.rename_label)

    def reset(self) -> None:
        """Go back to the beginning."""
        for job in self._coming:
            job.wait()
        for each in self.iters:
            each.reset()
        self._order()

    def _advance(self) -> Any:
        batches = [job.result() for job in self._coming]
        require(len({batch and (batch.pad,) for batch in batches}) == 1, "The iterators have different lengths.")
        if batches[0] is None:
            return None
        self._order()
        data, label = ([array for batch in batches for array in getattr(batch, key) or ()] for key in ("data", "label"))
        return DataBatch(data, label, batches[0].pad, batches[0].index, None, self.provide_data, self.provide_label)
