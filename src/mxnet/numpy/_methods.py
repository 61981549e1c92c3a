"""The operators and methods that the array and the symbol of ``mx.np`` share, where they differ from ``nd``'s."""

# These methods have NumPy's signatures, and not those of their base class.
# mypy: disable-error-code="assignment, override, return-value"

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as onp

from mxnet._frontend.dispatch import write
from mxnet._frontend.methods import NUMBERS, Methods, in_place_method, operator_method
from mxnet._frontend.types import ArrayLike, Axes, DType, NumpyArray, Shape
from mxnet.numpy import _elementwise, _protocols, _shapes, _statistics
from mxnet.numpy._calls import call, only
from mxnet.numpy._indexing import is_mask, without_masks
from reglue.core.devices import Context
from reglue.core.errors import MXNetTypeError, entry_point
from reglue.core.modes import state
from reglue.ops.families.np.elementwise import UFUNCS

if TYPE_CHECKING:
    from mxnet.numpy._types import ndarray

Arithmetic = Callable[["ndarray", ArrayLike], "ndarray"]
_OPERANDS = (Methods, onp.ndarray, list, tuple, *NUMBERS)


def _binary(key: str, lhs: Any, rhs: Any) -> Any:
    if not (isinstance(lhs, _OPERANDS) and isinstance(rhs, _OPERANDS)):
        return NotImplemented
    return _statistics.matmul(lhs, rhs) if key == "matmul" else _elementwise._apply_binary(key, lhs, rhs)


def _forward(key: str) -> Arithmetic:
    return operator_method(functools.partial(_binary, key), UFUNCS[key].on_floats if key in UFUNCS else None)


def _three_ways(key: str) -> tuple[Arithmetic, ...]:
    reflected = entry_point(lambda self, other: _binary(key, other, self))
    return _forward(key), reflected, in_place_method(functools.partial(_binary, key))


def _spread(values: tuple[Any, ...]) -> Any:
    """``f(2, 3)`` means ``f((2, 3))``."""
    return values[0] if len(values) == 1 and (values[0] is None or isinstance(values[0], tuple | list)) else values


class NumpyMethods(Methods):
    _is_numpy = True

    if TYPE_CHECKING:

        def __array__(self, dtype: Any = None, copy: bool | None = None) -> NumpyArray: ...

    __add__, __radd__, __iadd__ = _three_ways("add")
    __sub__, __rsub__, __isub__ = _three_ways("subtract")
    __mul__, __rmul__, __imul__ = _three_ways("multiply")
    __truediv__, __rtruediv__, __itruediv__ = __div__, __rdiv__, __idiv__ = _three_ways("true_divide")
    __mod__, __rmod__, __imod__ = _three_ways("mod")
    __pow__, __rpow__ = _three_ways("power")[:2]
    __and__, __rand__, __iand__ = _three_ways("bitwise_and")
    __or__, __ror__, __ior__ = _three_ways("bitwise_or")
    __xor__, __rxor__, __ixor__ = _three_ways("bitwise_xor")
    __matmul__, __rmatmul__ = _three_ways("matmul")[:2]
    __imatmul__ = __matmul__  # the product may have another shape
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")
    __hash__ = object.__hash__

    __array_ufunc__, __array_function__ = _protocols.array_ufunc, _protocols.array_function

    # The functions that take the same arguments as the methods.
    argmax, argmin, argsort = _statistics.argmax, _statistics.argmin, _statistics.argsort
    mean, std, var = _statistics.mean, _statistics.std, _statistics.var
    broadcast_to, repeat, swapaxes, take = _shapes.broadcast_to, _shapes.repeat, _shapes.swapaxes, _shapes.take
    nonzero, round, flatten = _elementwise.nonzero, _elementwise.around, _shapes.ravel
    reshape_view = Methods.reshape

    @entry_point
    def __neg__(self) -> Self:
        return _binary("multiply", self, -1.0)

    @entry_point
    def __invert__(self) -> Self:
        return call("_npi_bitwise_not", self)

    def __round__(self, n: int = 0) -> Self:
        return self.round(n)

    def __ceil__(self) -> Self:
        return self.ceil()

    def __floor__(self) -> Self:
        return self.floor()

    def __trunc__(self) -> Self:
        return self.trunc()

    @property
    def T(self) -> Self:
        """A copy with the axes in reverse order."""
        return self.transpose()

    @entry_point
    def transpose(self, *axes: Shape | None) -> Self:
        """Put the axes in this order, or else in reverse."""
        return call("_np_transpose", self, axes=_spread(axes) or None)

    @entry_point
    def reshape(self, *args: Shape, order: str = "C") -> Self:
        """Return a copy with another shape, in which one size may be -1."""
        only(order=(order, "C"))
        if not args:
            raise MXNetTypeError("reshape needs a shape.")
        return call("_np_reshape", self, newshape=_spread(args))

    @entry_point
    def squeeze(self, axis: Axes = None) -> Self:
        """Remove the given axes of size 1, or all of them."""
        return call("_np_squeeze", self, axis=axis)

    @entry_point
    def astype(
        self, dtype: DType, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Self:
        """Convert to ``dtype``. Without ``copy``, an array that has that type already is returned itself."""
        only(order=("C" if order in (None, "K") else order, "C"), casting=(casting, "unsafe"), subok=(subok, True))
        dtype = "float32" if dtype is None else dtype
        return self if not copy and self._has_dtype(dtype) else call("_npi_cast", self, dtype=dtype)

    @entry_point
    def copy(self, order: str = "C") -> Self:
        """Return a copy on the same context."""
        only(order=(order, "C"))
        return call("_np_copy", self)

    def as_in_ctx(self, ctx: Context) -> Self:
        """Return the array itself if it is on ``ctx``, or else a copy that is."""
        return self.as_in_context(ctx)

    @entry_point
    def sum(
        self, axis: Axes = None, dtype: DType | None = None, out: ndarray | None = None, keepdims: bool = False
    ) -> Self:
        """Return the sum over ``axis``, by default over all axes."""
        return call("_np_sum", self, axis=axis, dtype=dtype, keepdims=keepdims, out=out)

    @entry_point
    def prod(
        self, axis: Axes = None, dtype: DType | None = None, out: ndarray | None = None, keepdims: bool = False
    ) -> Self:
        """Return the product over ``axis``, by default over all axes."""
        return call("_np_prod", self, axis=axis, dtype=dtype, keepdims=keepdims, out=out)

    @entry_point
    def max(self, axis: Axes = None, out: ndarray | None = None, keepdims: bool = False) -> Self:
        """Return the largest element over ``axis``, by default over all axes."""
        return call("_np_max", self, axis=axis, keepdims=keepdims, out=out)

    @entry_point
    def min(self, axis: Axes = None, out: ndarray | None = None, keepdims: bool = False) -> Self:
        """Return the smallest element over ``axis``, by default over all axes."""
        return call("_np_min", self, axis=axis, keepdims=keepdims, out=out)

    @entry_point
    def all(self, axis: Axes = None, out: ndarray | None = None, keepdims: bool = False) -> Self:
        """Tell whether every element is other than 0 over ``axis``, by default over all axes."""
        return call("_np_all", self, axis=axis, keepdims=keepdims, out=out)

    @entry_point
    def any(self, axis: Axes = None, out: ndarray | None = None, keepdims: bool = False) -> Self:
        """Tell whether any element is other than 0 over ``axis``, by default over all axes."""
        return call("_np_any", self, axis=axis, keepdims=keepdims, out=out)

    @entry_point
    def cumsum(self, axis: int | None = None, dtype: DType | None = None, out: ndarray | None = None) -> Self:
        """Return the running sum along ``axis``, or over the flattened array."""
        return call("_np_cumsum", self, axis=axis, dtype=dtype, out=out)

    @entry_point
    def dot(self, b: ArrayLike, out: ndarray | None = None) -> Self:
        """Return ``np.dot(self, b)``."""
        return call("_np_dot", self, b, out=out)

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None, out: ndarray | None = None) -> Self:
        """Limit each element to a range. A bound of None leaves that side open."""
        return _elementwise.clip(self, min, max, out)

    @entry_point
    def sort(self, axis: int = -1, kind: str | None = None, order: Any = None) -> None:
        """Sort along ``axis``, in place."""
        write(self, _statistics.sort(self, axis, kind, order))

    def _select(self, key: Any, ctx: Context) -> Any:
        return Methods._select(*without_masks(self, key), ctx)

    def _assign(self, key: Any, value: Any, ctx: Context) -> None:
        if state.trace is not None and is_mask(key) and isinstance(value, NUMBERS):  # so that no shape is dynamic
            write(self, call("_npi_boolean_mask_assign_scalar", self, key, value=float(value), start_axis=0))
        else:
            Methods._assign(*without_masks(self, key), value, ctx)
