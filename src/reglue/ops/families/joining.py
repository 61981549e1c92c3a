"""Operators that make one array of several, or several of one."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.modes import state
from reglue.core.report import show_shape
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, NotYet, Shapes, axis_in


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def concat_shape(shapes: Shapes, attrs: Attrs, name: str = "dim") -> Shape:
    ranked = [shape for shape in (*shapes.inputs, shapes.outputs[0]) if shape is not None]
    if not ranked:
        raise NotYet
    axis = axis_in(attrs.dim, len(ranked[0]), name)
    common = _resized(ranked[0], axis, -1)
    for shape in ranked[1:]:
        try:
            common = Shapes.merge(common, _resized(shape, axis, -1) if len(shape) > axis else shape) or ()
        except ValueError:
            problem = (
                f"{show_shape(ranked[0])} and {show_shape(shape)} must agree on every axis but {name}={attrs.dim}."
            )
            raise Invalid(f"the shapes {problem}") from None
    sizes = [(shapes.unify(position, common) or common)[axis] for position in range(len(shapes))]
    return _resized(common, axis, -1 if -1 in sizes else sum(sizes))


@op("Concat", aliases=["concat", "_sparse_concat"], shape=concat_shape, fresh=True)
def concat(*data: Tensor, num_args: Positive, dim: int = 1) -> Tensor:
    """Join arrays along the axis ``dim``.

    Args:
        *data: The arrays, as separate arguments. Their sizes must agree on all other axes.
        num_args: The number of arrays, which is filled in from the call.
        dim: The axis to join along. Note that the default is 1.

    Example:
        >>> nd.concat(nd.zeros((2, 3)), nd.zeros((2, 4))).shape
        (2, 7)
        >>> nd.concat(nd.array([1]), nd.array([2, 3]), dim=0).asnumpy().tolist()
        [1.0, 2.0, 3.0]
    """
    return torch.cat(data, dim)


@concat.gradient
def _(graph: Builder, node: Node, grad: Entry) -> list[Entry]:
    sizes = [graph.shape(entry)[node.values.dim] for entry in node.inputs]
    starts = tuple(itertools.accumulate(sizes[:-1], initial=0))
    return graph.add_node("_split_v2", grad, indices=starts, axis=node.values.dim).outputs  # type: ignore[no-any-return]


@op("_rnn_param_concat", aliases=["_npi_rnn_param_concat"])
def rnn_param_concat(*data: Tensor, num_args: Positive, dim: int = 1) -> Tensor:
    """Join the weights of an RNN. Inputs of unknown size get equal shares of what the output has left over."""
    return torch.cat(data, dim)


@rnn_param_concat.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    output = shapes.unify_output(0, concat_shape(shapes, attrs)) or ()
    axis = attrs.dim % len(output)
    sizes = [shapes.ranked(position)[axis] for position in range(len(shapes))]
    unknown = [position for position, size in enumerate(sizes) if size == -1]
    if unknown and output[axis] != -1:
        share, rest = divmod(output[axis] - sum(size for size in sizes if size != -1), len(unknown))
        if share <= 0 or rest:
            raise Invalid(f"inputs of sizes {show_shape(sizes)} cannot make up {output[axis]} elements.")
        for position in unknown:
            shapes.unify(position, _resized(output, axis, share))
    return output


@op("stack", fresh=True)
def stack(*data: Tensor, axis: int = 0, num_args: Positive) -> Tensor:
    """Join arrays of one shape along a new axis.

    Args:
        *data: The arrays, as separate arguments.
        axis: The place of the new axis in the result.
        num_args: The number of arrays, which is filled in from the call.

    Example:
        >>> nd.stack(nd.array([1, 2]), nd.array([3, 4]), axis=1).asnumpy().tolist()
        [[1.0, 3.0], [2.0, 4.0]]
    """
    return torch.stack(data, axis)


@stack.gradient
def _(graph: Builder, node: Node, grad: Entry) -> list[Entry]:
    parts = graph.add_node("SliceChannel", grad, num_outputs=len(node.inputs), axis=node.values.axis, squeeze_axis=True)
    return parts.outputs  # type: ignore[no-any-return]


@stack.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if (output := shapes.outputs[0]) is not None:
        axis = axis_in(attrs.axis, len(output))
        shapes.unify(0, output[:axis] + output[axis + 1 :])
    shapes.same(output=False)
    part = shapes.ranked(0)
    axis = axis_in(attrs.axis, len(part) + 1)
    return (*part[:axis], len(shapes), *part[axis:])


def _part_shapes(data: Shape, axis: int, sizes: Sequence[int], squeeze_axis: bool) -> list[Shape]:
    if not squeeze_axis:
        return [_resized(data, axis, size) for size in sizes]
    if any(size not in (1, -1) for size in sizes):
        raise Invalid(f"squeeze_axis needs parts of size 1, but axis {axis} splits into {list(sizes)}.")
    return [data[:axis] + data[axis + 1 :]] * len(sizes)


@op("SliceChannel", aliases=["split"], outputs=lambda attrs: attrs.num_outputs, splits=True)
def split(data: Tensor, *, num_outputs: Positive, axis: int = 1, squeeze_axis: bool = False) -> Sequence[Tensor]:
    """Cut ``axis`` into equal parts. With ``squeeze_axis``, the parts have size 1 and lose that axis.

    The result is a list of arrays, or one symbol with several outputs. A single part comes back as an array.

    Args:
        data: The input.
        num_outputs: The number of parts, which must divide the size of ``axis``.
        axis: The axis to cut. Note that the default is 1.
        squeeze_axis: Remove that axis from the parts.

    Example:
        >>> [part.shape for part in nd.split(nd.zeros((2, 6)), num_outputs=3)]
        [(2, 2), (2, 2), (2, 2)]
        >>> [part.shape for part in nd.split(nd.zeros((2, 6)), num_outputs=2, axis=0, squeeze_axis=True)]
        [(6,), (6,)]
    """
    if squeeze_axis:
        return data.unbind(axis)
    return data.split_with_sizes([data.shape[axis] // num_outputs] * num_outputs, axis)


@split.gradient
def _(graph: Builder, node: Node, *grads: Entry | None) -> Entry:
    if None in grads:
        shape, dtype = graph.spec(node.outputs[0])
        grads = tuple(each or graph.add("_zeros", shape=shape, dtype=dtype) for each in grads)
    if node.values.squeeze_axis:
        return graph.add("stack", *grads, axis=node.values.axis)
    return graph.add("Concat", *grads, dim=node.values.axis)


@split.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    count = attrs.num_outputs
    for part in {shape for shape in shapes.outputs if shape is not None}:
        axis = axis_in(attrs.axis, len(part) + attrs.squeeze_axis)
        part = (*part[:axis], 1, *part[axis:]) if attrs.squeeze_axis else part
        shapes.unify("data", _resized(part, axis, -1 if part[axis] == -1 else part[axis] * count))
    data = shapes.ranked("data")
    axis = axis_in(attrs.axis, len(data))
    if data[axis] != -1 and data[axis] % count:
        raise Invalid(f"axis {attrs.axis} has size {data[axis]}, which does not split into {count} equal parts.")
    return _part_shapes(data, axis, [data[axis] // count] * count, attrs.squeeze_axis)


@op(
    "_split_v2",
    aliases=["_npi_split"],
    outputs=lambda attrs: attrs.sections or len(attrs.indices),
    output_names=lambda attrs: ["output"] if (attrs.sections or len(attrs.indices)) == 1 else (),
    splits=True,
)
def split_at(
    data: Tensor, *, indices: tuple[Count, ...], axis: int = 1, squeeze_axis: bool = False, sections: Count = 0
) -> Sequence[Tensor]:
    """Cut ``axis`` into parts that start at ``indices``, or into ``sections`` parts of nearly equal size."""
    parts = data.tensor_split(sections, axis) if sections else data.tensor_split(indices, axis)[1:]
    return [part.squeeze(axis) for part in parts] if squeeze_axis else parts


@split_at.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    data = shapes.ranked("data")
    axis = axis_in(attrs.axis, len(data))
    size = data[axis]
    if size == -1:
        sizes = [-1] * len(shapes.outputs)
    elif attrs.sections:
        sizes = [size // attrs.sections + (part < size % attrs.sections) for part in range(attrs.sections)]
    elif state.np_shape:  # the indices are the bounds of slices, which may be empty
        sizes = [len(range(size)[start:stop]) for start, stop in zip(attrs.indices, (*attrs.indices[1:], size))]
    else:
        sizes = [stop - start for start, stop in zip(attrs.indices, (*attrs.indices[1:], size))]
        if min(sizes, default=-1) < 0:
            raise Invalid(f"indices {attrs.indices} must rise, and stay within the axis, whose size is {size}.")
    return _part_shapes(data, axis, sizes, attrs.squeeze_axis)
