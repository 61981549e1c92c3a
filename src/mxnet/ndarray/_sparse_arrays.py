"""The two sparse array types."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import numpy as np

from mxnet._frontend.dispatch import apply, write
from mxnet._frontend.methods import NUMBERS, binary
from mxnet._frontend.types import DType
from mxnet.base import NotSupportedForSparseNDArray
from mxnet.ndarray.ndarray import NDArray
from reglue.array.sparse import Cell, SparseArray, converted, zeros
from reglue.core import dtypes
from reglue.core.devices import Context
from reglue.core.errors import MXNetError, MXNetTypeError, MXNetValueError, entry_point
from reglue.core.modes import state
from reglue.formats import params
from reglue.ops.families.arithmetic import FORMS


def combine(key: str, lhs: Any, rhs: Any) -> Any:
    """Arrays of one shape go to the elementwise operator, which can keep them sparse."""
    if state.trace is None and isinstance(lhs, NDArray) and isinstance(rhs, NDArray) and lhs.shape == rhs.shape:
        return apply(NDArray, FORMS[key].elementwise, (lhs, rhs), {})
    return binary(key, lhs, rhs)


def _forward(key: str) -> Callable[[Any, Any], Any]:
    return entry_point(lambda self, other: combine(key, self, other))


def _in_place(key: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        scales = key == "mul" and isinstance(other, NDArray) and not other._is_sparse
        write(self, self._apply("_sparse_scale", other) if scales else combine(key, self, other))
        return self

    return entry_point(method)


def _is_everything(key: Any) -> bool:
    keys = key if isinstance(key, tuple) else (key,)
    return all(each is ... or (isinstance(each, slice) and each == slice(None)) for each in keys)


if TYPE_CHECKING:
    from mxnet._stubs.sparse_methods import SparseBase
else:
    SparseBase = NDArray


class BaseSparseNDArray(SparseArray, SparseBase):
    """An array that stores only some of its values. The others are zero."""

    _data: Cell
    _stype: ClassVar[str]

    __add__, __iadd__ = _forward("add"), _in_place("add")
    __sub__, __isub__ = _forward("sub"), _in_place("sub")
    __mul__, __imul__ = _forward("mul"), _in_place("mul")
    __truediv__, __itruediv__ = __div__, __idiv__ = _forward("div"), _in_place("div")

    @property
    def stype(self) -> str:
        """The kind of storage."""
        return self._stype

    @property
    def _num_aux(self) -> int:
        return len(self._data.parts.indices)

    def _part(self, position: int | None) -> NDArray:
        self._read()
        parts = self._data.parts
        return NDArray._wrap((parts.values if position is None else parts.indices[position]).clone(), self._ctx)

    @property
    def data(self) -> NDArray:
        """A copy of the values that are stored."""
        return self._part(None)

    @property
    def indices(self) -> NDArray:
        """A copy of the column of each stored value, or for a row_sparse array of the numbers of the stored rows."""
        return self._part(-1)

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self._data.shape))} @{self._ctx}>"

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """Return a dense copy as a NumPy array."""
        self._read()
        layout = self._data.contents
        values = dtypes.to_numpy(layout.dense())
        return values.copy() if layout.is_full else values

    def asscalar(self) -> Any:
        """Return the only element, as a NumPy scalar."""
        return self.asnumpy().flat[0] if self._data.numel() == 1 else super().asscalar()

    @entry_point
    def astype(self, dtype: DType, copy: bool = True, **kwargs: Any) -> Self:
        """Convert the values to ``dtype``. Without ``copy``, an array that has that type is returned itself."""
        if not copy and self._has_dtype(dtype):
            return self
        return self._apply("_sparse_astype", dtype=dtype, **kwargs)

    def reshape(self, *shape: Any, **kwargs: Any) -> NoReturn:
        """Refused, as no view of sparse storage has another shape. Use ``tostype("default")`` first."""
        raise NotSupportedForSparseNDArray(self.reshape, None, shape)

    def __dlpack__(self, **options: Any) -> NoReturn:
        raise NotSupportedForSparseNDArray(self.__dlpack__, None)

    def to_dlpack_for_read(self) -> NoReturn:
        """Refused, as DLPack describes dense memory only."""
        raise NotSupportedForSparseNDArray(self.to_dlpack_for_read, None)

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the parts do not fit the shape. ``full_check`` also requires that the indices rise."""
        parts = self._data.parts
        if flaw := parts.flaw() or (full_check and not parts.is_ordered() and "the indices must rise, without repeats"):
            raise MXNetError(f"A {self.stype} array of shape {parts.shape} is malformed: {flaw}.")

    @entry_point
    def __setitem__(self, key: Any, value: Any) -> None:
        """Only ``x[:] = value`` is possible."""
        if not _is_everything(key):
            raise MXNetValueError(f"A {self.stype} array can only be assigned whole, as in x[:] = value.")
        if isinstance(value, NUMBERS) and value == 0:
            value = self.zeros_like().detach()
        elif not isinstance(value, NDArray):
            value = NDArray._from(value, self._ctx, self.dtype)
        if value.shape != self.shape:
            value = NDArray._wrap(value._read().expand(self.shape), self._ctx)
        write(self, value)

    def _empty_on(self, ctx: Context) -> Any:
        return zeros(self.stype, self._data.shape, self._data.dtype, ctx)

    def __deepcopy__(self, memo: Any) -> Any:
        self._read()
        return converted(self, self._ctx)

    def _stored(self) -> params.Stored:
        self._read()
        layout = self._data.contents
        return params.Stored(layout.values, self._ctx, self.stype, layout.shape, layout.indices)


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed sparse rows. Make one with ``mx.nd.sparse.csr_matrix`` or ``tostype("csr")``.

    Row ``i`` has the values ``data[indptr[i]:indptr[i + 1]]``, in the columns ``indices[indptr[i]:indptr[i + 1]]``.
    """

    _stype = "csr"

    @property
    def indptr(self) -> NDArray:
        """A copy of the place in ``data`` where each row starts, followed by the number of values."""
        return self._part(0)

    @entry_point
    def __getitem__(self, key: Any) -> Self:
        """Copy a row or a range of rows, as a CSR matrix."""
        if _is_everything(key):
            return self
        rows = key[0] if isinstance(key, tuple) and _is_everything(key[1:]) else key
        if isinstance(rows, slice) and rows.step in (None, 1):
            return self._apply("slice", begin=(rows.start,), end=(rows.stop,))
        if not isinstance(rows, int | np.integer):
            raise MXNetValueError(
                f"A csr array is indexed by a row or a range of rows, not {key!r}. Use slice or take."
            )
        row = range(len(self))[operator.index(rows)]
        return self._apply("slice", begin=(row,), end=(row + 1,))

    def asscipy(self) -> Any:
        """Return a copy as a ``scipy.sparse.csr_matrix``."""
        from scipy.sparse import csr_matrix  # slow to import

        self._read()
        layout = self._data.contents
        parts = tuple(dtypes.to_numpy(each) for each in (layout.values, *layout.indices[::-1]))
        return csr_matrix(parts, shape=layout.shape, copy=True)


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores some slices along its first axis: ``data[k]`` is row ``indices[k]``.

    Make one with ``mx.nd.sparse.row_sparse_array`` or ``tostype("row_sparse")``.
    """

    _stype = "row_sparse"

    @entry_point
    def __getitem__(self, key: Any) -> Self:
        """Only ``x[:]`` is possible, which is the array itself."""
        if not _is_everything(key):
            raise MXNetTypeError("A row_sparse array cannot be indexed. Use retain, take or tostype('default').")
        return self

    @entry_point
    def retain(self, indices: NDArray, **kwargs: Any) -> Self:
        """Keep the rows that ``indices`` name. The others become zero."""
        return apply(NDArray, "_sparse_retain", (self, indices), {}, **kwargs)


for _class in (BaseSparseNDArray, CSRNDArray, RowSparseNDArray):
    _class.__module__ = "mxnet.ndarray.sparse"  # where pickles, ours and MXNet's, look for them
SparseArray._classes.update(csr=CSRNDArray, row_sparse=RowSparseNDArray)
SparseArray._array_class = NDArray
