"""Products with a CSR matrix, and lookups in a row_sparse table. Each costs what the stored values cost."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.sparse.layouts import Csr, Operand, Rows, densified, rows_of
from reglue.ops.sparse.routes import CSR, DENSE, ROWS, Route, dense_gradient, run, storage_rule


def _weighted_sums(table: Tensor, picks: Tensor, weights: Tensor, starts: Tensor) -> Tensor:
    """For each span between two ``starts``, the sum of the picked rows of ``table``, each times its weight."""
    shape = (len(starts) - 1, *table.shape[1:])
    if not (len(picks) and table.numel()):
        return table.new_zeros(shape)
    matrix = table.reshape(len(table), -1)
    if table.dtype in (torch.float32, torch.float64):
        return torch.embedding_bag(matrix, picks, starts, False, 0, False, weights, True)[0].view(shape)
    terms = matrix[picks].to(torch.float32 if table.is_floating_point() else table.dtype) * weights[:, None]
    sums = terms.new_zeros((shape[0], terms.shape[1])).index_add_(0, torch.repeat_interleave(starts.diff()), terms)
    return sums.to(table.dtype).view(shape)


def product(matrix: Csr, other: Operand) -> Tensor:
    """``matrix @ other``."""
    if isinstance(other, Tensor) and other.is_contiguous():
        return _weighted_sums(other, matrix.columns, matrix.values, matrix.starts)
    used, picks = matrix.columns.unique(return_inverse=True)
    return _weighted_sums(rows_of(other, used), picks, matrix.values, matrix.starts)


def transposed_product(matrix: Csr, other: Operand) -> Rows:
    """``matrix.T @ other``, with a row for each column that ``matrix`` uses."""
    columns, order = matrix.columns.sort(stable=True)
    used, counts = columns.unique_consecutive(return_counts=True)
    starts = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    values = product(Csr((len(used), matrix.shape[0]), matrix.values[order], starts, matrix.rows()[order]), other)
    return Rows((matrix.shape[1], *other.shape[1:]), values, used)


def _times(matrix: Csr, other: Operand, transpose: bool) -> Operand:
    return transposed_product(matrix, other) if transpose else product(matrix, other)


@storage_rule("dot")
def _(call: Call, kinds: tuple[str, ...], shapes: Sequence[Shape]) -> Route | None:
    flip_a, flip_b, wanted = call.attrs.transpose_a, call.attrs.transpose_b, call.attrs.forward_stype
    if kinds[0] == CSR and kinds[1] != CSR and not flip_b:
        return Route(
            wanted or (ROWS if flip_a else DENSE),
            lambda lhs, rhs: _times(lhs, rhs, flip_a),
            lambda position, gradient, lhs, rhs: _times(lhs, gradient, not flip_a) if position else None,
            () if flip_a else [1],
        )
    if kinds == (DENSE, CSR) and not flip_a and len(shapes[0]) == 2:

        def from_right(lhs: Operand, rhs: Csr, flip: bool) -> Tensor:
            return densified(_times(rhs, densified(lhs).t(), not flip)).t()

        def backward(position: int, gradient: Operand, lhs: Tensor, rhs: Csr) -> Tensor | None:
            return None if position else from_right(gradient, rhs, not flip_b)

        return Route(wanted or CSR, lambda lhs, rhs: from_right(lhs, rhs, flip_b), backward)
    if wanted in (None, DENSE):
        return None
    return Route(
        wanted,
        lambda *operands: run(call, *map(densified, operands)),
        lambda *arguments: dense_gradient(call, *arguments),
        densifies=True,
    )


@storage_rule("FullyConnected")
def _(call: Call, kinds: tuple[str, ...], shapes: Sequence[Shape]) -> Route | None:
    def forward(data: Csr, weight: Operand, bias: Operand | None = None) -> Tensor:
        result = product(data, densified(weight).t())
        return result if bias is None else result + densified(bias).view(-1)

    def backward(position: int, gradient: Operand, data: Csr, *others: Operand) -> Tensor | None:
        if position == 2:
            return densified(gradient).sum(0).view(others[1].shape)
        return transposed_product(data, gradient).dense().t() if position else None

    return Route(DENSE, forward, backward) if kinds[0] == CSR else None


@storage_rule("Embedding", "_contrib_SparseEmbedding")
def _(call: Call, kinds: tuple[str, ...], shapes: Sequence[Shape]) -> Route | None:
    attrs = call.attrs

    def rows(data: Tensor) -> Tensor:
        return data.reshape(-1).long().clamp(0, attrs.input_dim - 1)

    def forward(data: Tensor, weight: Operand) -> Tensor:
        return rows_of(weight, rows(data)).view(*data.shape, attrs.output_dim)

    def backward(position: int, gradient: Operand, data: Tensor, weight: Any) -> Rows:
        return Rows.summed(tuple(weight.shape), rows(data), densified(gradient).reshape(-1, attrs.output_dim))

    by_rows = [1] if attrs.sparse_grad or call.op.name != "Embedding" else []
    return Route(DENSE, forward, backward, by_rows) if kinds[0] == DENSE else None
