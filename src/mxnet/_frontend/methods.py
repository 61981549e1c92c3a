"""The Python operators and the methods that NDArray and Symbol share, so that they cannot drift apart."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
import torch

from mxnet._frontend.dispatch import Symbolic, apply, write
from mxnet._frontend.functions import call_operator, describe
from mxnet._frontend.indexing import parse_key
from mxnet._frontend.types import Axes, Dims, DType, Scalar, Shape
from reglue.array import writes
from reglue.array.array import Array
from reglue.array.dispatch import shortcut
from reglue.core.devices import Context
from reglue.core.dtypes import number_as_tensor
from reglue.core.errors import MXNetError, MXNetTypeError, MXNetValueError, entry_point, hide_frames
from reglue.core.modes import state
from reglue.ops.call import bind
from reglue.ops.families.arithmetic import FORMS, divide
from reglue.ops.registry import lookup

_FLOAT32 = torch.float32
NUMBERS = (int, float, np.generic)


def binary(key: str, lhs: Any, rhs: Any) -> Any:
    """Apply the function ``key`` of ``FORMS`` to two operands, one of which may be a number."""
    forms = FORMS[key]
    if isinstance(rhs, NUMBERS) and isinstance(lhs, Methods):
        return apply(lhs._result_class, forms.scalar, (lhs,), {"scalar": rhs})
    if isinstance(lhs, NUMBERS) and isinstance(rhs, Methods):
        return apply(rhs._result_class, forms.reversed_scalar, (rhs,), {"scalar": lhs})
    if not (isinstance(lhs, Methods) and isinstance(rhs, Methods)):
        other = type(rhs if isinstance(lhs, Methods) else lhs)
        raise MXNetTypeError(
            f"{key} takes NDArrays, Symbols and numbers, but was given a {other.__module__}.{other.__name__}."
        )
    if state.trace is not None:
        op = forms.neutral
    elif isinstance(lhs, Symbolic) and lhs._escaped() is None:
        op = forms.elementwise
    else:
        op = forms.broadcast
    return apply(lhs._result_class, op, (lhs, rhs), {}, hint=forms.elementwise.lower())


Operator = Callable[[Any, Any], Any]
A = TypeVar("A", bound="Methods")  # an array or a symbol


def operator_method(general: Operator, kernel: Operator | None) -> Operator:
    """Make a method of ``general``, which ``kernel`` may stand in for on float32."""
    as_operand: Any = number_as_tensor if kernel in (torch.add, torch.sub, torch.mul, divide) else float

    def method(self: Any, other: Any) -> Any:
        try:
            cls, kind, result = type(self), type(other), None
            if kernel and cls is cls._array_class:
                if kind is cls and other._data.dtype is _FLOAT32:
                    result = shortcut(kernel, self, other._data)
                elif kind is float or (kind is int and -(2**53) < other < 2**53):
                    result = shortcut(kernel, self, as_operand(other) if other else float(other))
            return general(self, other) if result is None else result
        except Exception as error:
            hide_frames(error)
            raise

    return method


def _forward(key: str) -> Callable[[A, A | Scalar], A]:
    return operator_method(functools.partial(binary, key), FORMS[key].on_floats)


def _reflected(key: str) -> Callable[[A, A | Scalar], A]:
    return entry_point(lambda self, other: binary(key, other, self))


def _in_place(key: str) -> Callable[[A, A | Scalar], A]:
    return in_place_method(functools.partial(binary, key))


def in_place_method(general: Operator) -> Operator:
    def method(self: Any, other: Any) -> Any:
        result = general(self, other)
        if result is NotImplemented or (isinstance(result, Symbolic) and state.trace is None):
            return result  # a plain Symbol has no memory to write to
        write(self, result)
        return self

    return entry_point(method)


if TYPE_CHECKING:
    from mxnet._stubs.methods import Fluent
else:
    Fluent = object


class Methods(Fluent):
    """Everything here is made of operators, and so means the same eagerly, in a trace and in a graph."""

    _array_class: ClassVar[Any]
    _symbol_class: ClassVar[Any]
    _result_class: ClassVar[Any]  # the array class for an array, and the symbol class for a symbol
    _numpy_class: ClassVar[Any]  # the result class of mx.np
    _is_numpy: bool
    __array_priority__ = 1000.0  # so that a NumPy scalar on the left defers to us

    __add__, __radd__, __iadd__ = _forward("add"), _reflected("add"), _in_place("add")
    __sub__, __rsub__, __isub__ = _forward("sub"), _reflected("sub"), _in_place("sub")
    __mul__, __rmul__, __imul__ = _forward("mul"), _reflected("mul"), _in_place("mul")
    __truediv__, __rtruediv__, __itruediv__ = _forward("div"), _reflected("div"), _in_place("div")
    __div__, __rdiv__, __idiv__ = __truediv__, __rtruediv__, __itruediv__
    __mod__, __rmod__, __imod__ = _forward("mod"), _reflected("mod"), _in_place("mod")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __lt__, __le__ = _forward("lesser"), _forward("lesser_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    if TYPE_CHECKING:  # NDArray and Symbol each define these

        @property
        def shape(self) -> Dims: ...
        @property
        def ndim(self) -> int: ...
        @property
        def dtype(self) -> Any: ...
        def as_in_context(self, context: Context) -> Self: ...
        def _viewed_as(self, cls: Any) -> Any: ...

    def _apply(self, op: str, *others: Any, view: bool = False, name: str | None = None, **attrs: Any) -> Any:
        return apply(self._result_class, op, (self, *others), attrs, name=name, view=view)

    @entry_point
    def __neg__(self) -> Self:
        return binary("mul", self, -1.0)

    def __abs__(self) -> Self:
        return self.abs()

    @property
    def T(self) -> Self:
        """A copy with the axes in reverse order."""
        return self._apply("transpose")

    @entry_point
    def reshape(self, *shape: Shape, **kwargs: Any) -> Self:
        """Return a view with another shape, which may use the codes of ``nd.reshape``, such as -1 and 0.

        Args:
            *shape: The sizes, as a tuple or as separate arguments. The keywords ``shape`` and ``reverse`` are taken
                too.

        Example:
            >>> x = nd.zeros((2, 3, 4))
            >>> x.reshape(6, 4).shape, x.reshape((0, -1)).shape
            ((6, 4), (2, 12))
        """
        if shape and isinstance(shape[0], list | tuple):
            kwargs.update(zip(("shape", "reverse"), (tuple(shape[0]), *shape[1:])))
        elif shape:
            kwargs["shape"] = shape
        elif not kwargs:
            raise MXNetValueError("reshape needs a shape.")
        return self._apply("reshape", view=True, **kwargs)

    @entry_point
    def flatten(self, inplace: bool = False, **kwargs: Any) -> Self:
        """Merge every axis after the first, which gives a matrix.

        Args:
            inplace: Return a view instead of a copy.

        Example:
            >>> nd.zeros((2, 3, 4)).flatten().shape
            (2, 12)
        """
        return self._apply("flatten", view=inplace, **kwargs)

    @entry_point
    def expand_dims(self, axis: int, inplace: bool = False, **kwargs: Any) -> Self:
        """Insert an axis of size 1.

        Args:
            axis: The place of the new axis in the result. -1 puts it last.
            inplace: Return a view instead of a copy.

        Example:
            >>> nd.zeros((2, 3)).expand_dims(0).shape
            (1, 2, 3)
        """
        return self._apply("expand_dims", view=inplace, axis=axis, **kwargs)

    @entry_point
    def squeeze(self, axis: Axes = None, inplace: bool = False, **kwargs: Any) -> Self:
        """Remove axes of size 1.

        Args:
            axis: An axis or several, by default all that have size 1.
            inplace: Return a view instead of a copy.

        Example:
            >>> nd.zeros((1, 3, 1)).squeeze(-1).shape
            (1, 3)
        """
        return self._apply("squeeze", view=inplace, axis=axis, **kwargs)

    @entry_point
    def astype(self, dtype: DType, copy: bool = True, **kwargs: Any) -> Self:
        """Convert the elements to another type. Conversion to an integer truncates.

        Args:
            dtype: A name such as "int32", or a NumPy type.
            copy: If False, an array that has that type already is returned itself.

        Example:
            >>> nd.array([1.9, -1.9]).astype("int32").asnumpy().tolist()
            [1, -1]
        """
        if not copy and self._has_dtype(dtype):
            return self
        return self._apply("cast", dtype=dtype, **kwargs)

    @entry_point
    def split_v2(self, indices_or_sections: Shape, axis: int = 0, squeeze_axis: bool = False) -> Any:
        """Cut ``axis`` into a number of equal parts, or at each of a tuple of positions."""
        if isinstance(indices_or_sections, tuple | list):
            return self._apply("_split_v2", indices=(0, *indices_or_sections), axis=axis, squeeze_axis=squeeze_axis)
        try:
            return self._apply("split", num_outputs=indices_or_sections, axis=axis, squeeze_axis=squeeze_axis)
        except MXNetError as error:
            raise MXNetValueError(*error.args) from None

    def as_np_ndarray(self) -> Any:
        """Return a view that follows the rules of ``mx.np``, and has the same place on the tape."""
        return self if self._is_numpy else self._viewed_as(self._array_class._numpy_class)

    def as_nd_ndarray(self) -> Any:
        """Return a view that follows the rules of ``mx.nd``, and has the same place on the tape."""
        return self._viewed_as(self._array_class._classic_class) if self._is_numpy else self

    def _has_dtype(self, dtype: Any) -> bool:
        return False

    def _select(self, key: Any, ctx: Context) -> Any:
        items, indices = parse_key(key, self._array_class, ctx)
        return self._apply("_index", *indices, view=not indices, key=items, scalars=self._is_numpy or state.np_shape)

    def _assign(self, key: Any, value: Any, ctx: Context) -> None:
        items, indices = parse_key(key, self._array_class, ctx)
        attrs: dict[str, Any] = {"key": items}
        if isinstance(value, NUMBERS):
            attrs["scalar"] = value
        else:
            value = value.tostype("default") if isinstance(value, Array) and value._is_sparse else value  # type: ignore[attr-defined]
            indices.insert(0, value if isinstance(value, Methods) else self._array_class._from(value, ctx, self.dtype))
        if isinstance(self, Array) and all(isinstance(each, Array) for each in indices):
            writes.assign(bind("_index_assign", attrs, 1 + len(indices)), self, indices)
        else:
            write(self, self._apply("_index_assign", *indices, **attrs))


FLUENT = """
    abs arccos arccosh arcsin arcsinh arctan arctanh argmax argmax_channel argmin argsort broadcast_axes broadcast_like
    broadcast_to cbrt ceil clip cos cosh degrees depth_to_space diag exp expm1 fix flip floor log log10 log1p log2
    log_softmax max mean min nanprod nansum norm one_hot ones_like pad pick prod radians rcbrt reciprocal relu repeat
    reshape_like rint round rsqrt shape_array sigmoid sign sin sinh size_array slice slice_axis slice_like softmax
    softmin sort space_to_depth split sqrt square sum swapaxes take tan tanh tile topk transpose trunc zeros_like
""".split()  # noqa: SIM905


def _add_fluent_methods() -> None:
    """``x.sum(axis=1)`` is ``sum(x, axis=1)``."""

    def fluent(name: str) -> Callable[..., Any]:
        op = lookup(name)
        kernel = op.on_floats

        def method(self: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                if kernel and type(self) is self._array_class and not (args or kwargs):  # noqa: SIM102
                    if (result := shortcut(kernel, self)) is not None:
                        return result
                return call_operator(self._result_class, op, name, (self, *args), kwargs)
            except Exception as error:
                hide_frames(error)
                raise

        method.__name__, method.__qualname__ = name, f"Methods.{name}"
        describe(method, op, None)
        return method

    for name in FLUENT:
        setattr(Methods, name, fluent(name))


_add_fluent_methods()
