"""Sparse arrays, and the operators that have a way with them: ``mx.nd.sparse``."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet._frontend import functions as _functions
from mxnet._frontend.dispatch import apply, write
from mxnet._frontend.types import ArrayLike, Dims, DType, Scalar, SciPyMatrix, Shape
from mxnet.ndarray._sparse_arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, combine
from mxnet.ndarray.ndarray import NDArray, is_scipy_sparse
from mxnet.ndarray.ndarray import array as _dense_array
from reglue.array import sparse as storage
from reglue.array.sparse import SparseArray
from reglue.core import dtypes
from reglue.core.checks import one_of, require
from reglue.core.devices import Context, current_context
from reglue.core.errors import MXNetValueError, entry_point
from reglue.ops.sparse.layouts import LAYOUTS

if TYPE_CHECKING:
    from mxnet._stubs.ndarray_sparse import *  # noqa: F403

__all__ = [
    "BaseSparseNDArray",
    "CSRNDArray",
    "RowSparseNDArray",
    "add",
    "array",
    "csr_matrix",
    "divide",
    "empty",
    "multiply",
    "row_sparse_array",
    "subtract",
    "zeros",
]


def _shape(stype: str, shape: Any) -> Dims:
    sizes = tuple(map(int, shape if np.iterable(shape) else [shape]))
    fits = len(sizes) == 2 if stype == "csr" else len(sizes) > 0
    require(fits and min(sizes) >= 0, f"A {stype} array cannot have the shape {sizes}.")
    return sizes


def _agree(actual: Any, shape: Any) -> Any:
    require(shape is None or tuple(shape) == tuple(actual), f"shape is {shape}, but the source is {tuple(actual)}.")
    return actual


def _dtype_of(source: Any, dtype: Any) -> Any:
    """Lists are float32, and arrays of every kind keep their type."""
    return getattr(source, "dtype", np.float32) if dtype is None else dtype


def _of_parts(stype: str, shape: Any, ctx: Context | None, dtype: Any, data: Any, *indices: Any) -> Any:
    ctx = ctx or current_context()
    values = _dense_array(data, ctx, _dtype_of(data, dtype))._read()
    numbers = [_dense_array(each, ctx, np.int64)._read() for each in indices]
    if shape is None:
        require(numbers[-1].numel(), "The shape cannot be inferred without any indices. Pass shape.")
        size = int(numbers[-1].max()) + 1
        shape = (len(numbers[0]) - 1, size) if stype == "csr" else (size, *values.shape[1:])
    shape = _shape(stype, shape)
    if not numbers[-1].numel() and not values.numel():
        return zeros(stype, shape, ctx, dtypes.TO_NUMPY[values.dtype])
    fits = all(each.dim() == 1 for each in numbers) and values.dim() == (1 if stype == "csr" else len(shape))
    require(fits, f"A {stype} array of shape {shape} cannot hold data of shape {tuple(values.shape)} at such indices.")
    return SparseArray._holding(LAYOUTS[stype](shape, values, *numbers), ctx, is_checked=False)


def _of_array(stype: str, source: Any, shape: Any, ctx: Context | None, dtype: Any) -> Any:
    if is_scipy_sparse(source):
        matrix = source.tocsr(copy=True)
        matrix.sum_duplicates()
        source = _of_parts("csr", matrix.shape, ctx, dtype, matrix.data, matrix.indptr, matrix.indices)
    else:
        source = _dense_array(source, ctx, _dtype_of(source, dtype))
    _agree(source.shape, shape)
    return source if source.stype == stype else source.tostype(stype)


@entry_point
def csr_matrix(
    arg1: ArrayLike | SciPyMatrix, shape: Shape | None = None, ctx: Context | None = None, dtype: DType | None = None
) -> CSRNDArray:
    """Make a matrix in compressed sparse rows.

    Args:
        arg1: ``(data, indices, indptr)``; ``(data, (rows, columns))``, in which repeats add up; ``(M, N)``, for zeros;
            or any dense or sparse matrix, SciPy's too.
        shape: The rows and the columns. By default there are just enough for the indices.
        ctx: Where to put it, by default on the current context.
        dtype: The type of the values. By default it is that of an array among the sources, or float32.

    Example:
        >>> nd.sparse.csr_matrix(([7, 8], [2, 0], [0, 1, 2]), shape=(2, 3)).asnumpy().tolist()
        [[0.0, 0.0, 7.0], [8.0, 0.0, 0.0]]
    """
    if not isinstance(arg1, tuple):
        return _of_array("csr", arg1, shape, ctx, dtype)
    if len(arg1) == 3:
        return _of_parts("csr", shape, ctx, dtype, arg1[0], arg1[2], arg1[1])
    require(len(arg1) == 2, f"A csr array is made from a tuple of 2 or 3 items, not of {len(arg1)}.")
    if not isinstance(arg1[1], tuple):
        return zeros("csr", _agree(arg1, shape), ctx, dtype)
    from scipy.sparse import coo_matrix  # slow to import

    places = tuple(np.asarray(each).astype(np.int64) for each in arg1[1])
    matrix = coo_matrix((np.asarray(arg1[0]), places), shape=shape)
    return _of_array("csr", matrix, shape, ctx, _dtype_of(arg1[0], dtype))


@entry_point
def row_sparse_array(
    arg1: ArrayLike | SciPyMatrix, shape: Shape | None = None, ctx: Context | None = None, dtype: DType | None = None
) -> RowSparseNDArray:
    """Make an array that stores only some of its rows.

    Args:
        arg1: ``(data, indices)``, where ``data[k]`` is the row ``indices[k]``; a shape, for zeros; or any dense or
            sparse array.
        shape: The full shape. By default there are just enough rows for the indices.
        ctx: Where to put it, by default on the current context.
        dtype: The type of the values. By default it is that of an array among the sources, or float32.

    Example:
        >>> nd.sparse.row_sparse_array(([[7, 8]], [1]), shape=(3, 2)).asnumpy().tolist()
        [[0.0, 0.0], [7.0, 8.0], [0.0, 0.0]]
    """
    if not isinstance(arg1, tuple):
        return _of_array("row_sparse", arg1, shape, ctx, dtype)
    if all(isinstance(each, int | np.integer) for each in arg1):
        return zeros("row_sparse", _agree(arg1, shape), ctx, dtype)
    require(len(arg1) == 2, f"A row_sparse array is made from (data, indices), not from {len(arg1)} items.")
    return _of_parts("row_sparse", shape, ctx, dtype, *arg1)


@entry_point
def array(source_array: NDArray | SciPyMatrix, ctx: Context | None = None, dtype: DType | None = None) -> Any:
    """Copy a sparse NDArray or a SciPy matrix."""
    if not (isinstance(source_array, BaseSparseNDArray) or is_scipy_sparse(source_array)):
        raise MXNetValueError(f"This takes a sparse array, not a {type(source_array).__name__}. Use mx.nd.array.")
    return _of_array(getattr(source_array, "stype", "csr"), source_array, None, ctx, dtype)


@entry_point
def zeros(
    stype: str,
    shape: Shape,
    ctx: Context | None = None,
    dtype: DType | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> Any:
    """Return an array of zeros with the storage type ``stype``, float32 by default."""
    one_of("stype", stype, ("default", *LAYOUTS))
    if stype == "default":
        return apply(NDArray, "_zeros", (), {"shape": shape, "ctx": ctx, "dtype": dtype}, out=out)
    wanted = dtypes.as_torch(np.float32 if dtype is None else dtype)
    result = storage.zeros(stype, _shape(stype, shape), wanted, ctx or current_context())
    if out is None:
        return result
    write(out, result)
    return out


def empty(stype: str, shape: Shape, ctx: Context | None = None, dtype: DType | None = None) -> Any:
    """Return an array that stores nothing yet."""
    return zeros(stype, shape, ctx, dtype)


def _of_two(key: str, name: str, sign: str) -> Callable[[NDArray | Scalar, NDArray | Scalar], NDArray]:
    def function(lhs: Any, rhs: Any) -> Any:
        if isinstance(lhs, NDArray) or isinstance(rhs, NDArray):
            return combine(key, lhs, rhs)
        return getattr(np, name)(lhs, rhs).item()

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Compute ``lhs {sign} rhs`` with broadcasting. Arrays of one shape stay sparse if they can."
    return entry_point(function)


add, subtract = _of_two("add", "add", "+"), _of_two("sub", "subtract", "-")
multiply, divide = _of_two("mul", "multiply", "*"), _of_two("div", "divide", "/")
_functions.populate(globals(), NDArray, "sparse")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
