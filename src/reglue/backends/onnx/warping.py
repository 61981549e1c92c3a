"""ONNX forms of the operators that read feature maps at computed places."""

import math

import torch

from reglue.backends.onnx.lowering import OnnxBuilder, Size, lowers
from reglue.ops.rules import Attrs
from reglue.ops.windows import Window


def _sampled(b: OnnxBuilder, data: str, grid: str) -> str:
    return b.add("GridSample", data, b.add("Transpose", grid, perm=[0, 2, 3, 1]), align_corners=1)


@lowers("BilinearSampler", in_regions=False)
def bilinear_sampler(b: OnnxBuilder, attrs: Attrs, data: str, grid: str) -> str:
    return _sampled(b, data, grid)


def _affine_grid(b: OnnxBuilder, matrices: str, size: tuple[int, ...]) -> str:
    xs, ys = torch.meshgrid(*(torch.linspace(-1, 1, extent) for extent in size[::-1]), indexing="xy")
    places = torch.stack([xs, ys, torch.ones_like(xs)]).flatten(1).to(b.dtype())
    return b.reshape(b.add("MatMul", b.reshape(matrices, [-1, 2, 3]), b.tensor(places)), [-1, 2, *size])


def _counted(b: OnnxBuilder, size: Size, *trailing: int) -> str:
    return b.reshape(b.cast(b.count_to(size), b.dtype()), [-1, *trailing])


@lowers("GridGenerator", in_regions=False)
def grid_generator(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if attrs.transform_type == "affine":
        return _affine_grid(b, data, attrs.target_shape)
    *_, height, width = b.sizes()
    along = b.add("Mul", _counted(b, width), b.constant([[[1]], [[0]]]))
    places = b.add("Add", b.add("Add", data, along), b.add("Mul", _counted(b, height, 1), b.constant([[[0]], [[1]]])))
    spans = b.add("Sub", b.reshape(b.cast(b.vector([width, height]), b.dtype()), [2, 1, 1]), b.constant(1))
    return b.add("Sub", b.add("Div", b.add("Mul", places, b.constant(2)), spans), b.constant(1))


@lowers("SpatialTransformer", in_regions=False)
def spatial_transformer(b: OnnxBuilder, attrs: Attrs, data: str, matrices: str) -> str:
    return _sampled(b, data, _affine_grid(b, matrices, attrs.target_shape))


@lowers("_contrib_DeformableConvolution", "_contrib_ModulatedDeformableConvolution", in_regions=False)
def deformable_convolution(b: OnnxBuilder, attrs: Attrs, data: str, offset: str, *others: str) -> str:
    """Sample each tap, and then convolve by 1 x 1. ONNX's own operator came with opset 19, and few runtimes have it."""
    mask, weight, *bias = others if "Modulated" in b.node.op else ("", *others)
    window, (batch, _, *extent), size = Window.checked(attrs), b.sizes(), b.sizes(1)[2:]
    taps, channels = math.prod(window.kernel), b.fixed(0, 1)
    moves, places, inside = b.reshape(offset, [-1, taps, 2, *size]), [], []
    for axis, tap in enumerate(torch.meshgrid(*map(torch.arange, window.kernel), indexing="ij")):
        start = b.constant(tap.reshape(-1, 1, 1) * window.dilate[axis] - window.pad[axis])
        steps = b.add("Mul", _counted(b, size[axis], *[1] * (1 - axis)), b.constant(window.stride[axis]))
        place = b.add("Add", b.add("Gather", moves, b.integers(axis), axis=2), b.add("Add", start, steps))
        limit = b.cast(b.scalar(extent[axis]), b.dtype())
        inside.append(b.add("And", b.add("GreaterOrEqual", place, b.constant(0)), b.add("Less", place, limit)))
        doubled = b.add("Add", b.add("Mul", place, b.constant(2)), b.constant(1))
        places.append(b.reshape(b.add("Sub", b.add("Div", doubled, limit), b.constant(1)), [0, 0, -1, 1]))
    planes = b.reshape(data, [-1, channels // attrs.num_deformable_group, *extent])
    grid = b.add("Concat", *places[::-1], axis=3)
    samples = b.add("GridSample", planes, grid, padding_mode="zeros" if mask else "border")
    gain = b.reshape(mask or b.cast(b.add("And", *inside), b.dtype()), [-1, 1, taps, b.product(size)])
    columns = b.reshape(b.add("Mul", samples, gain), [batch, channels * taps, *size])
    return b.add("Conv", columns, b.reshape(weight, [0, -1, 1, 1]), *bias, kernel_shape=[1, 1], group=attrs.num_group)
