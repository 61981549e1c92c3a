"""The array type of ``mx.nd``."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np
import torch

from mxnet._frontend.dispatch import Symbolic, apply, write
from mxnet._frontend.methods import Methods
from mxnet._frontend.types import ArrayLike, DType, Key, SciPyMatrix, Shape
from mxnet.ndarray._gradients import Differentiable
from reglue.array import sparse, tape
from reglue.array.array import Array, join
from reglue.array.dispatch import invoke
from reglue.core import dtypes, gpus
from reglue.core.devices import CPU, Context, current_context, num_gpus
from reglue.core.errors import MXNetTypeError, MXNetValueError, entry_point
from reglue.core.modes import state
from reglue.core.storage import lent, writable
from reglue.formats import params
from reglue.ops.call import bind
from reglue.ops.sparse.layouts import LAYOUTS

if TYPE_CHECKING:
    from mxnet.ndarray._sparse_arrays import CSRNDArray, RowSparseNDArray
    from mxnet.numpy._types import ndarray

__all__ = ["NDArray", "array", "empty", "waitall"]

_by_handle: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
py_slice = slice  # programs import this name from MXNet
_STORAGE_TYPE_STR_TO_ID = {"undefined": -1, "default": 0, "row_sparse": 1, "csr": 2}
_DTYPE_MX_TO_NP = {-1: None, **{code: dtypes.TO_NUMPY[dtype] for dtype, code in dtypes.CODES.items()}}
_DTYPE_NP_TO_MX = {dtype: code for code, dtype in _DTYPE_MX_TO_NP.items()}


class NDArray(Differentiable):
    """A multi-dimensional array on a context. Make one with ``mx.nd.array``, ``zeros`` or any operator.

    It differs from a NumPy array in these ways:

    - The default dtype is float32, and an operator refuses arrays of different dtypes. Convert with ``astype``.
    - One element, or a sum of all, has the shape (1,). ``asscalar`` gives the number.
    - A comparison gives 1 and 0 in the dtype of its operands.
    - Only ``reshape`` and a selection without gaps are views. ``T`` and ``x[:, 0]`` are copies.

    ``x[key] = value`` and ``x += value`` write in place. Most operators are also methods: ``x.sum(axis=1)`` is
    ``nd.sum(x, axis=1)``. For arrays with NumPy's rules, see ``mx.np``.

    Args:
        handle: The ``handle`` of a live array to wrap, as monitor callbacks do. Programs seldom call the class itself.
        writable: Share the memory of that array. If not, it is copied.

    Example:
        >>> x = nd.array([[1, 2, 3], [4, 5, 6]])
        >>> x.shape, x.dtype, x.context
        ((2, 3), <class 'numpy.float32'>, cpu(0))
        >>> x[0, 1:] = 0
        >>> (2 * x + 1).sum(axis=1).asnumpy().tolist()
        [5.0, 33.0]
    """

    def __init__(self, handle: Any = None, writable: bool = True) -> None:
        """Wrap the ``handle`` of a live array, as monitor callbacks do. Unless ``writable``, this is a copy."""
        if handle is not None:
            source = _by_handle.get(handle.value or 0) if isinstance(handle, ctypes.c_void_p) else None
            if source is None:
                raise MXNetTypeError("This is not the handle of a live array. Make an array with mx.nd.array().")
            self._data, self._ctx = source._data if writable else source._data.clone(), source._ctx
            if writable:
                join(source, self)

    @property
    def handle(self) -> ctypes.c_void_p:
        """A number that stands for this array while it lives. It is not an address that C code could use."""
        _by_handle[id(self)] = self
        return ctypes.c_void_p(id(self))

    _as_parameter_ = handle  # for ctypes.cast(array, NDArrayHandle)

    @staticmethod
    def _sparse_zeros(*args: Any, **kwargs: Any) -> Any:
        from mxnet.ndarray.sparse import zeros  # late, to avoid an import cycle

        return zeros(*args, **kwargs)

    @classmethod
    def _from(cls, source: Any, ctx: Context, dtype: Any) -> Self:
        """Copy Python or NumPy data."""
        wanted = dtypes.as_torch(dtype)
        try:
            values = np.array(source, np.float32 if wanted is torch.bfloat16 else dtype, order="C")
        except OverflowError:  # NumPy 2 refuses the integers that NumPy 1 wrapped around
            values = np.array(source).astype(dtype)
        except (TypeError, ValueError) as error:
            raise MXNetTypeError(f"Cannot make an array from this {type(source).__name__}: {error}") from error
        array = cls._wrap(dtypes.from_numpy(values).to(ctx.device, wanted), ctx)
        if state.trace is not None:
            state.trace.constant(array, source)
        return array

    # Shape, type and context

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        if state.trace is not None:
            state.trace.read_array_shape(self)
        return tuple(self._data.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        if state.trace is not None:
            state.trace.read_array_shape(self, rank_only=True)
        return self._data.dim()

    @property
    def size(self) -> int:
        """The number of elements."""
        if state.trace is not None:
            state.trace.read_array_shape(self)
        return self._data.numel()

    @property
    def dtype(self) -> Any:
        """The NumPy type of the elements."""
        if state.trace is not None:
            state.trace.read_array_dtype(self)
        return dtypes.TO_NUMPY[self._data.dtype]

    @property
    def __numpy_dtype__(self) -> Any:
        return np.dtype(self.dtype)

    def _has_dtype(self, dtype: Any) -> bool:
        return self._data.dtype is dtypes.as_torch(dtype)

    @property
    def context(self) -> Context:
        """Where the array lives."""
        return self._ctx

    ctx = context

    @property
    def writable(self) -> bool:
        """True: every array can be written."""
        return True

    @property
    def stype(self) -> str:
        """The kind of storage."""
        return "default"

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise MXNetTypeError("An array without axes has no length.")
        return shape[0]

    def __repr__(self) -> str:
        values = dtypes.to_numpy(self._data.float() if self._data.dtype is torch.bfloat16 else self._data)
        return f"\n{values}\n<{type(self).__name__} {'x'.join(map(str, self._data.shape))} @{self._ctx}>"

    # Early programs call these for what indexing does.

    def _at(self, idx: int) -> Any:
        return self[idx]

    def _slice(self, start: int | None, stop: int | None) -> Any:
        return self[start:stop]

    def _sync_copyfrom(self, source_array: Any) -> None:
        self[:] = source_array

    # Values

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """Return a copy as a NumPy array, of the same shape and dtype. On a GPU, this waits for the values.

        Example:
            >>> nd.array([1, 2]).asnumpy()
            array([1., 2.], dtype=float32)
        """
        data = self._read()
        values = dtypes.to_numpy(data)
        return values if data.is_cuda else values.copy()

    def asscalar(self) -> Any:
        """Return the only element, as a NumPy scalar.

        Example:
            >>> print(nd.array([1, 2]).sum().asscalar())
            3.0
        """
        if self._data.numel() != 1:
            raise MXNetValueError(f"asscalar needs exactly one element, but the shape is {tuple(self._data.shape)}.")
        data = self._read()
        return np.float32(data.item()) if data.dtype is torch.float32 else dtypes.to_numpy(data).flat[0]

    def __bool__(self) -> bool:
        if self._data.numel() > 1:
            raise MXNetValueError(f"An array of shape {tuple(self._data.shape)} is neither true nor false.")
        return bool(self.size and self._read())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("An NDArray is always copied on its way to NumPy.")
        return self.asnumpy() if dtype is None else self.asnumpy().astype(dtype, copy=False)

    def wait_to_read(self) -> None:
        """Wait until the array is computed. On a CPU it always is."""
        if self._data.is_cuda:
            torch.cuda.synchronize(self._data.device)

    @entry_point
    def __getitem__(self, key: Key) -> Self:
        """Index as in NumPy. A selection without gaps is a view, and any other is a copy.

        Args:
            key: Integers, slices, None, an ellipsis, and lists or arrays of positions. One element has the shape (1,).

        Example:
            >>> x = nd.arange(6).reshape(2, 3)
            >>> x[1].shape, x[1, 2].shape, x[:, [0, 2]].shape
            ((3,), (1,), (2, 2))
            >>> x[0][:] = 9  # a view
            >>> x[:, 0][:] = 7  # a copy
            >>> x.asnumpy().tolist()
            [[9.0, 9.0, 9.0], [3.0, 4.0, 5.0]]
        """
        return self._select(key, self._ctx)

    @entry_point
    def __setitem__(self, key: Key, value: ArrayLike) -> None:
        self._assign(key, value, self._ctx)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    @staticmethod
    def _basic_indexing_slice_is_contiguous(slc_key: Any, shape: tuple[int, ...]) -> bool:
        """Whether these slices of an array of this shape are one run of memory, and so give a view."""
        return bool(np.empty(shape, np.uint8)[slc_key].flags.c_contiguous)

    @entry_point
    def slice_assign(
        self, rhs: NDArray, begin: Sequence[int | None], end: Sequence[int | None], step: Sequence[int | None]
    ) -> Self:
        """Write ``rhs`` into the slice with these bounds, and return the array."""
        write(self, self._apply("_slice_assign", rhs, begin=begin, end=end, step=step))
        return self

    @entry_point
    def slice_assign_scalar(
        self, value: float, begin: Sequence[int | None], end: Sequence[int | None], step: Sequence[int | None]
    ) -> Self:
        """Fill the slice with these bounds with ``value``, and return the array."""
        write(self, self._apply("_slice_assign_scalar", scalar=value, begin=begin, end=end, step=step))
        return self

    # Sharing memory

    def to_dlpack_for_read(self) -> Any:
        """Return a DLPack capsule with the array's memory, which its taker must not change."""
        return self._read().__dlpack__()

    def to_dlpack_for_write(self) -> Any:
        """Return a DLPack capsule with the array's memory, which its taker may change."""
        return self.__dlpack__()

    def __dlpack__(self, **options: Any) -> Any:
        return writable(lent(self._read())).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._data.__dlpack_device__()

    # Copies

    def copy(self) -> Self:
        """Return a copy on the same context. Under ``autograd.record()``, gradients flow through it.

        Example:
            >>> x = nd.ones(2)
            >>> x.copy()[:] = 0
            >>> x.asnumpy().tolist()
            [1.0, 1.0]
        """
        return self._apply("_copy")

    def __copy__(self) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {"handle": params.array_to_bytes(self._stored(), state.np_shape)}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(vars(self._restored(params.array_from_bytes(fields["handle"]))))

    def _stored(self) -> params.Stored:
        return params.Stored(self._read(), self._ctx)

    @classmethod
    def _restored(cls, stored: params.Stored) -> Any:
        """Make an array that was read from a file. One from a GPU that is not here goes to the CPU."""
        ctx = stored.ctx if stored.ctx.device_type == "gpu" and stored.ctx.device_id < num_gpus() else CPU
        if stored.stype != "default":
            return sparse.restored(LAYOUTS[stored.stype](stored.shape, stored.data, *stored.indices), ctx)
        return cls._wrap(stored.data.to(ctx.device), ctx)

    def __deepcopy__(self, memo: Any) -> Self:
        return self._wrap(self._read().clone(), self._ctx)

    @entry_point
    def copyto(self, other: NDArray | Context) -> Self:
        """Copy into the array ``other``, or to a new array on the context ``other``, and return that.

        Args:
            other: A context, or an array of the same shape. The values are converted to its dtype.

        Example:
            >>> target = nd.zeros(2, dtype="int32")
            >>> nd.array([1.5, 2]).copyto(target).asnumpy().tolist()
            [1, 2]
            >>> target.copyto(mx.cpu(1)).context
            cpu(1)
        """
        if isinstance(other, Context):
            if other == self._ctx:
                return self.copy()
            tape.leave_trace(f"copies an array to {other}")
            other = self._empty_on(other)
        elif not isinstance(other, Array | Symbolic):
            raise MXNetTypeError(f"copyto takes an NDArray or a context, but was given a {type(other).__name__}.")
        write(other, self)
        return other  # type: ignore[return-value]

    def _empty_on(self, ctx: Context) -> Any:
        return self._wrap(torch.empty_like(self._data, device=ctx.device, pin_memory=ctx.is_pinned), ctx)

    def as_in_context(self, context: Context) -> Self:
        """Return the array itself if it is on ``context``, or else a copy that is.

        Args:
            context: Where the result must be, such as ``mx.gpu(0)``.

        Example:
            >>> x = nd.ones(2)
            >>> x.as_in_context(mx.cpu()) is x, x.as_in_context(mx.cpu(1)).context
            (True, cpu(1))
        """
        return self if context == self._ctx else self.copyto(context)

    @overload
    def tostype(self, stype: Literal["csr"]) -> CSRNDArray: ...
    @overload
    def tostype(self, stype: Literal["row_sparse"]) -> RowSparseNDArray: ...
    @overload
    def tostype(self, stype: str) -> NDArray: ...
    @entry_point
    def tostype(self, stype: str) -> NDArray:
        """Return a copy with the storage type ``stype``.

        Args:
            stype: "default" for dense, "csr" for a matrix in compressed rows, or "row_sparse" to keep only the rows
                that are not all 0.

        Example:
            >>> nd.array([[0, 0], [0, 5]]).tostype("row_sparse").indices.asnumpy().tolist()
            [1]
        """
        return self._apply("cast_storage", stype=stype)

    if TYPE_CHECKING:

        def as_np_ndarray(self) -> ndarray: ...
        def as_nd_ndarray(self) -> NDArray: ...

    def _viewed_as(self, cls: type[NDArray]) -> NDArray:
        if self._is_sparse:
            raise MXNetTypeError("mx.np has no sparse arrays. Convert this one with tostype('default') first.")
        return self._alias(cls) if state.trace is None else invoke(bind("_copy", {}, 1), [self], cls, view=True)[0]


NDArray._array_class = NDArray._result_class = NDArray._classic_class = NDArray  # type: ignore[attr-defined]


def array_class() -> type[NDArray]:
    """The type of the arrays that parameters, datasets and readers make in this thread."""
    return NDArray._numpy_class if state.np_array else NDArray


def is_scipy_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


def in_mode(value: Any) -> Any:
    """Return a dense array or a symbol that was just made as one of ``mx.np``, if this thread is in NumPy mode."""
    return value.as_np_ndarray() if state.np_array and not getattr(value, "_is_sparse", False) else value


@entry_point
def array(source_array: ArrayLike | SciPyMatrix, ctx: Context | None = None, dtype: DType | None = None) -> NDArray:
    """Copy data into a new array.

    Args:
        source_array: Nested lists, a NumPy array or an NDArray. A SciPy matrix gives a CSR array.
        ctx: Where to put it, by default on the current context.
        dtype: The type of the elements. An NDArray or a SciPy matrix keeps its own by default. Everything else becomes
            float32, even a NumPy array of integers.

    Example:
        >>> x = nd.array(np.array([[1, 2], [3, 4]]))
        >>> x.shape, x.dtype
        ((2, 2), <class 'numpy.float32'>)
        >>> nd.array([1, 2], dtype="int32").asnumpy().tolist()
        [1, 2]
    """
    ctx = ctx or current_context()
    if isinstance(source_array, Methods):
        return source_array.as_nd_ndarray().astype(source_array.dtype if dtype is None else dtype).as_in_context(ctx)
    if is_scipy_sparse(source_array):
        from mxnet.ndarray.sparse import csr_matrix  # late, to avoid an import cycle

        return csr_matrix(source_array, ctx=ctx, dtype=dtype)
    return NDArray._from(source_array, ctx, np.float32 if dtype is None else dtype)


@entry_point
def empty(shape: Shape, ctx: Context | None = None, dtype: DType | None = None, stype: str | None = None) -> NDArray:
    """Return an array whose values are still to be written.

    Args:
        shape: The size of each axis, or one number for a vector.
        ctx: Where to put it, by default on the current context.
        dtype: The type of the elements, by default float32.
        stype: "csr" or "row_sparse" for a sparse array.

    Example:
        >>> nd.empty((2, 3)).shape
        (2, 3)
    """
    if stype not in (None, "default"):
        return NDArray._sparse_zeros(stype, shape, ctx, dtype)
    return apply(NDArray, "_zeros", (), {"shape": shape, "ctx": ctx, "dtype": dtype})


def waitall() -> None:
    """Wait until every array is computed. On a CPU they always are."""
    gpus.wait_for_all()
