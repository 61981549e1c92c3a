"""Sorting. Equal elements keep their order, and ``axis=None`` means the flattened array."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from reglue.core import dtypes
from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, DTypes, Shapes, axis_in, size_of


def _along(data: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (data.reshape(-1), 0) if axis is None else (data, axis)


def _sorted_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    if attrs.axis is None:
        return (size_of(data),)
    axis_in(attrs.axis, len(data))
    return data


def as_positions(indices: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    """Convert positions on an axis of ``size``, refusing a type that would round them."""
    largest = 2 / torch.finfo(dtype).eps if dtype.is_floating_point else torch.iinfo(dtype).max
    if size - 1 > largest:
        problem = f"dtype {dtypes.name_of(dtype)} cannot hold every position on an axis of size {size}."
        raise Invalid(problem, fix="Pass dtype='int64'.")
    return indices.to(dtype)


@op("sort", aliases=["_npi_sort"], shape=_sorted_shape, output_names=["output0"])
def sort(data: Tensor, *, axis: int | None = -1, is_ascend: bool = True) -> Tensor:
    """Return the elements in order along ``axis``.

    Args:
        data: The input.
        axis: The axis to sort along, or None for all the elements.
        is_ascend: Whether the smallest comes first.

    Example:
        >>> nd.sort(nd.array([2, 3, 1]), is_ascend=False).asnumpy().tolist()
        [3.0, 2.0, 1.0]
    """
    data, axis = _along(data, axis)
    return data.sort(stable=True, dim=axis, descending=not is_ascend).values


@op("argsort", aliases=["_npi_argsort"], shape=_sorted_shape, dtype=rules.dtype_attribute, differentiable=False)
def argsort(
    data: Tensor, *, axis: int | None = -1, is_ascend: bool = True, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Return the positions that put the elements in order along ``axis``.

    Args:
        data: The input. Equal elements keep their order.
        axis: The axis to sort along, or None for all the elements.
        is_ascend: Whether the smallest comes first.
        dtype: The type of the positions.

    Example:
        >>> nd.argsort(nd.array([20, 30, 10])).asnumpy().tolist()
        [2.0, 0.0, 1.0]
    """
    data, axis = _along(data, axis)
    return as_positions(data.argsort(stable=True, dim=axis, descending=not is_ascend), data.shape[axis], dtype)


def _best(data: Tensor, k: int, axis: int, largest: bool) -> Sequence[Tensor]:
    if k == 1:
        return data.max(axis, keepdim=True) if largest else data.min(axis, keepdim=True)
    if 8 * k <= data.shape[axis] and data.is_cpu and not torch.compiler.is_compiling():
        # Far faster than a sort, but ties fall anyhow. So it only finds candidates, enough to hold all that tie.
        values, indices = data.topk(count := 2 * k, axis, largest)
        last, kept = values.narrow(axis, count - 1, 1), values.narrow(axis, k - 1, 1)
        if (kept > last if largest else kept < last).all():
            indices = indices.sort(axis).values
            values, order = data.gather(axis, indices).sort(stable=True, dim=axis, descending=largest)
            return values.narrow(axis, 0, k), indices.gather(axis, order.narrow(axis, 0, k))
    return [each.narrow(axis, 0, k) for each in data.sort(stable=True, dim=axis, descending=largest)]


@op(
    "topk",
    aliases=["_npx_topk"],
    output_names=lambda attrs: ["output0"] if attrs.ret_typ == "value" else (),
    outputs=lambda attrs: 1 + (attrs.ret_typ == "both"),
    differentiable=lambda attrs: attrs.ret_typ in ("value", "both"),
)
def topk(
    data: Tensor,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices",
    is_ascend: bool = False,
    dtype: torch.dtype = torch.float32,
) -> Tensor | tuple[Tensor, Tensor]:
    """Find the ``k`` largest elements along ``axis``, or the smallest; all of them if ``k`` is below 1.

    They come in order, and ``axis`` gets the size ``k``.

    Args:
        data: The input.
        axis: The axis to search along, or None for the flattened array.
        k: How many to find.
        ret_typ: "indices" for their positions, "value" for themselves, "both" for a list of values and positions, or
            "mask" for an array like ``data`` with 1 in their places.
        is_ascend: Find the smallest.
        dtype: The type of the positions.

    Example:
        >>> values, positions = nd.topk(nd.array([10, 30, 20]), k=2, ret_typ="both")
        >>> values.asnumpy().tolist(), positions.asnumpy().tolist()
        ([30.0, 20.0], [1.0, 2.0])
    """
    lines, axis = _along(data, axis)
    values, indices = _best(lines, k if k > 0 else lines.shape[axis], axis, not is_ascend)
    if ret_typ == "value":
        return values
    if ret_typ == "mask":
        return torch.zeros_like(lines).scatter(axis, indices, 1).reshape(data.shape)
    indices = as_positions(indices, lines.shape[axis], dtype)
    return indices if ret_typ == "indices" else (values, indices)


@topk.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    result, axis = list(_sorted_shape(shapes, attrs)), attrs.axis or 0
    if attrs.k > result[axis] != -1:
        raise Invalid(f"k is {attrs.k}, but there are only {result[axis]} elements along the axis.")
    if attrs.k > 0:
        result[axis] = attrs.k
    return [shapes.ranked("data") if attrs.ret_typ == "mask" else tuple(result)] * len(shapes.outputs)


@topk.dtypes
def _(types: DTypes, attrs: Attrs) -> list[torch.dtype | None]:
    return [attrs.dtype] if attrs.ret_typ == "indices" else [types.same(), attrs.dtype][: len(types.outputs)]
