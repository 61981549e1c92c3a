"""Operators that keep the values: copies, casts, and the ends of gradients."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from reglue.ops import rules
from reglue.ops.attributes import Positive, Shape
from reglue.ops.gradients import with_gradient
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, DTypes, Shapes


@op("_copy", aliases=["identity"], shape=rules.same_shape, saves=(), into=lambda *_: lambda data, out: out.copy_(data))
def copy(data: Tensor) -> Tensor:
    """Return a copy of ``data``."""
    return data


@op("_copyto", aliases=["_npi_copyto"], shape=rules.same_shape)
def copy_to(data: Tensor) -> Tensor:
    """Copy ``data`` into ``out``, whose dtype and context may differ."""
    return data


@op("BlockGrad", aliases=["stop_gradient", "_sparse_stop_gradient"], shape=rules.same_shape, differentiable=False)
def block_gradient(data: Tensor) -> Tensor:
    """Return ``data``, and send a gradient of zero back to it.

    Args:
        data: The input.

    Example:
        >>> x = nd.array([3])
        >>> x.attach_grad()
        >>> with autograd.record():
        ...     y = x * nd.BlockGrad(x)
        >>> y.backward()
        >>> x.grad.asnumpy().tolist()
        [3.0]
    """
    return data


@op("_detach", shape=rules.same_shape, differentiable=False, detaches=True, internal=True)
def detach(data: Tensor) -> Tensor:
    """Return ``data`` off the tape. Unlike with BlockGrad, backward does not reach what made it."""
    return data


@op("_overwritten", shape=rules.same_shape, no_gradient=["value"], saves=(), internal=True)
def overwritten(data: Tensor, value: Tensor) -> Tensor:
    """Return ``value`` in the place of ``data`` on the tape, as a write under ``pause()`` leaves it."""
    return with_gradient(value, [data], lambda gradient: gradient)


@op("_identity_with_attr_like_rhs", shape=rules.same_shape, no_gradient=["rhs"])
def identity_like(lhs: Tensor, rhs: Tensor) -> Tensor:
    """Return ``lhs``, and tell inference that it has the shape and dtype of ``rhs``."""
    return lhs


@op("Cast", aliases=["cast", "_npi_cast", "_npx_cast"], shape=rules.same_shape, dtype=rules.dtype_attribute)
def cast(data: Tensor, *, dtype: torch.dtype) -> Tensor:
    """Convert every element to ``dtype``. Conversion to an integer truncates.

    Args:
        data: The input, whose shape the result keeps.
        dtype: A name such as "int32", or a NumPy type.

    Example:
        >>> nd.cast(nd.array([1.9, -1.9]), dtype="int32").asnumpy().tolist()
        [1, -1]
    """
    return data.to(dtype)


@op(
    "cast_storage",
    aliases=["_sparse_cast_storage"],
    shape=rules.same_shape,
    makes_sparse=lambda attrs: attrs.stype != "default",
)
def cast_storage(data: Tensor, *, stype: Literal["csr", "default", "row_sparse"]) -> Tensor:
    """Return a copy of ``data`` with the storage type ``stype``."""
    return data


@op("_contrib_gradientmultiplier", shape=rules.same_shape)
def gradient_multiplier(data: Tensor, *, scalar: float = 1.0, is_int: bool = True) -> Tensor:
    """Return ``data``, and multiply its gradient by ``scalar``."""
    return with_gradient(data, [data], lambda gradient: gradient * scalar)


@op("amp_cast", shape=rules.same_shape)
def amp_cast(data: Tensor, *, dtype: torch.dtype) -> Tensor:
    """Convert floating-point data to ``dtype``, and leave any other as it is."""
    return data.to(dtype) if data.is_floating_point() else data


@amp_cast.dtypes
def _(types: DTypes, attrs: Attrs) -> torch.dtype:
    data = types[0]
    return attrs.dtype if data is None or data.is_floating_point else data


def _common_types(types: Sequence[torch.dtype], narrowest: bool) -> list[torch.dtype]:
    floats = [dtype for dtype in types if dtype.is_floating_point]
    choose = min if narrowest else max
    return [choose(floats, key=lambda each: each.itemsize) if dtype in floats else dtype for dtype in types]


@op(
    "amp_multicast",
    outputs=lambda attrs: attrs.num_outputs,
    splits=True,
    input_names=lambda attrs: [f"data_{i}" for i in range(attrs.num_outputs)],
    dtype=lambda types, attrs: _common_types([types.known(i) for i in range(len(types))], attrs.cast_narrow),
)
def amp_multicast(*data: Tensor, num_outputs: Positive, cast_narrow: bool = False) -> list[Tensor]:
    """Convert the floating-point inputs to the widest type among them, or to the narrowest."""
    return [each.to(dtype) for each, dtype in zip(data, _common_types([each.dtype for each in data], cast_narrow))]


@amp_multicast.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape | None]:
    return [shapes.unify(position, shape) for position, shape in enumerate(shapes.outputs)]
