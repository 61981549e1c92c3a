"""Inputs for tests, and NumPy helpers for the expected results. Random ones come from ``numpy.random``."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._frontend.types import DType
from mxnet.test_utils._sparse import rand_sparse_ndarray
from reglue.core.devices import Context

__all__ = [
    "assign_each",
    "assign_each2",
    "collapse_sum_like",
    "create_2d_tensor",
    "create_vector",
    "get_identity_mat",
    "get_identity_mat_batch",
    "new_matrix_with_real_eigvals_2d",
    "new_matrix_with_real_eigvals_nd",
    "new_orthonormal_matrix_2d",
    "new_sym_matrix_with_real_eigvals_2d",
    "new_sym_matrix_with_real_eigvals_nd",
    "np_reduce",
    "rand_coord_2d",
    "rand_ndarray",
    "rand_shape_2d",
    "rand_shape_3d",
    "rand_shape_nd",
    "random_arrays",
    "random_sample",
    "random_uniform_arrays",
]

Shape = tuple[int, ...]


def _sizes(limits: Sequence[int], allow_zero_size: bool) -> Shape:
    return tuple(int(np.random.randint(not allow_zero_size, limit + 1)) for limit in limits)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    """Return two random sizes, up to and including the given ones."""
    return _sizes((dim0, dim1), allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> Shape:
    """Return three random sizes, up to and including the given ones."""
    return _sizes((dim0, dim1, dim2), allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """Return ``num_dim`` random sizes, up to and including ``dim``."""
    return _sizes((dim,) * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """Return a random point of a grid, without its high ends."""
    return np.random.randint(x_low, x_high), np.random.randint(y_low, y_high)


def random_arrays(*shapes: Shape) -> Any:
    """Return a float32 NumPy array of normal values for each shape. A single one is not put in a list."""
    arrays = [np.random.standard_normal(shape).astype(np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(*shapes: Shape, low: float = 0.0, high: float = 1.0, dtype: DType = np.float32) -> list[Any]:
    """Return a list with a NumPy array of uniform values for each shape."""
    return [np.random.uniform(low, high, shape).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """Return ``k`` different members of ``population``."""
    return random.sample(list(population), k)


def rand_ndarray(
    shape: Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: DType | None = None,
    modifier_func: Callable[[Any], Any] | None = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> Any:
    """Return an NDArray of uniform values: from -1 to 1 if it is dense, else as ``rand_sparse_ndarray`` makes it."""
    if stype == "default":
        return nd.array(assign_each(np.random.uniform(-1, 1, shape), modifier_func), ctx, dtype)
    return rand_sparse_ndarray(
        shape, stype, density, dtype, distribution, None, None, modifier_func, shuffle_csr_indices, ctx
    )[0]


def create_vector(size: int, dtype: DType = np.int64) -> Any:
    """Return the NDArray 0, 1, 2, ... of this size."""
    return nd.arange(size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: DType = np.int64) -> Any:
    """Return an NDArray in which every element is the number of its row."""
    return nd.arange(rows, repeat=columns, dtype=dtype).reshape(rows, columns)


def get_identity_mat(size: int) -> Any:
    """Return an identity matrix as an NDArray."""
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> Any:
    """Return a batch of two identity matrices as an NDArray."""
    return nd.eye(size).tile((2, 1, 1))


def new_orthonormal_matrix_2d(n: int) -> Any:
    """Return a random orthonormal matrix."""
    return np.linalg.qr(np.random.standard_normal((n, n)))[0]


def new_sym_matrix_with_real_eigvals_2d(n: int) -> Any:
    """Return a random symmetric matrix whose eigenvalues are from 1 to 11."""
    basis = new_orthonormal_matrix_2d(n)
    return basis * np.random.uniform(1, 11, n) @ basis.T


def new_matrix_with_real_eigvals_2d(n: int) -> Any:
    """Return a random well-conditioned matrix, not symmetric, whose eigenvalues are from 1 to 11."""
    basis = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n) @ new_orthonormal_matrix_2d(n)
    return basis * np.random.uniform(1, 11, n) @ np.linalg.inv(basis)


def _batch_of(make: Callable[[int], Any], shape: Shape) -> Any:
    return np.array([make(shape[-1]) for _ in range(math.prod(shape[:-2]))]).reshape(shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> Any:
    """Return a batch of what ``new_sym_matrix_with_real_eigvals_2d`` makes."""
    return _batch_of(new_sym_matrix_with_real_eigvals_2d, shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> Any:
    """Return a batch of what ``new_matrix_with_real_eigvals_2d`` makes."""
    return _batch_of(new_matrix_with_real_eigvals_2d, shape)


def assign_each(the_input: Any, function: Callable[[Any], Any] | None) -> Any:
    """Return ``function`` of each element as a float64 NumPy array, or without a function a copy."""
    return np.array(the_input) if function is None else np.vectorize(function, [float])(the_input)


def assign_each2(input1: Any, input2: Any, function: Callable[[Any, Any], Any] | None) -> Any:
    """Return ``function`` of each pair of elements as a float64 NumPy array, or without one a copy of the first."""
    return np.array(input1) if function is None else np.vectorize(function, [float])(input1, input2)


def np_reduce(dat: Any, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Reduce over one axis, several, or with None all, by a function that takes one axis at a time."""
    axes = range(dat.ndim) if axis is None else np.atleast_1d(axis).tolist()
    for each in sorted((each % dat.ndim for each in axes), reverse=True):
        dat = numpy_reduce_func(dat, axis=each)
        dat = np.expand_dims(dat, each) if keepdims else dat
    return dat


def collapse_sum_like(a: Any, shape: Shape) -> Any:
    """Sum ``a`` over the axes along which ``shape`` would be broadcast to it."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return a.sum(axis=tuple(axis for axis, size in enumerate(padded) if size != a.shape[axis])).reshape(shape)
