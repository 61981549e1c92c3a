"""Resizing and warping feature maps of shape (batch, channels, height, width)."""

import functools
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Positive, Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes
from reglue.ops.windows import check_sizes


def _upsampling_inputs(attrs: Attrs) -> list[str]:
    return ["data", "weight"] if attrs.sample_type == "bilinear" else [f"arg{i}" for i in range(attrs.num_args)]


@op("UpSampling", input_names=_upsampling_inputs, initializers={"weight": '["bilinear", {}]'}, widen="integers")
def upsampling(
    *data: Tensor,
    scale: Positive,
    num_filter: int = 0,
    sample_type: Literal["bilinear", "nearest"],
    multi_input_mode: Literal["concat", "sum"] = "concat",
    num_args: Positive = 1,
    workspace: int = 512,
) -> Tensor:
    """Enlarge images ``scale`` times.

    Args:
        *data: Images of shape (batch, channels, height, width). "nearest" takes one or more, and brings all to the size
            that the first gets. "bilinear" takes one, and then a weight of shape (channels, 1, k, k), where k is ``2 *
            scale - scale % 2``.
        scale: The factor for the height and the width.
        num_filter: For "bilinear", the number of channels.
        sample_type: "nearest" repeats pixels, and "bilinear" applies a deconvolution to each channel.
        multi_input_mode: For several inputs, "concat" joins their channels, and "sum" adds them.
        num_args: The number of inputs, which is filled in from the call.
        workspace: Has no effect, since torch manages the scratch memory.

    Example:
        >>> nd.UpSampling(nd.array([[[[1, 2]]]]), scale=2, sample_type="nearest").asnumpy().tolist()
        [[[[1.0, 1.0, 2.0, 2.0], [1.0, 1.0, 2.0, 2.0]]]]
    """
    if sample_type == "bilinear":
        return torch.conv_transpose2d(data[0], data[1], stride=scale, padding=scale // 2, groups=len(data[1]))
    size = [scale * extent for extent in data[0].shape[2:]]
    enlarged = [F.interpolate(each, size, mode="nearest-exact") for each in data]
    if multi_input_mode == "concat" and len(enlarged) > 1:
        return torch.cat(enlarged, 1)
    return functools.reduce(torch.add, enlarged)


@upsampling.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    batch, channels, *sizes = shapes.ranked(0, 4)
    size = [-1 if extent == -1 else extent * attrs.scale for extent in sizes]
    if attrs.sample_type == "bilinear":
        if channels != -1 and attrs.num_filter > 0 and attrs.num_filter != channels:
            raise Invalid(f"num_filter is {attrs.num_filter}, but data has {channels} channels.")
        shapes.unify("weight", (channels, 1) + (2 * attrs.scale - attrs.scale % 2,) * 2)
        return batch, channels, *size
    adds = attrs.multi_input_mode == "sum"
    for position in range(1, len(shapes)):
        shapes.unify(position, (batch, channels if adds else -1, -1, -1))
        shapes.known(0)
        other = shapes.known(position)
        if any(whole % part for whole, part in zip(size, other[2:])):
            raise Invalid(f"input {position} is {show_shape(other)}, whose size does not divide {tuple(size)}.")
        channels += 0 if adds else other[1]
    return batch, channels, *size


def _resized(extent: int, mode: str, fixed: int, scale: float | None) -> int:
    if mode == "size" and scale is None:
        return fixed
    if extent == -1:
        return -1
    if mode.startswith("to_"):
        fits = extent % 2 == ("odd" in mode)
        return extent if fits else extent + (1 if mode.endswith("up") else -1)
    if scale is None:
        raise Invalid("mode 'odd_scale' needs scale_height and scale_width.")
    odd = extent % 2 if mode == "odd_scale" else 0
    return int(np.float32(scale) * np.float32(extent - odd)) + odd  # the product rounds as MXNet's did


@op(
    "_contrib_BilinearResize2D",
    present={"like": lambda attrs: attrs.mode == "like"},
    no_gradient=["like"],
    dtype=rules.dtype_with_labels("data"),
    widen="half",
)
def bilinear_resize(
    data: Tensor,
    like: Tensor | None = None,
    *,
    height: Positive = 1,
    width: Positive = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Literal["like", "odd_scale", "size", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"] = "size",
    align_corners: bool = True,
) -> Tensor:
    """Resize by bilinear interpolation.

    ``"size"`` gives ``height`` and ``width``, or applies the scales if there are any. ``"odd_scale"`` scales an odd
    size ``n`` to ``(n - 1) * scale + 1``. ``"like"`` takes the size of ``like``. The others change a size by at most 1.
    """
    if like is None:
        rows, columns = (
            _resized(data.shape[2], mode, height, scale_height),
            _resized(data.shape[3], mode, width, scale_width),
        )
    else:
        rows, columns = like.shape[2:]
    # An axis that shrinks to one pixel keeps its first, however the corners are aligned.
    data = data[:, :, : 1 if rows == 1 else None, : 1 if columns == 1 else None]
    result: Tensor = F.interpolate(data, (rows, columns), mode="bilinear", align_corners=align_corners)
    return result


@bilinear_resize.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    batch, channels, rows, columns = shapes.ranked("data", 4)
    if "like" in shapes:
        return batch, channels, *shapes.ranked("like", 4)[2:]
    rows = _resized(rows, attrs.mode, attrs.height, attrs.scale_height)
    return batch, channels, rows, _resized(columns, attrs.mode, attrs.width, attrs.scale_width)


def _pair(output_size: Shape) -> Shape:
    return output_size if len(output_size) > 1 else (output_size or (1,)) * 2


@op("_contrib_AdaptiveAvgPooling2D", widen="half")
def adaptive_average_pooling(data: Tensor, *, output_size: Shape = ()) -> Tensor:
    """Average over windows chosen to give ``output_size``: one size for both axes, or two. The default is 1."""
    rows, columns = _pair(output_size)
    return F.adaptive_avg_pool2d(data, (rows, columns))


@adaptive_average_pooling.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    check_sizes("output_size", _pair(attrs.output_size), 2)
    return shapes.ranked("data", 4)[:2] + _pair(attrs.output_size)


@op("BilinearSampler", widen="half")
def bilinear_sampler(data: Tensor, grid: Tensor, *, cudnn_off: bool | None = None) -> Tensor:
    """Read ``data`` at the places (x, y) in the two channels of ``grid``. It spans -1 to 1, with zeros around."""
    return F.grid_sample(data, grid.movedim(1, -1), align_corners=True)


@bilinear_sampler.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data", 4)
    shapes.unify("grid", (data[0], 2, -1, -1))
    return data[:2] + shapes.ranked("grid")[2:]


def _identity_grid(like: Tensor, size: Shape) -> Tensor:
    ys, xs = (torch.linspace(-1, 1, extent, dtype=like.dtype, device=like.device) for extent in size)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"))


def _affine_grid(matrices: Tensor, size: Shape) -> Tensor:
    matrices = matrices.reshape(-1, 2, 3)
    return (matrices[..., :2] @ _identity_grid(matrices, size).flatten(1) + matrices[..., 2:]).reshape(-1, 2, *size)


@op("GridGenerator", widen="half")
def grid_generator(data: Tensor, *, transform_type: Literal["affine", "warp"], target_shape: Shape = (0, 0)) -> Tensor:
    """Make a grid for ``BilinearSampler``: from rows of 6 affine coefficients, or from a flow (x, y) in pixels."""
    if transform_type == "affine":
        return _affine_grid(data, target_shape)
    half_extents = (data.new_tensor(data.shape[:1:-1]) - 1) / 2
    return _identity_grid(data, data.shape[2:]) + data / half_extents[:, None, None]


@grid_generator.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    if attrs.transform_type == "warp":
        shapes.unify("data", (-1, 2, -1, -1))
        return shapes.same()
    check_sizes("target_shape", attrs.target_shape, 2)
    shapes.unify("data", (-1, 6))
    return shapes.ranked("data")[0], 2, *attrs.target_shape


@op("SpatialTransformer", widen="half")
def spatial_transformer(
    data: Tensor,
    loc: Tensor,
    *,
    target_shape: Shape = (0, 0),
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
    cudnn_off: bool | None = None,
) -> Tensor:
    """Warp each image to ``target_shape`` by its row of 6 affine coefficients in ``loc``."""
    result: Tensor = bilinear_sampler(data, _affine_grid(loc, target_shape))
    return result


@spatial_transformer.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    check_sizes("target_shape", attrs.target_shape, 2)
    batch, channels, _, _ = shapes.ranked("data", 4)
    shapes.unify("loc", (batch, 6))
    return batch, channels, *attrs.target_shape
