"""Pooling over sliding windows, or over a whole image."""

import math
from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes
from reglue.ops.windows import Layout, Window, join_shape, margins, split_data, to_channels_first, to_layout

_VECTOR, _LARGE = 8, 2**13  # elements
_MAX: dict[int, Callable[..., Tensor]] = {1: torch.max_pool1d, 2: torch.max_pool2d, 3: torch.max_pool3d}
_MEAN: dict[int, Callable[..., Tensor]] = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}


def _window(kernel: Shape, stride: Shape, pad: Shape) -> Window:
    """MXNet's pooling read only as many strides and pads as the kernel has sizes."""
    return Window.of(kernel, stride[: len(kernel)], (), pad[: len(kernel)])


def _positions(window: Window, sizes: Shape, convention: str) -> Shape:
    if convention == "same":
        return tuple(-1 if size == -1 else -(-size // stride) for size, stride in zip(sizes, window.stride))
    return window.positions(sizes, round_up=convention == "full")


def _shape(shapes: Shapes, attrs: Attrs) -> Shape:
    layout = getattr(attrs, "layout", None)
    if attrs.pool_type == "lp" and (attrs.p_value or 0) < 1:
        raise Invalid("pool_type 'lp' needs p_value of at least 1, such as 2.")
    if attrs.global_pool:
        batch, channels, sizes = split_data(shapes, len(shapes.ranked("data", 3, 4, 5)) - 2, layout)
        return join_shape(batch, channels, (1,) * len(sizes), layout)
    window = Window.checked(_window(attrs.kernel, attrs.stride, attrs.pad))
    if attrs.pooling_convention == "same" and any(window.pad):
        raise Invalid(f"pooling_convention 'same' does its own padding, so pad must be 0, but it is {window.pad}.")
    batch, channels, sizes = split_data(shapes, len(window.kernel), layout)
    return join_shape(batch, channels, _positions(window, sizes, attrs.pooling_convention), layout)


@op("Pooling", aliases=["_npx_pooling"], shape=_shape, widen="integers")
def pooling(
    data: Tensor,
    *,
    kernel: Shape = (),
    pool_type: Literal["max", "avg", "sum", "lp"] = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: Literal["valid", "full", "same"] = "valid",
    stride: Shape = (),
    pad: Shape = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Tensor:
    """Reduce each window to its maximum, mean, sum or ``p_value``-norm. ``stride`` defaults to 1.

    (batch, channels, *sizes) becomes (batch, channels, *sizes'), for 1, 2 or 3 spatial axes. By default each size
    becomes ``(size + 2 * pad - kernel) // stride + 1``.

    Args:
        data: The images, or sequences or volumes.
        kernel: The size of a window, with one number for each spatial axis.
        pool_type: "max", "avg", "sum" or "lp".
        global_pool: Use one window that covers the whole image, so that each size becomes 1.
        cudnn_off: Has no effect on the result. It is kept for old programs and files.
        pooling_convention: "valid" drops a last window that does not fit, "full" keeps it, and "same" gives ``ceil(size
            / stride)`` windows.
        stride: The step from one window to the next.
        pad: The padding on both sides of each axis. It never wins a maximum, and is 0 in a sum.
        p_value: The power for "lp".
        count_include_pad: Whether "avg" counts the padding in its divisor. None means that it does.
        layout: As for ``Convolution``.

    Example:
        >>> image = nd.arange(16).reshape(1, 1, 4, 4)
        >>> nd.Pooling(image, kernel=(2, 2), stride=(2, 2)).asnumpy().tolist()
        [[[[5.0, 7.0], [13.0, 15.0]]]]
        >>> nd.Pooling(image, pool_type="avg", global_pool=True).asnumpy().tolist()
        [[[[7.5]]]]
    """
    data = to_channels_first(data, layout)
    power = (p_value or 1) if pool_type == "lp" else 1
    if power != 1:
        data = data.pow(power)
    if global_pool:
        pooled = _pool_all(data, pool_type)
    else:
        window = _window(kernel, stride, pad)
        pooled = _pool_windows(data, window, pool_type, pooling_convention, count_include_pad is not False)
    return to_layout(pooled if power == 1 else _root(pooled, power), layout)


@op("Pooling_v1", shape=_shape, widen="integers")
def pooling_v1(
    data: Tensor,
    *,
    kernel: Shape = (),
    pool_type: Literal["max", "avg", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["valid", "full"] = "valid",
    stride: Shape = (),
    pad: Shape = (),
) -> Tensor:
    """The first version of ``Pooling``. It pads with zeros even for a maximum, and a mean divides by a whole window."""
    if global_pool:
        return _pool_all(data, pool_type)
    window = _window(kernel, stride, pad)
    padded = F.pad(data, margins(window.pad, window.pad))
    reduction = "max" if pool_type == "max" else "sum"
    pooled = _pool_windows(padded, Window.of(kernel, window.stride), reduction, pooling_convention, True)
    return pooled / math.prod(kernel) if pool_type == "avg" else pooled


def _root(total: Tensor, power: int) -> Tensor:
    """The real root, with a gradient of zero at zero."""
    magnitude = total.abs().masked_fill(total == 0, 1)
    return magnitude.pow(1 / power) * total.sign()


def _pool_all(data: Tensor, pool_type: str) -> Tensor:
    axes = tuple(range(2, data.dim()))
    if pool_type == "max":  # unlike amax, this sends the whole gradient to one of several equal values
        return data.flatten(2).max(2).values.reshape(data.shape[:2] + (1,) * len(axes))
    return data.mean(axes, keepdim=True) if pool_type == "avg" else data.sum(axes, keepdim=True)


def _torch_agrees(window: Window, sizes: Shape, convention: str) -> bool:
    """torch refuses wide padding, and drops a last window that starts beyond the data."""
    if convention == "same" or any(
        2 * pad > size or size > n for pad, size, n in zip(window.pad, window.kernel, sizes)
    ):
        return False
    return convention == "valid" or all(
        (count - 1) * stride < size + pad
        for count, stride, size, pad in zip(window.positions(sizes, True), window.stride, sizes, window.pad)
    )


def _pool_windows(data: Tensor, window: Window, pool_type: str, convention: str, count_pad: bool) -> Tensor:
    (kernel, stride, _, pad), sizes, rank = window, data.shape[2:], len(window.kernel)
    if pool_type in ("max", "avg") and _torch_agrees(window, sizes, convention):
        if pool_type == "max":
            if rank == 2 and data.is_cpu and data.shape[1] >= _VECTOR and data.numel() >= _LARGE:
                data = data.contiguous(memory_format=torch.channels_last)  # only this layout has a vectorized kernel
            return _MAX[rank](data, kernel, stride, pad, 1, convention == "full")
        return _MEAN[rank](data, kernel, stride, pad, convention == "full", count_pad)
    after = tuple(
        max((count - 1) * step + width - size - before, before)
        for count, step, width, size, before in zip(_positions(window, sizes, convention), stride, kernel, sizes, pad)
    )
    if pool_type == "max":
        all_hold_data = all(max(ends) < width for *ends, width in zip(pad, after, kernel))
        lowest = -math.inf if all_hold_data else torch.finfo(data.dtype).min
        return _MAX[rank](F.pad(data, margins(pad, after), value=lowest), kernel, stride)
    pooled = _MEAN[rank](F.pad(data, margins(pad, after)), kernel, stride)
    if pool_type != "avg":
        return pooled * math.prod(kernel)
    counted = F.pad(data.new_ones((1, 1, *sizes)), margins(pad, pad), value=count_pad)
    counted = F.pad(counted, margins((0,) * rank, tuple(end - before for end, before in zip(after, pad))))
    share = _MEAN[rank](counted, kernel, stride)
    return pooled / share.masked_fill(share == 0, 1)
