"""Comparing arrays, with tolerances that suit their dtypes."""

from __future__ import annotations

import json
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet._frontend.types import DType
from reglue.core.errors import entry_point

if TYPE_CHECKING:
    from mxnet.symbol.symbol import Symbol

__all__ = [
    "almost_equal",
    "assert_allclose",
    "assert_almost_equal",
    "assert_almost_equal_ignore_nan",
    "assert_almost_equal_with_err",
    "checkShapes",
    "compare_ndarray_tuple",
    "default_atols",
    "default_numeric_eps",
    "default_rtols",
    "effective_dtype",
    "get_atol",
    "get_etol",
    "get_rtol",
    "get_tolerance",
    "get_tols",
    "locationError",
    "same",
    "same_array",
    "same_symbol_structure",
]

ByType = dict[np.dtype[Any], float]
Names = Sequence[str]


def _by_type(half: float, single: float, double: float, exact: bool = True) -> ByType:
    whole = ("bool", "int8", "uint8", "int32", "uint32", "int64", "uint64") if exact else ()
    table = {"float16": half, "float32": single, "float64": double, **dict.fromkeys(whole, 0)}
    return {np.dtype(name): value for name, value in table.items()}


def default_rtols() -> ByType:
    """Return the relative tolerance for each dtype."""
    return _by_type(1e-2, 1e-4, 1e-5)


def default_atols() -> ByType:
    """Return the absolute tolerance for each dtype."""
    return _by_type(1e-1, 1e-3, 1e-20)


def default_numeric_eps() -> ByType:
    """Return the step of finite differences for each dtype."""
    return _by_type(2**-6, 2**-9, 2**-14, exact=False)


def as_numpy(values: Any) -> np.ndarray[Any, Any]:
    return np.asarray(values.asnumpy() if hasattr(values, "asnumpy") else values)


def effective_dtype(dat: Any) -> np.dtype[Any]:
    """Return the dtype whose precision the values have. A GPU may convolve float32 with float16's precision."""
    dtype: np.dtype[Any] = np.dtype(dat.dtype) if hasattr(dat, "dtype") else np.asarray(dat).dtype
    on_gpu = hasattr(dat, "context") and dat.context.device_type == "gpu"
    return np.dtype(np.float16) if on_gpu and dtype == np.float32 else dtype


def get_tolerance(dat: Any, tol: Any, default_tol: Mapping[Any, float]) -> Any:
    """Return ``tol`` if it is a number. Else look the dtype of ``dat`` up in it, and then in ``default_tol``."""
    if isinstance(tol, numbers.Number):
        return tol
    dtype = effective_dtype(dat)
    return (tol or {}).get(dtype, default_tol.get(dtype, 0))


def get_tols(x: Any, y: Any, rtol: float | None, atol: float | None) -> tuple[Any, Any]:
    """Return the relative and the absolute tolerance for the less precise of two arrays."""
    return (
        max(get_tolerance(each, rtol, default_rtols()) for each in (x, y)),
        max(get_tolerance(each, atol, default_atols()) for each in (x, y)),
    )


def get_atol(atol: float | None = None, dtype: DType = np.float64) -> float:
    """Return ``atol``, or the default for ``dtype``."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_rtol(rtol: float | None = None, dtype: DType = np.float64) -> float:
    """Return ``rtol``, or the default for ``dtype``."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_etol(etol: float | None = None) -> float:
    """Return the fraction of elements that may be wrong: ``etol``, or 0."""
    return etol or 0


def same(a: Any, b: Any) -> bool:
    """Return whether two arrays have the same shape and elements."""
    return np.array_equal(as_numpy(a), as_numpy(b))


def same_array(array1: Any, array2: Any) -> bool:
    """Return whether two NDArrays see the same memory."""
    original = array1.copy()
    array1[:] = original == 0
    followed = same(array1, array2)
    array1[:] = original
    return followed and same(array1, array2)


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Return whether two symbols have the same operators in the same order."""
    first, second = ([node["op"] for node in json.loads(each.tojson())["nodes"]] for each in (sym1, sym2))
    return first == second


def checkShapes(a: Any, b: Any) -> None:
    """Assert that two arrays have the same shape."""
    if np.shape(a) != np.shape(b):
        raise AssertionError(f"The shapes differ: {np.shape(a)} and {np.shape(b)}.")


def locationError(a: Any, b: Any, index: Any, names: Names, maxError: bool = False) -> str:
    """Describe the elements of two arrays at ``index``."""
    place = tuple(map(int, index))
    return f"{'worst ' * maxError}at {place}: {names[0]}={a[place]!s}, {names[1]}={b[place]!s}"


def almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Return whether ``abs(a - b) <= atol + rtol * abs(b)`` everywhere. The defaults are those for float64."""
    if not use_broadcast:
        checkShapes(a, b)
    return bool(np.allclose(as_numpy(a), as_numpy(b), get_rtol(rtol), get_atol(atol), equal_nan))


@entry_point
def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    etol: float | None = None,
    names: Names = ("a", "b"),
    equal_nan: bool = False,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """As ``assert_almost_equal``, but a fraction ``etol`` of the elements may be wrong."""
    rtol, atol = get_tols(a, b, rtol, atol)
    a, b = np.broadcast_arrays(as_numpy(a), as_numpy(b))
    wrong = ~np.isclose(a, b, rtol, atol, equal_nan)
    if (count := int(wrong.sum())) <= get_etol(etol) * wrong.size:
        return
    with np.errstate(all="ignore"):
        excess = np.where(wrong, abs(a.astype(float) - b) / (atol + rtol * abs(b.astype(float))), 0)
    lines = [f"{names[0]} and {names[1]} differ in {count} of {wrong.size} elements (rtol={rtol}, atol={atol})."]
    lines += [locationError(a, b, np.unravel_index(excess.argmax(), a.shape), names, maxError=True)]
    lines += [locationError(a, b, index, names) for index in np.argwhere(wrong)[: mismatches[0]]]
    raise AssertionError("\n  ".join(lines))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    names: Names = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Assert ``abs(a - b) <= atol + rtol * abs(b)`` everywhere. A failure lists ``mismatches[0]`` wrong elements."""
    if not use_broadcast:
        checkShapes(a, b)
    assert_almost_equal_with_err(a, b, rtol, atol, 0, names, equal_nan, mismatches)


def assert_allclose(a: Any, b: Any, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True) -> None:
    """As ``assert_almost_equal``, with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: float | None = None, atol: float | None = None, names: Names = ("a", "b")
) -> None:
    """As ``assert_almost_equal``, for the places where neither array has a NaN."""
    a, b = as_numpy(a), as_numpy(b)
    skipped = np.isnan(a) | np.isnan(b)
    assert_almost_equal(np.where(skipped, 0, a), np.where(skipped, 0, b), rtol, atol, names)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: float | None = None, atol: float | None = None) -> None:
    """Assert that two arrays, or two nests of tuples of them, are almost equal. None matches anything."""
    if t1 is None or t2 is None:
        return
    if not isinstance(t1, tuple):
        assert_almost_equal(t1, t2, rtol, atol)
        return
    for first, second in zip(t1, t2):
        compare_ndarray_tuple(first, second, rtol, atol)
