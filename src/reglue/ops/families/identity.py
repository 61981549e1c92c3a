"""Operators that keep the values: copies, casts, and the ends of gradients."""

import torch
from torch import Tensor

from reglue.ops import rules
from reglue.ops.registry import op


@op("_copy", aliases=["identity"], shape=rules.same_shape)
def copy(data: Tensor) -> Tensor:
    """Return a copy of ``data``."""
    return data


@op("_copyto", aliases=["_npi_copyto"], shape=rules.same_shape)
def copy_to(data: Tensor) -> Tensor:
    """Copy ``data`` into ``out``, whose dtype and context may differ."""
    return data


@op("BlockGrad", aliases=["stop_gradient", "_sparse_stop_gradient"], shape=rules.same_shape, differentiable=False)
def block_gradient(data: Tensor) -> Tensor:
    """Return ``data``, and send a gradient of zero back to it."""
    return data


@op("_detach", shape=rules.same_shape, differentiable=False, internal=True)
def detach(data: Tensor) -> Tensor:
    """Return ``data`` off the tape. Unlike with BlockGrad, backward does not reach what made it."""
    return data


@op("Cast", aliases=["cast", "_npi_cast", "_npx_cast"], shape=rules.same_shape, dtype=rules.dtype_attribute)
def cast(data: Tensor, *, dtype: torch.dtype) -> Tensor:
    """Convert every element to ``dtype``. Conversion to an integer truncates."""
    return data.to(dtype)
