"""Operators that make an array from attributes alone, or from another array's shape."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.core.devices import Context
from reglue.core.errors import Invalid, MXNetValueError
from reglue.ops import rules
from reglue.ops.attributes import Count, Scalar, Shape
from reglue.ops.families import creation
from reglue.ops.registry import Run, op
from reglue.ops.rules import Attrs, Shapes

_FLOAT32 = torch.float32


def _given_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    """Here 0 is always an empty axis. In a graph, -1 is a size for inference to find."""
    if min(attrs.shape, default=0) < -1:
        raise Invalid(f"shape {attrs.shape} has a negative size.", kind=MXNetValueError)
    return tuple(attrs.shape)


_FILLS: dict[str, Any] = {**creation.FROM_ATTRIBUTES, "shape": _given_shape}
op("_npi_zeros", **_FILLS)(creation.zeros.kernel)
op("_npi_ones", **_FILLS)(creation.ones.kernel)
op("_npi_arange", shape=creation.arange.shape, dtype=rules.dtype_attribute)(creation.arange.kernel)


@op("_npi_identity", shape=_given_shape, dtype=rules.dtype_attribute)
def identity(*, shape: Shape = (), ctx: Context | None = None, dtype: torch.dtype = _FLOAT32, run: Run) -> Tensor:
    """Return the identity matrix of this shape."""
    return torch.eye(*shape, dtype=dtype, device=run.device)


@op("_npi_eye", shape=lambda _, attrs: (attrs.N, attrs.N if attrs.M is None else attrs.M), dtype=rules.dtype_attribute)
def eye(
    *, N: Count, M: Count | None = None, k: int = 0, ctx: Context | None = None, dtype: torch.dtype = _FLOAT32, run: Run
) -> Tensor:
    """Return ``N`` rows and ``M`` (or ``N``) columns, with ones on the diagonal ``k``."""
    result: Tensor = creation.eye(N=N, M=M, k=k, dtype=dtype, run=run)
    return result[:, :M]


@op("_npi_logspace", shape=lambda shapes, attrs: (attrs.num,), dtype=rules.dtype_attribute)
def logspace(
    *,
    start: float,
    stop: float,
    num: Count,
    endpoint: bool = True,
    base: float = 10.0,
    ctx: Context | None = None,
    dtype: torch.dtype = _FLOAT32,
    run: Run,
) -> Tensor:
    """Return ``base`` to the power of ``num`` evenly spaced values from ``start`` to ``stop``."""
    powers = creation.linspace(start=start, stop=stop, num=num, endpoint=endpoint, dtype=torch.float64, run=run)
    return torch.pow(base, powers).to(dtype)


def _declare_window(name: str, weights: Sequence[float]) -> None:
    def kernel(*, M: int, ctx: Context | None = None, dtype: torch.dtype = _FLOAT32, run: Run) -> Tensor:
        if M <= 1:
            return torch.ones(max(M, 0), dtype=dtype, device=run.device)
        angles = torch.linspace(-math.pi, math.pi, M, dtype=torch.float64, device=run.device)
        return torch.stack([weight * (n * angles).cos() for n, weight in enumerate(weights)]).sum(0).to(dtype)

    doc = f"Return the {name.title()} window of ``M`` points."
    op(f"_npi_{name}", shape=lambda _, attrs: (max(attrs.M, 0),), dtype=rules.dtype_attribute, doc=doc)(kernel)


_declare_window("hanning", (0.5, 0.5))
_declare_window("hamming", (0.54, 0.46))
_declare_window("blackman", (0.42, 0.5, 0.08))


@op("_npi_indices", shape=lambda _, attrs: (len(attrs.dimensions), *attrs.dimensions), dtype=rules.dtype_attribute)
def indices(
    *, dimensions: tuple[Count, ...], dtype: torch.dtype = torch.int32, ctx: Context | None = None, run: Run
) -> Tensor:
    """Return one grid for each axis, in which every element holds its position along that axis."""
    lines = [torch.arange(size, device=run.device).to(dtype) for size in dimensions]
    return (
        torch.stack(torch.meshgrid(lines, indexing="ij")) if lines else torch.empty(0, dtype=dtype, device=run.device)
    )


@op("_npi_full_like", shape=rules.same_shape, dtype=rules.dtype_attribute, differentiable=False)
def full_like(a: Tensor, *, fill_value: Scalar, ctx: Context | None = None, dtype: torch.dtype | None = None) -> Tensor:
    """Return ``fill_value`` in the shape of ``a``, and by default in its dtype."""
    return creation.constant(fill_value, dtype or a.dtype, a.device).expand(a.shape).clone()


@op("_npi_diag_indices_from", dtype=lambda types, attrs: torch.int64, differentiable=False)
def diagonal_indices(data: Tensor) -> Tensor:
    """Return the coordinates of the main diagonal, one row for each axis."""
    return torch.arange(len(data), device=data.device).repeat(data.dim(), 1)


@diagonal_indices.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.known("data")
    if len(data) < 2 or len(set(data)) > 1:
        raise Invalid(f"data needs two or more axes of one size, but its shape is {data}.", kind=MXNetValueError)
    return len(data), data[0]
