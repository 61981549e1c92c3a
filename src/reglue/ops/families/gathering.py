"""Operators that read or write the elements that other arrays point to. Indices of any dtype are truncated."""

from typing import Literal

import torch
from torch import Tensor

from reglue.core import torch_private
from reglue.core.errors import Invalid, MXNetIndexError
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Count, Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.families.creation import constant
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, axis_in, size_of


def positions(indices: Tensor, size: int, mode: str, axis: int = 0) -> Tensor:
    """Bring indices into an axis: 'clip' or 'wrap' them, or refuse those outside ('raise', or 'signed' as Python)."""
    found = indices.long()
    if mode == "clip":
        return found.clamp(0, size - 1)
    if mode != "wrap" and found.numel() and not found.is_meta:
        for bound in map(int, found.aminmax()):
            if not (-size if mode == "signed" else 0) <= bound < size:
                raise Invalid(f"index {bound} is out of bounds for axis {axis} with size {size}.", kind=MXNetIndexError)
    return found if mode == "raise" else found.remainder(size)


@op("take", aliases=["_npi_take"], dtype=rules.dtype_of("a"), no_gradient=["indices"])
def take(a: Tensor, indices: Tensor, *, axis: int = 0, mode: Literal["clip", "raise", "wrap"] = "clip") -> Tensor:
    """Replace ``axis`` by the axes of ``indices``, each of which picks one slice. ``mode`` handles those outside.

    Args:
        a: The array to take from.
        indices: Positions along ``axis``, of any shape and dtype.
        axis: The axis to select on.
        mode: For a position outside, "clip" takes the nearest one, so that -1 is the first; "wrap" counts round; and
            "raise" refuses it.

    Example:
        >>> nd.take(nd.array([[1, 2], [3, 4], [5, 6]]), nd.array([2, 0])).asnumpy().tolist()
        [[5.0, 6.0], [1.0, 2.0]]
        >>> nd.take(nd.array([1, 2, 3]), nd.array([-1, 3]), mode="wrap").asnumpy().tolist()
        [3.0, 1.0]
    """
    axis %= a.dim()
    taken = a.index_select(axis, positions(indices, a.shape[axis], mode, axis).reshape(-1))
    return taken.reshape(a.shape[:axis] + indices.shape + a.shape[axis + 1 :])


@take.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    a, indices = shapes.ranked("a"), shapes.ranked("indices")
    axis = axis_in(attrs.axis, len(a))
    return a[:axis] + indices + a[axis + 1 :]


@op("pick", aliases=["choose_element_0index", "_npx_pick"], dtype=rules.dtype_of("data"), no_gradient=["index"])
def pick(
    data: Tensor, index: Tensor, *, axis: int = -1, keepdims: bool = False, mode: Literal["clip", "wrap"] = "clip"
) -> Tensor:
    """Take one element along ``axis`` for each position on the other axes.

    For a matrix, ``result[i]`` is ``data[i, index[i]]``.

    Args:
        data: The array to pick from.
        index: Positions along ``axis``, in the shape of ``data`` without that axis, or with size 1 there.
        axis: The axis to pick along.
        keepdims: Keep that axis, with size 1.
        mode: For a position outside, "clip" takes the nearest one, and "wrap" counts round.

    Example:
        >>> nd.pick(nd.array([[1, 2], [3, 4]]), nd.array([1, 0])).asnumpy().tolist()
        [2.0, 3.0]
    """
    shape = list(data.shape)
    size, shape[axis] = shape[axis], 1
    picked = data.gather(axis, positions(index, size, mode).reshape(shape))
    return picked if keepdims or data.dim() == 1 else picked.squeeze(axis)


@pick.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data, index = shapes.ranked("data"), shapes["index"]
    axis = axis_in(attrs.axis, len(data))
    kept, dropped = (*data[:axis], 1, *data[axis + 1 :]), data[:axis] + data[axis + 1 :] or (1,)
    fix = f"It needs one index for each position on the axes of data other than axis {attrs.axis}."
    shapes.unify("index", kept if index is not None and len(index) == len(data) else dropped, fix)
    return kept if attrs.keepdims else dropped


@op(
    "_pick_gradient",
    shape=lambda shapes, attrs: attrs.shape,
    dtype=rules.dtype_of("grad"),
    fresh=True,
    internal=True,
)
def pick_gradient(grad: Tensor, index: Tensor, *, shape: Shape, axis: int, mode: str) -> Tensor:
    """Put each element of ``grad``, which has the picked axis still, where it was picked from."""
    return grad.new_zeros(shape).scatter_(axis, positions(index, shape[axis], mode).reshape(grad.shape), grad)


def _picked_back(graph: Builder, node: Node, grad: Entry, axis: int) -> tuple[Entry, None]:
    shape = graph.shape(node.inputs[0])
    grad = graph.reshaped(grad, tuple(1 if each == axis % len(shape) else size for each, size in enumerate(shape)))
    return graph.add("_pick_gradient", grad, node.inputs[1], shape=shape, axis=axis, mode=node.values.mode), None


pick.gradient(lambda graph, node, grad: _picked_back(graph, node, grad, node.values.axis))


@op(
    "_negated_pick",
    shape=lambda shapes, attrs: shapes.known("data")[:1],
    dtype=rules.dtype_of("data"),
    no_gradient=["index"],
    internal=True,
)
def negated_pick(data: Tensor, index: Tensor, *, mode: str) -> Tensor:
    """``-pick(data, index)`` along the rows of a matrix."""
    return torch_private.negated_pick(data, positions(index, data.shape[1], mode), None, 0)  # type: ignore[no-any-return]


negated_pick.gradient(lambda graph, node, grad: _picked_back(graph, node, graph.scaled(grad, -1), 1))


@op("batch_take", dtype=rules.dtype_of("a"), no_gradient=["indices"])
def batch_take(a: Tensor, indices: Tensor) -> Tensor:
    """Take one element along the last axis for each index."""
    result: Tensor = pick(a, indices)
    return result.reshape(indices.shape)


@batch_take.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.same("indices")
    a, indices = shapes.known("a"), shapes.known("indices")
    if len(a) < 2 or size_of(a[:-1]) != size_of(indices):
        raise Invalid(f"indices must have one element for each row of a, but they are {indices} and {a}.")
    return indices


@op("fill_element_0index", dtype=rules.dtype_of("lhs", "mhs"), no_gradient=["rhs"])
def fill_rows(lhs: Tensor, mhs: Tensor, rhs: Tensor) -> Tensor:
    """Return a copy of the matrix ``lhs`` in which row ``i`` has ``mhs[i]`` in column ``rhs[i]``."""
    return lhs.scatter(1, positions(rhs, lhs.shape[1], "raise", 1)[:, None], mhs[:, None])


@fill_rows.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    rows = shapes.ranked("lhs", 2)[:1]
    shapes.unify("mhs", rows)
    shapes.unify("rhs", rows)
    return shapes.same("lhs")


@op("one_hot", aliases=["_npx_one_hot"], dtype=rules.dtype_attribute, differentiable=False)
def one_hot(
    indices: Tensor,
    *,
    depth: Count,
    on_value: float = 1.0,
    off_value: float = 0.0,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Add a last axis of size ``depth``, with ``on_value`` at each index that is in range.

    Args:
        indices: Class numbers, of any shape and dtype.
        depth: The number of classes.
        on_value: The value at the index.
        off_value: The value everywhere else.
        dtype: The type of the result.

    Example:
        >>> nd.one_hot(nd.array([2, -1]), depth=3).asnumpy().tolist()
        [[0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
    """
    on, off = (constant(value, dtype, indices.device) for value in (on_value, off_value))
    result = off.expand(*indices.shape, depth).clone(memory_format=torch.contiguous_format)
    if not depth:
        return result
    wanted = indices.long().unsqueeze(-1)
    nearest = wanted.clamp(0, depth - 1)
    return result.scatter_(-1, nearest, torch.where(nearest == wanted, on, off))


@one_hot.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return (*shapes.ranked("indices"), attrs.depth)


@op("_onehot_encode", dtype=rules.dtype_of("rhs"), differentiable=False)
def onehot_encode(lhs: Tensor, rhs: Tensor) -> Tensor:
    """Return a matrix like ``rhs``, with 1 in column ``lhs[i]`` of row ``i`` and 0 elsewhere."""
    result: Tensor = one_hot(lhs, depth=rhs.shape[1], dtype=rhs.dtype)
    return result


@onehot_encode.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.unify("lhs", shapes.ranked("rhs", 2)[:1])
    return shapes.same("rhs")


def _gathered_shape(whole: Shape, indices: Shape) -> Shape:
    if len(indices) < 2 or indices[0] > len(whole):
        raise Invalid(
            f"indices must have at least 2 axes, and the first, which holds coordinates, a size of at most "
            f"{len(whole)}; but their shape is {show_shape(indices)}."
        )
    if indices[0] == -1:
        raise rules.NotYet
    return indices[1:] + whole[indices[0] :]


@op(
    "gather_nd",
    aliases=["_npi_gather_nd", "_npx_gather_nd"],
    shape=lambda shapes, attrs: _gathered_shape(shapes.ranked("data"), shapes.ranked("indices")),
    dtype=rules.dtype_of("data"),
    no_gradient=["indices"],
)
def gather_nd(data: Tensor, indices: Tensor) -> Tensor:
    """Return ``data[indices[0], indices[1], ...]``. A negative index counts from the end.

    Args:
        data: The array to take from.
        indices: Of shape (m, *places), with a row of positions for each of the first m axes of ``data``. The result has
            the shape ``places``, followed by the other axes of ``data``.

    Example:
        >>> nd.gather_nd(nd.array([[1, 2], [3, 4]]), nd.array([[1, 0], [1, 1]])).asnumpy().tolist()
        [4.0, 2.0]
    """
    return data[tuple(positions(row, data.shape[axis], "signed", axis) for axis, row in enumerate(indices))]


def _offsets(coordinates: Tensor, shape: Shape) -> Tensor:
    """The places of elements in row-major order. The first size is never used, and so may be unknown."""
    offsets = coordinates[0].long()
    for row, size in zip(coordinates[1:], shape[1:]):
        offsets = offsets * size + row.long()
    return offsets


def _scattered(base: Tensor, values: Tensor, indices: Tensor, accumulate: bool = False) -> Tensor:
    # As in MXNet, a negative index steps back from the place that the other indices give.
    rows = base.flatten(0, len(indices) - 1)
    places = positions(_offsets(indices, tuple(base.shape)), len(rows), "signed")
    return rows.index_put((places,), values, accumulate).reshape(base.shape)


def _scatter_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    if "lhs" in shapes:
        shapes.unify("lhs", attrs.shape)
    shapes.unify(len(shapes) - 2, _gathered_shape(attrs.shape, shapes.ranked("indices")))
    return tuple(attrs.shape)


@op("scatter_nd", shape=_scatter_shape, dtype=rules.dtype_of("data"), no_gradient=["indices"])
def scatter_nd(data: Tensor, indices: Tensor, *, shape: tuple[Count, ...]) -> Tensor:
    """Return zeros of ``shape``, with ``data`` at ``[indices[0], indices[1], ...]``. Of duplicates, one stays."""
    return _scattered(data.new_zeros(shape), data, indices)


@op("_backward_gather_nd", shape=_scatter_shape, dtype=rules.dtype_of("data"), no_gradient=["indices"])
def scatter_add_nd(data: Tensor, indices: Tensor, *, shape: tuple[Count, ...]) -> Tensor:
    """As ``scatter_nd``, but duplicates are added up."""
    return _scattered(data.new_zeros(shape), data, indices, accumulate=True)


@op(
    "_scatter_set_nd",
    aliases=["_npi_scatter_set_nd"],
    shape=_scatter_shape,
    dtype=rules.dtype_of("lhs", "rhs"),
    no_gradient=["indices"],
)
def scatter_set_nd(lhs: Tensor, rhs: Tensor, indices: Tensor, *, shape: tuple[Count, ...]) -> Tensor:
    """Return a copy of ``lhs`` with ``rhs`` at ``[indices[0], indices[1], ...]``."""
    return _scattered(lhs, rhs, indices)


@op("_ravel_multi_index", aliases=["ravel_multi_index"], differentiable=False)
def ravel_multi_index(data: Tensor, *, shape: Shape) -> Tensor:
    """Turn coordinates, one row for each axis of ``shape``, into places in the flattened array."""
    return _offsets(data, shape).to(data.dtype)


@ravel_multi_index.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    shapes.unify("data", (len(attrs.shape), *(data[1:] or (-1,))), "It needs one row for each axis of shape.")
    return data[1:]


@op("_unravel_index", aliases=["unravel_index"], differentiable=False)
def unravel_index(data: Tensor, *, shape: Shape) -> Tensor:
    """Turn places in the flattened array into coordinates, one row for each axis of ``shape``."""
    rest, rows = data.long(), []
    for size in reversed(shape[1:]):
        rows.append(rest % size)
        rest = rest // size
    return torch.stack([rest, *reversed(rows)]).to(data.dtype)


@unravel_index.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if not attrs.shape or min(attrs.shape[1:], default=1) < 1:
        raise Invalid(f"every size in shape after the first must be positive, but it is {attrs.shape}.")
    return (len(attrs.shape), *shapes.ranked("data"))


@op("where", aliases=["_sparse_where"], dtype=rules.dtype_of("x", "y"), no_gradient=["condition"])
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Take ``x`` where ``condition`` is not 0, else ``y``. A vector of conditions chooses whole rows.

    Args:
        condition: In the shape of ``x``, or a vector with an element for each of its rows.
        x: The values for true.
        y: The values for false, in the same shape. Nothing is broadcast.

    Example:
        >>> x = nd.array([-1, 2])
        >>> nd.where(x > 0, x, nd.zeros_like(x)).asnumpy().tolist()
        [0.0, 2.0]
    """
    chosen = condition.bool()
    return torch.where(chosen if chosen.dim() == x.dim() else chosen.reshape(-1, *[1] * (x.dim() - 1)), x, y)


@where.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    if shapes["condition"] is not None:
        shapes.known("condition")
    values, condition = shapes.same("x", "y"), shapes["condition"]
    if condition is None or len(condition) != 1:
        return shapes.same(fix="The condition must have the shape of x and y, or one element for each of their rows.")
    if values is not None:
        shapes.unify("condition", values[:1], "A vector of conditions has one element for each row of x and y.")
    return values


@op(
    "_contrib_boolean_mask",
    aliases=["_npi_boolean_mask"],
    dtype=rules.dtype_of("data"),
    no_gradient=["index"],
    dynamic=True,
)
def boolean_mask(data: Tensor, index: Tensor, *, axis: int = 0) -> Tensor:
    """Keep the slices along ``axis`` for which the vector ``index`` is not 0."""
    if index.shape != (data.shape[axis_in(axis, data.dim())],):
        raise Invalid(f"index must be a vector with one element for each of the {data.shape[axis]} slices of data.")
    return data.index_select(axis, index.nonzero().squeeze(1))


@op("_contrib_index_copy", dtype=rules.dtype_of("old_tensor", "new_tensor"), no_gradient=["index_vector"])
def index_copy(old_tensor: Tensor, index_vector: Tensor, new_tensor: Tensor) -> Tensor:
    """Return a copy of ``old_tensor`` in which the rows ``index_vector`` are those of ``new_tensor``."""
    return old_tensor.index_copy(0, positions(index_vector, len(old_tensor), "raise"), new_tensor)


@index_copy.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.same("old_tensor")
    shapes.unify("new_tensor", shapes.ranked("index_vector", 1) + shapes.ranked("old_tensor")[1:])
    return shapes["old_tensor"]
