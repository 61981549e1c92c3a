"""Embedding tables."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reglue.ops.attributes import Positive, Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.gradients import can_take_rows
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, DTypes, Shapes, Spec, dtype_of, size_of

_LARGE_TABLE = 2**18  # elements


def is_mostly_untouched(lookups: int, rows: int, width: int) -> bool:
    return (rows - 4 * lookups) * width > _LARGE_TABLE


def _has_dense_gradient(attrs: Attrs, inputs: Sequence[Spec]) -> bool:
    lookups = size_of(inputs[0].shape or ())
    return not (attrs.sparse_grad or is_mostly_untouched(lookups, attrs.input_dim, attrs.output_dim))


@op(
    "Embedding",
    aliases=["_npx_embedding", "_sparse_Embedding"],
    no_gradient=["data"],
    saves=["inputs"],
    fresh=True,
    rule_holds=_has_dense_gradient,
)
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


def _add_rows(grad: Tensor, data: Tensor, out: Tensor) -> Tensor:
    indices = data.long().clamp(0, len(out) - 1).reshape(-1)
    return out.zero_().index_add_(0, indices, grad.reshape(len(indices), -1))


@op(
    "_embedding_gradient",
    shape=lambda shapes, attrs: (attrs.rows, shapes.known("grad")[-1]),
    dtype=dtype_of("grad"),
    fresh=True,
    into=lambda attrs, inputs: _add_rows,
    internal=True,
)
def embedding_gradient(grad: Tensor, data: Tensor, *, rows: int) -> Tensor:
    """Add each row of ``grad`` to the row of a table of zeros that ``data`` names."""
    return _add_rows(grad, data, grad.new_empty(rows, grad.shape[-1]))


@embedding.gradient
def _(graph: Builder, node: Node, grad: Entry) -> tuple[None, Entry]:
    return None, graph.add("_embedding_gradient", grad, node.inputs[0], rows=node.values.input_dim)


@embedding.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.unify("weight", (attrs.input_dim, attrs.output_dim))
    return (*shapes.ranked("data"), attrs.output_dim)


@embedding.dtypes
def _(types: DTypes, attrs: Attrs) -> torch.dtype | None:
    return types.same("weight") or types.unify("weight", attrs.dtype)
