"""The functions that summarize, order or multiply arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as onp

from mxnet._frontend.methods import NUMBERS, Methods
from mxnet._frontend.types import ArrayLike, Axes, DType, Scalar, Shape
from mxnet.numpy._calls import call, number, only, operand, parts, plain, publish
from mxnet.numpy._shapes import concatenate, ravel
from mxnet.util import wrap_np_binary_func
from reglue.core.errors import MXNetValueError

if TYPE_CHECKING:
    from mxnet.numpy._types import ndarray


def mean(
    a: ArrayLike, axis: Axes = None, dtype: DType | None = None, out: ndarray | None = None, keepdims: bool = False
) -> ndarray:
    """Return the mean over ``axis``, by default over all axes."""
    return call("_npi_mean", a, axis=axis, dtype=dtype, keepdims=keepdims, out=out)


def var(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType | None = None,
    out: ndarray | None = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> ndarray:
    """Return the variance over ``axis``, dividing by the number of elements less ``ddof``."""
    return call("_npi_var", a, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, out=out)


def std(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DType | None = None,
    out: ndarray | None = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> ndarray:
    """Return the square root of ``var``."""
    return call("_npi_std", a, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, out=out)


def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    out: ndarray | None = None,
) -> Any:
    """Return the weighted mean over ``axis``, and with ``returned`` the sum of the weights too."""
    inputs = [a] if weights is None else [a, weights]
    result = call("_npi_average", *inputs, axis=axis, returned=returned, weighted=weights is not None, out=out)
    return parts(result) if returned else result


def argmax(a: ArrayLike, axis: int | None = None, out: ndarray | None = None) -> ndarray:
    """Return the position of the first largest element along ``axis``, or in the flattened array."""
    return call("_npi_argmax", a, axis=axis, out=out)


def argmin(a: ArrayLike, axis: int | None = None, out: ndarray | None = None) -> ndarray:
    """Return the position of the first smallest element along ``axis``, or in the flattened array."""
    return call("_npi_argmin", a, axis=axis, out=out)


def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: ndarray | None = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> ndarray:
    """Return the values below which ``q`` percent of the elements over ``axis`` lie."""
    only(overwrite_input=(overwrite_input or None, None))
    inputs, scalar = ([a], number(q)) if isinstance(q, NUMBERS) else ([a, q], None)
    settings = {"axis": axis, "interpolation": interpolation, "keepdims": keepdims}
    return call("_npi_percentile", *inputs, q_scalar=scalar, out=out, **settings)


def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axes = None,
    out: ndarray | None = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> ndarray:
    """As ``percentile``, with ``q`` from 0 to 1."""
    percent = (number(q) if isinstance(q, NUMBERS) else operand(q, a)) * 100
    return percentile(a, percent, axis, out, overwrite_input, interpolation, keepdims)


def histogram(
    a: ndarray,
    bins: ArrayLike = 10,
    range: Sequence[Scalar] | None = None,
    normed: bool | None = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> list[ndarray]:
    """Return the counts and the edges of bins: those in ``bins``, or that many equal ones that span ``range``."""
    only(normed=(normed or None, None), weights=(weights, None), density=(density or None, None))
    if not isinstance(bins, NUMBERS):
        return parts(call("_npi_histogram", a, bins if isinstance(bins, Methods) else onp.array(bins, a.dtype)))
    return parts(call("_npi_histogram", a, bin_cnt=bins, range=(a.min(), a.max()) if range is None else range))


def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> ndarray:
    """Count how often each integer from 0 upwards occurs, or add up its ``weights``."""
    inputs = [x] if weights is None else [x, weights]
    return call("_npi_bincount", *inputs, minlength=minlength, has_weights=weights is not None)


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Axes = None,
) -> Any:
    """Return the sorted distinct elements, and on request their first places, the inverse, and their counts."""
    wanted = {"return_index": return_index, "return_inverse": return_inverse, "return_counts": return_counts}
    result = call("_npi_unique", ar, axis=axis, **wanted)
    return tuple(result) if any(wanted.values()) else result


def sort(a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: Any = None) -> ndarray:
    """Return the elements in order along ``axis``. The sort is stable, which satisfies every ``kind``."""
    only(order=(order, None))
    return call("_npi_sort", a, axis=axis)


def argsort(a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: Any = None) -> ndarray:
    """Return the int64 positions that ``sort`` takes its elements from."""
    only(order=(order, None))
    return call("_npi_argsort", a, axis=axis, dtype="int64")


def diff(
    a: ndarray, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> ndarray:
    """Subtract from each element along ``axis`` the one before it, ``n`` times over, after extending the array."""
    if prepend is not None or append is not None:
        slab = [1 if each == axis % a.ndim else size for each, size in enumerate(a.shape)]
        given = [each for each in (prepend, a, append) if each is not None]
        a = concatenate([onp.full(slab, each, a.dtype) if isinstance(each, NUMBERS) else each for each in given], axis)
    return call("_npi_diff", a, n=n, axis=axis)


def ediff1d(ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None) -> ndarray:
    """Return the differences of the flattened array, between a beginning and an end that are given."""
    inputs, attrs = [ary], {}
    for name, value in (("to_begin", to_begin), ("to_end", to_end)):
        if isinstance(value, NUMBERS):
            attrs[f"{name}_scalar"] = number(value)
        elif value is not None:
            attrs[f"{name}_arr_given"] = True
            inputs.append(value)
    return call("_npi_ediff1d", *inputs, **attrs)


@wrap_np_binary_func
def matmul(a: ArrayLike, b: ArrayLike, out: ndarray | None = None, **kwargs: Any) -> ndarray:
    """Multiply matrices on the last two axes, and broadcast the others."""
    return call("_npi_matmul", a, b, out=out)


def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[Shape] = 2) -> ndarray:
    """Sum the products over pairs of axes: two lists of them, or the last few of ``a`` and the first few of ``b``."""
    axes = plain(axes)
    if not isinstance(axes, tuple):
        return call("_npi_tensordot_int_axes", a, b, axes=axes)
    if len(axes) != 2:
        raise MXNetValueError(f"axes must be a number or a pair, but it is {axes}.")
    left, right = (each if isinstance(each, tuple) else (each,) for each in axes)
    return call("_npi_tensordot", a, b, a_axes_summed=left, b_axes_summed=right)


def inner(a: ArrayLike, b: ArrayLike) -> ndarray:
    """Sum the products over the last axis of each array."""
    return tensordot(a, b, (-1, -1))


def outer(a: ArrayLike, b: ArrayLike) -> ndarray:
    """Return the matrix of the products of each element of ``a`` with each of ``b``."""
    return tensordot(ravel(a), ravel(b), 0)


def vdot(a: ArrayLike, b: ArrayLike) -> ndarray:
    """Sum the products of the flattened arrays."""
    return tensordot(ravel(a), ravel(b), 1)


def einsum(*operands: str | ArrayLike, out: ndarray | None = None, optimize: bool | str = False) -> ndarray:
    """Sum products as the subscripts, which come first, say in Einstein's notation."""
    return call("_npi_einsum", *operands[1:], subscripts=operands[0], optimize=int(bool(optimize)), out=out)


publish(globals())
