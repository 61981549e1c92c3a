"""The functions that join, split, rearrange or edit arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as onp

from mxnet._frontend.methods import NUMBERS, Methods
from mxnet._frontend.types import ArrayLike, Axes, Shape
from mxnet.numpy._calls import call, number, only, operand, parts, plain, publish
from reglue.core.errors import MXNetError, MXNetValueError

if TYPE_CHECKING:
    from mxnet.numpy._types import ndarray


def _items(arrays: Any) -> list[Any]:
    if not (items := list(arrays)):
        raise MXNetValueError("At least one array is needed.")
    return items


def concatenate(seq: Iterable[ArrayLike], axis: int | None = 0, out: ndarray | None = None) -> ndarray:
    """Join arrays along ``axis``, or with None join them flattened."""
    return call("_npi_concatenate", *_items(seq), axis=axis, out=out)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    """Join two arrays along ``axis``, or flattened."""
    return call("_npi_concatenate", arr, values, axis=axis)


def stack(arrays: Iterable[ArrayLike], axis: int = 0, out: ndarray | None = None) -> ndarray:
    """Join arrays of one shape along a new axis."""
    return call("_npi_stack", *_items(arrays), axis=axis, out=out)


def vstack(arrays: Iterable[ArrayLike], out: ndarray | None = None) -> ndarray:
    """Join arrays along the first axis, a vector being one row."""
    return call("_npi_vstack", *_items(arrays), out=out)


row_stack = vstack


def hstack(arrays: Iterable[ArrayLike]) -> ndarray:
    """Join arrays along the second axis, or vectors end to end."""
    return call("_npi_hstack", *_items(arrays))


def dstack(arrays: Iterable[ArrayLike]) -> ndarray:
    """Join arrays along the third axis, which is added where it is missing."""
    return call("_npi_dstack", *_items(arrays))


def column_stack(tup: Iterable[ArrayLike]) -> ndarray:
    """Join arrays along the second axis, a vector being one column."""
    return call("_npi_column_stack", *_items(tup))


def _cut(op: str, ary: Any, where: Any, axis: int) -> list[Any]:
    where = tuple(sorted(where)) if isinstance(where, set) else plain(where)
    if isinstance(where, tuple):
        starts = (max(each + ary.shape[0 if ary.ndim == 1 else axis], 0) if each < 0 else each for each in where)
        return parts(call(op, ary, indices=(0, *starts), axis=axis))
    if where < 1:
        raise MXNetValueError(f"The number of parts must be at least 1, but it is {where}.")
    return parts(call(op, ary, indices=(), sections=where, axis=axis))


def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[ndarray]:
    """Cut ``axis`` at some positions, or into a number of parts whose sizes differ by at most 1."""
    return _cut("_npi_split", ary, indices_or_sections, axis)


def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[ndarray]:
    """Cut ``axis`` at some positions, or into a number of equal parts."""
    if not isinstance(plain(indices_or_sections), NUMBERS):
        return array_split(ary, indices_or_sections, axis)
    try:
        return parts(call("split", ary, num_outputs=indices_or_sections, axis=axis))
    except MXNetError as error:
        raise MXNetValueError(*error.args) from None


def _with_axes(ary: Any, least: int) -> Any:
    if getattr(ary, "ndim", least) < least:
        raise MXNetValueError(f"This split needs at least {least} axes, but the array has {ary.ndim}.")
    return ary


def vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """``split`` along the first axis."""
    return split(_with_axes(ary, 2), indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """``split`` along the second axis, or along that of a vector."""
    return _cut("_npi_hsplit", _with_axes(ary, 1), indices_or_sections, 1)


def dsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """``split`` along the third axis."""
    return _cut("_npi_dsplit", _with_axes(ary, 3), indices_or_sections, 2)


def shape(a: ArrayLike) -> tuple[int, ...]:
    """Return the size of each axis."""
    return a.shape if isinstance(a, Methods) else onp.shape(a)


def ravel(x: ArrayLike, order: str = "C") -> ndarray:
    """Return the elements as a vector."""
    only(order=(order, "C"))
    return call("_np_reshape", x, newshape=(-1,))


def expand_dims(a: ArrayLike, axis: int) -> ndarray:
    """Insert an axis of size 1."""
    return call("_npi_expand_dims", a, axis=axis)


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> ndarray:
    """Exchange two axes."""
    return call("_npi_swapaxes", a, dim1=axis1, dim2=axis2)


def broadcast_to(array: ArrayLike, shape: Shape) -> ndarray:
    """Repeat the array until it has ``shape``, in which -2 keeps a size."""
    return call("_npi_broadcast_to", array, shape=shape)


def broadcast_arrays(*args: ArrayLike) -> list[ndarray]:
    """Give all the arrays the shape that they broadcast to."""
    common = onp.broadcast_shapes(*map(shape, args))
    return [operand(each) if shape(each) == common else broadcast_to(each, common) for each in args]


def meshgrid(*xi: ArrayLike, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> list[ndarray]:
    """Spread each vector along an axis of its own. With 'xy' the first two axes are swapped, and with 'ij' not."""
    only(copy=(copy, True))
    if indexing not in ("xy", "ij"):
        raise MXNetValueError(f"indexing must be 'xy' or 'ij', but it is {indexing!r}.")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [operand(x).reshape([-1 if each == axis else 1 for each in range(len(xi))]) for x, axis in zip(xi, axes)]
    return lines if sparse else broadcast_arrays(*lines)


def tile(A: ArrayLike, reps: Shape) -> ndarray:
    """Repeat the whole array along each axis. ``reps`` and the axes are paired from the right."""
    return call("_npi_tile", A, reps=reps)


def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None, out: ndarray | None = None) -> ndarray:
    """Give each element, or slice along ``axis``, several times in a row: one number of times, or each its own."""
    counts = plain(repeats)
    if isinstance(counts, tuple) and len(counts) != 1:
        size = math.prod(shape(a)) if axis is None else shape(a)[axis]
        return take(a, onp.arange(size).repeat(onp.array(counts, int)), axis, out=out)
    return call("_np_repeat", a, repeats=counts[0] if isinstance(counts, tuple) else counts, axis=axis, out=out)


def resize(a: ArrayLike, new_shape: Shape) -> ndarray:
    """Fill ``new_shape`` with the elements of ``a``, starting over as often as needed."""
    flat = ravel(a)
    if getattr(flat, "size", None) == 0:
        return broadcast_to(flat.sum(), new_shape)
    places = call("_npi_cast", broadcast_to(call("_np_any", flat), new_shape), dtype="int64")
    return call("_npi_take", flat, call("_npx_arange_like", places), mode="wrap")


def flip(m: ArrayLike, axis: Axes = None, out: ndarray | None = None) -> ndarray:
    """Reverse the order along ``axis``, by default along every axis."""
    return call("_npi_flip", m, axis=axis, out=out)


def flipud(m: ArrayLike) -> ndarray:
    """Reverse the first axis."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> ndarray:
    """Reverse the second axis."""
    return flip(m, 1)


def rot90(m: ArrayLike, k: int = 1, axes: Shape = (0, 1)) -> ndarray:
    """Turn ``k`` times by 90 degrees, from the first of two ``axes`` towards the second."""
    return call("_npi_rot90", m, k=k, axes=axes)


def tril(m: ArrayLike, k: int = 0) -> ndarray:
    """Set the elements above the diagonal ``k`` to 0."""
    return call("_npi_tril", m, k=k)


def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, mode: str = "raise", out: ndarray | None = None
) -> ndarray:
    """Pick slices along ``axis``, or elements. An index outside is refused, or with ``mode`` clipped or wrapped."""
    indices = indices if isinstance(indices, Methods) else onp.asarray(indices, onp.int64)
    return call("_npi_take", ravel(a) if axis is None else a, indices, axis=axis or 0, mode=mode, out=out)


def unravel_index(indices: ArrayLike, shape: Shape, order: str = "C") -> tuple[ndarray, ...]:
    """Turn places in the flattened array into coordinates, one array for each axis of ``shape``."""
    only(order=(order, "C"))
    if isinstance(indices, NUMBERS):
        return onp.unravel_index(plain(indices), shape)
    shape = (shape,) if isinstance(shape, NUMBERS) else shape
    rows = call("_unravel_index", indices, shape=shape)
    return tuple(parts(call("split", rows, num_outputs=len(shape), axis=0, squeeze_axis=True)))


def _place(obj: Any) -> tuple[str, list[Any], dict[str, Any]]:
    """The kind of a position, a slice or an array of positions, and the inputs and attributes that say it."""
    if isinstance(obj, slice):
        return "slice", [], {"start": obj.start, "stop": obj.stop, "step": 1 if obj.step is None else obj.step}
    if isinstance(obj, int | onp.integer):
        return "scalar", [], {"int_ind": obj}
    return "tensor", [obj if isinstance(obj, Methods) else onp.asarray(obj)], {}


def delete(arr: ArrayLike, obj: slice | ArrayLike, axis: int | None = None) -> ndarray:
    """Leave out a position, a slice or an array of positions, along ``axis`` or in the flattened array."""
    _, inputs, attrs = _place(obj)
    return call("_npi_delete", arr, *inputs, axis=axis, **attrs)


def insert(arr: ArrayLike, obj: slice | ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    """Put ``values`` before a position, a slice or an array of positions, along ``axis`` or in the flattened array."""
    kind, inputs, attrs = _place(obj)
    if isinstance(values, NUMBERS):
        return call(f"_npi_insert_{kind}", arr, *inputs, val=number(values), axis=axis, **attrs)
    return call(f"_npi_insert_{kind}", arr, values, *inputs, axis=axis, **attrs)


def pad(x: ArrayLike, pad_width: ArrayLike | None = None, mode: str = "constant", **kwargs: Any) -> ndarray:
    """Add elements before and after each axis: a constant, the edge, a reflection, the maximum or the minimum."""
    settings = {}
    if mode == "constant":
        settings["constant_value"] = number(kwargs.pop("constant_values", 0))
    elif mode in ("reflect", "symmetric"):
        only(reflect_type=(kwargs.pop("reflect_type", "even"), "even"))
    elif mode != "edge":
        only(stat_length=(kwargs.pop("stat_length", None), None))
    if kwargs:
        raise MXNetValueError(f"pad has no argument {next(iter(kwargs))!r} in the mode {mode!r}.")
    if hasattr(x, "ndim"):
        pairs = onp.broadcast_to(onp.asarray(pad_width), (x.ndim, 2))
        pad_width = pairs[0] if x.ndim == 1 else pairs  # as MXNet reads it
    return call("_npi_pad", x, pad_width=pad_width, mode=mode, **settings)


def shares_memory(a: ArrayLike, b: ArrayLike, max_work: int | None = None) -> Any:
    """Tell whether two arrays have an element in the same memory. The answer is exact, whatever ``max_work``."""
    answer = call("_npi_share_memory", a, b)
    return answer.item() if hasattr(answer, "_data") else answer


may_share_memory = shares_memory

publish(globals())
