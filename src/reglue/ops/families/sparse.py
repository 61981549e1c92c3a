"""Operators that exist for sparse arrays. Here is what they mean on dense ones; ``ops.sparse`` has the rest."""

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Positive, Scalar, Shape
from reglue.ops.families.arithmetic import divide
from reglue.ops.families.embedding import embedding
from reglue.ops.registry import lookup, op
from reglue.ops.rules import Attrs, Shapes, axis_in


def retained_rows(indices: Tensor, count: int) -> Tensor:
    """The distinct rows that ``indices`` name, rising."""
    rows: Tensor = indices.reshape(-1).long().unique()
    if len(rows) and not 0 <= int(rows[0]) <= int(rows[-1]) < count:
        raise Invalid(f"the index {int(rows[0] if rows[0] < 0 else rows[-1])} is out of range for {count} rows.")
    return rows


@op("_sparse_retain", shape=rules.shape_of_first, dtype=rules.dtype_with_labels("data"), no_gradient=["indices"])
def retain(data: Tensor, indices: Tensor) -> Tensor:
    """Keep the rows of a row_sparse array that ``indices`` name. The others become zero."""
    rows = retained_rows(indices, len(data))
    return torch.zeros_like(data).index_copy(0, rows, data.index_select(0, rows))


@op("_contrib_getnnz", dtype=lambda types, attrs: torch.int64, differentiable=False)
def count_stored(data: Tensor, *, axis: int | None = None) -> Tensor:
    """Count the values that a CSR matrix stores, in all or along ``axis``. A dense one counts those that are not 0."""
    return data.count_nonzero().view(1) if axis is None else data.count_nonzero(axis)


@count_stored.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data", 2)
    return (1,) if attrs.axis is None else (data[1 - axis_in(attrs.axis, 2)],)


@op("_contrib_SparseEmbedding", shape=embedding.shape, dtype=embedding.dtype, no_gradient=["data"])
def sparse_embedding(
    data: Tensor,
    weight: Tensor,
    *,
    input_dim: Positive,
    output_dim: Positive,
    dtype: torch.dtype = torch.float32,
    sparse_grad: bool = False,
    deterministic: bool = False,
) -> Tensor:
    """``Embedding``, with a gradient that is always row_sparse and, on a CPU, always deterministic."""
    result: Tensor = embedding(data, weight, input_dim=input_dim, output_dim=output_dim, sparse_grad=True)
    return result


@op("_scatter_elemwise_div", shape=rules.same_shape)
def divide_stored(lhs: Tensor, rhs: Tensor) -> Tensor:
    """Compute ``lhs / rhs``, but only for the rows that a row_sparse ``lhs`` stores."""
    return divide(lhs, rhs)


def _declare_on_stored(name: str, sign: str) -> None:
    def kernel(data: Tensor, *, scalar: Scalar = 1.0, is_int: bool = True) -> Tensor:
        result: Tensor = lookup(f"_{name}_scalar")(data, scalar=scalar)
        return result

    doc = f"Compute ``data {sign} scalar``, but only for the values that a sparse array stores."
    op(f"_scatter_{name}_scalar", shape=rules.same_shape, doc=doc)(kernel)


_declare_on_stored("plus", "+")
_declare_on_stored("minus", "-")


@op("_sparse_astype", shape=rules.same_shape, dtype=rules.dtype_attribute, internal=True, title="astype")
def cast_stored(data: Tensor, *, dtype: torch.dtype) -> Tensor:
    """``Cast``, but a sparse array stays sparse."""
    return data.to(dtype)


@op("_sparse_scale", internal=True, title="broadcast_mul")
def scale_stored(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``broadcast_mul``, but a sparse ``lhs`` stays sparse."""
    return lhs * rhs


@scale_stored.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    return shapes.unify("lhs", rules.broadcast_shape(shapes, attrs))
