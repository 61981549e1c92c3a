"""PyTorch forms of the neural-network operators. One whose weights are stored becomes a layer of ``torch.nn``."""

import math
from typing import Any

import torch
from torch import Tensor

from reglue.export.source.writer import Writer, alike, call, literal, writes
from reglue.ops.families.activation import slope_shape
from reglue.ops.rules import Attrs
from reglue.ops.windows import Window, is_channels_last, margins


def dtype_of(weight: Tensor) -> tuple[torch.dtype, torch.dtype]:
    return weight.dtype, torch.float32


def affine(weights: list[Tensor], first: int = 1) -> dict[str, Any]:
    return {slot: (position, value) for position, (slot, value) in enumerate(zip(("weight", "bias"), weights), first)}


def _moved(w: Writer, value: str, source: int, target: int) -> str:
    return value if (source - target) % w.rank() == 0 else w.let(f"{value}.movedim({source}, {target})")


def _channel_axis(attrs: Attrs) -> int:
    return -1 if is_channels_last(getattr(attrs, "layout", None)) else 1


def window_settings(attrs: Attrs) -> dict[str, tuple[Any, Any]]:
    window = Window.checked(attrs)
    sizes = {"stride": (alike(window.stride), 1), "padding": (alike(window.pad), 0)}
    return {**sizes, "dilation": (alike(window.dilate), 1), "groups": (attrs.num_group, 1)}


@writes("Convolution", "Convolution_v1", "Deconvolution")
def convolution(w: Writer, attrs: Attrs, data: str, weight: str, *bias: str) -> str:
    rank, axis, transposed = len(attrs.kernel), _channel_axis(attrs), w.node.op == "Deconvolution"
    settings, data = window_settings(attrs), _moved(w, data, axis, 1)
    target = attrs.target_shape if transposed and any(attrs.target_shape) else None
    if transposed:
        settings |= {"padding": (0, 0)} if target else {"output_padding": (alike(attrs.adj or (0,)), 0)}
    if (weights := w.all_stored()) is None:
        function = f"F.conv{'_transpose' * transposed}{rank}d"
        result = call(function, data, _moved(w, weight, axis, 1), *bias, **settings)
    else:
        weights[0] = weights[0] if axis == 1 else weights[0].movedim(-1, 1).contiguous()
        kind, channels = f"nn.Conv{'Transpose' * transposed}{rank}d", w.shape()[axis]
        settings |= {"bias": (bool(bias), True), "dtype": dtype_of(weights[0])}
        constructor = call(kind, channels, attrs.num_filter, alike(attrs.kernel), **settings)
        result = call(w.layer(constructor, **affine(weights)), data)
    return _moved(w, w.let(call("trim", result, target) if target else result), 1, axis)


@writes("FullyConnected")
def fully_connected(w: Writer, attrs: Attrs, data: str, weight: str, *bias: str) -> str:
    if attrs.flatten and w.rank() != 2:
        data = f"{data}.flatten(1)" if w.rank() > 2 else f"{data}[:, None]"
    if (weights := w.all_stored()) is None or (bias and w.rank(2) != 1):
        return call("F.linear", data, weight, *(each if w.rank(2) == 1 else f"{each}.flatten()" for each in bias))
    linear = call("nn.Linear", *weights[0].shape[::-1], bias=(bool(bias), True), dtype=dtype_of(weights[0]))
    return f"{w.layer(linear, **affine(weights))}({data})"


@writes("Embedding", "_contrib_SparseEmbedding")
def embedding(w: Writer, attrs: Attrs, data: str, weight: str) -> str:
    indices = f"{w.indices(0)}.clamp(0, {attrs.input_dim - 1})"
    if (weights := w.all_stored()) is None:
        return f"F.embedding({indices}, {weight})"
    table = call("nn.Embedding", attrs.input_dim, attrs.output_dim, dtype=dtype_of(weights[0]))
    return f"{w.layer(table, **affine(weights))}({indices})"


def _three_outputs(attrs: Attrs) -> str | None:
    return "it also returns its statistics" if attrs.output_mean_var else None


@writes("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm", "_contrib_BatchNormWithReLU", unless=_three_outputs)
def batch_norm(w: Writer, attrs: Attrs, data: str, gamma: str, beta: str, mean: str, variance: str) -> str:
    axis, rank = getattr(attrs, "axis", 1), w.rank()
    data = _moved(w, data, axis, 1) if rank > 1 else f"{data}[None]"
    settings = {"eps": (float(f"{attrs.eps:.7g}"), 1e-5), "momentum": (round(1 - attrs.momentum, 7), 0.1)}
    if (weights := w.all_stored()) is None or rank > 5:
        training = ("self.training" if not attrs.use_global_stats else False), False
        scale = f"torch.ones_like({gamma})" if attrs.fix_gamma else gamma
        result = call("F.batch_norm", data, mean, variance, scale, beta, training=training, **settings)
    else:
        arrays = affine(weights) | {"running_mean": (3, weights[2]), "running_var": (4, weights[3])}
        arrays["num_batches_tracked"] = None, torch.tensor(0)
        if attrs.fix_gamma:  # MXNet ignores the gamma that is stored
            arrays["weight"] = None, torch.ones_like(weights[0])
        kind = "FrozenBatchNorm" if attrs.use_global_stats else f"nn.BatchNorm{max(rank - 2, 1)}d"
        constructor = call(kind, len(weights[0]), **settings, dtype=dtype_of(weights[0]))
        result = f"{w.layer(constructor, ['weight'] * attrs.fix_gamma, **arrays)}({data})"
    result = _moved(w, w.let(result), 1, axis) if rank > 1 else f"{result}[0]"
    return f"F.relu({result})" if w.node.op.endswith("ReLU") else result


@writes("LayerNorm", unless=_three_outputs)
def layer_norm(w: Writer, attrs: Attrs, data: str, gamma: str, beta: str) -> str:
    data, size, eps = _moved(w, data, attrs.axis, -1), w.shape(1)[0], (attrs.eps, 1e-5)
    if (weights := w.all_stored()) is None:
        result = call("F.layer_norm", data, f"{gamma}.shape", gamma, beta, eps=eps)
    else:
        result = (
            f"{w.layer(call('nn.LayerNorm', size, eps=eps, dtype=dtype_of(weights[0])), **affine(weights))}({data})"
        )
    return _moved(w, w.let(result), -1, attrs.axis)


def _per_group(w: Writer, attrs: Attrs, data: str, gamma: str, beta: str) -> str:
    count, eps = w.shape(1)[0], (attrs.eps, 1e-5)
    if (weights := w.all_stored()) is None:
        return call("F.group_norm", data, count, gamma, beta, eps=eps)
    settings = {"eps": eps, "dtype": dtype_of(weights[0])}
    if w.node.op == "InstanceNorm" and w.rank() <= 5:
        constructor = call(f"nn.InstanceNorm{w.rank() - 2}d", count, affine=(True, False), **settings)
    else:
        constructor = call("nn.GroupNorm", count, count, **settings)
    return f"{w.layer(constructor, **affine(weights))}({data})"


writes("InstanceNorm")(_per_group)


@writes("GroupNorm", unless=_three_outputs)
def group_norm(w: Writer, attrs: Attrs, data: str, gamma: str, beta: str) -> str:
    """MXNet has a scale and a shift for each group, where torch has them for each channel."""
    groups = f"{data}.reshape({data}.shape[0], {attrs.num_groups}, -1)"
    return f"{_per_group(w, attrs, groups, gamma, beta)}.reshape_as({data})"


@writes("L2Normalization")
def l2_normalization(w: Writer, attrs: Attrs, data: str) -> str:
    axes = (1,) if attrs.mode == "channel" else tuple(range(1 if attrs.mode == "instance" else 2, w.rank()))
    squares = f"{data}.square().sum({literal(alike(axes))}, keepdim=True)" if axes else f"{data}.square()"
    return f"{data} * torch.rsqrt({squares} + {attrs.eps})"


@writes("LRN")
def local_response_norm(w: Writer, attrs: Attrs, data: str) -> str:
    settings = {"alpha": (attrs.alpha, 1e-4), "beta": (attrs.beta, 0.75), "k": (attrs.knorm, 1)}
    return call("F.local_response_norm", data, attrs.nsize, **settings)


def _pool_windows(w: Writer, attrs: Attrs, data: str, kind: str, window: Window) -> str:
    kernel, stride, _, pad = window
    convention, counts_padding = attrs.pooling_convention, getattr(attrs, "count_include_pad", None) is not False
    # The padding at the far end that gives the convention's number of windows, whatever the size.
    extra = [{"valid": 0, "full": s - 1, "same": k - 1}[convention] for k, s in zip(kernel, stride)]
    after = tuple(before + more for before, more in zip(pad, extra))
    all_hold_data = all(end < size for end, size in zip(after, kernel))
    function, sizes = f"F.{'max' if kind == 'max' else 'avg'}_pool{len(kernel)}d", (alike(kernel), alike(stride))
    if kind != "sum" and convention != "same" and all_hold_data and all(2 * p <= k for p, k in zip(pad, kernel)):
        settings = {"padding": (alike(pad), 0), "ceil_mode": (any(extra), False)}
        return call(function, data, *sizes, **settings, count_include_pad=(kind == "max" or counts_padding, True))
    if kind == "avg":
        return call("padded_average", data, kernel, stride, pad, tuple(extra), counts_padding)
    lowest = -math.inf if all_hold_data else torch.finfo(w.dtype()).min
    padded = call("F.pad", data, margins(pad, after), value=(lowest if kind == "max" else 0, 0)) if any(after) else data
    return call(function, padded, *sizes) + f" * {math.prod(kernel)}" * (kind == "sum")


@writes("Pooling", "Pooling_v1")
def pooling(w: Writer, attrs: Attrs, data: str) -> str:
    axis, rank, kind = _channel_axis(attrs), w.rank() - 2, attrs.pool_type
    data, power = _moved(w, data, axis, 1), attrs.p_value if kind == "lp" else 1
    data, kind = data if power == 1 else w.let(f"{data} ** {power}"), "sum" if kind == "lp" else kind
    if attrs.global_pool and kind == "sum":
        result = f"{data}.sum({literal(tuple(range(2, 2 + rank)))}, keepdim=True)"
    elif attrs.global_pool:
        result = f"F.adaptive_{kind}_pool{rank}d({data}, 1)"
    else:
        window = Window.of(attrs.kernel, attrs.stride[:rank], (), attrs.pad[:rank])
        if w.node.op == "Pooling":
            result = _pool_windows(w, attrs, data, kind, window)
        else:  # it pads with zeros, and its mean is over a whole window
            data = w.let(call("F.pad", data, margins(window.pad, window.pad))) if any(window.pad) else data
            result = _pool_windows(w, attrs, data, "max" if kind == "max" else "sum", window._replace(pad=(0,) * rank))
            result += f" / {math.prod(attrs.kernel)}" * (kind == "avg")
    return _moved(w, w.let(result if power == 1 else f"real_root({result}, {power})"), 1, axis)


@writes("_contrib_AdaptiveAvgPooling2D")
def adaptive_pooling(w: Writer, attrs: Attrs, data: str) -> str:
    return call("F.adaptive_avg_pool2d", data, alike(attrs.output_size or (1,)))


@writes("UpSampling")
def upsampling(w: Writer, attrs: Attrs, data: str, *others: str) -> str:
    scale = attrs.scale
    if attrs.sample_type == "bilinear":
        channels, _, size, _ = w.shape(1)
        settings: dict[str, Any] = {"stride": (scale, 1), "padding": (scale // 2, 0), "groups": (channels, 1)}
        if (weights := w.all_stored()) is None:
            return call("F.conv_transpose2d", data, *others, **settings)
        settings |= {"bias": (False, True), "dtype": dtype_of(weights[0])}
        return f"{w.layer(call('nn.ConvTranspose2d', channels, channels, size, **settings), **affine(weights))}({data})"
    first = w.let(f"F.interpolate({data}, scale_factor={scale})")
    parts = [first, *(f"F.interpolate({each}, {first}.shape[2:], mode='nearest-exact')" for each in others)]
    return f"torch.cat([{', '.join(parts)}], 1)" if others and attrs.multi_input_mode == "concat" else " + ".join(parts)


@writes("_contrib_BilinearResize2D")
def bilinear_resize(w: Writer, attrs: Attrs, data: str, *like: str) -> str:
    def size(axis: int, fixed: int, scale: float | None) -> str:
        extent, mode = f"{data}.shape[{axis}]", attrs.mode
        if mode.startswith("to_"):
            return f"{extent} {'+' if mode.endswith('up') else '-'} ({extent}{' + 1' * ('odd' in mode)}) % 2"
        if scale is None:
            return str(fixed)
        if mode == "size":
            return f"{extent} * {literal(scale)}" if scale % 1 == 0 else f"scaled({extent}, {scale})"
        return f"scaled({extent} - {extent} % 2, {literal(scale)}) + {extent} % 2"

    sizes = size(2, attrs.height, attrs.scale_height), size(3, attrs.width, attrs.scale_width)
    target = f"{like[0]}.shape[2:]" if like else w.let(literal(sizes))
    if not attrs.align_corners:
        return f"resize({data}, {target})"
    return f"F.interpolate({data}, {target}, mode='bilinear', align_corners=True)"


def _sampled(data: str, grid: str) -> str:
    return f"F.grid_sample({data}, {grid}, align_corners=True)"


def _affine_grid(matrices: str, size: tuple[int, ...]) -> str:
    return f"affine_grid({matrices}, {size[0]}, {size[1]})"


@writes("BilinearSampler")
def bilinear_sampler(w: Writer, attrs: Attrs, data: str, grid: str) -> str:
    return _sampled(data, f"{grid}.movedim(1, -1)")


@writes("GridGenerator")
def grid_generator(w: Writer, attrs: Attrs, data: str) -> str:
    is_affine = attrs.transform_type == "affine"
    return f"{_affine_grid(data, attrs.target_shape)}.movedim(-1, 1)" if is_affine else f"flow_grid({data})"


@writes("SpatialTransformer")
def spatial_transformer(w: Writer, attrs: Attrs, data: str, matrices: str) -> str:
    return _sampled(data, _affine_grid(matrices, attrs.target_shape))


_ACTIVATIONS = {"relu": "F.relu", "softrelu": "F.softplus", "softsign": "F.softsign"}


@writes("Activation")
def activation(w: Writer, attrs: Attrs, data: str) -> str:
    function = _ACTIVATIONS.get(attrs.act_type, f"torch.{attrs.act_type}")
    if w.dtype().is_floating_point or attrs.act_type == "relu":
        return f"{function}({data})"
    return w.cast(f"{function}({data}.double())", w.dtype())


@writes("LeakyReLU")
def leaky_relu(w: Writer, attrs: Attrs, data: str, *gamma: str) -> str:
    if gamma and w.rank() > 1 and w.shape(1) in ((1,), w.shape()[1:2]):
        if (weights := w.all_stored()) is None:
            return f"F.prelu({data}, {gamma[0]})"
        return f"{w.layer(call('nn.PReLU', len(weights[0]), dtype=dtype_of(weights[0])), **affine(weights))}({data})"
    if gamma:
        lined_up = slope_shape(w.shape(1), w.shape())
        leading = 0 if lined_up[: w.rank(1)] == w.shape(1) else 1
        trailing = w.rank() - w.rank(1) - leading
        slopes = gamma[0] + f"[...{', None' * trailing}]" * bool(trailing)
        return f"torch.where({data} > 0, {data}, {data} * {slopes})"
    if attrs.act_type == "rrelu":
        return f"F.rrelu({data}, {attrs.lower_bound}, {attrs.upper_bound}, self.training)"
    if attrs.act_type in ("gelu", "selu"):
        return f"F.{attrs.act_type}({data})"
    return call("F.elu" if attrs.act_type == "elu" else "F.leaky_relu", data, attrs.slope)


@writes("softmax", "log_softmax", "softmin")
def softmax(w: Writer, attrs: Attrs, data: str, *length: str) -> str:
    dtype = torch.promote_types(w.dtype(), w.dtype(None))
    data = w.cast(data, dtype, w.dtype())
    data = data if attrs.temperature in (None, 1) else f"{data} / {literal(attrs.temperature)}"
    result = call("softmax_within", data, *length, attrs.axis) if length else f"F.{w.node.op}({data}, dim={attrs.axis})"
    return w.cast(result, w.dtype(None), dtype)


@writes("SoftmaxActivation")
def softmax_activation(w: Writer, attrs: Attrs, data: str) -> str:
    return f"F.softmax({data}, dim={-1 if attrs.mode == 'instance' else 1})"


@writes("Dropout")
def dropout(w: Writer, attrs: Attrs, data: str) -> str:
    if attrs.p == 0:
        return data
    shared = {axis % w.rank() for axis in attrs.axes}
    sizes = [1 if axis in shared else f"{data}.shape[{axis}]" for axis in range(w.rank())]
    source = f"{data}.new_ones({literal(sizes)})" if shared else data
    dropped = (
        f"F.dropout({source}, {attrs.p})"
        if attrs.mode == "always"
        else f"{w.layer(f'nn.Dropout({attrs.p})')}({source})"
    )
    return f"{data} * {dropped}" if shared else dropped
