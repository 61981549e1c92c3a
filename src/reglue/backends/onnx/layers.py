"""ONNX forms of the neural-network operators."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from reglue.backends.onnx import extremes, integers, sampling
from reglue.backends.onnx.arithmetic import odd, reduce, relu
from reglue.backends.onnx.lowering import OnnxBuilder, Size, lowers
from reglue.backends.registry import Unsupported
from reglue.ops.families.activation import slope_shape
from reglue.ops.rules import Attrs
from reglue.ops.windows import Window


def _channels_last(attrs: Attrs) -> str | None:
    return "its channels are last" if (attrs.layout or "NC")[1] != "C" else None


def _window(attrs: Attrs) -> dict[str, Any]:
    window = Window.checked(attrs)
    return {
        "kernel_shape": window.kernel,
        "strides": window.stride,
        "pads": window.pad * 2,
        "dilations": window.dilate,
        "group": attrs.num_group,
    }


def _along(b: OnnxBuilder, values: str, axis: int) -> str:
    """Make a vector broadcast along one axis of the data."""
    return b.reshape(values, [-1] + [1] * (b.rank() - 1 - axis % b.rank()))


@lowers("Convolution", "Convolution_v1", unless=_channels_last)
def convolution(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    if layer := integers.integer_layer(b, *inputs):
        return integers.convolution(b, layer, inputs[0], _window(attrs))
    return b.add("Conv", *inputs, **_window(attrs))


@lowers("Deconvolution", unless=lambda a: _channels_last(a) or (any(a.target_shape) and "it has a target_shape"))
def deconvolution(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    return b.add("ConvTranspose", *inputs, **_window(attrs), output_padding=attrs.adj or (0,) * len(attrs.kernel))


@lowers("FullyConnected")
def fully_connected(b: OnnxBuilder, attrs: Attrs, data: str, weight: str, *bias: str) -> str:
    def flattened(rows: str) -> str:
        return b.add("Flatten", rows) if attrs.flatten and b.rank() != 2 else rows

    if layer := integers.integer_layer(b, data, weight, *bias):
        return integers.fully_connected(b, layer, flattened)
    bias = tuple(each if b.rank(2) == 1 else b.reshape(each, [-1]) for each in bias)
    if b.rank(None) == 2:
        return b.add("Gemm", flattened(data), weight, *bias, transB=1)
    known = b.value(weight)
    product = b.add("MatMul", data, b.add("Transpose", weight) if known is None else b.tensor(known.T))
    return b.add("Add", product, *bias) if bias else product


def _three_outputs(attrs: Attrs) -> str | None:
    return "it also returns its statistics" if attrs.output_mean_var else None


def _on_axis(b: OnnxBuilder, data: str, axis: int, wanted: int, build: Callable[[str], str]) -> str:
    """Apply an operator that works on the axis ``wanted`` to another."""
    rank = b.rank()
    if axis % rank == wanted % rank:
        return build(data)
    order = [each for each in range(rank) if each != axis % rank]
    order.insert(wanted % rank, axis % rank)
    return b.add("Transpose", build(b.add("Transpose", data, perm=order)), perm=list(map(order.index, range(rank))))


@lowers("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm", "_contrib_BatchNormWithReLU", unless=_three_outputs)
def batch_norm(b: OnnxBuilder, attrs: Attrs, data: str, *statistics: str) -> str:
    gamma, *others = (b.cast(each, b.dtype(), b.dtype(1)) for each in statistics)
    if attrs.fix_gamma:
        gamma = b.constant([1] * b.weight_shape(1)[0])
    axis = getattr(attrs, "axis", 1)
    result = _on_axis(b, data, axis, 1, lambda x: b.add("BatchNormalization", x, gamma, *others, epsilon=attrs.eps))
    return b.add("Relu", result) if b.node.op.endswith("ReLU") else result


@lowers("LayerNorm", unless=_three_outputs)
def layer_norm(b: OnnxBuilder, attrs: Attrs, data: str, *affine: str) -> str:
    if b.target.opset < 17:
        axes = [attrs.axis % b.rank()]
        centred = b.add("Sub", data, reduce(b, "ReduceMean", data, axes))
        variance = reduce(b, "ReduceMean", b.add("Mul", centred, centred), axes)
        normal = b.add("Div", centred, b.add("Sqrt", b.add("Add", variance, b.constant(attrs.eps))))
        return b.add("Add", b.add("Mul", normal, _along(b, affine[0], attrs.axis)), _along(b, affine[1], attrs.axis))
    return _on_axis(b, data, attrs.axis, -1, lambda x: b.add("LayerNormalization", x, *affine, epsilon=attrs.eps))


@lowers("InstanceNorm")
def instance_norm(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    return b.add("InstanceNormalization", *inputs, epsilon=attrs.eps)


@lowers("GroupNorm", unless=_three_outputs)
def group_norm(b: OnnxBuilder, attrs: Attrs, data: str, *affine: str) -> str:
    groups = b.reshape(data, [0, attrs.num_groups, -1])
    return b.reshape(b.add("InstanceNormalization", groups, *affine, epsilon=attrs.eps), b.sizes())


@lowers("L2Normalization")
def l2_normalization(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    axes = [1] if attrs.mode == "channel" else range(1 if attrs.mode == "instance" else 2, b.rank())
    total = reduce(b, "ReduceSum", b.add("Mul", data, data), axes)
    result = b.add("Div", data, b.add("Sqrt", b.add("Add", total, b.constant(attrs.eps))))
    return b.as_finite_as(data, result) if attrs.eps > 0 else result


@lowers("LRN")
def local_response_norm(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    result = b.add("LRN", data, alpha=attrs.alpha, beta=attrs.beta, bias=attrs.knorm, size=attrs.nsize)
    return b.as_finite_as(data, result) if attrs.knorm > 0 <= attrs.alpha else result


def _unusual_pooling(attrs: Attrs) -> str | None:
    if not attrs.global_pool and any(pad >= size for pad, size in zip(attrs.pad, attrs.kernel)):
        return "its padding is as wide as its window"
    return _channels_last(attrs)


def _overhang(b: OnnxBuilder, attrs: Attrs, window: Window, axis: int) -> int:
    """The further padding at the end of an axis that makes room for the last window."""
    width, stride, pad = window.kernel[axis], window.stride[axis], window.pad[axis]
    extra: int = {"valid": 0, "full": stride - 1, "same": width - 1}[attrs.pooling_convention]
    if pad + extra >= width:  # enough for any size is too much for ONNX
        extra = max((b.fixed(None, axis + 2) - 1) * stride + width - b.fixed(0, axis + 2) - 2 * pad, 0)
        if pad + extra >= width:
            raise Unsupported(f"the last window of {b.node.name} holds nothing but padding")
    return extra


def _norms(b: OnnxBuilder, attrs: Attrs, data: str, power: int) -> str:
    """ONNX's LpPool takes magnitudes first. MXNet kept the signs of odd powers."""
    total = data if power == 1 else b.add("Pow", data, b.constant(power))
    if attrs.global_pool:
        total = reduce(b, "ReduceSum", total, range(2, b.rank()))
    else:
        window = Window.of(attrs.kernel, attrs.stride[: b.rank() - 2], (), attrs.pad[: b.rank() - 2])
        ends = [pad + _overhang(b, attrs, window, axis) for axis, pad in enumerate(window.pad)]
        padded = b.add("Pad", total, b.integers([0, 0, *window.pad, 0, 0, *ends]))
        means = b.add("AveragePool", padded, kernel_shape=window.kernel, strides=window.stride)
        total = b.add("Mul", means, b.constant(math.prod(window.kernel)))
    return total if power == 1 else odd(b, total, lambda size: b.add("Pow", size, b.constant(1 / power)))


@lowers("Pooling", unless=_unusual_pooling)
def pooling(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if attrs.pool_type == "lp" or (attrs.pool_type == "sum" and not attrs.global_pool):
        return _norms(b, attrs, data, attrs.p_value if attrs.pool_type == "lp" else 1)
    kind, rank = "Max" if attrs.pool_type == "max" else "Average", len(attrs.kernel)
    if attrs.global_pool:
        if attrs.pool_type == "sum":
            return reduce(b, "ReduceSum", data, range(2, b.rank()))
        return extremes.extreme(b, "GlobalMaxPool", data) if kind == "Max" else b.add("GlobalAveragePool", data)
    window = Window.of(attrs.kernel, attrs.stride[:rank], (), attrs.pad[:rank])
    pad, extra = window.pad, [_overhang(b, attrs, window, axis) for axis in range(rank)]
    if set(window.kernel) == {1} and not any((*pad, *extra)):  # any kind is then the maximum, which integers have
        strided = functools.partial(b.add, "MaxPool", kernel_shape=window.kernel, strides=window.stride)
        if result := integers.selected(b, strided, data):
            return result
    counts_padding = kind == "Average" and attrs.count_include_pad is not False and any(pad)
    if counts_padding and any(extra):  # the padding counts, but the overhang does not
        data, pad, counts_padding = b.add("Pad", data, b.integers([0, 0, *pad] * 2)), (0,) * rank, False
    pads = [*pad, *(before + more for before, more in zip(pad, extra))]
    settings = {"kernel_shape": window.kernel, "strides": window.stride, "pads": pads}
    if kind == "Average":
        return b.add("AveragePool", data, **settings, count_include_pad=int(counts_padding))
    if b.target.finite_inputs:
        return extremes.extreme(b, "MaxPool", data, **settings)
    return b.add("MaxPool", data, **settings)  # in a file, every pool would have to pay for the exact form


@lowers("_contrib_quantized_pooling", unless=_unusual_pooling)
def quantized_pooling(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> list[str]:
    return integers.within_range(b, lambda data: pooling(b, attrs, data), *inputs)


def _shares(b: OnnxBuilder, size: Size, count: int) -> str:
    """For each of ``count`` adaptive windows, the share that each of ``size`` pixels has in its mean."""
    windows, pixels = b.integers([[each] for each in range(count)]), b.add("Mul", b.count_to(size), b.integers(count))
    starts = b.add("Mul", windows, b.scalar(size))
    after_start = b.add("Greater", b.add("Add", pixels, b.integers(count)), starts)
    inside = b.cast(b.add("And", after_start, b.add("Less", pixels, b.add("Add", starts, b.scalar(size)))), b.dtype())
    return b.add("Div", inside, reduce(b, "ReduceSum", inside, [1]))


@lowers("_contrib_AdaptiveAvgPooling2D")
def adaptive_pooling(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if set(attrs.output_size) <= {1}:
        return b.add("GlobalAveragePool", data)
    # Averaging along an axis is a product with a matrix.
    if b.varies(0, 2) or b.varies(0, 3):
        weights = [_shares(b, b.sizes()[axis], b.weight_shape(None)[axis]) for axis in (2, 3)]
        return b.add("MatMul", weights[0], b.add("MatMul", data, b.add("Transpose", weights[1])))
    rows, columns = (
        torch.adaptive_avg_pool1d(torch.eye(b.fixed(0, axis), dtype=b.dtype()), b.weight_shape(None)[axis])
        for axis in (2, 3)
    )
    return b.add("MatMul", b.tensor(rows.T), b.add("MatMul", data, b.tensor(columns)))


def _resized(b: OnnxBuilder, data: str, position: int, sizes: Sequence[Size], **settings: str) -> str:
    return b.add("Resize", data, "", "", b.vector([*b.sizes(position)[:2], *sizes]), **settings)


@lowers("UpSampling")
def upsampling(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    scale = attrs.scale
    if attrs.sample_type == "bilinear":
        return b.add("ConvTranspose", *inputs, strides=[scale] * 2, pads=[scale // 2] * 4, group=b.weight_shape(1)[0])
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    sizes = [b.calculate("Mul", size, scale) for size in b.sizes()[2:]]
    enlarged = [b.add("Resize", inputs[0], "", b.constant([1, 1, scale, scale], torch.float32), **nearest)]
    enlarged += [_resized(b, each, i, sizes, mode="nearest") for i, each in enumerate(inputs) if i]
    if attrs.multi_input_mode == "concat" and len(inputs) > 1:
        return b.add("Concat", *enlarged, axis=1)
    return functools.reduce(functools.partial(b.add, "Add"), enlarged)


@lowers("_contrib_BilinearResize2D")
def bilinear_resize(b: OnnxBuilder, attrs: Attrs, data: str, *like: str) -> str:
    def size(axis: int, given: int, scale: float | None) -> Size:
        if like or (attrs.mode == "size" and scale is None):
            return b.sizes(1)[axis] if like else given
        if attrs.mode == "size" and scale is not None and scale == int(scale):
            return b.calculate("Mul", b.sizes()[axis], int(scale))
        return b.fixed(None, axis)

    sizes = size(2, attrs.height, attrs.scale_height), size(3, attrs.width, attrs.scale_width)
    corners = "align_corners" if attrs.align_corners else "pytorch_half_pixel"
    return _resized(b, data, 0, sizes, mode="linear", coordinate_transformation_mode=corners)


_SELU_SLOPE = 1.7580993408473766
_ACTIVATIONS = {"tanh": "Tanh", "softrelu": "Softplus", "softsign": "Softsign"}


@lowers("Activation")
def activation(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if attrs.act_type in _ACTIVATIONS:
        return b.add(_ACTIVATIONS[attrs.act_type], data)
    return relu(b, data) if attrs.act_type == "relu" else extremes.sigmoid(b, data)


@lowers("LeakyReLU")
def leaky_relu(b: OnnxBuilder, attrs: Attrs, data: str, *gamma: str) -> str:
    if gamma:
        slopes = tuple(b.fixed(1, axis) for axis in range(b.rank(1)))
        if b.rank() > 1 and slopes in ((1,), b.weight_shape(0)[1:2]):
            return extremes.prelu(b, data, _along(b, gamma[0], 1))
        shape = slope_shape(slopes, tuple(b.fixed(0, axis) for axis in range(b.rank())))
        return extremes.prelu(b, data, b.reshape(gamma[0], shape))
    if attrs.act_type == "gelu":
        gate = b.add("Add", b.add("Erf", b.add("Div", data, b.constant(math.sqrt(2)))), b.constant(1))
        return b.add("Mul", b.add("Mul", data, gate), b.constant(0.5))
    if attrs.act_type == "selu":
        return extremes.exponential_unit(b, data, b.add("Selu", data), _SELU_SLOPE)
    if attrs.act_type == "elu":
        return extremes.exponential_unit(b, data, b.add("Elu", data, alpha=attrs.slope), attrs.slope)
    slope = (attrs.lower_bound + attrs.upper_bound) / 2 if attrs.act_type == "rrelu" else attrs.slope
    return b.add("LeakyRelu", data, alpha=slope)


@lowers("softmax", "log_softmax", "softmin")
def softmax(b: OnnxBuilder, attrs: Attrs, data: str, *length: str) -> str:
    dtype = torch.promote_types(b.dtype(), b.dtype(None))
    data = b.cast(b.add("Neg", data) if b.node.op == "softmin" else data, dtype, b.dtype())
    if attrs.temperature is not None:
        data = b.add("Div", data, b.constant(attrs.temperature, dtype))
    if length:
        sizes = b.sizes()
        steps, sizes[attrs.axis] = _along(b, b.count_to(sizes[attrs.axis]), attrs.axis), 1
        within = b.add("Less", steps, b.reshape(b.cast(length[0], torch.int64), sizes))
        data = b.add("Where", within, data, b.constant(torch.finfo(dtype).min, dtype))
    result = b.add("LogSoftmax" if b.node.op == "log_softmax" else "Softmax", data, axis=attrs.axis)
    return b.cast(b.add("Where", within, result, b.constant(0, dtype)) if length else result, b.dtype(None), dtype)


@lowers("SoftmaxActivation")
def softmax_activation(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Softmax", data, axis=-1 if attrs.mode == "instance" else 1)


@lowers("SoftmaxOutput")
def softmax_output(b: OnnxBuilder, attrs: Attrs, data: str, label: str) -> str:
    if attrs.multi_output or attrs.preserve_shape or b.rank() == 2:
        return b.add("Softmax", data, axis=1 if attrs.multi_output else -1)
    return b.reshape(b.add("Softmax", b.add("Flatten", data)), b.sizes())


@lowers("LogisticRegressionOutput")
def logistic_output(b: OnnxBuilder, attrs: Attrs, data: str, label: str) -> str:
    return extremes.sigmoid(b, data)


@lowers("Dropout")
def dropout(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return sampling.dropped(b, attrs, data) if attrs.mode == "always" and attrs.p else data
