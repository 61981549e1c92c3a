"""The functions that work on each element."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as onp

from mxnet._frontend.dispatch import write
from mxnet._frontend.methods import NUMBERS, Methods
from mxnet._frontend.types import ArrayLike, Scalar
from mxnet.numpy._calls import call, number, operand, parts, publish
from mxnet.util import wrap_np_binary_func, wrap_np_unary_func
from reglue.core.errors import MXNetTypeError, MXNetValueError
from reglue.ops.families.np.elementwise import SHARED_UNARY, UFUNCS
from reglue.ops.registry import lookup

if TYPE_CHECKING:
    from mxnet.numpy._types import ndarray

_of_numpy: Any = onp  # for plain numbers, which give plain results whatever the signature says
_TESTS = ("isnan", "isinf", "isposinf", "isneginf", "isfinite")
_SYNONYMS = {
    "abs": "absolute",
    "fabs": "absolute",
    "deg2rad": "radians",
    "rad2deg": "degrees",
    "invert": "bitwise_not",
    "divide": "true_divide",
    "remainder": "mod",
}


def _apply_binary(key: str, x1: Any, x2: Any, out: Any = None) -> Any:
    forms = UFUNCS[key]
    if isinstance(x2, NUMBERS):
        if isinstance(x1, NUMBERS):
            return getattr(onp, key)(x1, x2, out=out)
        op, array, scalar = forms.scalar, x1, number(x2)
    elif isinstance(x1, NUMBERS):
        op, array, scalar = forms.reversed_scalar, x2, number(x1)
    else:
        return call(forms.arrays, x1 if isinstance(x1, Methods) else operand(x1, x2), x2, out=out)
    # With an integer array, 2.0 keeps its dtype, as in eager MXNet. 0.5 promotes to float64; MXNet truncated it.
    is_int = isinstance(scalar, int) or (abs(scalar) < 2**31 and scalar.is_integer())
    return call(op, array, scalar=scalar, is_int=is_int, out=out)


def _ufunc(name: str) -> Callable[..., Any]:
    key = _SYNONYMS.get(name, name)

    def unary(x: ArrayLike, out: ndarray | None = None, **kwargs: Any) -> ndarray:
        if isinstance(x, NUMBERS):
            return getattr(onp, key)(x, out=out)
        if out is not None and key in _TESTS and out.dtype != bool:
            raise MXNetTypeError(f"{name} gives booleans, but out is {out.dtype}.")
        return call(f"_npi_{key}", x, out=out)

    def binary(x1: ArrayLike, x2: ArrayLike, out: ndarray | None = None, **kwargs: Any) -> ndarray:
        return _apply_binary(key, x1, x2, out)

    function: Any = binary if key in UFUNCS else unary
    function.__name__ = function.__qualname__ = name
    function.__doc__ = lookup(f"_npi_{key}").doc
    return wrap_np_binary_func(function) if key in UFUNCS else wrap_np_unary_func(function)


globals().update(
    {name: _ufunc(name) for name in (*SHARED_UNARY, *_TESTS, "logical_not", "bitwise_not", *UFUNCS, *_SYNONYMS)}
)


def around(x: ArrayLike, decimals: int = 0, out: ndarray | None = None, **kwargs: Any) -> ndarray:
    """Round to ``decimals`` places, with halves going to the even neighbour."""
    if isinstance(x, NUMBERS):
        return _of_numpy.around(x, decimals, **kwargs)
    return wrap_np_unary_func(lambda x, out: call("_npi_around", x, decimals=decimals, out=out))(x, out, **kwargs)


round = round_ = around


def clip(a: ArrayLike, a_min: ArrayLike | None, a_max: ArrayLike | None, out: ndarray | None = None) -> ndarray:
    """Limit each element to a range. A bound of None leaves that side open."""
    if a_min is None and a_max is None:
        raise MXNetValueError("clip needs a_min or a_max.")
    low, high = -math.inf if a_min is None else a_min, math.inf if a_max is None else a_max
    if isinstance(a, NUMBERS) or not (isinstance(low, NUMBERS) and isinstance(high, NUMBERS)):
        raised: Any = a if a_min is None else _apply_binary("maximum", a, low, out)
        return raised if a_max is None else _apply_binary("minimum", raised, high, out)
    return call("_npi_clip", a, a_min=low, a_max=high, out=out)


def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: float = 0.0, posinf: Scalar | None = None, neginf: Scalar | None = None
) -> ndarray:
    """Replace NaN and the infinities, by default with 0 and the extremes of the type. Without ``copy``, in place."""
    if isinstance(x, NUMBERS):
        return _of_numpy.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    result = call("_npi_nan_to_num", x, nan=nan, posinf=posinf, neginf=neginf)
    if copy:
        return result
    write(x, result)
    return x  # type: ignore[return-value]


def nonzero(a: ArrayLike) -> tuple[ndarray, ...]:
    """Return, for each axis, the positions of the elements that are not 0."""
    coordinates = call("_npx_nonzero", a)
    return tuple(parts(call("SliceChannel", coordinates, num_outputs=max(operand(a).ndim, 1), squeeze_axis=True)))


def where(condition: ArrayLike, x: ArrayLike | None = None, y: ArrayLike | None = None) -> Any:
    """Take ``x`` where ``condition`` is not 0, and ``y`` elsewhere. Without the two, this is ``nonzero``."""
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise MXNetValueError("where takes both x and y, or neither.")
    if isinstance(condition, NUMBERS):
        return x if condition else y
    if isinstance(x, NUMBERS) and isinstance(y, NUMBERS):
        return call("_npi_where_scalar2", condition, x=number(x), y=number(y))
    if isinstance(x, NUMBERS):
        return call("_npi_where_lscalar", condition, y, scalar=number(x))
    if isinstance(y, NUMBERS):
        return call("_npi_where_rscalar", condition, x, scalar=number(y))
    return call("_npi_where", condition, x, y)


def polyval(p: ArrayLike, x: ArrayLike) -> ndarray:
    """Evaluate at each ``x`` the polynomial with the coefficients ``p``, the highest power first."""
    return call("_npi_polyval", p, x) if isinstance(p, Methods) or isinstance(x, Methods) else _of_numpy.polyval(p, x)


publish(globals())
