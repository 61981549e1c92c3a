"""Embedding tables."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reglue.ops.attributes import Positive, Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.gradients import can_take_rows
from reglue.ops.registry import Kernel, op
from reglue.ops.rules import Attrs, DTypes, Shapes, Spec, dtype_of, size_of

_LARGE_TABLE = 2**18  # elements


def is_mostly_untouched(lookups: int, rows: int, width: int) -> bool:
    return (rows - 4 * lookups) * width > _LARGE_TABLE


def has_dense_gradient(attrs: Attrs, inputs: Sequence[Spec]) -> bool:
    lookups = size_of(inputs[0].shape or ())
    return not (attrs.sparse_grad or is_mostly_untouched(lookups, attrs.input_dim, attrs.output_dim))


@op(
    "Embedding",
    aliases=["_npx_embedding", "_sparse_Embedding"],
    no_gradient=["data"],
    saves=["inputs"],
    fresh=True,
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
    """Look up a row of ``weight`` for each index in ``data``. An index out of range takes the nearest row.

    Args:
        data: Indices of any shape and dtype. The result has this shape, followed by ``output_dim``.
        weight: The table, of shape (input_dim, output_dim).
        input_dim: The number of rows, such as the size of a vocabulary.
        output_dim: The length of a row.
        dtype: The type that inference gives ``weight``, if nothing else decides it.
        sparse_grad: Make the gradient of ``weight`` row_sparse, with only the rows that were used. On arrays, also
            call ``weight.attach_grad(stype="row_sparse")``.

    Example:
        >>> table = nd.array([[0, 0], [1, 10], [2, 20]])
        >>> nd.Embedding(nd.array([2, 1]), table, input_dim=3, output_dim=2).asnumpy().tolist()
        [[2.0, 20.0], [1.0, 10.0]]
    """
    # A variable's buffer takes the gradient row by row, which saves making and copying a whole table of zeros.
    by_rows = weight.requires_grad and weight.is_leaf and can_take_rows(weight)
    by_rows = by_rows and (sparse_grad or is_mostly_untouched(data.numel(), input_dim, output_dim))
    return torch.embedding(weight, data.long().clamp(0, input_dim - 1), -1, False, by_rows)


def _from_floats(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    """Converting makes a copy, which can be clamped in place."""
    (data,), last = inputs, attrs.count - 1
    is_copied = len(data.shape or ()) == 1 and data.dtype is not torch.int64
    return (lambda data: data.long().clamp_(0, last)) if is_copied else None


@op(
    "_rows_named",
    shape=lambda shapes, attrs: (size_of(shapes.known("data")),),
    dtype=lambda types, attrs: torch.int64,
    differentiable=False,
    specializer=_from_floats,
    internal=True,
)
def rows_named(data: Tensor, *, count: int) -> Tensor:
    """The row of a table that each index names, as a vector."""
    return (data if data.dim() == 1 else data.reshape(-1)).long().clamp(0, count - 1)


@op(
    "_look_up",
    shape=lambda shapes, attrs: (*shapes.known("rows"), shapes.known("weight")[1]),
    dtype=dtype_of("weight"),
    no_gradient=["rows"],
    saves=["inputs"],
    fresh=True,
    specializer=lambda attrs, inputs: torch.embedding,
    internal=True,
)
def look_up(weight: Tensor, rows: Tensor) -> Tensor:
    """What is left of ``Embedding`` after ``_rows_named``, whose result the gradient needs too."""
    return torch.embedding(weight, rows)


def _add_rows(grad: Tensor, rows: Tensor, out: Tensor) -> Tensor:
    return out.zero_().index_add_(0, rows, grad)


@op(
    "_embedding_gradient",
    shape=lambda shapes, attrs: (attrs.count, shapes.known("grad")[-1]),
    dtype=dtype_of("grad"),
    fresh=True,
    into=lambda attrs, inputs: _add_rows,
    internal=True,
)
def embedding_gradient(grad: Tensor, rows: Tensor, *, count: int) -> Tensor:
    """Add each row of ``grad`` to one of a table of zeros."""
    return _add_rows(grad, rows, grad.new_empty(count, grad.shape[-1]))


@look_up.gradient
def _(graph: Builder, node: Node, grad: Entry) -> Entry:
    weight, rows = node.inputs
    return graph.add("_embedding_gradient", grad, rows, count=graph.shape(weight)[0])


@embedding.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.unify("weight", (attrs.input_dim, attrs.output_dim))
    return (*shapes.ranked("data"), attrs.output_dim)


@embedding.dtypes
def _(types: DTypes, attrs: Attrs) -> torch.dtype | None:
    return types.same("weight") or types.unify("weight", attrs.dtype)
