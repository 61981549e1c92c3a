"""Operators that read or replace a box of elements."""

from collections.abc import Sequence
from itertools import zip_longest

from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Count, Scalar, Shape
from reglue.ops.families import subscript
from reglue.ops.families.subscript import Key, Span
from reglue.ops.registry import Kernel, op
from reglue.ops.rules import Attrs, Shapes, Spec, axis_in

Bounds = tuple[int | None, ...]


def _key(begin: Bounds, end: Bounds, step: Bounds) -> Key:
    step = () if step == (None,) else step
    if len(begin) != len(end) or len(step) not in (0, len(begin)):
        raise Invalid(f"begin {begin}, end {end} and step {step} must have the same length; step may be empty.")
    if 0 in step:
        raise Invalid(f"step {step} must not contain 0.")
    return tuple(Span(*bounds) for bounds in zip_longest(begin, end, step))


def _box_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked(0)
    if len(attrs.begin) > len(data):
        raise Invalid(f"begin {attrs.begin} has more items than the array has axes, which is {len(data)}.")
    return subscript.selected_shape(data, _key(attrs.begin, attrs.end, attrs.step), ())


@op("slice", aliases=["crop", "_npi_slice", "_npx_slice", "_sparse_slice"], shape=_box_shape)
def slice_box(data: Tensor, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Tensor:
    """Return ``data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]``.

    Args:
        data: The input. The axes that the bounds do not reach stay whole.
        begin: The first position on each axis. Here and in ``end``, None is open, and a negative number counts from the
            end.
        end: The position to stop before.
        step: The step on each axis, by default 1.

    Example:
        >>> nd.slice(nd.arange(12).reshape(3, 4), begin=(1, None), end=(None, None), step=(1, 2)).asnumpy().tolist()
        [[4.0, 6.0], [8.0, 10.0]]
    """
    result: Tensor = subscript.index(data, key=_key(begin, end, step), scalars=True)
    return result


@slice_box.specializes
def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    if any((step or 1) < 0 for step in attrs.step):
        return None
    items = tuple(slice(*span) for span in _key(attrs.begin, attrs.end, attrs.step))
    return lambda data: data[items]


@op("_slice_assign", aliases=["_crop_assign", "_npi_slice_assign"])
def slice_assign(lhs: Tensor, rhs: Tensor, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Tensor:
    """Return a copy of ``lhs`` in which a slice is replaced by ``rhs``."""
    result: Tensor = subscript.index_assign(lhs, rhs, key=_key(begin, end, step))
    return result


@slice_assign.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.same("lhs")
    shapes.unify("rhs", _box_shape(shapes, attrs))
    return shapes["lhs"]


@op("_slice_assign_scalar", aliases=["_crop_assign_scalar", "_npi_slice_assign_scalar"])
def slice_assign_scalar(data: Tensor, *, scalar: Scalar = 0, begin: Bounds, end: Bounds, step: Bounds = ()) -> Tensor:
    """Return a copy of ``data`` in which a slice is filled with ``scalar``."""
    result: Tensor = subscript.index_assign(data, key=_key(begin, end, step), scalar=scalar)
    return result


@slice_assign_scalar.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.same()
    _box_shape(shapes, attrs)
    return shapes["data"]


@op("slice_axis")
def slice_axis(data: Tensor, *, axis: int, begin: int, end: int | None) -> Tensor:
    """Keep the positions from ``begin`` up to ``end`` along one axis.

    Args:
        data: The input.
        axis: The axis to cut.
        begin: The first position. A negative one counts from the end.
        end: The position to stop before, or None for the end.

    Example:
        >>> nd.slice_axis(nd.array([[1, 2, 3]]), axis=1, begin=-2, end=None).asnumpy().tolist()
        [[2.0, 3.0]]
    """
    return data[(slice(None),) * (axis % data.dim()) + (slice(begin, end),)]


@slice_axis.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    axis = axis_in(attrs.axis, len(data))
    size, begin, end = data[axis], attrs.begin, attrs.end
    if size > 0:
        start, stop = (bound + size if bound < 0 else bound for bound in (begin, size if end is None else end))
        if not 0 <= start < stop <= size:
            raise Invalid(f"begin={begin} and end={end} must select a part of axis {attrs.axis}, whose size is {size}.")
        size = stop - start
    return (*data[:axis], size, *data[axis + 1 :])


def _like_shape(data: Shape, like: Shape, axes: Shape) -> Shape:
    if not axes and len(data) != len(like):
        raise Invalid("without axes, data and shape_like must have the same number of axes.")
    result = list(data)
    for axis in axes or range(len(data)):
        axis = axis_in(axis, len(data), "an item of axes")
        if axis >= len(like) or like[axis] > data[axis] != -1:
            raise Invalid(f"axis {axis} of shape {show_shape(data)} cannot be cut to that of {show_shape(like)}.")
        result[axis] = like[axis]
    return tuple(result)


@op(
    "slice_like",
    shape=lambda shapes, attrs: _like_shape(shapes.ranked(0), shapes.ranked(1), attrs.axes),
    dtype=rules.dtype_of("data"),
    no_gradient=["shape_like"],
)
def slice_like(data: Tensor, shape_like: Tensor, *, axes: Shape = ()) -> Tensor:
    """Keep the start of each of ``axes``, by default of all axes, so that it has the size it has in ``shape_like``.

    Args:
        data: The input.
        shape_like: An array of which only the shape is used.
        axes: The axes to cut.

    Example:
        >>> nd.slice_like(nd.zeros((4, 5)), nd.zeros((2, 3)), axes=(1,)).shape
        (4, 3)
    """
    return data[tuple(map(slice, _like_shape(tuple(data.shape), tuple(shape_like.shape), axes)))]


@op(
    "Crop",
    input_names=lambda attrs: ["data"] if attrs.num_args == 1 else ["arg0", "arg1"],
    dtype=rules.dtype_of(0),
    no_gradient=["arg1"],
)
def crop_image(
    *data: Tensor,
    num_args: int = 1,
    offset: Shape = (0, 0),
    h_w: tuple[Count, ...] = (0, 0),
    center_crop: bool = False,
) -> Tensor:
    """Cut NCHW images to the size ``h_w`` or that of a second input, at ``offset`` or in the centre."""
    images = data[0]
    for axis, start, size in zip((2, 3), offset, data[1].shape[2:] if len(data) > 1 else h_w):
        images = images.narrow(axis, (images.shape[axis] - size) // 2 if center_crop else start, size)
    return images


@crop_image.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked(0, 4)
    size = shapes.ranked(1, 4)[2:] if len(shapes) > 1 else attrs.h_w
    offset = (0, 0) if attrs.center_crop else attrs.offset
    fits = all(-1 in (whole, part) or 0 < part <= whole - start for whole, part, start in zip(data[2:], size, offset))
    if len(size) != 2 or len(offset) != 2 or min(offset) < 0 or not fits:
        raise Invalid(f"a crop of size {show_shape(size)} at {offset} does not fit images of {show_shape(data[2:])}.")
    return (*data[:2], *size)
