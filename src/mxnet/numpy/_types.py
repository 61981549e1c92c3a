"""The array and the symbol of ``mx.np``."""

from __future__ import annotations

import operator
from typing import Any, Self

import numpy as onp

from mxnet._frontend.types import MaybeNone
from mxnet.ndarray.ndarray import NDArray
from mxnet.numpy._calls import call
from mxnet.numpy._methods import NumpyMethods
from mxnet.numpy.arrayprint import describe
from mxnet.symbol.symbol import Symbol
from reglue.core import dtypes
from reglue.core.errors import MXNetIndexError, MXNetTypeError, entry_point

_DTYPES = {dtype: onp.dtype(scalar) for dtype, scalar in dtypes.TO_NUMPY.items()}


class ndarray(NumpyMethods, NDArray):
    """An array that follows NumPy: it may have no axes or no elements, and a comparison gives booleans."""

    __module__ = "mxnet.numpy"

    @property
    def dtype(self) -> Any:
        """The NumPy dtype of the elements."""
        return _DTYPES[self._data.dtype]

    @property
    def grad(self) -> Self | MaybeNone:
        """The array that receives the gradient, or None."""
        buffer = super().grad
        return buffer if buffer is None or buffer._is_sparse else buffer.as_np_ndarray()

    def _shown(self) -> Any:
        return dtypes.to_numpy(self._data.float() if self.dtype == dtypes.BFLOAT16 else self._data)

    def __repr__(self) -> str:
        return describe(self._shown(), self._ctx)

    def __str__(self) -> str:
        return f"{self._shown()!s} @{self._ctx}" if self._data.is_cuda and self._data.dim() else str(self._shown())

    def __format__(self, fmt: str) -> str:
        return format(self._shown(), fmt) if fmt else str(self)

    def __index__(self) -> int:
        if self._data.dim() or self.dtype.kind not in "iu":
            raise MXNetTypeError(f"Only one integer is an index, not a {self.dtype} array of shape {self.shape}.")
        return int(self)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def item(self, *args: Any) -> Any:
        """Return the only element, or that at a position, as a Python number."""
        return dtypes.to_numpy(self._read()).item(*args)

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return dtypes.to_numpy(self._read()).tolist()


class _Symbol(NumpyMethods, Symbol):  # type: ignore[misc]
    """A symbol that follows the rules of ``mx.np``."""

    @property
    def dtype(self) -> Any:
        """Inside a hybridized block, the NumPy dtype of the elements."""
        return onp.dtype(super().dtype)

    @property
    def num_outputs(self) -> int:
        """The number of outputs."""
        return len(self._values)

    def __index__(self) -> int:
        if not self._has_value:
            raise MXNetTypeError("A Symbol is no index outside a hybridized block.")
        return operator.index(self._array())

    def __format__(self, fmt: str) -> str:
        return format(self._array(), fmt) if fmt and self._has_value else str(self)

    @entry_point
    def __getitem__(self, index: Any) -> Any:
        """Select outputs of a group, or by name. A single output is indexed as an array."""
        if self._is_group or isinstance(index, str):
            return super().__getitem__(index)
        if self._has_value:
            return self._select(index, self.context)
        items = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(item, int | onp.integer | slice) for item in items):
            raise MXNetIndexError(f"Outside a hybridized block a Symbol takes integers and slices, not {index!r}.")
        if not items:
            return self
        spans = [item if isinstance(item, slice) else slice(item, item + 1 or None) for item in items]
        begin, end, step = zip(*((span.start, span.stop, span.step) for span in spans))
        codes = [-2 if isinstance(item, slice) else -3 for item in items]
        return call("_npx_reshape", call("_npi_slice", self, begin=begin, end=end, step=step), newshape=(*codes, -4))


ndarray._result_class = ndarray._array_class = _Symbol._array_class = NDArray._numpy_class = ndarray
_Symbol._result_class = _Symbol._symbol_class = ndarray._symbol_class = Symbol._numpy_class = _Symbol
