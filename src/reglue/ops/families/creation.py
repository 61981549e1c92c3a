"""Operators that make an array from attributes alone, or from another array's shape."""

import math
from typing import Any

import torch
from torch import Tensor

from reglue.core.devices import Context
from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Count, Positive, Scalar, Shape
from reglue.ops.registry import Run, op
from reglue.ops.rules import Attrs, Shapes


def _shape_attribute(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shape: Shape | None = attrs.shape
    if shape is not None and min(shape, default=0) < -1:
        raise Invalid(f"shape {shape} has a negative size.")
    if shape is None or not shapes.zero_is_unknown:
        return shape
    return tuple(size or -1 for size in shape) or None


# The facts of an operator that has ``shape`` and ``dtype`` attributes and no inputs.
FROM_ATTRIBUTES: dict[str, Any] = {
    "shape": _shape_attribute,
    "dtype": rules.dtype_attribute,
    "sized_by_use": lambda attrs, shape: {"shape": shape},
}


@op("_zeros", **FROM_ATTRIBUTES)
def zeros(*, shape: Shape = (), ctx: Context | None = None, dtype: torch.dtype = torch.float32, run: Run) -> Tensor:
    """Return an array of zeros."""
    return torch.zeros(shape, dtype=dtype, device=run.device)


@op("_zeros_without_dtype", **FROM_ATTRIBUTES)
def zeros_without_dtype(
    *, shape: Shape = (), ctx: Context | None = None, dtype: torch.dtype | None = None, run: Run
) -> Tensor:
    """Return float32 zeros, or zeros of the type with the code ``dtype``."""
    return torch.zeros(shape, dtype=dtype or torch.float32, device=run.device)


@op("_ones", **FROM_ATTRIBUTES)
def ones(*, shape: Shape = (), ctx: Context | None = None, dtype: torch.dtype = torch.float32, run: Run) -> Tensor:
    """Return an array of ones."""
    return torch.ones(shape, dtype=dtype, device=run.device)


@op("_full", aliases=["_npi_full"], **FROM_ATTRIBUTES)
def full(
    *, shape: Shape = (), ctx: Context | None = None, dtype: torch.dtype = torch.float32, value: Scalar, run: Run
) -> Tensor:
    """Return an array in which every element is ``value``."""
    return constant(value, dtype, run.device).expand(shape).clone()


def constant(value: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A 0-D tensor. A value that ``dtype`` cannot hold is cast as C would, where torch refuses it."""
    exact = isinstance(value, int) and abs(value) < 2**63
    return torch.full((), value if exact else float(value), dtype=torch.int64 if exact else torch.float64).to(
        device, dtype
    )


def _range(start: float, stop: float | None, step: float) -> tuple[float, int]:
    """The first value and the number of values."""
    if step == 0:
        raise Invalid("step must not be 0.")
    start, stop = (0, start) if stop is None else (start, stop)
    return start, max(math.ceil((stop - start) / step), 0)


@op(
    "_arange",
    dtype=rules.dtype_attribute,
    sized_by_use=lambda attrs, shape: {"stop": attrs.start + attrs.step * (shape[0] // attrs.repeat - 0.5)},
)
def arange(
    *,
    start: Scalar,
    stop: Scalar | None = None,
    step: Scalar = 1,
    repeat: Positive = 1,
    infer_range: bool = False,
    ctx: Context | None = None,
    dtype: torch.dtype = torch.float32,
    run: Run,
) -> Tensor:
    """Count from ``start`` up to ``stop``, giving each value ``repeat`` times.

    With ``infer_range`` and no ``stop``, the uses of the output decide its length.
    """
    start, count = _range(start, stop, step)
    wide = torch.int64 if isinstance(start, int) and isinstance(step, int) else torch.float64
    values = (torch.arange(count, dtype=wide, device=run.device) * step + start).to(dtype)
    return values if repeat == 1 else values.repeat_interleave(repeat)


@arange.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if attrs.infer_range and attrs.stop is None:
        return (-1,)
    return (_range(attrs.start, attrs.stop, attrs.step)[1] * attrs.repeat,)


@op("_linspace", aliases=["_npi_linspace"], shape=lambda shapes, attrs: (attrs.num,), dtype=rules.dtype_attribute)
def linspace(
    *,
    start: float,
    stop: float,
    num: Count,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: torch.dtype = torch.float32,
    run: Run,
) -> Tensor:
    """Return ``num`` evenly spaced values from ``start`` to ``stop``."""
    step = (stop - start) / max(num - endpoint, 1)
    return (torch.arange(num, dtype=torch.float64, device=run.device) * step + start).to(dtype)


@op("_eye", shape=lambda shapes, attrs: (attrs.N, max(attrs.M or 0, 0) or attrs.N), dtype=rules.dtype_attribute)
def eye(
    *, N: Count, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: torch.dtype = torch.float32, run: Run
) -> Tensor:
    """Return ``N`` rows and ``M`` (or ``N``) columns, with ones on the diagonal ``k``."""
    result = torch.zeros(N, max(M or 0, 0) or N, dtype=dtype, device=run.device)
    result.diagonal(k).fill_(1)
    return result


@op("zeros_like", aliases=["_sparse_zeros_like"], shape=rules.same_shape, differentiable=False)
def zeros_like(data: Tensor) -> Tensor:
    """Return zeros with the shape and dtype of ``data``.

    Args:
        data: An array whose values are not used.

    Example:
        >>> nd.zeros_like(nd.array([5, 6], dtype="int32")).asnumpy().tolist()
        [0, 0]
    """
    return torch.zeros_like(data)


@op("ones_like", shape=rules.same_shape, differentiable=False)
def ones_like(data: Tensor) -> Tensor:
    """Return ones with the shape and dtype of ``data``.

    Args:
        data: An array whose values are not used.

    Example:
        >>> nd.ones_like(nd.array([5, 6], dtype="int32")).asnumpy().tolist()
        [1, 1]
    """
    return torch.ones_like(data)


@op("_set_value", **FROM_ATTRIBUTES)
def set_value(
    *, src: float, shape: Shape = (1,), ctx: Context | None = None, dtype: torch.dtype = torch.float32, run: Run
) -> Tensor:
    """Fill ``out`` with ``src``."""
    return constant(src, dtype, run.device).expand(shape).clone()


_INDEX_FACTS: dict[str, Any] = {"dtype": lambda types, attrs: torch.int64, "differentiable": False}


@op("shape_array", aliases=["_npx_shape_array"], shape=lambda shapes, attrs: (len(shapes.ranked(0)),), **_INDEX_FACTS)
def shape_array(data: Tensor) -> Tensor:
    """Return the shape of ``data`` as an int64 vector."""
    return torch.tensor(data.shape, dtype=torch.int64, device=data.device)


@op("size_array", shape=lambda shapes, attrs: (1,), **_INDEX_FACTS)
def size_array(data: Tensor) -> Tensor:
    """Return the number of elements of ``data`` as an int64 vector of size 1."""
    return torch.full((1,), data.numel(), device=data.device)


@op("_contrib_index_array", **_INDEX_FACTS)
def index_array(data: Tensor, *, axes: Shape | None = None) -> Tensor:
    """Give each element its own coordinates, on a new last axis: those along ``axes``, or all of them."""
    if not data.dim():
        return torch.empty(0, dtype=torch.int64, device=data.device)
    grids = torch.meshgrid([torch.arange(size, device=data.device) for size in data.shape], indexing="ij")
    return torch.stack([grids[axis] for axis in axes] if axes else grids, -1)


@index_array.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    axes = [rules.axis_in(axis, len(data), "an item of axes") for axis in attrs.axes or ()]
    return (*data, len(axes or data))


@op("_contrib_arange_like", aliases=["_npx_arange_like"], differentiable=False)
def arange_like(
    data: Tensor,
    *,
    start: float = 0.0,
    step: float = 1.0,
    repeat: Positive = 1,
    ctx: Context | None = None,
    axis: int | None = None,
) -> Tensor:
    """Count from ``start`` over the elements of ``data``, or along one axis, giving each value ``repeat`` times."""
    shape = data.shape if axis is None else (data.shape[axis],)
    counts = torch.arange(math.prod(shape), device=data.device) // repeat
    return (counts.double() * step + start).to(data.dtype).reshape(shape)


@arange_like.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    if attrs.axis is None:
        return shapes.same()
    data = shapes.ranked("data")
    return (data[rules.axis_in(attrs.axis, len(data))],)
