"""The functions that make arrays. The default type is float32."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as onp

from mxnet._frontend.methods import NUMBERS, Methods
from mxnet._frontend.types import ArrayLike, DType, Scalar, Shape
from mxnet.ndarray.ndarray import NDArray
from mxnet.numpy._calls import call, number, only, operand, parts, plain, publish
from reglue.core.devices import Context, current_context

if TYPE_CHECKING:
    from mxnet.numpy._types import ndarray


def array(object: ArrayLike, dtype: DType | None = None, ctx: Context | None = None) -> ndarray:
    """Copy data into a new array. Its type is ``dtype``, or that of a source which has one, or else float32."""
    dtype = getattr(object, "dtype", onp.float32) if dtype is None else dtype
    if isinstance(object, Methods):
        return operand(object).astype(dtype).as_in_ctx(ctx or current_context())
    return NDArray._numpy_class._from(object, ctx or current_context(), dtype)


def zeros(shape: Shape, dtype: DType | None = None, order: str = "C", ctx: Context | None = None) -> ndarray:
    """Return an array of zeros."""
    only(order=(order, "C"))
    return call("_npi_zeros", shape=shape, dtype=dtype, ctx=ctx)


def ones(shape: Shape, dtype: DType = onp.float32, order: str = "C", ctx: Context | None = None) -> ndarray:
    """Return an array of ones."""
    only(order=(order, "C"))
    return call("_npi_ones", shape=shape, dtype=dtype, ctx=ctx)


def empty(shape: Shape, dtype: DType = onp.float32, order: str = "C", ctx: Context | None = None) -> ndarray:
    """Return an array whose values are still to be written."""
    return zeros(shape, dtype, order, ctx)


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DType | None = None,
    order: str = "C",
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Return an array of ``fill_value``, which is a number or an array that broadcasts."""
    only(order=(order, "C"))
    if not isinstance(fill_value, NUMBERS):
        values = operand(fill_value) if dtype is None else operand(fill_value).astype(dtype)
        return call("_npi_broadcast_to", values if ctx is None else values.as_in_context(ctx), shape=shape, out=out)
    dtype = bool if dtype is None and isinstance(fill_value, bool | onp.bool_) else dtype
    return call("_npi_full", shape=shape, value=number(fill_value), dtype=dtype, ctx=ctx, out=out)


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DType | None = None,
    order: str = "C",
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Return ``fill_value`` in the shape of ``a``, and by default in its dtype and on its context."""
    only(order=(order, "C"))
    result = call("_npi_full_like", a, fill_value=number(fill_value), dtype=dtype, out=out)
    return result.as_in_ctx(ctx) if ctx is not None and out is None and hasattr(result, "ctx") else result


def zeros_like(
    a: ArrayLike, dtype: DType | None = None, order: str = "C", ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Return zeros in the shape of ``a``."""
    return full_like(a, 0, dtype, order, ctx, out)


def ones_like(
    a: ArrayLike, dtype: DType | None = None, order: str = "C", ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Return ones in the shape of ``a``."""
    return full_like(a, 1, dtype, order, ctx, out)


def empty_like(
    prototype: ndarray, dtype: DType | None = None, order: str = "C", subok: bool = False, shape: Shape | None = None
) -> ndarray:
    """Return an array like ``prototype``, or of another ``shape``, whose values are still to be written."""
    only(order=(order, "C"), subok=(subok, False))
    if shape is None:
        return zeros_like(prototype, dtype)
    return call("_npi_broadcast_to", zeros_like(call("_np_any", prototype), dtype or prototype.dtype), shape=shape)


def identity(n: int, dtype: DType | None = None, ctx: Context | None = None) -> ndarray:
    """Return the identity matrix of size ``n``."""
    return call("_npi_identity", shape=(n, n), dtype=dtype, ctx=ctx)


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DType = onp.float32, ctx: Context | None = None, order: str = "C"
) -> ndarray:
    """Return ``N`` rows and ``M`` (or ``N``) columns, with ones on the diagonal ``k``."""
    only(order=(order, "C"))
    return call("_npi_eye", N=N, M=M, k=k, dtype=dtype, ctx=ctx)


def arange(
    start: Scalar, stop: Scalar | None = None, step: Scalar = 1, dtype: DType | None = None, ctx: Context | None = None
) -> ndarray:
    """Count from ``start`` up to, but without, ``stop``. One bound alone is ``stop``."""
    start, stop = (0, start) if stop is None else (start or 0, stop)
    if step == 0:
        raise ZeroDivisionError("The step of arange cannot be 0.")
    return call("_npi_arange", start=start, stop=stop, step=1 if step is None else step, dtype=dtype, ctx=ctx)


def linspace(
    start: Scalar,
    stop: Scalar,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType | None = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> Any:
    """Return ``num`` evenly spaced values between two numbers, and with ``retstep`` their distance too."""
    only(axis=(axis, 0))
    values = call("_npi_linspace", start=start, stop=stop, num=num, endpoint=endpoint, dtype=dtype, ctx=ctx)
    return (
        (values, (plain(stop) - plain(start)) / (num - endpoint) if num > endpoint else onp.nan) if retstep else values
    )


def logspace(
    start: Scalar,
    stop: Scalar,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DType | None = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> ndarray:
    """Return ``base`` to the power of ``linspace(start, stop, num)``."""
    only(axis=(axis, 0))
    return call("_npi_logspace", start=start, stop=stop, num=num, endpoint=endpoint, base=base, dtype=dtype, ctx=ctx)


def hanning(M: int, dtype: DType = onp.float32, ctx: Context | None = None) -> ndarray:
    """Return the Hann window of ``M`` points."""
    return call("_npi_hanning", M=M, dtype=dtype, ctx=ctx)


def hamming(M: int, dtype: DType = onp.float32, ctx: Context | None = None) -> ndarray:
    """Return the Hamming window of ``M`` points."""
    return call("_npi_hamming", M=M, dtype=dtype, ctx=ctx)


def blackman(M: int, dtype: DType = onp.float32, ctx: Context | None = None) -> ndarray:
    """Return the Blackman window of ``M`` points."""
    return call("_npi_blackman", M=M, dtype=dtype, ctx=ctx)


def indices(dimensions: Shape, dtype: DType = onp.int32, ctx: Context | None = None) -> ndarray:
    """Return one grid for each axis, in which every element holds its position along that axis."""
    return call("_npi_indices", dimensions=dimensions, dtype=dtype, ctx=ctx)


def diag_indices_from(arr: ArrayLike) -> tuple[ndarray, ...]:
    """Return the index that selects the main diagonal of ``arr``."""
    rows = call("_npi_diag_indices_from", arr)
    if not hasattr(arr, "ndim"):  # a plain symbol cannot tell how many rows there are
        return rows
    return tuple(parts(call("SliceChannel", rows, num_outputs=arr.ndim, axis=0, squeeze_axis=True)))


def genfromtxt(*args: Any, ctx: Context | None = None, **kwargs: Any) -> ndarray:
    """Read a table of text, with the arguments of NumPy's function."""
    return array(onp.genfromtxt(*args, **kwargs), ctx=ctx)


publish(globals())
