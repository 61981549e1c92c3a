"""Operators that move, repeat or pad the elements of one array."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.modes import state
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.registry import Kernel, op
from reglue.ops.rules import Attrs, Shapes, Spec, axis_in, size_of


def _permuted(shapes: Shapes, order_for_rank: Callable[[int], Shape]) -> Shape:
    if shapes["data"] is None and shapes.outputs[0] is not None:
        shapes.unify("data", (-1,) * len(shapes.outputs[0]))
    data = shapes.ranked("data")
    order = order_for_rank(len(data))
    output = shapes.unify_output(0, tuple(data[axis] for axis in order))
    assert output is not None
    shapes.unify("data", tuple(output[order.index(axis)] for axis in range(len(data))))
    return output


@op("transpose")
def transpose(data: Tensor, *, axes: Shape = ()) -> Tensor:
    """Put the axes in the order ``axes``, by default in reverse.

    Args:
        data: The input.
        axes: For each axis of the result, the axis of ``data`` that it comes from.

    Example:
        >>> nd.transpose(nd.zeros((2, 3, 4)), axes=(2, 0, 1)).shape
        (4, 2, 3)
    """
    return data.permute(axes or tuple(reversed(range(data.dim()))))


@transpose.gradient
def _(graph: Builder, node: Node, grad: Entry) -> Entry:
    rank = len(graph.shape(grad))
    axes = [axis % rank for axis in node.values.axes or range(rank)[::-1]]
    return graph.add("transpose", grad, axes=tuple(map(axes.index, range(rank))))


@transpose.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    def order(rank: int) -> Shape:
        axes = tuple(axis_in(axis, rank, "an item of axes") for axis in attrs.axes) or tuple(reversed(range(rank)))
        if sorted(axes) != list(range(rank)):
            raise Invalid(f"axes {attrs.axes} must name each of the {rank} axes once.")
        return axes

    return _permuted(shapes, order)


@op("SwapAxis", aliases=["swapaxes", "_npi_swapaxes"])
def swap_axes(data: Tensor, *, dim1: int = 0, dim2: int = 0) -> Tensor:
    """Exchange two axes.

    Args:
        data: The input.
        dim1: One axis.
        dim2: The other.

    Example:
        >>> nd.swapaxes(nd.zeros((2, 3, 4)), 0, 1).shape
        (3, 2, 4)
    """
    return data.transpose(dim1, dim2)


@swap_axes.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    def order(rank: int) -> Shape:
        first, second = axis_in(attrs.dim1, rank, "dim1"), axis_in(attrs.dim2, rank, "dim2")
        return tuple({first: second, second: first}.get(axis, axis) for axis in range(rank))

    return _permuted(shapes, order)


@op("reverse", aliases=["flip"])
def reverse(data: Tensor, *, axis: Shape) -> Tensor:
    """Reverse the order of the elements along each of ``axis``.

    Args:
        data: The input, whose shape the result keeps.
        axis: An axis or several.

    Example:
        >>> nd.flip(nd.array([[1, 2], [3, 4]]), axis=1).asnumpy().tolist()
        [[2.0, 1.0], [4.0, 3.0]]
    """
    return data.flip(axis)


@reverse.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.same()
    for axis in attrs.axis:
        axis_in(axis, len(shapes.ranked("data")))
    return shapes["data"]


@op("tile", aliases=["_npi_tile"])
def tile(data: Tensor, *, reps: tuple[Count, ...]) -> Tensor:
    """Repeat the whole array along each axis. ``reps`` and the axes are paired from the right.

    Args:
        data: The input.
        reps: The number of copies along each axis. If there are more than axes, axes are added in front.

    Example:
        >>> nd.tile(nd.array([1, 2]), reps=(2, 2)).asnumpy().tolist()
        [[1.0, 2.0, 1.0, 2.0], [1.0, 2.0, 1.0, 2.0]]
    """
    return data.tile(reps)


@tile.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data, reps = shapes.ranked("data"), attrs.reps
    if 0 in reps and not state.np_shape:
        raise Invalid(f"reps must be positive outside NumPy mode, but it is {reps}.")
    pairs = zip((1,) * (len(reps) - len(data)) + data, (1,) * (len(data) - len(reps)) + reps)
    return tuple(map(size_of, pairs))


@op("repeat", aliases=["_np_repeat"])
def repeat(data: Tensor, *, repeats: Count, axis: int | None = None) -> Tensor:
    """Give each element ``repeats`` times in a row, along ``axis`` or in the flattened array.

    Args:
        data: The input.
        repeats: How often each element comes.
        axis: The axis that grows. With None, the result is a vector.

    Example:
        >>> nd.repeat(nd.array([[1, 2]]), repeats=2, axis=1).asnumpy().tolist()
        [[1.0, 1.0, 2.0, 2.0]]
    """
    return data.repeat_interleave(repeats, axis)


@repeat.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    if attrs.axis is None:
        return (size_of((*data, attrs.repeats)),)
    axis = axis_in(attrs.axis, len(data))
    return (*data[:axis], size_of((data[axis], attrs.repeats)), *data[axis + 1 :])


@op("Pad", aliases=["pad"])
def pad(
    data: Tensor,
    *,
    mode: Literal["constant", "edge", "reflect"],
    pad_width: Shape,
    constant_value: float = 0.0,
) -> Tensor:
    """Add elements before and after each axis; ``pad_width`` has those two counts for every axis in turn.

    Args:
        data: The input. "edge" and "reflect" need 3 to 5 axes, and cannot pad the first two.
        mode: "constant" adds ``constant_value``, "edge" repeats the border, and "reflect" mirrors at it.
        pad_width: Two counts for each axis.
        constant_value: The filling for "constant".

    Example:
        >>> nd.pad(nd.array([[[[1, 2, 3]]]]), mode="reflect", pad_width=(0, 0, 0, 0, 0, 0, 2, 0)).asnumpy().tolist()
        [[[[3.0, 2.0, 1.0, 2.0, 3.0]]]]
    """
    widths = [pad_width[2 * axis + side] for axis in reversed(range(data.dim())) for side in (0, 1)]
    if mode == "constant":
        return torch.nn.functional.pad(data, widths, value=constant_value)
    return torch.nn.functional.pad(data, widths[:-4], "replicate" if mode == "edge" else mode)


@pad.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data, widths = shapes.ranked("data", *(() if attrs.mode == "constant" else (3, 4, 5))), attrs.pad_width
    if len(widths) != 2 * len(data):
        raise Invalid(f"pad_width must have two counts for each of the {len(data)} axes, but it is {widths}.")
    if min(widths, default=0) < 0:
        raise Invalid(f"each count in pad_width must be at least 0, but it is {widths}.")
    if attrs.mode != "constant" and any(widths[:4]):
        raise Invalid(f"mode {attrs.mode!r} cannot pad the first two axes, but pad_width is {widths}.")
    pairs = list(zip(data, widths[::2], widths[1::2]))
    if attrs.mode == "reflect" and any(0 < size <= max(before, after) for size, before, after in pairs):
        raise Invalid(f"a reflection must be narrower than its axis, but pad_width is {widths}.")
    return tuple(-1 if size == -1 else size + before + after for size, before, after in pairs)


def _images(shapes: Shapes) -> Shape:
    if 0 in (shape := shapes.ranked("data", 4)):
        raise Invalid(f"data must not be empty, but its shape is {shape}.")
    return shape


def _divided(size: int, by: int, what: str) -> int:
    if size != -1 and size % by:
        raise Invalid(f"{what} is {size}, which does not divide by {by}.")
    return size // by


@op("depth_to_space")
def depth_to_space(data: Tensor, *, block_size: Positive) -> Tensor:
    """Spread the channels of an NCHW array over squares of ``block_size`` pixels a side."""
    blocks: Tensor = data.unflatten(1, (block_size, block_size, -1))
    return blocks.permute(0, 3, 4, 1, 5, 2).flatten(4, 5).flatten(2, 3)


@depth_to_space.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    (batch, channels, height, width), side = _images(shapes), attrs.block_size
    return batch, _divided(channels, side**2, "the number of channels"), size_of((height, side)), size_of((width, side))


@op("space_to_depth")
def space_to_depth(data: Tensor, *, block_size: Positive) -> Tensor:
    """Stack each square of ``block_size`` pixels a side of an NCHW array into channels."""
    blocks: Tensor = data.unflatten(3, (-1, block_size)).unflatten(2, (-1, block_size))
    return blocks.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)


@space_to_depth.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    (batch, channels, height, width), side = _images(shapes), attrs.block_size
    depth = size_of((channels, side, side))
    return batch, depth, _divided(height, side, "the height"), _divided(width, side, "the width")


@op("diag")
def diag(data: Tensor, *, k: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Return the diagonal ``k`` across two axes, as the last axis. A vector is put on a diagonal instead."""
    return data.diag(k) if data.dim() == 1 else data.diagonal(k, axis1, axis2)


@diag.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data, k = shapes.known("data"), attrs.k
    if len(data) == 1:
        return (data[0] + abs(k),) * 2
    rows, columns = axis_in(attrs.axis1, len(data), "axis1"), axis_in(attrs.axis2, len(data), "axis2")
    length = min(data[rows] + min(k, 0), data[columns] - max(k, 0))
    if rows == columns or length < 0:
        raise Invalid(f"an array of shape {data} has no diagonal {k} across the axes {rows} and {columns}.")
    return (*(size for axis, size in enumerate(data) if axis not in (rows, columns)), length)


def _stretched(source: Shape, sizes: dict[int, int]) -> Shape:
    """``source`` with new sizes on some axes, each of which must have that size already, or 1."""
    for axis, size in sizes.items():
        if source[axis] not in (1, -1, size) and size != -1:
            raise Invalid(
                f"axis {axis} of shape {show_shape(source)} cannot be broadcast to {size}: its size is not 1."
            )
    return tuple(sizes.get(axis, size) for axis, size in enumerate(source))


def _broadcast_to_shape(source: Shape, shape: Shape) -> Shape:
    if len(source) > len(shape) or min(shape, default=0) < -1:
        raise Invalid(f"an array of shape {show_shape(source)} cannot be broadcast to {shape}.")
    source = (1,) * (len(shape) - len(source)) + source
    return _stretched(source, {axis: size for axis, size in enumerate(shape) if size > 0})


@op("broadcast_to", shape=lambda shapes, attrs: _broadcast_to_shape(shapes.ranked("data"), attrs.shape))
def broadcast_to(data: Tensor, *, shape: Shape = ()) -> Tensor:
    """Repeat the axes of size 1 to reach ``shape``, in which 0 keeps a size.

    Args:
        data: The input.
        shape: The shape of the result.

    Example:
        >>> nd.broadcast_to(nd.array([[1], [2]]), shape=(0, 2)).asnumpy().tolist()
        [[1.0, 1.0], [2.0, 2.0]]
    """
    return data.expand(_broadcast_to_shape(tuple(data.shape), shape))


broadcast_to.gradient(lambda graph, node, grad: grad)


@broadcast_to.specializes
def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    shape = attrs.shape
    return (lambda data: data.expand(shape)) if shape and min(shape) > 0 else None


def _broadcast_axis_shape(source: Shape, axes: Shape, sizes: Shape) -> Shape:
    if len(axes) != len(sizes):
        raise Invalid(f"axis {axes} and size {sizes} must have the same length.")
    return _stretched(source, {axis_in(axis, len(source)): size for axis, size in zip(axes, sizes)})


@op(
    "broadcast_axis",
    aliases=["broadcast_axes"],
    shape=lambda shapes, attrs: _broadcast_axis_shape(shapes.ranked("data"), attrs.axis, attrs.size),
)
def broadcast_axis(data: Tensor, *, axis: Shape = (), size: tuple[Count, ...] = ()) -> Tensor:
    """Repeat each of ``axis``, whose size is 1, to the matching ``size``."""
    return data.expand(_broadcast_axis_shape(tuple(data.shape), axis, size))


def _broadcast_like_shape(lhs: Shape, rhs: Shape, lhs_axes: Shape | None, rhs_axes: Shape | None) -> Shape:
    if lhs_axes is None and rhs_axes is None:
        lhs = (1,) * (len(rhs) - len(lhs)) + lhs
        if len(lhs) != len(rhs):
            raise Invalid("lhs must not have more axes than rhs.", fix="Or pair them with lhs_axes and rhs_axes.")
        return _stretched(lhs, dict(enumerate(rhs)))
    if not lhs_axes or not rhs_axes or len(lhs_axes) != len(rhs_axes):
        raise Invalid(f"lhs_axes {lhs_axes} and rhs_axes {rhs_axes} must name the same number of axes, at least one.")
    pairs = zip(lhs_axes, rhs_axes)
    return _stretched(lhs, {axis_in(a, len(lhs), "lhs_axes"): rhs[axis_in(b, len(rhs), "rhs_axes")] for a, b in pairs})


@op("broadcast_like", dtype=rules.dtype_of("lhs"), no_gradient=["rhs"])
def broadcast_like(lhs: Tensor, rhs: Tensor, *, lhs_axes: Shape | None = None, rhs_axes: Shape | None = None) -> Tensor:
    """Broadcast ``lhs`` to the shape of ``rhs``, or just its ``lhs_axes`` to the sizes of ``rhs_axes``."""
    return lhs.expand(_broadcast_like_shape(tuple(lhs.shape), tuple(rhs.shape), lhs_axes, rhs_axes))


@broadcast_like.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return _broadcast_like_shape(shapes.ranked("lhs"), shapes.ranked("rhs"), attrs.lhs_axes, attrs.rhs_axes)
