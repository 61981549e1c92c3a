"""The two sparse layouts. Each stores values under rising keys, so that most kernels are written once for both.

Index tensors are never written to, so layouts share them freely.
"""

import math
from collections.abc import Sequence
from typing import ClassVar, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from reglue.core.errors import Invalid, MXNetValueError
from reglue.ops.attributes import Shape


class SparseLayout:
    stype: ClassVar[str]
    shape: Shape
    values: Tensor
    indices: tuple[Tensor, ...]  # int64, in the order of MXNet's files

    def __init__(self, shape: Sequence[int], values: Tensor, *indices: Tensor) -> None:
        self.shape, self.values, self.indices = tuple(shape), values, indices

    @classmethod
    def entries(cls, shape: Shape) -> Shape:
        """The shape of a dense array whose first axis is indexed by the keys."""
        raise NotImplementedError

    @classmethod
    def from_keys(cls, shape: Shape, keys: Tensor, values: Tensor) -> Self:
        """``keys`` must rise."""
        raise NotImplementedError

    def keys(self) -> Tensor:
        raise NotImplementedError

    def flaw(self) -> str | None:
        """Say what makes the parts unreadable. The order of the keys is not looked at."""
        raise NotImplementedError

    def spread(self, dense: Tensor) -> Tensor:
        """Return what ``dense``, broadcast to this shape, has at the stored places."""
        raise NotImplementedError

    @classmethod
    def zeros(cls, shape: Shape, dtype: torch.dtype, device: torch.device) -> Self:
        values = torch.empty((0, *cls.entries(shape)[1:]), dtype=dtype, device=device)
        return cls.from_keys(shape, torch.empty(0, dtype=torch.int64, device=device), values)

    @classmethod
    def of(cls, dense: Tensor) -> Self:
        """Keep the entries that are not all zero."""
        entries = dense.reshape(cls.entries(tuple(dense.shape)))
        keys = (entries if entries.dim() == 1 else _any_in_rows(entries.flatten(1))).nonzero()[:, 0]
        return cls.from_keys(tuple(dense.shape), keys, entries.index_select(0, keys))

    @classmethod
    def summed(cls, shape: Shape, keys: Tensor, values: Tensor) -> Self:
        """Add up the values of equal keys, which may come in any order."""
        distinct, places = distinct_keys(keys)
        sums = values.new_zeros((len(distinct), *values.shape[1:])).index_add_(0, places, values)
        return cls.from_keys(shape, distinct, sums)

    @property
    def is_full(self) -> bool:
        return len(self.values) == self.entries(self.shape)[0]

    def is_ordered(self) -> bool:
        keys = self.keys()
        return bool((keys[1:] > keys[:-1]).all())

    def holding(self, values: Tensor) -> Self:
        """Return other values in the same places."""
        return type(self)(self.shape, values, *self.indices)

    def dense(self) -> Tensor:
        """If every entry is stored, this is a view."""
        if self.is_full:
            return self.values.view(self.shape)
        return self.values.new_zeros(self.entries(self.shape)).index_copy_(0, self.keys(), self.values).view(self.shape)

    def filled(self) -> Self:
        """Return the same array with every entry stored."""
        if self.is_full:
            return self
        entries = self.dense().view(self.entries(self.shape))
        return self.from_keys(self.shape, torch.arange(len(entries), device=entries.device), entries)

    def find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Return where each key is stored, and whether it is."""
        if self.is_full or not len(self.values):
            return keys, torch.full_like(keys, self.is_full, dtype=torch.bool)
        own = self.keys()
        places = torch.searchsorted(own, keys).clamp_(max=len(own) - 1)
        return places, own[places] == keys

    def at(self, keys: Tensor) -> Tensor:
        """Return the entries with these keys, which are zero where none is stored."""
        if self.is_full:
            return self.values.index_select(0, keys)
        places, found = self.find(keys)
        entries = self.values.new_zeros((len(keys), *self.values.shape[1:]))
        entries[found] = self.values[places[found]]
        return entries

    def kept(self, keys: Tensor) -> Self:
        """Return the entries that are stored under any of these rising keys."""
        places, found = self.find(keys)
        return self.from_keys(self.shape, keys[found], self.values.index_select(0, places[found]))


def _any_in_rows(rows: Tensor) -> Tensor:
    """``rows.any(1)``, which is several times slower on floats."""
    return rows.abs().sum(1) if rows.is_floating_point() else rows.any(1)


def distinct_keys(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return them in order, and the place there of each given one."""
    if not keys.is_cpu or not len(keys):
        return keys.unique(return_inverse=True)  # type: ignore[no-any-return]
    given = keys.numpy()
    order = given.argsort(kind="stable")  # which merges runs that rise already, as the keys of each array do
    rising, places = given[order], np.empty_like(given)
    is_first = np.append(True, rising[1:] != rising[:-1])
    places[order] = is_first.cumsum() - 1
    return torch.from_numpy(rising[is_first]), torch.from_numpy(places)


def out_of_range(indices: Tensor, size: int, what: str) -> str | None:
    outside = indices[(indices < 0) | (indices >= size)]
    return f"the index {int(outside[0])} is out of range for {size} {what}" if len(outside) else None


class Rows(SparseLayout):
    """Some of the slices along the first axis."""

    stype = "row_sparse"

    @classmethod
    def entries(cls, shape: Shape) -> Shape:
        if not shape:
            raise Invalid("a row_sparse array needs at least one axis.", kind=MXNetValueError)
        return shape

    @classmethod
    def from_keys(cls, shape: Shape, keys: Tensor, values: Tensor) -> Self:
        return cls(shape, values, keys)

    def keys(self) -> Tensor:
        return self.indices[0]

    def flaw(self) -> str | None:
        (rows,) = self.indices
        if rows.dim() != 1 or self.values.shape != (len(rows), *self.shape[1:]):
            return f"data is {tuple(self.values.shape)} and indices is {tuple(rows.shape)}, which do not fit its shape"
        return out_of_range(rows, self.shape[0], "rows")

    def spread(self, dense: Tensor) -> Tensor:
        return dense.expand(self.shape).index_select(0, self.keys())

    def to_torch(self) -> Tensor:
        """The form in which a gradient travels on torch's tape."""
        return torch.sparse_coo_tensor(
            self.keys()[None], self.values, self.shape, is_coalesced=True, check_invariants=False
        )

    @classmethod
    def from_torch(cls, tensor: Tensor) -> Self:
        return cls.summed(tuple(tensor.shape), tensor._indices()[0], tensor._values())


class Csr(SparseLayout):
    """A matrix in compressed sparse rows. A key is the position in the flattened matrix."""

    stype = "csr"

    @classmethod
    def entries(cls, shape: Shape) -> Shape:
        if len(shape) != 2:
            raise Invalid(f"a csr array must have 2 axes, but the shape is {shape}.", kind=MXNetValueError)
        return (math.prod(shape),)

    @classmethod
    def from_keys(cls, shape: Shape, keys: Tensor, values: Tensor) -> Self:
        starts = torch.searchsorted(keys, torch.arange(shape[0] + 1, device=keys.device) * shape[1])
        return cls(shape, values, starts, keys % max(shape[1], 1))

    @property
    def starts(self) -> Tensor:
        return self.indices[0]

    @property
    def columns(self) -> Tensor:
        return self.indices[1]

    def rows(self) -> Tensor:
        """The row of each value."""
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.values))

    def keys(self) -> Tensor:
        return self.rows() * self.shape[1] + self.columns

    def flaw(self) -> str | None:
        starts, columns = self.indices
        if self.values.dim() != 1 or columns.shape != self.values.shape or starts.shape != (self.shape[0] + 1,):
            sizes = ", ".join(str(tuple(each.shape)) for each in (self.values, columns, starts))
            return f"data, indices and indptr are {sizes}, which do not fit its shape"
        if starts[0] != 0 or starts[-1] != len(columns) or (starts.diff() < 0).any():
            return f"indptr must go from 0 to the number of values, {len(columns)}, and never fall"
        return out_of_range(columns, self.shape[1], "columns")

    def spread(self, dense: Tensor) -> Tensor:
        return dense.expand(self.shape)[self.rows(), self.columns]

    def between(self, first: int, count: int) -> Self:
        """Return a run of rows."""
        starts = self.starts[first : first + count + 1]
        span = slice(int(starts[0]), int(starts[-1]))
        return type(self)(
            (count, self.shape[1]), self.values[span].clone(), starts - span.start, self.columns[span].clone()
        )

    def take(self, rows: Tensor) -> Self:
        first = self.starts[rows]
        counts = self.starts[rows + 1] - first
        starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
        shifts = torch.repeat_interleave(first - starts[:-1], counts)
        places = shifts + torch.arange(len(shifts), device=rows.device)
        return type(self)((len(rows), self.shape[1]), self.values[places], starts, self.columns[places])


Operand: TypeAlias = Tensor | SparseLayout
LAYOUTS: dict[str, type[SparseLayout]] = {"row_sparse": Rows, "csr": Csr}


def densified(operand: Operand) -> Tensor:
    return operand if isinstance(operand, Tensor) else operand.dense()


def stored_as(operand: Operand, stype: str) -> Operand:
    """Convert to a storage type. The result may share the operand's memory."""
    if stype == "default":
        return densified(operand)
    if isinstance(operand, Tensor):
        return LAYOUTS[stype].of(operand)
    if operand.stype == stype:
        return operand
    shape = operand.shape
    if isinstance(operand, Csr):
        rows, places = operand.rows().unique_consecutive(return_inverse=True)
        values = operand.values.new_zeros((len(rows), shape[1]))
        return Rows(shape, values.index_put_((places, operand.columns), operand.values), rows)
    Csr.entries(shape)
    places, columns = operand.values.nonzero(as_tuple=True)
    return Csr.from_keys(shape, operand.keys()[places] * shape[1] + columns, operand.values[places, columns])


def rows_of(operand: Operand, rows: Tensor) -> Tensor:
    """Return these slices along the first axis, dense."""
    if isinstance(operand, Tensor):
        return operand.index_select(0, rows)
    return operand.take(rows).dense() if isinstance(operand, Csr) else operand.at(rows)


def added(parts: Sequence[SparseLayout]) -> SparseLayout:
    """Add arrays of one layout."""
    keys, values = torch.cat([each.keys() for each in parts]), torch.cat([each.values for each in parts])
    return parts[0].summed(parts[0].shape, keys, values)
