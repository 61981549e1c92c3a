"""ONNX forms of the neural-network operators."""

import math
from typing import Any

from reglue.backends.onnx.lowering import Builder, lowers
from reglue.backends.registry import Unsupported
from reglue.ops.rules import Attrs
from reglue.ops.windows import Window


def _channels_last(attrs: Attrs) -> str | None:
    return "its channels are last" if (attrs.layout or "NC")[1] != "C" else None


def _window(attrs: Attrs) -> dict[str, Any]:
    window = Window.checked(attrs)
    return {"kernel_shape": window.kernel, "strides": window.stride, "pads": window.pad * 2}


@lowers("Convolution", unless=_channels_last)
def convolution(b: Builder, attrs: Attrs, *inputs: str) -> str:
    return b.add("Conv", *inputs, **_window(attrs), dilations=Window.checked(attrs).dilate, group=attrs.num_group)


@lowers("Deconvolution", unless=lambda a: _channels_last(a) or (any(a.target_shape) and "it has a target_shape"))
def deconvolution(b: Builder, attrs: Attrs, *inputs: str) -> str:
    more = {"dilations": Window.checked(attrs).dilate, "output_padding": attrs.adj or (0,) * len(attrs.kernel)}
    return b.add("ConvTranspose", *inputs, **_window(attrs), **more, group=attrs.num_group)


@lowers("FullyConnected")
def fully_connected(b: Builder, attrs: Attrs, data: str, weight: str, *bias: str) -> str:
    bias = tuple(b.add("Reshape", each, b.integers([-1])) for each in bias)
    if attrs.flatten or b.rank() == 2:
        return b.add("Gemm", data if b.rank() == 2 else b.add("Flatten", data), weight, *bias, transB=1)
    product = b.add("MatMul", data, b.add("Transpose", weight))
    return b.add("Add", product, *bias) if bias else product


@lowers(
    "BatchNorm", unless=lambda a: (a.axis != 1 and "its axis is not 1") or (a.output_mean_var and "it has 3 outputs")
)
def batch_norm(b: Builder, attrs: Attrs, data: str, gamma: str, *others: str) -> str:
    if attrs.fix_gamma:
        gamma = b.constant([1] * b.weight_shape(1)[0])
    return b.add("BatchNormalization", data, gamma, *others, epsilon=attrs.eps)


@lowers(
    "LayerNorm", unless=lambda a: (a.axis != -1 and "its axis is not -1") or (a.output_mean_var and "it has 3 outputs")
)
def layer_norm(b: Builder, attrs: Attrs, *inputs: str) -> str:
    return b.add("LayerNormalization", *inputs, epsilon=attrs.eps)


@lowers("InstanceNorm")
def instance_norm(b: Builder, attrs: Attrs, *inputs: str) -> str:
    return b.add("InstanceNormalization", *inputs, epsilon=attrs.eps)


@lowers("LRN")
def local_response_norm(b: Builder, attrs: Attrs, data: str) -> str:
    return b.add("LRN", data, alpha=attrs.alpha, beta=attrs.beta, bias=attrs.knorm, size=attrs.nsize)


def _unusual_pooling(attrs: Attrs) -> str | None:
    if attrs.pool_type not in ("max", "avg"):
        return f"its pool_type is {attrs.pool_type}"
    if not attrs.global_pool and any(pad >= size for pad, size in zip(attrs.pad, attrs.kernel)):
        return "its padding is as wide as its window"
    return _channels_last(attrs)


@lowers("Pooling", unless=_unusual_pooling)
def pooling(b: Builder, attrs: Attrs, data: str) -> str:
    kind = "Max" if attrs.pool_type == "max" else "Average"
    if attrs.global_pool:
        return b.add(f"Global{kind}Pool", data)
    window = _window(attrs)
    counts_padding = attrs.count_include_pad is not False and any(attrs.pad)
    if attrs.pooling_convention != "valid":  # the last window overhangs, by an amount that depends on the size
        before = window["pads"][: len(attrs.kernel)]
        spans = zip(b.output_shape()[2:], window["strides"], attrs.kernel, b.shape()[2:], before)
        after = tuple(max((count - 1) * stride + width - size - pad, pad) for count, stride, width, size, pad in spans)
        if any(end >= width for end, width in zip(after, attrs.kernel)) or (
            kind == "Average" and counts_padding and after != before
        ):
            raise Unsupported(f"the last window of {b.node.name} has no ONNX form")
        window["pads"] = before + after
    return b.add(f"{kind}Pool", data, **window, **({} if kind == "Max" else {"count_include_pad": int(counts_padding)}))


_ACTIVATIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softrelu": "Softplus", "softsign": "Softsign"}


@lowers("Activation")
def activation(b: Builder, attrs: Attrs, data: str) -> str:
    return b.add(_ACTIVATIONS[attrs.act_type], data)


@lowers("LeakyReLU")
def leaky_relu(b: Builder, attrs: Attrs, data: str, *gamma: str) -> str:
    if gamma:
        if len(b.weight_shape(1)) != 1 or b.weight_shape(1)[0] not in (1, *b.weight_shape(0)[1:2]):
            raise Unsupported(f"the slopes of {b.node.name} are not one per channel")
        return b.add("PRelu", data, b.add("Reshape", *gamma, b.integers([-1] + [1] * (b.rank() - 2))))
    if attrs.act_type == "gelu":
        gate = b.add("Add", b.add("Erf", b.add("Div", data, b.constant(math.sqrt(2)))), b.constant(1))
        return b.add("Mul", b.add("Mul", data, gate), b.constant(0.5))
    if attrs.act_type == "selu":
        return b.add("Selu", data)
    slope = (attrs.lower_bound + attrs.upper_bound) / 2 if attrs.act_type == "rrelu" else attrs.slope
    return b.add("Elu" if attrs.act_type == "elu" else "LeakyRelu", data, alpha=slope)


@lowers("softmax", "log_softmax", unless=lambda a: (a.use_length or a.dtype) and "it has lengths or a dtype")
def softmax(b: Builder, attrs: Attrs, data: str) -> str:
    if attrs.temperature is not None:
        data = b.add("Div", data, b.constant(attrs.temperature))
    return b.add("Softmax" if b.node.op == "softmax" else "LogSoftmax", data, axis=attrs.axis)


@lowers("Dropout", unless=lambda attrs: attrs.mode == "always" and "it is random in prediction too")
def dropout(b: Builder, attrs: Attrs, data: str) -> str:
    return data
