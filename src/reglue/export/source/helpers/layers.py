"""Layers, and the functions of them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class FrozenBatchNorm(nn.BatchNorm2d):
    """Batch norm that uses its stored statistics in training too. It takes any number of axes."""

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


def trim(x: Tensor, size: tuple[int, ...]) -> Tensor:
    """Cut the borders of a transposed convolution's output, down to `size`."""
    for axis, wanted in enumerate(size, 2):
        x = x.narrow(axis, (x.shape[axis] - wanted + 1) // 2, wanted)
    return x


def padded_average(
    x: Tensor,
    kernel: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    overhang: tuple[int, ...],
    count_padding: bool,
) -> Tensor:
    """Average pooling with any padding. The last windows may reach beyond it by `overhang`, which never counts."""
    pool = getattr(F, f"avg_pool{len(kernel)}d")
    margins = [size for size in reversed(padding) for _ in range(2)]
    beyond = [size for end in reversed(overhang) for size in (0, end)]
    counted = F.pad(torch.ones_like(x[:1, :1]), margins, value=float(count_padding))
    share = pool(F.pad(counted, beyond), kernel, stride)
    return pool(F.pad(F.pad(x, margins), beyond), kernel, stride) / share.masked_fill(share == 0, 1)


def scaled(size: int, factor: float) -> int:
    """Scale a size and round it down. A product such as 10 * 0.7 counts as whole."""
    return math.floor(size * factor * (1 + 3e-8))


def resize(x: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize bilinearly. An axis that shrinks to one pixel keeps its first."""
    x = x[:, :, : 1 if size[0] == 1 else None, : 1 if size[1] == 1 else None]
    return F.interpolate(x, size, mode="bilinear", align_corners=False)


def identity_grid(like: Tensor, height: int, width: int) -> Tensor:
    """The places (x, y) of all pixels, from -1 to 1, as (height, width, 2)."""
    ys, xs = (torch.linspace(-1, 1, size, dtype=like.dtype, device=like.device) for size in (height, width))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)


def affine_grid(coefficients: Tensor, height: int, width: int) -> Tensor:
    """A grid for `F.grid_sample`, from rows of 6 coefficients."""
    matrices = coefficients.reshape(-1, 1, 2, 3)
    return identity_grid(matrices, height, width) @ matrices[..., :2].mT + matrices[..., None, :, 2]


def flow_grid(flow: Tensor) -> Tensor:
    """The places (x, y), from -1 to 1, that a flow in pixels leads to. Both are (batch, 2, height, width)."""
    height, width = flow.shape[2:]
    moved = torch.stack([flow[:, 0] * 2 / (width - 1), flow[:, 1] * 2 / (height - 1)], 1)
    return identity_grid(flow, height, width).movedim(-1, 0) + moved


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    dilation: tuple[int, ...],
    groups: int,
) -> Tensor:
    """Convolve, with each tap moved by a pair of channels (y, x) of `offset`, and scaled by one of `mask`."""
    (batch, channels, height, width), kernel, size = x.shape, weight.shape[2:], offset.shape[2:]
    offset = offset.reshape(-1, *kernel, 2, *size).to(torch.promote_types(offset.dtype, torch.float32))
    rows, columns = (
        torch.arange(kernel[axis], device=x.device)[:, None] * dilation[axis]
        + torch.arange(size[axis], device=x.device) * stride[axis]
        - padding[axis]
        for axis in (0, 1)
    )
    ys, xs = offset[:, :, :, 0] + rows[:, None, :, None], offset[:, :, :, 1] + columns[:, None, :]
    gain = (ys >= 0) & (ys < height) & (xs >= 0) & (xs < width) if mask is None else mask.reshape_as(ys)
    grid = torch.stack([(2 * xs + 1) / width - 1, (2 * ys + 1) / height - 1], -1).flatten(1, 3)
    planes = x.reshape(offset.shape[0], -1, height, width).type_as(grid)
    taps = F.grid_sample(planes, grid, padding_mode="border" if mask is None else "zeros", align_corners=False)
    taps = (taps * gain.flatten(1, 3)[:, None]).reshape(batch, channels * kernel[0] * kernel[1], *size)
    return F.conv2d(taps.type_as(weight), weight.flatten(1)[..., None, None], bias, groups=groups)


class DeformConv2d(nn.Conv2d):
    """A convolution that also takes an offset for each tap, and perhaps a gain."""

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.groups
        return deform_conv2d(x, offset, mask, self.weight, self.bias, *settings)
