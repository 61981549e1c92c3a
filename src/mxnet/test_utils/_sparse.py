"""Random sparse inputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._frontend.types import DType
from reglue.core.devices import Context

__all__ = ["create_sparse_array", "create_sparse_array_zd", "rand_sparse_ndarray", "shuffle_csr_column_indices"]

Modifier = Callable[[Any], Any] | None


def _stored(shape: Sequence[int], stype: str, density: float, distribution: str, rows: Any) -> Any:
    """The flat positions of the elements that are not zero, in order."""
    if distribution not in (("uniform", "powerlaw") if stype == "csr" else ("uniform",)):
        raise ValueError(f"A {stype} array cannot have the distribution {distribution!r}.")
    size, width = math.prod(shape), math.prod(shape[1:])
    if stype == "row_sparse":
        chosen = (
            np.flatnonzero(np.random.rand(shape[0]) < density) if rows is None else np.unique(np.asarray(rows, int))
        )
        return (chosen[:, None] * width + np.arange(width)).ravel()
    if distribution == "uniform":  # np.random.choice would shuffle every position
        return np.sort(np.random.default_rng(np.random.randint(2**31)).choice(size, round(density * size), False))
    # Each row has twice the elements of the one before, until they are used up.
    ends = np.minimum(2.0 ** np.arange(shape[0]).clip(max=62), width).cumsum().clip(max=density * size).astype(int)
    lengths = np.diff(ends, prepend=0)
    return np.arange(lengths.sum()) + np.repeat(np.arange(shape[0]) * width - (ends - lengths), lengths)


def rand_sparse_ndarray(
    shape: Sequence[int],
    stype: str,
    density: float | None = None,
    dtype: DType | None = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[Any, tuple[Any, ...]]:
    """Return a random sparse array, and its parts: (data, indices) for row_sparse, (indptr, indices, data) for csr.

    The stored values are ``data_init``, or else from 0 to 1, and then go through ``modifier_func``.
    """
    if stype not in ("csr", "row_sparse"):
        raise ValueError(f"stype must be 'csr' or 'row_sparse', but it is {stype!r}.")
    density = np.random.rand() if density is None else density
    places = _stored(shape, stype, density, distribution or "uniform", rsp_indices)
    values = np.random.rand(len(places)) if data_init is None else np.full(len(places), data_init)
    values = values if modifier_func is None else np.array([modifier_func(value) for value in values])
    values, width = values.astype(dtype or np.float32), max(math.prod(shape[1:]), 1)
    if stype == "row_sparse":
        rows = values.reshape(len(values) // width, *shape[1:])
        kept = rows.any(tuple(range(1, rows.ndim)))
        array: Any = nd.sparse.row_sparse_array(
            (rows[kept], places[::width][kept] // width), tuple(shape), ctx, values.dtype
        )
        return array, (array.data.asnumpy(), array.indices.asnumpy())
    places, values = places[values != 0], values[values != 0]
    starts = np.searchsorted(places, np.arange(shape[0] + 1) * width)
    array = nd.sparse.csr_matrix((values, places % width, starts), tuple(shape), ctx, values.dtype)
    if shuffle_csr_indices:
        shuffle_csr_column_indices(array)
    return array, (array.indptr, array.indices, array.data)


def shuffle_csr_column_indices(csr: Any) -> None:
    """Put the column indices of each row of a CSR matrix in a random order."""
    bounds, indices = csr.indptr.asnumpy(), csr.indices
    rows = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    if len(rows):
        indices[:] = indices[np.lexsort((np.random.rand(len(rows)), rows))]


def create_sparse_array(
    shape: Sequence[int],
    stype: str,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: DType | None = None,
    modifier_func: Modifier = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:
    """Return the array that ``rand_sparse_ndarray`` makes, without its parts."""
    return rand_sparse_ndarray(
        shape, stype, density, dtype, None, data_init, rsp_indices, modifier_func, shuffle_csr_indices
    )[0]


def create_sparse_array_zd(
    shape: Sequence[int],
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: DType | None = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
) -> Any:
    """As ``create_sparse_array``, but in a row_sparse array only the rows ``rsp_indices`` are stored."""
    density = 0.0 if stype == "row_sparse" else density
    return create_sparse_array(shape, stype, data_init, rsp_indices, dtype, modifier_func, density, shuffle_csr_indices)
