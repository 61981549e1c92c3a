"""Convolutions whose taps are moved by learned offsets."""

from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.families.convolution import HAS_BIAS, convolution_shape
from reglue.ops.planes import Planes
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, size_of
from reglue.ops.windows import Window, check_sizes


def _shape(shapes: Shapes, attrs: Attrs) -> Shape:
    check_sizes("kernel", attrs.kernel, 2)
    output, groups = convolution_shape(shapes, attrs), attrs.num_deformable_group
    if (channels := shapes.ranked("data")[1]) != -1 and channels % groups:
        raise Invalid(f"data has {channels} channels, which is not a multiple of num_deformable_group, {groups}.")
    for name, per_tap in (("offset", 2), ("mask", 1)):
        if name in shapes:
            shapes.unify(name, (output[0], per_tap * groups * size_of(attrs.kernel), *output[2:]))
    return output


_DEFORMABLE: dict[str, Any] = {"shape": _shape, "present": HAS_BIAS, "widen": "half"}


def _convolve(
    data: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, bias: Tensor | None, window: Window, groups: int
) -> Tensor:
    batch, channels = data.shape[:2]
    size, taps = offset.shape[2:], size_of(window.kernel)
    sets = offset.shape[1] // (2 * taps)
    planes = Planes.of(data.unflatten(1, (sets, -1)), channel_axis=2)

    def count(length: int) -> Tensor:
        return torch.arange(length, device=data.device)

    def undeformed(axis: int) -> Tensor:
        return (
            count(window.kernel[axis])[:, None] * window.dilate[axis]
            + count(size[axis]) * window.stride[axis]
            - window.pad[axis]
        )

    # The axes are sample, set of offsets, kernel row, kernel column, output row and output column.
    moved_y, moved_x = offset.reshape(batch, sets, *window.kernel, 2, *size).unbind(4)
    y, x = moved_y + undeformed(0)[:, None, :, None], moved_x + undeformed(1)[:, None, :]
    if mask is None:
        gain = ((y >= 0) & (y < planes.height) & (x >= 0) & (x < planes.width)).to(data.dtype)
    else:
        gain = mask.reshape(y.shape)
    plane = count(batch * sets).reshape(batch, sets, 1, 1, 1, 1)
    samples = planes.interpolate(plane, y, x, gain, count(y.numel()), zero_outside=mask is not None)
    columns = samples.reshape(batch, sets, taps * size_of(size), channels // sets).mT
    columns = columns.reshape(batch, groups, channels // groups * taps, size_of(size))
    output = (weight.reshape(groups, len(weight) // groups, -1) @ columns).reshape(batch, len(weight), *size)
    return output if bias is None else output + bias[:, None, None]


@op("_contrib_DeformableConvolution", **_DEFORMABLE)
def deformable_convolution(
    data: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: Positive,
    num_group: Positive = 1,
    num_deformable_group: Positive = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    layout: Literal["NCHW"] | None = None,
) -> Tensor:
    """Convolve an image, reading each tap at a place that is moved by a pair of channels (y, x) of ``offset``.

    Each of ``num_deformable_group`` groups of channels has its own offsets.
    """
    return _convolve(data, offset, None, weight, bias, Window.of(kernel, stride, dilate, pad), num_group)


@op("_contrib_ModulatedDeformableConvolution", **_DEFORMABLE)
def modulated_deformable_convolution(
    data: Tensor,
    offset: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: Positive,
    num_group: Positive = 1,
    num_deformable_group: Positive = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    im2col_step: Count = 64,
    layout: Literal["NCHW"] | None = None,
) -> Tensor:
    """As ``DeformableConvolution``, with each tap also scaled by a channel of ``mask``."""
    return _convolve(data, offset, mask, weight, bias, Window.of(kernel, stride, dilate, pad), num_group)
