"""Embedding tables."""

import torch
from torch import Tensor

from reglue.ops.attributes import Positive, Shape
from reglue.ops.gradients import can_take_rows
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, DTypes, Shapes

_LARGE_TABLE = 2**18  # elements


def is_mostly_untouched(lookups: int, rows: int, width: int) -> bool:
    return (rows - 4 * lookups) * width > _LARGE_TABLE


@op("Embedding", aliases=["_npx_embedding", "_sparse_Embedding"], no_gradient=["data"])
def embedding(
    data: Tensor,
    weight: Tensor,
    *,
    input_dim: Positive,
    output_dim: Positive,
    dtype: torch.dtype = torch.float32,
    sparse_grad: bool = False,
) -> Tensor:
    """Look up a row of ``weight`` for each index in ``data``. An index out of range takes the nearest row."""
    # A variable's buffer takes the gradient row by row, which saves making and copying a whole table of zeros.
    by_rows = weight.requires_grad and weight.is_leaf and can_take_rows(weight)
    by_rows = by_rows and (sparse_grad or is_mostly_untouched(data.numel(), input_dim, output_dim))
    return torch.embedding(weight, data.long().clamp(0, input_dim - 1), -1, False, by_rows)


@embedding.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.unify("weight", (attrs.input_dim, attrs.output_dim))
    return (*shapes.ranked("data"), attrs.output_dim)


@embedding.dtypes
def _(types: DTypes, attrs: Attrs) -> torch.dtype | None:
    return types.same("weight") or types.unify("weight", attrs.dtype)
