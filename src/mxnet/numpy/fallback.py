"""Functions that NumPy itself computes, on copies of the arrays. They have no gradient and cannot be hybridized."""

from collections.abc import Callable
from typing import Any

import numpy as onp

from mxnet._frontend.methods import Methods
from mxnet.ndarray.ndarray import NDArray
from mxnet.numpy import _removed
from mxnet.symbol.symbol import Symbol
from reglue.array import tape
from reglue.core import dtypes
from reglue.core.devices import current_context
from reglue.core.errors import MXNetValueError, entry_point
from reglue.core.modes import state
from reglue.trace.tree import mapped

__all__ = """
    allclose alltrue apply_along_axis apply_over_axes argpartition argwhere array_equal array_equiv choose compress
    corrcoef correlate count_nonzero cov digitize divmod extract flatnonzero float_power frexp heaviside histogram2d
    histogram_bin_edges histogramdd i0 in1d interp intersect1d isclose isin ix_ lexsort min_scalar_type mirr modf msort
    nanargmax nanargmin nancumprod nancumsum nanmax nanmedian nanmin nanpercentile nanprod nanquantile ndim npv packbits
    partition piecewise poly polyadd polydiv polyfit polyint polymul polysub positive ppmt promote_types ptp pv rate
    real result_type rollaxis roots searchsorted select setdiff1d setxor1d signbit size spacing take_along_axis trapz
    tril_indices_from trim_zeros triu_indices_from union1d unpackbits unwrap vander
""".split()  # noqa: SIM905

# These give no values that a gradient could flow through, so they may see an array that is being recorded.
_WITHOUT_GRADIENT = """
    allclose alltrue argpartition argwhere array_equal array_equiv count_nonzero digitize flatnonzero in1d isclose isin
    lexsort logical_and logical_or logical_xor matrix_rank min_scalar_type nanargmax nanargmin ndim result_type
    searchsorted signbit size tril_indices_from triu_indices_from
""".split()  # noqa: SIM905


def in_numpy(function: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Any:
    """Call one of NumPy's functions on copies of our arrays. Whatever it writes to the copies is written back."""
    copies: list[tuple[Any, Any]] = []

    def lowered(value: Any) -> Any:
        if not isinstance(value, NDArray | Symbol):
            return value
        array = value if isinstance(value, NDArray) else value._array()
        if state.recording and name not in _WITHOUT_GRADIENT and tape.tracked(array) is not None:
            raise MXNetValueError(f"NumPy computes {name}, so it has no gradient. Pass it detached arrays.")
        copies.append((value, value.asnumpy()))  # type: ignore[union-attr]
        return copies[-1][1]

    def raised(value: Any) -> Any:
        if (
            not isinstance(value, onp.ndarray)
            or value.dtype.name not in dtypes.BY_NAME
            or any(value is o for o in outs)
        ):
            return next((array for array, copy in written if copy is value), value)
        return NDArray._numpy_class._from(value, copies[0][0].ctx if copies else current_context(), value.dtype)

    args, kwargs = mapped(lowered, args), mapped(lowered, kwargs)
    outs = kwargs.get("out") if isinstance(kwargs.get("out"), tuple) else (kwargs.get("out"),)
    result = function(*args, **kwargs)
    if result is None:  # as from copyto, put or fill_diagonal, which change their first argument
        outs = args[:1]
    written = [(array, copy) for array, copy in copies if any(copy is each for each in outs)]
    for array, copy in written:
        array[...] = copy
    return mapped(raised, result)


def borrowed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def fallback(*args: Any, **kwargs: Any) -> Any:
        return in_numpy(function, name, args, kwargs)

    fallback.__name__ = fallback.__qualname__ = name
    fallback.__doc__ = f"NumPy's ``{name}``, on copies of the arrays."
    return entry_point(fallback)


globals().update({name: borrowed(name, getattr(_removed, name, None) or getattr(onp, name)) for name in __all__})


@entry_point
def ndim(a: Any) -> int:
    """Return the number of axes."""
    return a.ndim if isinstance(a, Methods) else onp.ndim(a)


@entry_point
def size(a: Any, axis: int | None = None) -> int:
    """Return the number of elements, or the size of one axis."""
    return onp.size(onp.broadcast_to(0, a.shape) if isinstance(a, Methods) else a, axis)
