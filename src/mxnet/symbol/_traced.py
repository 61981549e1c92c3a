"""The side of a Symbol that acts as an array, because a trace has given it a value."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from mxnet._frontend.dispatch import Symbolic, write
from mxnet._frontend.methods import Methods
from mxnet._frontend.types import DType
from mxnet.base import NotImplementedForSymbol
from reglue.core import dtypes
from reglue.core.devices import Context
from reglue.core.errors import entry_point
from reglue.core.modes import state
from reglue.trace.tracer import Trace


def _as_array(name: str) -> Callable[..., Any]:
    """A method that is NDArray's, called on the value."""

    def method(self: Traced, *args: Any, **kwargs: Any) -> Any:
        if not self._has_value:
            raise NotImplementedForSymbol(method, None)
        return getattr(self._array(), name)(*args, **kwargs)

    method.__name__, method.__doc__ = name, f"As ``NDArray.{name}``, for a Symbol inside a hybridized block."
    return entry_point(method)


class Traced(Methods, Symbolic):
    @property
    def _trace(self) -> Trace | None:
        trace: Trace | None = state.trace
        return trace if len(self._values) == 1 and self._values[0].trace is trace else None

    @property
    def _has_value(self) -> bool:
        return self._trace is not None or self._escaped() is not None

    def _array(self) -> Any:
        trace = self._trace
        return self._escaped() if trace is None else trace.lower(self._values[0])

    def _sparse_array(self) -> Any:
        """The value if it is sparse, since a sparse array has methods of its own."""
        array = self._values[0].array if self._has_value else None
        return self._array() if array is not None and array._is_sparse else None

    def _kind_of_value(self) -> Any:
        array = self._values[0].array
        return self._array_class if array is None or not array._is_sparse else type(array)

    def _as_symbol(self, array: Any) -> Any:
        return array if self._trace is None else self._of([self._trace.lift(array)])

    def _select(self, key: Any, ctx: Context) -> Any:
        sparse = self._sparse_array()
        return super()._select(key, ctx) if sparse is None else self._as_symbol(sparse[key])

    def astype(self, dtype: DType, copy: bool = True, **kwargs: Any) -> Self:
        """Convert to ``dtype``. Without ``copy``, a value that has that type already is returned itself."""
        sparse = self._sparse_array()
        if sparse is None:
            return super().astype(dtype, copy, **kwargs)
        return self._as_symbol(sparse.astype(dtype, copy, **kwargs))

    def _require_value(self, attribute: str) -> None:
        if not self._has_value:
            raise AttributeError(
                f"A Symbol has no {attribute} outside a hybridized block. Use infer_shape() or infer_type()."
            )

    def _read_shape(self, attribute: str, rank_only: bool = False) -> tuple[int, ...]:
        self._require_value(attribute)
        trace = self._trace
        return tuple(self._array().shape) if trace is None else trace.read_shape(self._values[0], rank_only)

    @property
    def shape(self) -> tuple[int, ...]:
        """Inside a hybridized block, the size of each axis. The trace then holds for this shape only."""
        return self._read_shape("shape")

    @property
    def size(self) -> int:
        """Inside a hybridized block, the number of elements."""
        return math.prod(self._read_shape("size"))

    @property
    def ndim(self) -> int:
        """Inside a hybridized block, the number of axes."""
        return len(self._read_shape("ndim", rank_only=True))

    @property
    def dtype(self) -> Any:
        """Inside a hybridized block, the NumPy type of the elements."""
        self._require_value("dtype")
        trace = self._trace
        return self._array().dtype if trace is None else dtypes.TO_NUMPY[trace.read_dtype(self._values[0])]

    def _has_dtype(self, dtype: Any) -> bool:
        return self._has_value and dtypes.as_torch(self.dtype) is dtypes.as_torch(dtype)

    @property
    def context(self) -> Context:
        """Inside a hybridized block, the context that it runs on."""
        self._require_value("context")
        trace = self._trace
        array = self._values[0].array
        return trace.ctx if array is None and trace is not None else array._ctx  # type: ignore[union-attr]

    ctx = context

    __bool__, __float__, __int__ = _as_array("__bool__"), _as_array("__float__"), _as_array("__int__")

    def copy(self) -> Self:
        """Inside a hybridized block, return a copy of the value."""
        if not self._has_value:
            raise NotImplementedForSymbol(self.copy, None)
        return self._apply("_copy")

    def detach(self) -> Self:
        """Inside a hybridized block, return a view that is not on the tape."""
        if not self._has_value:
            raise NotImplementedForSymbol(self.detach, None)
        return self._apply("_detach", view=True)

    def as_in_context(self, context: Context | None = None) -> Self:
        """Inside a hybridized block, return the value on ``context``."""
        if not self._has_value:
            raise NotImplementedForSymbol(self.as_in_context, None)
        return self if context == self.context else self.copyto(context)

    def copyto(self, other: Any) -> Any:
        """Inside a hybridized block, copy into an array or to a context."""
        if isinstance(other, Context):
            self._require_value("copyto")
            return self._as_symbol(self._array().copyto(other))
        write(other, self)
        return other

    @entry_point
    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._has_value:
            raise NotImplementedForSymbol(self.__setitem__, "[] =")
        self._assign(key, value, self.context)

    if not TYPE_CHECKING:  # what a program declares as a Symbol has no value, so a checker should refuse these
        asnumpy, asscalar, wait_to_read = _as_array("asnumpy"), _as_array("asscalar"), _as_array("wait_to_read")
        backward, attach_grad = _as_array("backward"), _as_array("attach_grad")

        def __getattr__(self, name):
            # The rest of NDArray, such as stype, grad and __array__, applies to the value.
            public = not name.startswith("_") or name == "__array__"
            if public and self._has_value and hasattr(self._kind_of_value(), name):
                return getattr(self._array(), name)
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
