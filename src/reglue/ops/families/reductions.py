"""Operators that combine the elements along some axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from reglue.core.dtypes import number_as_tensor
from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.gradients import with_gradient
from reglue.ops.registry import Kernel, lookup, op
from reglue.ops.rules import Attrs, DTypes, Shapes, Spec, axis_in

Reducer = Callable[[Tensor, Shape, bool], Tensor]  # takes the data, at least one axis, and whether to keep the axes


def reduced_axes(rank: int, axis: Shape | None, exclude: bool = False, name: str = "axis") -> Shape:
    """No axes mean all of them, even with ``exclude``."""
    if not axis:
        return tuple(range(rank))
    named = {axis_in(each, rank, name) for each in axis}
    if len(named) < len(axis):
        raise Invalid(f"{name} {axis} names an axis twice.")
    return tuple(each for each in range(rank) if (each in named) != exclude)


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    """A single result has the shape (1,)."""
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes) or (1,)


def _reduce(reducer: Reducer, data: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    result = reducer(data, axes, keepdims) if axes else reducer(data.unsqueeze(-1), (data.dim(),), False)
    return result if result.dim() or keepdims else result.reshape(1)


def _reduction_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    return reduced_shape(data, reduced_axes(len(data), attrs.axis, getattr(attrs, "exclude", False)), attrs.keepdims)


_REFERENCE = """

Args:
    data: The input.
    axis: An axis or several. Over all of them, the result has the shape (1,).
    keepdims: Keep those axes, with size 1.
    exclude: Reduce the axes that ``axis`` does not name.

Example:
    >>> x = nd.array([[1, 2], [3, 4]])
    >>> nd.{0}(x).asnumpy().tolist(), nd.{0}(x, axis=1).asnumpy().tolist()
    ([{1:.1f}], [{2:.1f}, {3:.1f}])"""
_EXAMPLES = {"sum": (10, 3, 7), "mean": (2.5, 1.5, 3.5), "prod": (24, 2, 12), "max": (4, 2, 4), "min": (1, 1, 3)}


def _declare(name: str, reducer: Reducer, result: str, *aliases: str, **facts: Any) -> None:
    def kernel(data: Tensor, *, axis: Shape | None = None, keepdims: bool = False, exclude: bool = False) -> Tensor:
        return _reduce(reducer, data, reduced_axes(data.dim(), axis, exclude), keepdims)

    doc = f"Return {result} over ``axis``, by default over all axes. With ``exclude``, over all the other axes."
    if name in _EXAMPLES:
        doc += _REFERENCE.format(name, *_EXAMPLES[name])
    record = op(name, aliases=aliases, shape=_reduction_shape, doc=doc, **facts)(kernel)

    @record.specializes
    def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel:
        axes, keepdims = reduced_axes(len(inputs[0].shape or ()), attrs.axis, attrs.exclude), attrs.keepdims
        if axes and (keepdims or len(axes) < len(inputs[0].shape or ())):
            return lambda data: reducer(data, axes, keepdims)
        if len(axes) == 1:  # a vector, whose one result keeps its axis
            return lambda data: reducer(data, axes, True)
        return lambda data: _reduce(reducer, data, axes, keepdims)


def total(data: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    return data.sum(axes, keepdims, dtype=data.dtype)


def product(data: Tensor, axes: Shape, keepdims: bool) -> Tensor:
    for axis in reversed(axes):
        data = data.prod(axis, keepdims, dtype=data.dtype)
    return data


def extreme(find: Reducer) -> Reducer:
    """Every tied element gets the whole gradient; torch would share it out."""

    def reducer(data: Tensor, axes: Shape, keepdims: bool) -> Tensor:
        if not data.requires_grad:
            return find(data, axes, keepdims)
        best = find(data.detach(), axes, True)
        result = with_gradient(best, [data], lambda gradient: gradient * (data == best))
        return result if keepdims else result.squeeze(axes)

    return reducer


def _without_nan(reducer: Reducer, neutral: int) -> Reducer:
    return lambda data, axes, keepdims: reducer(data.masked_fill(data.isnan(), neutral), axes, keepdims)


def _sum_of_all(data: Tensor) -> Tensor:
    return (data if data.dim() == 1 else data.view(-1)).sum(0, True)


def _mean_of_all(data: Tensor) -> Tensor:
    return _sum_of_all(data).div_(number_as_tensor(data.numel()))


_declare("sum", total, "the sum", "sum_axis", "_sparse_sum", fresh=True, on_floats=_sum_of_all)
_declare("mean", torch.mean, "the mean", "_sparse_mean", widen="integers", fresh=True, on_floats=_mean_of_all)
_declare("prod", product, "the product", widen="half")
_declare("nansum", _without_nan(total, 0), "the sum of all but the NaNs")
_declare("nanprod", _without_nan(product, 1), "the product of all but the NaNs", widen="half")
_declare("max", extreme(torch.amax), "the largest element", "max_axis")
_declare("min", extreme(torch.amin), "the smallest element", "min_axis")
_declare("_square_sum", lambda data, axes, keepdims: total(data * data, axes, keepdims), "the sum of the squares")


def _sum_gradient(graph: Builder, node: Node, grad: Entry) -> Entry:
    shape = graph.shape(node.inputs[0])
    kept = reduced_shape(shape, reduced_axes(len(shape), node.values.axis, node.values.exclude), True)
    return graph.spread(graph.reshaped(grad, kept), shape)


def _sum_into(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel:
    shape = inputs[0].shape or ()
    axes = reduced_axes(len(shape), attrs.axis, attrs.exclude)
    if not axes:
        return lambda data, out: out.copy_(data)
    if len(axes) == len(shape):
        return lambda data, out: torch.sum(data, axes, True, out=out.view((1,) * len(shape)))
    return lambda data, out: torch.sum(data, axes, attrs.keepdims, out=out)


lookup("sum").gradient(_sum_gradient)
lookup("sum").into = _sum_into


@lookup("mean").gradient
def _(graph: Builder, node: Node, grad: Entry) -> Entry:
    share = rules.size_of(graph.shape(grad)) / rules.size_of(graph.shape(node.inputs[0]))
    return _sum_gradient(graph, node, graph.scaled(grad, share))


@op("norm", aliases=["_sparse_norm"], widen="integers")
def norm(
    data: Tensor,
    *,
    ord: int = 2,
    axis: Shape | None = None,
    out_dtype: torch.dtype | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Return the L1 or L2 norm of the elements along ``axis``, by default of all of them.

    Args:
        data: The input.
        ord: 1 for the sum of the magnitudes, or 2 for the root of the sum of the squares.
        axis: An axis or several. Over all of them, the result has the shape (1,).
        out_dtype: The type of the result, by default that of ``data``.
        keepdims: Keep those axes, with size 1.

    Example:
        >>> nd.norm(nd.array([[3, 4], [0, 1]]), axis=1).asnumpy().tolist()
        [5.0, 1.0]
    """

    def reducer(values: Tensor, axes: Shape, keep: bool) -> Any:
        return torch.linalg.vector_norm(values, ord, axes, keep)

    wide = data.double() if out_dtype is torch.float64 else data
    return _reduce(reducer, wide, reduced_axes(data.dim(), axis), keepdims).to(out_dtype or data.dtype)


@norm.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if attrs.ord not in (1, 2):
        raise Invalid(f"ord must be 1 or 2, but it is {attrs.ord}.")
    return _reduction_shape(shapes, attrs)


@norm.dtypes
def _(types: DTypes, attrs: Attrs) -> torch.dtype | None:
    return attrs.out_dtype or types.same()


@op("moments", outputs=2, widen="integers")
def moments(data: Tensor, *, axes: Shape | None = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """Return the mean and the biased variance over ``axes``, by default over all axes."""
    over = reduced_axes(data.dim(), axes, name="axes")
    variance, mean = torch.var_mean(data, over, correction=0, keepdim=True)
    shape = reduced_shape(tuple(data.shape), over, keepdims)
    return mean.reshape(shape), variance.reshape(shape)


@moments.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    data = shapes.ranked("data")
    return [reduced_shape(data, reduced_axes(len(data), attrs.axes, name="axes"), attrs.keepdims)] * 2


def _position_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    return reduced_shape(data, reduced_axes(len(data), None if attrs.axis is None else (attrs.axis,)), attrs.keepdims)


def _declare_position(name: Literal["argmax", "argmin"], which: str) -> None:
    find = getattr(torch, name)

    def kernel(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        found: Tensor = find(data, axis, keepdims).to(data.dtype)
        return found if found.dim() or keepdims else found.reshape(1)

    doc = f"""Return the position of the first {which} element along ``axis``, in the dtype of ``data``.

Args:
    data: The input.
    axis: The axis to search along, or None for the flattened array.
    keepdims: Keep that axis, with size 1.

Example:
    >>> nd.{name}(nd.array([[5, 9, 1], [9, 1, 5]]), axis=1).asnumpy().tolist()
    {[1.0, 0.0] if name == "argmax" else [2.0, 1.0]}"""
    op(name, shape=_position_shape, differentiable=False, doc=doc)(kernel)


_declare_position("argmax", "largest")
_declare_position("argmin", "smallest")


@op("argmax_channel", differentiable=False)
def argmax_channel(data: Tensor) -> Tensor:
    """Return the position of the largest element along axis 1."""
    return data.argmax(1).to(data.dtype)


@argmax_channel.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    return reduced_shape(data, (axis_in(1, len(data), "the channel axis"),), False)


def sum_type(given: torch.dtype | None, data: torch.dtype) -> torch.dtype:
    return given or (torch.int64 if data is torch.bool else data)


@op("_np_cumsum", aliases=["cumsum"], dtype=lambda types, attrs: attrs.dtype or sum_type(None, types.known(0)))
def cumulative_sum(a: Tensor, *, axis: int | None = None, dtype: torch.dtype | None = None) -> Tensor:
    """Return the running sum along ``axis``, or over the flattened array."""
    a, axis = (a.reshape(-1), 0) if axis is None else (a, axis)
    sums = a.cumsum(axis, dtype=sum_type(dtype, a.dtype))
    if sums.dtype is torch.float16 and a.is_cpu:  # MXNet and NumPy round after every step, and torch only at the end
        stepwise = torch.from_numpy(a.numpy(force=True).cumsum(axis, "float16"))
        return with_gradient(stepwise, [sums], lambda gradient: gradient)
    return sums


@cumulative_sum.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    if attrs.axis is None:
        return (rules.size_of(shapes.ranked("a")),)
    axis_in(attrs.axis, len(shapes.ranked("a")))
    return shapes.same()


@op("_contrib_allclose", differentiable=False)
def all_close(a: Tensor, b: Tensor, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = True) -> Tensor:
    """Return 1 if ``abs(a - b) <= atol + rtol * abs(b)`` for every element, else 0."""
    return torch.isclose(a, b, rtol, atol, equal_nan).all().to(torch.uint8)


@all_close.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.same(output=False)
    return ()


@all_close.dtypes
def _(types: DTypes, attrs: Attrs) -> torch.dtype:
    types.same(output=False)
    return torch.uint8


@op(
    "_histogram", aliases=["_npi_histogram"], outputs=2, differentiable=False, present={"bins": lambda a: not a.bin_cnt}
)
def histogram(
    data: Tensor, bins: Tensor | None = None, *, bin_cnt: int | None = None, range: tuple[float, ...] | None = None
) -> tuple[Tensor, Tensor]:
    """Return the counts and edges of bins: those in ``bins``, or ``bin_cnt`` equal ones that span ``range``."""
    if bins is None:
        assert range and bin_cnt
        low, high = range if range[0] < range[1] else (range[0] - 0.5, range[1] + 0.5)
        bins = torch.arange(bin_cnt + 1, dtype=torch.float64, device=data.device) * ((high - low) / bin_cnt) + low
        bins[-1] = high
    # Elements are compared with the edges that are returned, unless those are cut down to integers.
    edges = (bins.to(data.dtype) if data.is_floating_point() else bins).double()
    values = data if data.dtype is torch.float32 else data.double()
    if data.is_cpu and torch.equal(edges, edges.sort().values):  # NumPy's sort is ten times as fast as torch's search
        counts = torch.from_numpy(np.histogram(values.detach().numpy(), edges.detach().numpy())[0])
    else:
        places = torch.bucketize(values.double(), edges.contiguous(), right=True) - (values == edges[-1]).long()
        counts = torch.bincount(places.reshape(-1), minlength=len(edges) + 1)[1:-1]
    return counts, bins.to(data.dtype)


@histogram.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    if "bins" in shapes:
        (edges,) = shapes.ranked("bins", 1)
        return [(max(edges - 1, -1),), (edges,)]
    span: Sequence[float] = attrs.range or []
    if attrs.bin_cnt < 1 or len(span) != 2 or not -math.inf < span[0] <= span[1] < math.inf:
        raise Invalid(
            f"it needs a positive bin_cnt and a range (low, high), but has {attrs.bin_cnt} and {attrs.range}."
        )
    return [(attrs.bin_cnt,), (attrs.bin_cnt + 1,)]


@histogram.dtypes
def _(types: DTypes, attrs: Attrs) -> list[torch.dtype | None]:
    return [torch.int64, types.same(output=False)]
