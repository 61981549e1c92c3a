"""Convolution and its transpose."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops import convolving
from reglue.ops.attributes import Positive, Shape
from reglue.ops.registry import Kernel, op
from reglue.ops.rules import Attrs, Shapes, Spec, size_of
from reglue.ops.windows import (
    Layout,
    Window,
    check_sizes,
    is_channels_last,
    join_shape,
    split_data,
    split_shape,
    to_channels_first,
    to_layout,
)

Tuning = Literal["off", "limited_workspace", "fastest"]
HAS_BIAS = {"bias": lambda attrs: not attrs.no_bias}
_LANES = 16  # float32 values in the widest register
_CONVOLVE: dict[int, Kernel] = {1: torch.conv1d, 2: torch.conv2d, 3: torch.conv3d}
_TRANSPOSED: dict[int, Kernel] = {1: torch.conv_transpose1d, 2: torch.conv_transpose2d, 3: torch.conv_transpose3d}


def _per_group(name: str, count: int, groups: int) -> int:
    if count != -1 and count % groups:
        raise Invalid(f"{name} is {count}, which is not a multiple of num_group, {groups}.")
    return -1 if count == -1 else count // groups


def _needs_channels_first(window: Window, weight: Sequence[int], groups: int) -> bool:
    """With channels last, oneDNN writes out of bounds for two kinds of window.

    One lies wholly in the padding. The other is of one pixel, with a stride, over fewer channels than a register holds.
    """
    if any(pad >= reach for pad, reach in zip(window.pad, window.reach)):
        return True
    return max(window.kernel) == 1 < max(window.stride) and min(weight[0] // groups, weight[1]) < _LANES


def _for_torch(data: Tensor, weight: Tensor, window: Window, groups: int, layout: str | None) -> list[Tensor]:
    operands = [to_channels_first(data, layout), to_channels_first(weight, layout)]
    if _needs_channels_first(window, operands[1].shape, groups):
        return [each.clone(memory_format=torch.contiguous_format) for each in operands]
    return operands


def _check_channels(shapes: Shapes, attrs: Attrs, channels: int, expected: int) -> None:
    if channels != -1 and expected > 0 and channels != expected:
        fix = f"Give it {expected} channels, or omit in_channels so that the layer infers it."
        if not is_channels_last(attrs.layout) and shapes.ranked("data")[-1] == expected:
            fix = "The channels seem to be on the last axis. Transpose data so that they follow the batch axis."
        raise Invalid(f"data has {channels} channels, but weight takes {expected}.", fix=fix)


def convolution_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    window, layout, groups = Window.checked(attrs), attrs.layout, attrs.num_group
    _per_group("num_filter", attrs.num_filter, groups)
    if "bias" in shapes:
        shapes.unify("bias", (attrs.num_filter,))
    batch, channels, sizes = split_data(shapes, len(window.kernel), layout)
    weight = shapes["weight"]
    if weight is not None and len(weight) == len(sizes) + 2:
        _check_channels(shapes, attrs, channels, split_shape(weight, layout)[1] * groups)
    inputs = _per_group("the channel count of data", channels, groups)
    shapes.unify("weight", join_shape(attrs.num_filter, inputs, window.kernel, layout))
    output = shapes.unify_output(0, join_shape(batch, attrs.num_filter, window.positions(sizes), layout))
    assert output is not None
    # Only without a stride does the output's size tell the input's.
    batch, _, counts = split_shape(output, layout)
    sizes = tuple(
        count + reach - 1 - 2 * pad if stride == 1 and count != -1 else -1
        for count, reach, stride, pad in zip(counts, window.reach, window.stride, window.pad)
    )
    shapes.unify("data", join_shape(batch, channels, sizes, layout))
    return output


_CONVOLUTION: dict[str, Any] = {"shape": convolution_shape, "present": HAS_BIAS, "widen": "half", "saves": ["inputs"]}
_CONVOLUTION["multiplies"] = True
_CONVOLUTION["fresh"] = lambda attrs: len(attrs.kernel) > 1 and not is_channels_last(attrs.layout)


@op("Convolution", aliases=["_npx_convolution"], **_CONVOLUTION)
def convolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: Positive,
    num_group: Positive = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: Tuning | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> Tensor:
    """Slide ``num_filter`` filters over 1, 2 or 3 spatial axes, and add ``bias``.

    (batch, channels, *sizes) becomes (batch, num_filter, *sizes'), where each size becomes ``(size + 2 * pad - dilate *
    (kernel - 1) - 1) // stride + 1``.

    Args:
        data: The images, or sequences or volumes.
        weight: Of shape (num_filter, channels / num_group, *kernel), with its channels last if those of ``layout`` are.
        bias: Of shape (num_filter,).
        kernel: The size of a filter, with one number for each spatial axis.
        stride: The step from one window to the next, by default 1 on each axis.
        dilate: The distance between the elements of a window, by default 1.
        pad: The zeros to add on both sides of each axis, by default none.
        num_filter: The number of output channels.
        num_group: Cut the channels into this many groups, each with its own filters.
        workspace: Has no effect, since torch manages the scratch memory.
        no_bias: Leave ``bias`` out.
        cudnn_tune: Has no effect on the result. It is kept for old programs and files.
        cudnn_off: On a CPU, use torch's plain method, where a large convolution would take whichever is the fastest.
        layout: "NCW", "NCHW" or "NCDHW", which is the default, or "NWC", "NHWC" or "NDHWC" for channels last.

    Example:
        >>> images, weight = nd.ones((2, 3, 8, 8)), nd.ones((16, 3, 3, 3))
        >>> nd.Convolution(images, weight, kernel=(3, 3), stride=(2, 2), num_filter=16, no_bias=True).shape
        (2, 16, 3, 3)
    """
    data, weight = _for_torch(data, weight, Window.of(kernel, stride, dilate, pad), num_group, layout)
    return to_layout(_CONVOLVE[len(kernel)](data, weight, bias, stride or 1, pad or 0, dilate or 1, num_group), layout)


def problem_of(attrs: Attrs, inputs: Sequence[Spec]) -> convolving.Problem | None:
    """That of a convolution over images that have their channels first, are not empty, and may take any layout."""
    data, weight = (spec.shape or () for spec in inputs[:2])
    if len(data) != 4 or min(data) < 1 or is_channels_last(attrs.layout):
        return None
    window = Window.checked(attrs)
    return None if _needs_channels_first(window, weight, attrs.num_group) else convolving.Problem(data, weight, window)


@convolution.specializes
def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    problem, (shape, dtype) = problem_of(attrs, inputs), inputs[0]
    if len(attrs.kernel) == 3 and dtype is torch.float32 and not (attrs.cudnn_off or is_channels_last(attrs.layout)):
        is_large = size_of(shape or ()) * size_of(attrs.kernel) * attrs.num_filter >= convolving.LARGE
        return (
            functools.partial(convolving.convolve_volumes, Window.checked(attrs), attrs.num_group) if is_large else None
        )
    if problem is None:
        return None
    if attrs.cudnn_off or problem.work < convolving.LARGE or dtype is not torch.float32:
        return problem.direct
    return functools.partial(convolving.convolve, problem)


op("Convolution_v1", doc="The first version of ``Convolution``, which gives the same results.", **_CONVOLUTION)(
    convolution.kernel
)


def _trimming(window: Window, sizes: Shape, adj: Shape, target_shape: Shape) -> tuple[Shape, Shape]:
    """What a deconvolution cuts from both ends of each axis, and what it then adds to the far end."""
    if not any(target_shape):
        return window.pad, adj or (0,) * len(sizes)
    excess = [
        0 if size == -1 else (size - 1) * stride + reach - target
        for size, stride, reach, target in zip(sizes, window.stride, window.reach, target_shape)
    ]
    if min(excess) < 0:
        raise Invalid(f"target_shape {target_shape} is larger than the kernel and stride can make from size {sizes}.")
    return tuple((extra + 1) // 2 for extra in excess), tuple(extra % 2 for extra in excess)


@op("Deconvolution", aliases=["_npx_deconvolution"], present=HAS_BIAS, widen="half", multiplies=True)
def deconvolution(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    adj: Shape = (),
    target_shape: Shape = (),
    num_filter: Positive,
    num_group: Positive = 1,
    workspace: int = 512,
    no_bias: bool = True,
    cudnn_tune: Tuning | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> Tensor:
    """Apply the transpose of a convolution, which enlarges its input.

    (batch, channels, *sizes) becomes (batch, num_filter, *sizes'), where each size becomes ``(size - 1) * stride - 2 *
    pad + dilate * (kernel - 1) + 1 + adj``.

    Args:
        data: The images, or sequences or volumes.
        weight: Of shape (channels, num_filter / num_group, *kernel).
        bias: Of shape (num_filter,). It is only taken with ``no_bias=False``.
        kernel: The size of a filter, with one number for each spatial axis.
        stride: The distance in the output between neighbours of the input, by default 1.
        dilate: The distance between the elements of a filter, by default 1.
        pad: How much to cut off both sides of each output axis.
        adj: How much to add to the far end of each output axis.
        target_shape: The spatial sizes of the output. If given, it decides ``pad`` and ``adj``.
        num_filter: The number of output channels.
        num_group: Cut the channels into this many groups, each with its own filters.
        workspace: Has no effect, since torch manages the scratch memory.
        no_bias: Leave ``bias`` out. Unlike in ``Convolution``, this is the default.
        cudnn_tune: Has no effect on the result. It is kept for old programs and files.
        cudnn_off: Likewise.
        layout: As for ``Convolution``.

    Example:
        >>> images, weight = nd.ones((1, 3, 8, 8)), nd.ones((3, 5, 4, 4))
        >>> nd.Deconvolution(images, weight, kernel=(4, 4), stride=(2, 2), pad=(1, 1), num_filter=5).shape
        (1, 5, 16, 16)
    """
    window = Window.of(kernel, stride, dilate, pad)
    data, weight = _for_torch(data, weight, window, num_group, layout)
    pad, adj = _trimming(window, data.shape[2:], adj, target_shape)
    output = _TRANSPOSED[len(kernel)](data, weight, bias, window.stride, pad, adj, num_group, window.dilate)
    return to_layout(output, layout)


@deconvolution.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    window, layout = Window.checked(attrs), attrs.layout
    rank = len(window.kernel)
    if attrs.adj:
        check_sizes("adj", attrs.adj, rank, minimum=0)
    if any(attrs.target_shape):
        check_sizes("target_shape", attrs.target_shape, rank)
    filters = _per_group("num_filter", attrs.num_filter, attrs.num_group)
    if "bias" in shapes:
        shapes.unify("bias", (attrs.num_filter,))
    batch, channels, sizes = split_data(shapes, rank, layout)
    _per_group("the channel count of data", channels, attrs.num_group)
    if weight := shapes["weight"]:
        _check_channels(shapes, attrs, channels, weight[0])
    shapes.unify("weight", join_shape(channels, filters, window.kernel, layout))
    pad, adj = _trimming(window, sizes, attrs.adj, attrs.target_shape)
    if any(extra >= stride for extra, stride in zip(adj, window.stride)):
        raise Invalid(f"adj is {adj}, but must be smaller than the stride, {window.stride}.")
    spans = []
    for size, stride, reach, cut, extra in zip(sizes, window.stride, window.reach, pad, adj):
        span = (size - 1) * stride + reach - 2 * cut + extra
        if size != -1 and span < 1:
            raise Invalid(f"pad {pad} leaves nothing of the output.")
        spans.append(-1 if size == -1 else span)
    target = attrs.target_shape if any(attrs.target_shape) else tuple(spans)
    output = shapes.unify_output(0, join_shape(batch, attrs.num_filter, target, layout))
    assert output is not None
    shapes.unify("data", join_shape(output[0], channels, sizes, layout))
    return output
