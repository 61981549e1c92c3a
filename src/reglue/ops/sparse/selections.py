"""Parts of sparse arrays, their joins, and their sums."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.families.arithmetic import divide
from reglue.ops.families.gathering import positions
from reglue.ops.families.reductions import reduced_axes, reduced_shape
from reglue.ops.families.sparse import retained_rows
from reglue.ops.sparse.layouts import Csr, Operand, Rows, SparseLayout, rows_of
from reglue.ops.sparse.routes import CSR, DENSE, ROWS, Route, dense_gradient, run, storage_rule, through_values

Kinds = tuple[str, ...]
Shapes = Sequence[Shape]


@storage_rule("_sparse_retain")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route:
    if kinds != (ROWS, DENSE):
        raise Invalid(f"it takes a row_sparse array and dense indices, but they are {' and '.join(kinds)}.")

    def keep(source: Operand, indices: Tensor) -> Rows:
        """Every row that is asked for is stored, even one of zeros."""
        rows = retained_rows(indices, source.shape[0])
        return Rows(source.shape, rows_of(source, rows), rows)

    return Route(ROWS, keep, lambda position, gradient, data, indices: keep(gradient, indices), [0])


@storage_rule("slice")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    def forward(data: Csr) -> Csr:
        bounds = [*zip(call.attrs.begin, call.attrs.end), (None, None), (None, None)]
        rows, columns = (range(size)[slice(*each)] for size, each in zip(data.shape, bounds))
        part = data.between(rows.start, len(rows))
        if len(columns) == data.shape[1]:
            return part
        inside = (part.columns >= columns.start) & (part.columns < columns.stop)
        keys = part.rows() * len(columns) + part.columns - columns.start
        return Csr.from_keys((len(rows), len(columns)), keys[inside], part.values[inside])

    return Route(CSR, forward) if kinds == (CSR,) and set(call.attrs.step) <= {None, 1} else None


@storage_rule("take")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    if kinds[1] != DENSE or call.attrs.axis % len(shapes[0]):
        return None

    def rows(indices: Tensor) -> Tensor:
        return positions(indices, shapes[0][0], call.attrs.mode, 0).reshape(-1)

    def forward(data: SparseLayout, indices: Tensor) -> Operand:
        if isinstance(data, Csr) and indices.dim() == 1:
            return data.take(rows(indices))
        return rows_of(data, rows(indices)).view(*indices.shape, *data.shape[1:])

    def backward(position: int, gradient: Operand, data: SparseLayout, indices: Tensor) -> Rows:
        dense = gradient if isinstance(gradient, Tensor) else gradient.dense()
        return Rows.summed(data.shape, rows(indices), dense.reshape(-1, *data.shape[1:]))

    return Route(CSR if kinds[0] == CSR and len(shapes[1]) == 1 else DENSE, forward, backward)


@storage_rule("Concat")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    def forward(*parts: Csr) -> Csr:
        counts = torch.cat([parts[0].starts[:1], *(part.starts.diff() for part in parts)])
        values, columns = torch.cat([part.values for part in parts]), torch.cat([part.columns for part in parts])
        return Csr((len(counts) - 1, parts[0].shape[1]), values, counts.cumsum(0), columns)

    return Route(CSR, forward) if set(kinds) == {CSR} and call.attrs.dim % 2 == 0 else None


def _sum(data: SparseLayout, axes: Shape) -> Operand:
    """Keeps the axes, and the rows of a row_sparse array unless they are summed over."""
    values, shape = data.values, reduced_shape(data.shape, axes, True)
    if isinstance(data, Csr):
        if len(axes) == 2:
            return values.sum(dtype=values.dtype).view(shape)
        places = data.rows() if axes == (1,) else data.columns
        return values.new_zeros(math.prod(shape)).index_add(0, places, values).view(shape)
    sums = values.sum(axes, True, dtype=values.dtype)
    return sums if 0 in axes else Rows(shape, sums, *data.indices)


@storage_rule("sum", "mean", "_square_sum")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    name, keepdims = call.op.name, call.attrs.keepdims
    axes = reduced_axes(len(shapes[0]), call.attrs.axis, call.attrs.exclude)
    by_rows = name == "_square_sum" and kinds == (ROWS,) and keepdims and 0 not in axes

    def forward(data: SparseLayout) -> Operand:
        sums = _sum(data.holding(data.values * data.values) if name == "_square_sum" else data, axes)
        if by_rows:
            return sums
        dense = (sums if isinstance(sums, Tensor) else sums.dense()).view(reduced_shape(data.shape, axes, keepdims))
        return divide(dense, math.prod(data.shape[axis] for axis in axes)) if name == "mean" else dense

    def backward(position: int, gradient: Operand, data: SparseLayout) -> Operand | None:
        if by_rows and isinstance(gradient, Rows):
            return Rows(data.shape, 2 * data.at(gradient.keys()) * gradient.values, gradient.keys())
        if name == "_square_sum":
            return through_values(forward)(position, gradient, data)
        return dense_gradient(call, position, gradient, data)  # which is dense whatever is stored

    if not axes:
        return None
    return Route(ROWS if by_rows else DENSE, forward, backward, [0] if (name, *kinds) == ("_square_sum", ROWS) else ())


@storage_rule("norm")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    def forward(data: SparseLayout) -> Tensor:
        values = torch.cat([data.values.reshape(-1), data.values.new_zeros(1)])  # never empty
        return run(call, values).view((1,) * (len(data.shape) if call.attrs.keepdims else 1))

    return None if call.attrs.axis else Route(DENSE, forward, through_values(forward))
