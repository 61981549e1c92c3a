"""Sparse arrays: what they hold in the place of a tensor, and how they take writes."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from reglue.array.array import A, Array
from reglue.core import settings, torch_private
from reglue.core.devices import Context
from reglue.core.errors import MXNetError
from reglue.core.source import user_location
from reglue.core.storage import writable
from reglue.ops.attributes import Shape
from reglue.ops.sparse.layouts import LAYOUTS, Operand, Rows, SparseLayout, added, stored_as


class StorageFallbackWarning(UserWarning):
    """A sparse array was made dense, because an operator has no way with its storage."""


_warned: set[str] = set()


def warn_of_densifying(what: str, operands: Sequence[Operand]) -> None:
    """Warn once for each operator, unless the dense forms take no more memory."""
    sparse = [each for each in operands if isinstance(each, SparseLayout) and not each.is_full]
    if sparse and what not in _warned and settings.STORAGE_FALLBACK_LOG_VERBOSE.get():
        _warned.add(what)
        message = (
            f"{what} makes a dense copy of a {sparse[0].stype} array of shape {sparse[0].shape}. "
            "If that is intended, convert the array with tostype('default') first."
        )
        place = user_location()
        warnings.warn_explicit(message, StorageFallbackWarning, *((place.filename, place.line) if place else ("", 0)))


def blank(shape: Shape, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Zeros that take no memory."""
    return torch.zeros((), dtype=dtype, device=device).expand(shape)


class Cell(Tensor):
    """Holds a layout, for the arrays that share it. A write replaces the layout, or changes its values in place.

    It is a tensor of the array's shape and dtype, so code that only looks at those needs no case for it. A torch
    function that reads it is given a dense copy, and one that writes to it has the result stored back.
    """

    parts: SparseLayout  # as they were given
    is_checked: bool

    @staticmethod
    def of(parts: SparseLayout, is_checked: bool = True) -> "Cell":
        cell: Cell = Tensor._make_subclass(Cell, blank(parts.shape, parts.values.dtype, parts.values.device))
        cell.parts, cell.is_checked = parts, is_checked
        SparseArray.in_use = True
        return cell

    @property
    def contents(self) -> SparseLayout:
        """The parts, in order. Those of a user wait for their first use, so that ``check_format`` sees them."""
        if not self.is_checked:
            parts = self.parts
            if flaw := parts.flaw():
                raise MXNetError(f"A {parts.stype} array of shape {parts.shape} is malformed: {flaw}.")
            self.hold(parts if parts.is_ordered() else parts.summed(parts.shape, parts.keys(), parts.values))
        return self.parts

    def hold(self, parts: SparseLayout) -> Self:
        self.parts, self.is_checked = parts, True
        return self

    def filled(self) -> Tensor:
        """Store every entry, and return the dense tensor through which they can be written."""
        return writable(self.hold(self.contents.filled())).parts.dense()  # type: ignore[attr-defined,no-any-return]

    def stand_in(self) -> Tensor:
        """A tensor to mark this array's place on the tape. Only its shape means anything."""
        return blank(self.parts.shape, self.dtype if self.dtype.is_floating_point else torch.float64, self.device)

    # What is asked of every tensor is answered without a detour through torch.
    shape = property(lambda self: torch.Size(self.parts.shape))
    dtype = property(lambda self: self.parts.values.dtype)
    device = property(lambda self: self.parts.values.device)
    data = property(lambda self: self)
    nbytes = property(lambda self: sum(each.nbytes for each in (self.parts.values, *self.parts.indices)))

    def zero_(self) -> Self:
        return self.hold(self.parts.zeros(self.parts.shape, self.dtype, self.device))

    def copy_(self, other: Tensor, non_blocking: bool = False) -> Self:
        source = operand_of(other)
        parts = self._converted(source)
        shared = isinstance(source, SparseLayout) and parts.values is source.values
        return self.hold(parts.holding(parts.values.clone()) if shared else parts)

    def take_gradient(self, gradient: Tensor | None, add: bool) -> None:
        parts = [self.contents] if add else []
        if gradient is not None:
            parts.append(self._converted(operand_of(gradient.detach())))
        writable(self)
        if not parts:
            self.zero_()
        else:
            self.hold(parts[0] if len(parts) == 1 else added(parts))

    def _converted(self, source: Operand) -> SparseLayout:
        if isinstance(source, Tensor):
            source = source.to(self.device, self.dtype).expand(self.parts.shape)
        parts: Any = stored_as(source, self.parts.stype)
        return moved(parts, self.device, self.dtype)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = function.__name__
        if name in _ABOUT_THE_SHAPE:
            return torch_private.as_plain_tensors(function, args, kwargs or {})
        copies: list[tuple[Cell, Tensor]] = []

        def dense(item: Any) -> Any:
            if isinstance(item, list | tuple) and any(isinstance(each, Cell) for each in item):
                return [dense(each) for each in item]
            if not isinstance(item, Cell):
                return item
            if name not in _INTO_DENSE:
                warn_of_densifying("This operation", [item.contents])
            copies.append((item, item.contents.dense()))
            return copies[-1][1]

        result = function(*map(dense, args), **{key: dense(value) for key, value in (kwargs or {}).items()})
        if name == "__setitem__" or (name.endswith("_") and not name.endswith("__")):
            written = args[0] if isinstance(args[0], list | tuple) else args[:1]
            for cell, copy in copies:
                if any(cell is each for each in written):
                    cell.copy_(copy)
        return result


_ABOUT_THE_SHAPE = {"__get__", "__len__", "dim", "element_size", "is_contiguous", "is_floating_point", "numel", "size"}
_INTO_DENSE = {"__setitem__", "copy_"}


def operand_of(tensor: Tensor) -> Operand:
    if isinstance(tensor, Cell):
        return tensor.contents
    return Rows.from_torch(tensor) if tensor.is_sparse else tensor


def moved(
    parts: SparseLayout, device: torch.device, dtype: torch.dtype | None = None, copy: bool = False
) -> SparseLayout:
    values = parts.values.to(device, dtype, copy=copy)
    return type(parts)(parts.shape, values, *(each.to(device, torch.int64) for each in parts.indices))


class SparseArray(Array):
    """The state of a sparse NDArray."""

    _data: Cell
    _is_sparse = True
    _array_class: ClassVar[Any]
    _classes: ClassVar[dict[str, type["SparseArray"]]] = {}  # the public class for each storage type
    in_use: ClassVar[bool] = False  # until there is a sparse array, hot paths need not look for one

    @classmethod
    def _wrap(cls, data: Tensor, ctx: Context) -> Any:
        """The class follows the storage, whatever array the data was derived from."""
        if not isinstance(data, Cell):
            return cls._array_class._wrap(data, ctx)
        array = object.__new__(cls._classes[data.parts.stype])
        array._data, array._ctx = data, ctx
        return array

    @classmethod
    def _holding(cls, parts: SparseLayout, ctx: Context, is_checked: bool = True) -> Any:
        return cls._wrap(Cell.of(parts, is_checked), ctx)

    def _alias(self, cls: type[A]) -> A:
        return super()._alias(type(self))  # type: ignore[return-value]


def whole(array: Array) -> Tensor:
    """The dense tensor through which to write. A sparse array stores every entry from then on."""
    return array._data.filled() if isinstance(array, SparseArray) else array._data


def restored(parts: SparseLayout, ctx: Context) -> Any:
    """Make an array of what a file held."""
    if not len(parts.values):  # a matrix of zeros may have been saved without pointers
        return zeros(parts.stype, parts.shape, parts.values.dtype, ctx)
    return SparseArray._holding(moved(parts, ctx.device), ctx, is_checked=False)


def zeros(stype: str, shape: Sequence[int], dtype: torch.dtype, ctx: Context) -> Any:
    if stype == "default":
        return SparseArray._wrap(torch.zeros(shape, dtype=dtype, device=ctx.device), ctx)
    return SparseArray._holding(LAYOUTS[stype].zeros(tuple(shape), dtype, ctx.device), ctx)


def any_sparse(arrays: Sequence[Array]) -> bool:
    return SparseArray.in_use and any(array._is_sparse for array in arrays)


def stype_of(array: Array) -> str:
    return array._data.parts.stype if isinstance(array, SparseArray) else "default"


def converted(array: Array, ctx: Context, dtype: torch.dtype | None = None) -> Any:
    """Return a copy with the same storage type, off the tape."""
    if isinstance(array, SparseArray):
        return array._holding(moved(array._data.contents, ctx.device, dtype, copy=True), ctx)
    return array._wrap(array._data.to(ctx.device, dtype, copy=True), ctx)
