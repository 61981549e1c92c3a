"""Normalization within each sample."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops.attributes import Positive, Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, axis_in, size_of

_WITH_MOMENTS: dict[str, Any] = {
    "outputs": lambda attrs: 3 if attrs.output_mean_var else 1,
    "output_names": ("output", "mean", "std"),
    "widen": "half",
}


def _data_shape(shapes: Shapes, least_rank: int) -> Shape:
    shapes.same("data")
    data = shapes.ranked("data")
    if len(data) < least_rank:
        raise Invalid(f"data must be at least {least_rank}D, but its shape is {show_shape(data)}.")
    return data


def _unify_scale_and_shift(shapes: Shapes, count: int) -> None:
    shapes.unify("gamma", (count,))
    shapes.unify("beta", (count,))


@op("LayerNorm", aliases=["_npx_layer_norm"], **_WITH_MOMENTS)
def layer_norm(
    data: Tensor, gamma: Tensor, beta: Tensor, *, axis: int = -1, eps: float = 1e-5, output_mean_var: bool = False
) -> Tensor | list[Tensor]:
    """Give ``data`` zero mean and unit variance along ``axis``, then scale by ``gamma`` and shift by ``beta``.

    Args:
        data: The input, whose shape the result keeps.
        gamma: The scale, a vector with the size of ``axis``.
        beta: The shift, of the same shape.
        axis: The axis to normalize along.
        eps: Added to the variance.
        output_mean_var: Also return the mean and the standard deviation, with size 1 on ``axis``.

    Example:
        >>> nd.LayerNorm(nd.array([[0, 10]]), nd.ones(2), nd.zeros(2)).asnumpy().round(3).tolist()
        [[-1.0, 1.0]]
    """
    if axis == -1 and not output_mean_var:
        return torch.layer_norm(data, gamma.shape, gamma, beta, eps)
    output, mean, inverse_std = torch.native_layer_norm(data.movedim(axis, -1), gamma.shape, gamma, beta, eps)
    if not output_mean_var:
        return output.movedim(-1, axis)
    return [each.movedim(-1, axis) for each in (output, mean, inverse_std.reciprocal())]


@layer_norm.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    data = _data_shape(shapes, 1)
    axis = axis_in(attrs.axis, len(data))
    _unify_scale_and_shift(shapes, data[axis])
    moments = (*data[:axis], 1, *data[axis + 1 :])
    return [data, moments, moments][: len(shapes.outputs)]


@op("InstanceNorm", widen="half")
def instance_norm(data: Tensor, gamma: Tensor, beta: Tensor, *, eps: float = 1e-3) -> Tensor:
    """Normalize each channel of each sample over its positions, then scale by ``gamma`` and shift by ``beta``.

    Args:
        data: Of shape (batch, channels, *sizes), which the result keeps.
        gamma: The scale, of shape (channels,).
        beta: The shift, of shape (channels,).
        eps: Added to the variance.

    Example:
        >>> nd.InstanceNorm(nd.array([[[0, 10]]]), nd.ones(1), nd.zeros(1)).asnumpy().round(3).tolist()
        [[[-1.0, 1.0]]]
    """
    return torch.group_norm(data, len(gamma), gamma, beta, eps)


@instance_norm.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = _data_shape(shapes, 3)
    _unify_scale_and_shift(shapes, data[1])
    return data


@op("GroupNorm", **_WITH_MOMENTS)
def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    num_groups: Positive = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> Tensor | list[Tensor]:
    """Normalize each group of channels in each sample. ``gamma`` and ``beta`` have one value per group.

    ``output_mean_var`` adds the mean and the standard deviation.
    """
    size = size_of(data.shape[1:]) // num_groups
    groups = data.reshape(len(data), num_groups, size).contiguous()
    output, mean, inverse_std = torch.native_group_norm(
        groups, gamma.contiguous(), beta.contiguous(), len(data), num_groups, size, num_groups, eps
    )
    output = output.reshape(data.shape)
    return [output, mean.detach(), inverse_std.detach().reciprocal()] if output_mean_var else output


@group_norm.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    _unify_scale_and_shift(shapes, attrs.num_groups)
    data = _data_shape(shapes, 3)
    if data[1] != -1 and data[1] % attrs.num_groups:
        raise Invalid(f"data has {data[1]} channels, which is not a multiple of num_groups, {attrs.num_groups}.")
    moments = (data[0], attrs.num_groups)
    return [data, moments, moments][: len(shapes.outputs)]


@op("L2Normalization", widen="half")
def l2_normalization(
    data: Tensor, *, eps: float = 1e-10, mode: Literal["instance", "channel", "spatial"] = "instance"
) -> Tensor:
    """Divide by ``sqrt(sum(data ** 2) + eps)``, summed over a sample, across its channels, or over its positions.

    Args:
        data: Of shape (batch, channels, ...), which the result keeps.
        eps: Added to the sum of the squares.
        mode: "instance" sums over all axes but the first, "channel" over axis 1, and "spatial" over those after it.

    Example:
        >>> print(nd.L2Normalization(nd.array([[3, 4]])).asnumpy())
        [[0.6 0.8]]
    """
    axes = (1,) if mode == "channel" else tuple(range(1 if mode == "instance" else 2, data.dim()))
    squares = data.square()
    return data * ((squares.sum(axes, keepdim=True) if axes else squares) + eps).rsqrt()


@l2_normalization.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return _data_shape(shapes, {"instance": 1, "channel": 2, "spatial": 3}[attrs.mode])


@op("LRN", widen="half")
def local_response_norm(
    data: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2.0, nsize: Positive
) -> Tensor:
    """Divide by ``(knorm + alpha * m) ** beta``, where ``m`` is the mean square of ``nsize`` neighbouring channels."""
    padded = F.pad(data * data, [0, 0] * (data.dim() - 2) + [nsize // 2] * 2)
    first, *others = (padded.narrow(1, start, data.shape[1]) for start in range(nsize))
    total = torch.add(data.new_full((), knorm), first, alpha=alpha / nsize)
    for each in others:
        total.add_(each, alpha=alpha / nsize)
    if beta != 0.75:
        return data * total.pow(-beta)
    root = total.rsqrt()  # the usual power, in a fraction of the time
    return data * (root * root.sqrt())


@local_response_norm.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if attrs.nsize % 2 == 0:
        raise Invalid(f"nsize must be odd, but it is {attrs.nsize}.")
    return _data_shape(shapes, 3)
