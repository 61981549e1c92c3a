"""Operators on the patches of an image: unfolding them, folding them back, and comparing them."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, size_of
from reglue.ops.windows import Window, check_sizes, margins, split_data


def _columns(data: Tensor, window: Window) -> Tensor:
    rank = len(window.kernel)
    patches = F.pad(data, margins(window.pad, window.pad))
    for axis, (reach, stride, gap) in enumerate(zip(window.reach, window.stride, window.dilate), 2):
        patches = patches.unfold(axis, reach, stride)[..., ::gap]
    return patches.flatten(2, 1 + rank).movedim(2, -1).flatten(1, -2)


@op("im2col")
def im2col(data: Tensor, *, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()) -> Tensor:
    """Lay out each window that a convolution would see as a column: (batch, channels * kernel size, windows)."""
    return _columns(data, Window.of(kernel, stride, dilate, pad))


@im2col.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    window = Window.checked(attrs)
    batch, channels, sizes = split_data(shapes, len(window.kernel), None)
    return batch, size_of((channels, *window.kernel)), size_of(window.positions(sizes))


@op("col2im")
def col2im(
    data: Tensor, *, output_size: Shape, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()
) -> Tensor:
    """Put the columns of ``im2col`` back into an image of ``output_size``, adding where windows overlap."""
    pixels, channels = size_of(output_size), data.shape[1] // size_of(kernel)
    # Pixels are numbered from 1, so that the padding lands in a slot 0 which is then dropped.
    numbers = torch.arange(1, pixels + 1, device=data.device).reshape(1, 1, *output_size)
    targets = _columns(numbers, Window.of(kernel, stride, dilate, pad)).flatten()
    values = data.reshape(len(data), channels, len(targets))
    sums = data.new_zeros((len(data), channels, pixels + 1)).index_add(2, targets, values)
    return sums[..., 1:].reshape(len(data), channels, *output_size)


@col2im.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    window = Window.checked(attrs)
    check_sizes("output_size", attrs.output_size, len(window.kernel))
    shapes.unify("data", (-1, -1, size_of(window.positions(attrs.output_size))))
    batch, rows, _ = shapes.known("data")
    if rows % (taps := size_of(window.kernel)):
        raise Invalid(f"data has {rows} rows in each sample, which is not a multiple of the kernel's size, {taps}.")
    return batch, rows // taps, *attrs.output_size


def _distance(difference: Tensor) -> Tensor:
    """The absolute value, whose slope at zero is 1 here."""
    return torch.where(difference >= 0, difference, -difference)


@op("Correlation", widen="half")
def correlation(
    data1: Tensor,
    data2: Tensor,
    *,
    kernel_size: Positive = 1,
    max_displacement: Count = 1,
    stride1: Positive = 1,
    stride2: Positive = 1,
    pad_size: Count = 0,
    is_multiply: bool = True,
) -> Tensor:
    """Compare each patch of ``data1`` with the displaced patches of ``data2``: one output channel per displacement.

    A comparison is the mean product, or without ``is_multiply`` the mean absolute difference. ``stride1`` steps over
    the patches and ``stride2`` over the displacements.
    """
    first, second = (F.pad(each, [pad_size] * 4) for each in (data1, data2))
    rows, columns = (extent - 2 * max_displacement for extent in first.shape[2:])

    def displaced(images: Tensor, dy: int, dx: int) -> Tensor:
        return images.narrow(2, max_displacement + dy, rows).narrow(3, max_displacement + dx, columns)

    reach, centre = max_displacement // stride2 * stride2, displaced(first, 0, 0)
    others = (displaced(second, *shift) for shift in itertools.product(range(-reach, reach + 1, stride2), repeat=2))
    scores = [(centre * other if is_multiply else _distance(centre - other)).mean(1) for other in others]
    return F.avg_pool2d(torch.stack(scores, 1), kernel_size, stride1)


@correlation.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if attrs.kernel_size % 2 == 0:
        raise Invalid(f"kernel_size must be odd, but it is {attrs.kernel_size}.")
    shapes.same(output=False)
    batch, _, *sizes = shapes.ranked("data1", 4)
    span = attrs.kernel_size + 2 * attrs.max_displacement
    window = Window.of((span, span), (attrs.stride1,) * 2, (), (attrs.pad_size,) * 2)
    return batch, (attrs.max_displacement // attrs.stride2 * 2 + 1) ** 2, *window.positions(tuple(sizes))
