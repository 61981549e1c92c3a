"""Operators that add elements, remove them, or find some by their values."""

import re
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from reglue.core.errors import Invalid, MXNetIndexError, MXNetValueError
from reglue.ops import rules
from reglue.ops.attributes import Count, Scalar, Shape
from reglue.ops.families.creation import constant
from reglue.ops.families.gathering import positions
from reglue.ops.gradients import with_gradient
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, axis_in

_FIRST_TYPE = rules.dtype_of(0)


def _along(data: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (data.reshape(-1), 0) if axis is None else (data, axis_in(axis, data.dim()))


@op(
    "_npi_delete",
    dtype=_FIRST_TYPE,
    present={"obj": lambda attrs: attrs.step is None and attrs.int_ind is None},
    dynamic=True,
    differentiable=False,
)
def delete(
    arr: Tensor,
    obj: Tensor | None = None,
    *,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Tensor:
    """Leave out one position along ``axis``, a slice of them, or those of ``obj`` that lie within the axis."""
    arr, axis = _along(arr, axis)
    size = arr.shape[axis]
    kept = torch.ones(size, dtype=torch.bool, device=arr.device)
    if obj is not None and obj.dtype is torch.bool:
        kept &= ~obj
    elif obj is not None:
        kept[obj[(obj >= 0) & (obj < size)].long()] = False
    elif int_ind is not None:
        kept[positions(torch.tensor(int_ind), size, "signed", axis)] = False
    else:
        kept[torch.arange(size, device=arr.device).numpy(force=True)[start:stop:step].copy()] = False
    return arr.index_select(axis, kept.nonzero()[:, 0])


@delete.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("arr")
    data, axis = ((rules.size_of(data),), 0) if attrs.axis is None else (data, axis_in(attrs.axis, len(data)))
    gone = 1 if attrs.int_ind is not None else len(range(data[axis])[attrs.start : attrs.stop : attrs.step])
    return (*data[:axis], -1 if "obj" in shapes or data[axis] == -1 else max(data[axis] - gone, 0), *data[axis + 1 :])


def _inserted(arr: Tensor, values: Tensor, places: Tensor, axis: int) -> Tensor:
    size = arr.shape[axis]
    if ((places < -size) | (places > size)).any():
        raise Invalid(f"a position is out of range for axis {axis}, whose size is {size}.", kind=MXNetIndexError)
    values = values.to(arr.dtype).reshape((1,) * (arr.dim() - values.dim()) + values.shape)
    values = values if places.dim() else values.movedim(0, axis)
    places = torch.where(places < 0, places + size, places).reshape(-1)
    places = places.expand(values.shape[axis]) if len(places) == 1 else places
    values = values.expand(*arr.shape[:axis], len(places), *arr.shape[axis + 1 :])
    order = torch.cat([places, torch.arange(size, device=arr.device)]).argsort(stable=True)
    return torch.cat([values, arr], axis).index_select(axis, order)


def _declare_insert(kind: str, where: str) -> None:
    def kernel(
        *inputs: Tensor,
        val: Scalar | None = None,
        start: int | None = None,
        stop: int | None = None,
        step: int | None = None,
        int_ind: int | None = None,
        axis: int | None = None,
    ) -> Tensor:
        arr, axis = _along(inputs[0], axis)
        values = inputs[1] if val is None else constant(val, arr.dtype, arr.device)
        places = {
            "tensor": inputs[-1],
            "scalar": int_ind,
            "slice": range(*slice(start, stop, step).indices(arr.shape[axis])),
        }
        return _inserted(arr, values, torch.as_tensor(places[kind], device=arr.device).long(), axis)

    def names(attrs: Attrs) -> list[str]:
        return ["arr", *["values"] * (attrs.val is None), *["obj"] * (kind == "tensor")]

    doc = f"Insert ``values``, or the number ``val``, along ``axis`` before {where}."
    op(f"_npi_insert_{kind}", dtype=_FIRST_TYPE, input_names=names, differentiable=False, doc=doc)(kernel)


_declare_insert("scalar", "the position ``int_ind``")
_declare_insert("slice", "each position of a slice")
_declare_insert("tensor", "each position in ``obj``")


def _widths(pad_width: Any, rank: int) -> list[tuple[int, int]]:
    numbers = [int(each) for each in re.findall(r"-?\d+", pad_width)] if isinstance(pad_width, str) else pad_width
    flat = np.ravel(numbers).tolist()
    flat = flat * (2 * rank // len(flat)) if len(flat) in (1, 2) else flat
    if len(flat) != 2 * rank or min(flat, default=0) < 0:
        raise Invalid(
            f"pad_width needs two sizes for each of {rank} axes, but it is {pad_width}.", kind=MXNetValueError
        )
    return list(zip(flat[::2], flat[1::2]))


@op("_npi_pad")
def pad(
    data: Tensor,
    *,
    pad_width: Any,
    mode: Literal["constant", "edge", "maximum", "minimum", "reflect", "symmetric"] = "constant",
    constant_value: Scalar = 0.0,
    reflect_type: Literal["even"] = "even",
) -> Tensor:
    """Add elements before and after each axis. As in MXNet, the added ones send no gradient back."""
    widths, result = _widths(pad_width, data.dim()), data.detach()
    for axis, (before, after) in enumerate(widths):
        if mode in ("constant", "maximum", "minimum"):
            fill = constant(constant_value, data.dtype, data.device)
            fill = fill if mode == "constant" else (result.amax if mode == "maximum" else result.amin)(axis, True)
            ends = [fill.expand(*result.shape[:axis], size, *result.shape[axis + 1 :]) for size in (before, after)]
            result = torch.cat([ends[0], result, ends[1]], axis)
        else:
            sources = np.pad(np.arange(data.shape[axis]), (before, after), mode)
            result = result.index_select(axis, torch.from_numpy(sources).to(data.device))
    inside = tuple(slice(before, before + size) for (before, _), size in zip(widths, data.shape))
    return with_gradient(result, [data], lambda gradient: gradient[inside])


@pad.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.known("data")
    return tuple(size + sum(pair) for size, pair in zip(data, _widths(attrs.pad_width, len(data))))


@op("_npi_diff")
def diff(a: Tensor, *, n: Count = 1, axis: int = -1) -> Tensor:
    """Subtract from each element along ``axis`` the one before it, ``n`` times over."""
    return a.diff(n, axis)


@op(
    "_npi_ediff1d",
    input_names=lambda attrs: ("input1", "input2", "input3")[: 1 + attrs.to_begin_arr_given + attrs.to_end_arr_given],
)
def ediff1d(
    *inputs: Tensor,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: Scalar | None = None,
    to_end_scalar: Scalar | None = None,
) -> Tensor:
    """Return the differences of the flattened first input, between a beginning and an end that are given."""
    data, *rest = (each.reshape(-1) for each in inputs)

    def end(is_array: bool, scalar: float | None) -> Tensor:
        if is_array:
            return rest.pop(0)
        return data[:0] if scalar is None else constant(scalar, data.dtype, data.device)[None]

    return torch.cat([end(to_begin_arr_given, to_begin_scalar), data.diff(), end(to_end_arr_given, to_end_scalar)])


@op(
    "_npi_unique",
    outputs=lambda attrs: 1 + attrs.return_index + attrs.return_inverse + attrs.return_counts,
    dtype=lambda types, attrs: [types[0]] + [torch.int64] * (len(types.outputs) - 1),
    dynamic=True,
    differentiable=False,
)
def unique(
    data: Tensor,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Tensor | list[Tensor]:
    """Return the sorted distinct elements, or slices along ``axis``.

    On request, also where each first stands, which of them each original is, and how often each occurs.
    """
    data, along = _along(data, axis)
    values, inverse, counts = torch.unique(data, True, True, True, along if data.dim() > 1 else None)
    outputs = [values]
    if return_index:
        outputs.append(inverse.argsort(stable=True)[counts.cumsum(0) - counts])
    outputs += [inverse] * return_inverse + [counts] * return_counts
    return outputs if len(outputs) > 1 else values


@op(
    "_npi_bincount",
    shape=lambda *_: (-1,),
    dtype=rules.dtype_of(-1),
    present={"weights": lambda attrs: attrs.has_weights},
    dynamic=True,
    differentiable=False,
)
def bincount(data: Tensor, weights: Tensor | None = None, *, minlength: int = 0, has_weights: bool = False) -> Tensor:
    """Count how often each integer from 0 upwards occurs, or add up its ``weights``."""
    if data.is_floating_point() or data.dim() != 1 or (data < 0).any():
        raise Invalid("data must be a vector of integers of at least 0.", kind=MXNetValueError)
    return data.bincount(weights, max(minlength, 0)).to((data if weights is None else weights).dtype)


_FINDS: dict[str, Any] = {"dtype": lambda *_: torch.int64, "dynamic": True, "differentiable": False}


@op("_npx_nonzero", aliases=["_npi_nonzero"], shape=lambda shapes, _: (-1, len(shapes.ranked(0)) or 1), **_FINDS)
def nonzero(x: Tensor) -> Tensor:
    """Return the coordinates of each element that is not 0, one row for each."""
    return torch.atleast_1d(x).nonzero()  # type: ignore[no-any-return]


def _check_mask(shapes: Shapes, axis: int) -> Shape:
    data, mask = shapes.ranked("data"), shapes.ranked("mask")
    try:
        Shapes.merge(data[axis : axis + len(mask)], mask)
    except ValueError:
        raise Invalid(f"a mask of shape {mask} does not fit {data} from axis {axis}.", kind=MXNetIndexError) from None
    return mask


@op(
    "_mask_positions",
    shape=lambda shapes, attrs: (-1, len(_check_mask(shapes, attrs.axis))),
    internal=True,
    title="indexing",
    **_FINDS,
)
def mask_positions(data: Tensor, mask: Tensor, *, axis: int) -> Tensor:
    """As ``nonzero`` of a mask, which must fit the axes of ``data`` from ``axis`` on."""
    return mask.nonzero()


def _masked_shape(shapes: Shapes, attrs: Attrs) -> Shape | None:
    _check_mask(shapes, attrs.start_axis)
    return shapes.same("data")


_MASKS: dict[str, Any] = {"shape": _masked_shape, "dtype": _FIRST_TYPE, "no_gradient": ["mask"]}


@op("_npi_boolean_mask_assign_scalar", **_MASKS)
def fill_masked(data: Tensor, mask: Tensor, *, value: Scalar, start_axis: Count) -> Tensor:
    """Return ``data`` with ``value`` wherever ``mask``, which covers the axes from ``start_axis`` on, is true."""
    chosen = mask.bool().reshape(mask.shape + (1,) * (data.dim() - start_axis - mask.dim()))
    return torch.where(chosen, constant(value, data.dtype, data.device), data)


@op("_npi_boolean_mask_assign_tensor", **_MASKS)
def assign_masked(data: Tensor, mask: Tensor, value: Tensor, *, start_axis: Count) -> Tensor:
    """Return ``data`` with ``value`` in the places that ``mask``, from ``start_axis`` on, selects."""
    result = data.clone()
    result[(slice(None),) * start_axis + (mask.bool(),)] = value.to(data.dtype)
    return result
