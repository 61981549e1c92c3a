"""MXNet's form of the ONNX operators that compute."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from reglue.formats.onnx.reader import Known, OnnxReader, Value, reads, require
from reglue.formats.onnx.windows import Padding, padded
from reglue.graph.node import Entry
from reglue.ops.families.arithmetic import FORMS

_SAME_NAME = "Abs Ceil Cos Cosh Erf Exp Floor Log Reciprocal Relu Sigmoid Sign Sin Sinh Softsign Sqrt Tan Tanh"
_UNARY = {
    **{name: name.lower() for name in _SAME_NAME.split()},
    **{f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Neg": "negative",
    "Not": "logical_not",
    "Identity": "_copy",
}
_BINARY = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Equal", "Greater")},
    "Pow": "power",
    "Max": "maximum",
    "Min": "minimum",
    "Sum": "add",
    "Mean": "add",
    "Less": "lesser",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "lesser_equal",
    **{name: f"logical_{name.lower()}" for name in ("And", "Or", "Xor")},
}


@reads(*_UNARY)
def unary(r: OnnxReader, data: Value) -> Entry:
    return r.add(_UNARY[r.op_type], data)


def _binary(r: OnnxReader, key: str, lhs: Value, rhs: Value) -> Entry:
    forms = FORMS[key]
    for op, data, number in ((forms.scalar, lhs, rhs), (forms.reversed_scalar, rhs, lhs)):
        if isinstance(number, Known) and number.first.size == 1 and number.first.ndim <= len(r.shape(data)):
            return r.add(op, data, scalar=r.constant(number).item())
    return r.add(forms.broadcast, lhs, rhs if r.dtype(rhs) is r.dtype(lhs) else r.add("Cast", rhs, dtype=r.dtype(lhs)))


@reads(*_BINARY)
def binary(r: OnnxReader, first: Value, *others: Value) -> Entry:
    if "axis" in r.attrs:  # how the first opsets broadcast
        shape = r.shape(others[0])
        others = (
            r.add("Reshape", others[0], shape=shape + (1,) * (len(r.shape(first)) - r.attrs["axis"] - len(shape))),
        )
    result = r.entry(functools.reduce(lambda lhs, rhs: _binary(r, _BINARY[r.op_type], lhs, rhs), others, first))
    return r.add("_div_scalar", result, scalar=1 + len(others)) if r.op_type == "Mean" else result


@reads("Cast")
def cast(r: OnnxReader, data: Value) -> Entry:
    if r.attrs["to"] == r.onnx.TensorProto.BOOL:
        data = r.add("_not_equal_scalar", data, scalar=0)
    return r.add("Cast", data, dtype=r.element(r.attrs["to"]))


@reads("Clip")
def clip(r: OnnxReader, data: Value, low: Value = None, high: Value = None) -> Entry:
    return r.add("clip", data, a_min=r.setting("min", low, -math.inf), a_max=r.setting("max", high, math.inf))


@reads("Where")
def where(r: OnnxReader, *operands: Value) -> Entry:
    blank = r.add("broadcast_add", *(r.add("zeros_like", each) for each in operands[1:]))
    condition = r.add("Cast", operands[0], dtype=r.dtype(blank))
    blank = r.add("broadcast_add", blank, r.add("zeros_like", condition))
    return r.add("where", *(r.add("broadcast_add", each, blank) for each in (condition, *operands[1:])))


@reads("LeakyRelu", "Elu", "Selu", "Gelu", "Softplus", "HardSigmoid", "HardSwish")
def activation(r: OnnxReader, data: Value) -> Entry:
    if r.op_type == "Softplus":
        return r.add("Activation", data, act_type="softrelu")
    if r.op_type == "HardSwish":
        return r.add("elemwise_mul", data, r.add("hard_sigmoid", data, alpha=1 / 6))
    if r.op_type == "HardSigmoid":
        return r.add("hard_sigmoid", data, **r.attrs)
    if r.op_type == "Gelu":
        require(r.attrs.get("approximate", "none") == "none", "an approximate Gelu")
        return r.add("LeakyReLU", data, act_type="gelu")
    slope = r.attrs.get("alpha", {"LeakyRelu": 0.01, "Elu": 1, "Selu": 1.6732632}[r.op_type])
    result = r.add("LeakyReLU", data, act_type="leaky" if r.op_type == "LeakyRelu" else "elu", slope=slope)
    return r.add("_mul_scalar", result, scalar=r.attrs.get("gamma", 1.050701)) if r.op_type == "Selu" else result


@reads("PRelu")
def prelu(r: OnnxReader, data: Value, slope: Value) -> Entry:
    rank, shape = len(r.shape(data)), r.shape(slope)
    if rank > 1 and (r.opset < 7 or (1,) * (rank - len(shape)) + shape == (1, r.shape(data)[1], *[1] * (rank - 2))):
        return r.add("LeakyReLU", data, r.derived("gamma", r.constant(slope).reshape(-1)), act_type="prelu")
    negative = r.add("broadcast_mul", r.add("_minimum_scalar", data, scalar=0), slope)
    return r.add("elemwise_add", r.add("relu", data), negative)


@reads("Softmax", "LogSoftmax", "Hardmax")
def softmax(r: OnnxReader, data: Value) -> Entry:
    rank = len(r.shape(data))
    axis, rows = r.attrs.get("axis", -1 if r.opset >= 13 else 1) % rank, data
    if r.opset < 13 and axis < rank - 1:  # it then works on all the axes from there on
        rows = r.add("Reshape", data, shape=(0,) * axis + (-1,))
    if r.op_type == "Hardmax":
        last = r.add("SwapAxis", rows, dim1=axis, dim2=-1)
        hot = r.add("one_hot", r.add("argmax", last, axis=-1), depth=r.shape(last)[-1])
        result = r.add("SwapAxis", r.add("reshape_like", hot, last), dim1=axis, dim2=-1)
    else:
        result = r.add("softmax" if r.op_type == "Softmax" else "log_softmax", rows, axis=axis)
    return result if rows is data else r.add("reshape_like", result, data)


@reads("Pad")
def pad(r: OnnxReader, data: Value, pads: Value = None, value: Value = None) -> Entry:
    widths, rank = r.setting("pads", pads), len(r.shape(data))
    require(rank >= 3 and not any(widths[:2] + widths[rank : rank + 2]), "padding on the first two axes")
    fill = float(np.ravel(r.setting("value", value, 0))[0])
    return padded(r, data, widths[2:rank], widths[rank + 2 :], fill, r.attrs.get("mode", "constant"))


@reads("Conv", "ConvTranspose")
def convolution(r: OnnxReader, data: Value, weight: Value, bias: Value = None) -> Entry:
    (first, second, *kernel), groups = r.shape(weight), r.attrs.get("group", 1)
    padding = Padding(r, data, kernel)
    attrs = {"kernel": kernel, "stride": r.attrs.get("strides", ()), "dilate": r.attrs.get("dilations", ())}
    attrs |= {"num_group": groups, "no_bias": bias is None}
    weights = [weight] if bias is None else [weight, bias]
    if r.op_type == "ConvTranspose":
        implied = "output_shape" in r.attrs or "SAME" in r.attrs.get("auto_pad", "")
        require(padding.is_even and not implied, "uneven or automatic padding here")
        more = {"pad": padding.before, "adj": r.attrs.get("output_padding", ()), "num_filter": second * groups}
        return r.add("Deconvolution", data, *weights, **attrs, **more)
    data, pad = (data, padding.before) if padding.is_even else (padding.applied(data), [])
    return r.add("Convolution", data, *weights, **attrs, pad=pad, num_filter=first)


@reads("MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")
def pooling(r: OnnxReader, data: Value) -> Entry:
    kind = "max" if "Max" in r.op_type else "avg" if "Average" in r.op_type else "lp"
    attrs: dict[str, Any] = {"pool_type": kind}
    if kind == "lp":
        data, attrs["p_value"] = r.add("abs", data), r.attrs.get("p", 2)
    if r.op_type.startswith("Global"):
        return r.add("Pooling", data, global_pool=True, **attrs)
    require(set(r.attrs.get("dilations", [1])) == {1}, "dilated pooling")
    kernel, counts, rounds_up = r.attrs["kernel_shape"], r.attrs.get("count_include_pad"), r.attrs.get("ceil_mode")
    padding, stride = Padding(r, data, kernel), r.attrs.get("strides", [1] * len(kernel))
    before, after, is_automatic = padding.before, padding.after, r.attrs.get("auto_pad", "NOTSET") != "NOTSET"
    rounds_up = rounds_up and not r.attrs.get("auto_pad", "").startswith("SAME")
    require(not rounds_up or all(s + p <= k for s, p, k in zip(stride, after, kernel)), "a last window of padding")
    if not (rounds_up or counts or is_automatic) and before != after == [p + s - 1 for p, s in zip(before, stride)]:
        padding.after, rounds_up = before, True
    attrs |= {"kernel": kernel, "stride": stride, "pooling_convention": "full" if rounds_up else "valid"}
    if padding.is_even:
        return r.add("Pooling", data, pad=before, count_include_pad=bool(counts), **attrs)
    pooled = r.add("Pooling", padding.applied(data, -math.inf if kind == "max" else 0), **attrs)
    if kind != "avg" or counts:
        return pooled
    return r.add("elemwise_div", pooled, r.add("Pooling", padding.applied(r.add("ones_like", data)), **attrs))


@reads("MaxRoiPool")
def roi_pooling(r: OnnxReader, *inputs: Value) -> Entry:
    return r.add(
        "ROIPooling", *inputs, pooled_size=r.attrs["pooled_shape"], spatial_scale=r.attrs.get("spatial_scale", 1)
    )


@reads("BatchNormalization", "SpatialBN", "InstanceNormalization")
def normalization(r: OnnxReader, *inputs: Value) -> Entry:
    eps = r.attrs.get("epsilon", 1e-5)
    if r.op_type == "InstanceNormalization":
        return r.add("InstanceNorm", *inputs, eps=eps)
    require(not r.attrs.get("training_mode"), "a batch norm that always trains")
    return r.add("BatchNorm", *inputs, eps=eps, momentum=r.attrs.get("momentum", 0.9), fix_gamma=False)


@reads("LayerNormalization")
def layer_norm(r: OnnxReader, data: Value, gamma: Value, beta: Value = None) -> Entry:
    require(r.attrs.get("axis", -1) in (-1, len(r.shape(data)) - 1), "a layer norm over several axes")
    return r.add("LayerNorm", data, gamma, beta or r.add("zeros_like", gamma), eps=r.attrs.get("epsilon", 1e-5))


@reads("LpNormalization")
def lp_normalization(r: OnnxReader, data: Value) -> Entry:
    size = r.add("norm", data, ord=r.attrs.get("p", 2), axis=r.attrs.get("axis", -1), keepdims=True)
    return r.add("broadcast_div", data, r.add("_maximum_scalar", size, scalar=1e-30))


@reads("LRN")
def local_response_norm(r: OnnxReader, data: Value) -> Entry:
    get = r.attrs.get
    return r.add(
        "LRN", data, nsize=r.attrs["size"], alpha=get("alpha", 1e-4), beta=get("beta", 0.75), knorm=get("bias", 1)
    )


@reads("Dropout")
def dropout(r: OnnxReader, data: Value, ratio: Value = None, training: Value = None) -> Entry:
    mode = "always" if training is not None and r.constant(training) else "training"
    return r.add("Dropout", data, p=r.setting("ratio", ratio, 0.5), mode=mode)


@reads("Gemm", "FC")
def gemm(r: OnnxReader, a: Value, b: Value, c: Value = None) -> Entry:
    alpha, beta = r.attrs.get("alpha", 1), r.attrs.get("beta", 1)
    a = r.add("transpose", a) if r.attrs.get("transA") else a
    if not r.attrs.get("transB", r.op_type == "FC"):
        b = r.derived("weight", r.constant(b).T.copy()) if isinstance(b, Known) else r.add("transpose", b)
    width, features = r.shape(b)[0], math.prod(r.shape(b)[1:])
    shared = {"num_hidden": width, "flatten": r.shape(a)[-1] != features or len(r.shape(a)) == 2}
    if c is not None and alpha == beta == 1 and r.shape(c) == (width,):
        return r.add("FullyConnected", a, b, c, **shared)
    product = r.add("FullyConnected", a, b, **shared, no_bias=True)
    product = product if alpha == 1 else r.add("_mul_scalar", product, scalar=alpha)
    return product if c is None else r.add("broadcast_add", product, r.add("_mul_scalar", c, scalar=beta))


@reads("MatMul")
def matmul(r: OnnxReader, a: Value, b: Value) -> Entry:
    left, right = len(r.shape(a)), len(r.shape(b))
    if isinstance(b, Known) and right == 2 <= left:
        weight = r.derived("weight", r.constant(b).T.copy())
        return r.add("FullyConnected", a, weight, num_hidden=len(weight.first), no_bias=True, flatten=False)
    if right <= 2:
        return r.add("dot", a, b)
    require(left > 1, "the product of a vector and a stack of matrices")
    if [shape[:-2] for shape in r.shapes(a)] != [shape[:-2] for shape in r.shapes(b)]:
        blanks = (r.add("zeros_like", r.add("sum", each, axis=(-2, -1), keepdims=True)) for each in (a, b))
        blank = r.add("broadcast_add", *blanks)
        a, b = (r.add("broadcast_add", each, blank) for each in (a, b))
    return r.add("batch_dot", a, b)


# What comes before the sum, and what after it.
_SUMS = {"L1": ("abs", ""), "L2": ("square", "sqrt"), "LogSum": ("", "log"), "SumSquare": ("square", "")}


@reads(*(f"Reduce{kind}" for kind in ("Sum", "Mean", "Max", "Min", "Prod", "LogSumExp", *_SUMS)))
def reduction(r: OnnxReader, data: Value, axes: Value = None) -> Entry:
    kind, over = r.op_type.removeprefix("Reduce"), r.setting("axes", axes) or None
    if over is None and r.attrs.get("noop_with_empty_axes"):
        return r.entry(data)
    attrs = {"axis": over, "keepdims": bool(r.attrs.get("keepdims", 1))}
    if kind == "LogSumExp":
        shifted = r.add("exp", r.add("broadcast_sub", data, r.add("max", data, axis=over, keepdims=True)))
        total = r.add("sum", r.add("Cast", shifted, dtype=torch.promote_types(r.dtype(data), torch.float32)), **attrs)
        logarithm = r.add("Cast", r.add("log", total), dtype=r.dtype(data))
        return r.add("elemwise_add", logarithm, r.add("max", data, **attrs))
    before, after = _SUMS.get(kind, ("", ""))
    result = r.add("sum" if kind in _SUMS else kind.lower(), r.add(before, data) if before else data, **attrs)
    return r.add(after, result) if after else result


@reads("ArgMax", "ArgMin")
def position(r: OnnxReader, data: Value) -> Entry:
    require(not r.attrs.get("select_last_index"), "select_last_index")
    found = r.add(r.op_type.lower(), data, axis=r.attrs.get("axis", 0), keepdims=bool(r.attrs.get("keepdims", 1)))
    return r.add("Cast", found, dtype=torch.int64)


@reads("TopK")
def top(r: OnnxReader, data: Value, k: Value = None) -> Sequence[Entry]:
    attrs = {"k": int(np.ravel(r.setting("k", k))[0]), "axis": r.attrs.get("axis", -1), "dtype": torch.int64}
    return r.add("topk", data, ret_typ="both", is_ascend=not r.attrs.get("largest", 1), **attrs).node.outputs


@reads("RandomUniform", "RandomNormal", "RandomUniformLike", "RandomNormalLike")
def random(r: OnnxReader, *like: Value) -> Entry:
    get, kind = r.attrs.get, "uniform" if "Uniform" in r.op_type else "normal"
    if kind == "uniform":
        attrs = {"low": get("low", 0), "high": get("high", 1)}
    else:
        attrs = {"loc": get("mean", 0), "scale": get("scale", 1)}
    if like:
        drawn = r.add(f"_random_{kind}_like", *like, **attrs)
    else:
        drawn = r.add(f"_random_{kind}", shape=get("shape"), **attrs)
    return r.add("Cast", drawn, dtype=r.element(get("dtype", 1))) if "dtype" in r.attrs else drawn


@reads("Multinomial")
def multinomial(r: OnnxReader, logits: Value) -> Entry:
    attrs = {"shape": (r.attrs.get("sample_size", 1),), "dtype": r.element(r.attrs.get("dtype", 6))}
    return r.add("_sample_multinomial", r.add("softmax", logits), **attrs)
