"""The integer operators of MXNet's int8 graphs.

An integer array travels with a minimum and a maximum. The larger of their sizes stands for the dtype's largest
value, and 0 stands for 0. MXNet's kernels disagree by half a unit on what that value is, and each of ours follows its
namesake: 127.5 and 255.5 in ``quantize_v2`` and ``dequantize``, which models are made of, and mostly 127 and 255.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Positive, Shape
from reglue.ops.families.batch_norm import batch_norm
from reglue.ops.families.convolution import convolution
from reglue.ops.families.dense import fully_connected
from reglue.ops.families.embedding import embedding
from reglue.ops.families.joining import concat
from reglue.ops.families.pooling import pooling
from reglue.ops.families.recurrent import rnn
from reglue.ops.registry import Op, Run, op
from reglue.ops.rules import Attrs, DTypes, ShapeRule, Shapes, same_shape, size_of

OutType = Literal["auto", "int8", "uint8"]
LEVELS = {torch.int8: 127.5, torch.uint8: 255.5, torch.int32: 2.0**31 - 1}


def _is_range(name: str) -> bool:
    return name.startswith(("min_", "max_")) or name.endswith(("_min", "_max"))


def _shape_rule(rule: ShapeRule | None) -> ShapeRule:
    """The rule of the float operator, for the inputs and the output that are not ranges."""

    def shape(shapes: Shapes, attrs: Attrs) -> list[Any]:
        assert rule is not None
        names = [name for name in shapes.names if not _is_range(name)]
        for name in shapes.names[len(names) :]:
            shapes.unify(name, None if shapes[name] == () else (1,))
        inner = Shapes(names, shapes.inputs[: len(names)], shapes.outputs[:1])
        found = rule(inner, attrs)
        shapes.inputs[: len(names)] = inner.inputs
        return [found[0] if isinstance(found, list) else found, (1,), (1,)][: len(shapes.outputs)]

    return shape


def _facts(rule: ShapeRule | None, result: Any, outputs: int = 3, **others: Any) -> dict[str, Any]:
    """``result`` is the dtype of the output, or a function of the types and the attributes."""

    def dtype(types: DTypes, attrs: Attrs) -> list[Any]:
        for name in types.names:
            if _is_range(name) or name == "weight" or (name == "bias" and types[name] is None):
                types.unify(name, torch.float32 if _is_range(name) else torch.int8)
        return [result(types, attrs) if callable(result) else result, torch.float32, torch.float32][:outputs]

    names = ("output", "min_output", "max_output")[:outputs]
    return {
        "shape": _shape_rule(rule),
        "dtype": dtype,
        "outputs": outputs,
        "output_names": names,
        "differentiable": False,
        **others,
    }


def _unchanged(types: DTypes, attrs: Attrs) -> torch.dtype:
    return types.known(0)


def _target(out_type: str, low: float | None) -> torch.dtype:
    return torch.uint8 if out_type == "uint8" or (out_type == "auto" and low is not None and low >= 0) else torch.int8


def _chosen(types: DTypes, attrs: Attrs) -> torch.dtype:
    return _target(attrs.out_type, getattr(attrs, "min_calib_range", None))


def _step(dtype: torch.dtype, low: Tensor, high: Tensor, halves: bool = False) -> Tensor:
    """The real size of one unit."""
    if dtype not in LEVELS:
        raise Invalid(f"quantized data must be int8, uint8 or int32, but it is {str(dtype).removeprefix('torch.')}.")
    return torch.maximum(low.abs(), high.abs()).reshape(()) / (LEVELS[dtype] if halves else torch.iinfo(dtype).max)


def _real(data: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return data.float() * _step(data.dtype, low, high)


def _rounded(units: Tensor, dtype: torch.dtype) -> Tensor:
    limits = torch.iinfo(dtype)
    units = units.double() if dtype is torch.int32 else units
    return units.round().nan_to_num_(0).clamp_(limits.min, limits.max).to(dtype)


def _quantized(real: Tensor, dtype: torch.dtype, low: Any, high: Any, halves: bool = False) -> list[Tensor]:
    """Without a range, the values' own is used."""
    low, high = real.aminmax() if low is None or high is None else (low, high)
    low, high = (torch.as_tensor(end, dtype=torch.float32, device=real.device).reshape(1) for end in (low, high))
    top = low.new_full((), LEVELS[dtype] if halves else torch.iinfo(dtype).max)
    return [_rounded(real * (top / torch.maximum(low.abs(), high.abs()).reshape(())), dtype), low, high]


def _centred(integers: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
    reach = torch.maximum(low.abs(), high.abs())
    return [integers, -reach, reach] if integers.dtype is torch.int8 else [integers, low, high]


@op("_contrib_quantize", **_facts(same_shape, _chosen, output_names=()))
def quantize(
    data: Tensor, min_range: Tensor, max_range: Tensor, *, out_type: Literal["int8", "uint8"] = "uint8"
) -> list[Tensor]:
    """Round floats to 8 bits over the range that is given."""
    return _centred(*_quantized(data, _target(out_type, None), min_range, max_range))


@op("_contrib_quantize_v2", **_facts(same_shape, _chosen, output_names=()))
def quantize_v2(
    data: Tensor,
    *,
    out_type: OutType = "int8",
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Tensor]:
    """Round floats to 8 bits over the calibrated range, or else their own. ``auto`` is uint8 if that starts at 0."""
    dtype = _target(out_type, min_calib_range)
    return _centred(*_quantized(data.float(), dtype, min_calib_range, max_calib_range, halves=True))


@op("_contrib_dequantize", **_facts(same_shape, torch.float32, outputs=1))
def dequantize(
    data: Tensor, min_range: Tensor, max_range: Tensor, *, out_type: Literal["float32"] = "float32"
) -> Tensor:
    """Return the floats that quantized values stand for."""
    return data.float() * _step(data.dtype, min_range, max_range, halves=True)


@op("_contrib_requantize", **_facts(same_shape, _chosen, output_names=()))
def requantize(
    data: Tensor,
    min_range: Tensor,
    max_range: Tensor,
    *,
    out_type: OutType = "int8",
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Tensor]:
    """Bring wide integers down to 8 bits, over the calibrated range or else their own."""
    real = _real(data, min_range, max_range)
    return _centred(*_quantized(real, _target(out_type, min_calib_range), min_calib_range, max_calib_range))


def _flat_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    shape = shapes.ranked(0)
    return shape[0], size_of(shape[1:])


@op("_contrib_quantized_flatten", **_facts(_flat_shape, _unchanged))
def quantized_flatten(data: Tensor, min_data: Tensor, max_data: Tensor) -> list[Tensor]:
    """``Flatten`` for quantized data."""
    return [data.reshape(len(data), size_of(data.shape[1:])), min_data, max_data]


@op("_contrib_quantized_act", **_facts(same_shape, _unchanged))
def quantized_act(data: Tensor, min_data: Tensor, max_data: Tensor, *, act_type: Literal["relu"]) -> list[Tensor]:
    """ReLU for quantized data."""
    return [data.clamp_min(0), min_data, max_data]


@op("_contrib_quantized_pooling", **_facts(pooling.shape, _unchanged))
def quantized_pooling(data: Tensor, min_data: Tensor, max_data: Tensor, **attrs: Any) -> list[Tensor]:
    """``Pooling`` for quantized data."""
    return [_rounded(pooling(data.float(), **attrs), data.dtype), min_data, max_data]


def _concat_inputs(attrs: Attrs) -> list[str]:
    parts = [f"arg{index}" for index in range(attrs.num_args)]
    return parts + [f"{part}_{end}" for part in parts for end in ("min", "max")]


def _concat_dtype(types: DTypes, attrs: Attrs) -> torch.dtype:
    return torch.uint8 if all(types.known(i) is torch.uint8 for i in range(attrs.num_args)) else torch.int8


@op("_contrib_quantized_concat", input_names=_concat_inputs, **_facts(concat.shape, _concat_dtype))
def quantized_concat(*data: Tensor, num_args: Positive, dim: int = 1) -> list[Tensor]:
    """``Concat`` for quantized arrays, which are followed by the minimum and the maximum of each."""
    parts, lows, highs = data[:num_args], data[num_args::2], data[num_args + 1 :: 2]
    dtype = torch.uint8 if all(part.dtype is torch.uint8 for part in parts) else torch.int8
    real = torch.cat(list(map(_real, parts, lows, highs)), dim)
    return _quantized(real, dtype, torch.stack(lows).min().clamp_max(0), torch.stack(highs).max())


def _sum_dtype(first: torch.dtype, second: torch.dtype, calibrated: bool) -> torch.dtype:
    return torch.int32 if not calibrated else torch.uint8 if first is second is torch.uint8 else torch.int8


@op(
    "_contrib_quantized_elemwise_add",
    **_facts(
        same_shape, lambda types, attrs: _sum_dtype(types.known(0), types.known(1), attrs.min_calib_range is not None)
    ),
)
def quantized_elemwise_add(
    lhs: Tensor,
    rhs: Tensor,
    lhs_min: Tensor,
    lhs_max: Tensor,
    rhs_min: Tensor,
    rhs_max: Tensor,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Tensor]:
    """Add quantized arrays. The sum has 8 bits if its range is calibrated, and else 32."""
    real = _real(lhs, lhs_min, lhs_max) + _real(rhs, rhs_min, rhs_max)
    dtype = _sum_dtype(lhs.dtype, rhs.dtype, min_calib_range is not None)
    if min_calib_range is not None:
        return _quantized(real, dtype, min_calib_range, max_calib_range)
    reach = torch.maximum(lhs_min.abs(), lhs_max.abs()) + torch.maximum(rhs_min.abs(), rhs_max.abs())
    return _quantized(real, dtype, -reach, reach)


def _product_dtype(types: DTypes, attrs: Attrs) -> list[torch.dtype]:
    for name in types.names[2:]:
        types.unify(name, torch.float32)
    integers = torch.int32 if attrs.min_calib_range is None else torch.int8
    return [torch.float32] if attrs.enable_float_output else [integers, torch.float32, torch.float32]


@op(
    "_contrib_quantized_elemwise_mul",
    shape=_shape_rule(same_shape),
    dtype=_product_dtype,
    outputs=lambda attrs: 1 if attrs.enable_float_output else 3,
    output_names=("output", "min_output", "max_output"),
    differentiable=False,
)
def quantized_elemwise_mul(
    lhs: Tensor,
    rhs: Tensor,
    lhs_min: Tensor,
    lhs_max: Tensor,
    rhs_min: Tensor,
    rhs_max: Tensor,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    enable_float_output: bool = False,
) -> Tensor | list[Tensor]:
    """Multiply quantized arrays. The product is float if asked, has 8 bits if its range is calibrated, and else 32."""
    product = lhs.int() * rhs.int()
    halves = enable_float_output or min_calib_range is not None
    unit = _step(lhs.dtype, lhs_min, lhs_max, halves) * _step(rhs.dtype, rhs_min, rhs_max, halves)
    if enable_float_output:
        return product * unit
    if min_calib_range is not None:
        return _quantized(product * unit, torch.int8, min_calib_range, max_calib_range, halves)
    reach = unit.reshape(1) * LEVELS[torch.int32]
    return [product, -reach, reach]


@op("_contrib_quantized_embedding", **_facts(embedding.shape, torch.int8))
def quantized_embedding(
    data: Tensor, weight: Tensor, min_weight: Tensor, max_weight: Tensor, **attrs: Any
) -> list[Tensor]:
    """``Embedding`` with an int8 table."""
    return [embedding(data, weight, **attrs), min_weight, max_weight]


def _norm_dtype(types: DTypes, attrs: Attrs) -> torch.dtype:
    for name in types.names[1:]:
        types.unify(name, torch.float32)
    return torch.int8


@op("_contrib_quantized_batch_norm", mutates=("moving_mean", "moving_var"), **_facts(batch_norm.shape, _norm_dtype))
def quantized_batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    min_data: Tensor,
    max_data: Tensor,
    **attrs: Any,
) -> list[Tensor]:
    """``BatchNorm`` with its moving statistics, from 8 bits to int8 over the calibrated range or else its own."""
    real = dequantize(data, min_data, max_data).movedim(attrs["axis"], -1)
    scale = (1 if attrs["fix_gamma"] else gamma) * (moving_var + attrs["eps"]).rsqrt()
    real = ((real - moving_mean) * scale + beta).movedim(-1, attrs["axis"])
    return _quantized(real, torch.int8, attrs["min_calib_range"], attrs["max_calib_range"], halves=True)


@op("_contrib_quantize_asym", **_facts(same_shape, torch.uint8, output_names=("output", "scale", "shift")))
def quantize_asym(
    data: Tensor, *, min_calib_range: float | None = None, max_calib_range: float | None = None
) -> list[Tensor]:
    """Spread the calibrated range, or else the data's own, over uint8. Returns ``data * scale + shift`` and the two."""
    ends: Any = data.aminmax() if None in (min_calib_range, max_calib_range) else (min_calib_range, max_calib_range)
    low, high = (torch.as_tensor(end, dtype=torch.float32, device=data.device).reshape(1) for end in ends)
    scale = 255 / (high - low)
    shift = 255 - high * scale
    return [_rounded(data * scale + shift, torch.uint8), scale, shift]


def _recurrent_shape(shapes: Shapes, attrs: Attrs) -> Any:
    if attrs.mode != "lstm" or attrs.use_sequence_length:
        raise Invalid("it runs only mode 'lstm', without use_sequence_length.")
    for name in shapes.names[4:]:
        shapes.unify(name, (1,))
    assert rnn.shape is not None
    return rnn.shape(shapes, attrs)


def _recurrent_dtype(types: DTypes, attrs: Attrs) -> list[torch.dtype]:
    for name in types.names:
        types.unify(name, torch.uint8 if name == "data" else torch.float32)
    return [torch.float32] * len(types.outputs)


@op(
    "_contrib_quantized_rnn",
    shape=_recurrent_shape,
    dtype=_recurrent_dtype,
    outputs=rnn.outputs,
    output_names=rnn.output_names,
    differentiable=False,
)
def quantized_rnn(
    data: Tensor,
    parameters: Tensor,
    state: Tensor,
    state_cell: Tensor,
    data_scale: Tensor,
    data_shift: Tensor,
    *,
    run: Run,
    **attrs: Any,
) -> Any:
    """An LSTM on the output of ``quantize_asym``. Its weights, states and arithmetic are float."""
    return rnn((data - data_shift) / data_scale, parameters, state, state_cell, **attrs, run=Run(run.ctx, False))


def _layer_inputs(attrs: Attrs) -> list[str]:
    names = ["data", "weight", "bias"][: 2 if attrs.no_bias else 3]
    return names + [f"{end}_{name}" for name in names for end in ("min", "max")]


def _layer(plain: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]) -> list[Tensor]:
    count = len(inputs) // 3
    (data, weight, *bias), lows, highs = inputs[:count], inputs[count::2], inputs[count + 1 :: 2]
    unit = _step(data.dtype, lows[0], highs[0]) * _step(weight.dtype, lows[1], highs[1])
    bias = [(_real(each, lows[2], highs[2]) / unit).double().nan_to_num(0).round() for each in bias]
    reach = unit.reshape(1) * torch.iinfo(torch.int32).max
    return [_rounded(plain(data.double(), weight.double(), *bias, **attrs), torch.int32), -reach, reach]


@op("_contrib_quantized_fully_connected", input_names=_layer_inputs, **_facts(fully_connected.shape, torch.int32))
def quantized_fully_connected(*inputs: Tensor, **attrs: Any) -> list[Tensor]:
    """``FullyConnected`` on 8-bit data, weight and bias, followed by their ranges. The result is int32."""
    return _layer(fully_connected, inputs, attrs)


@op("_contrib_quantized_conv", input_names=_layer_inputs, **_facts(convolution.shape, torch.int32))
def quantized_conv(*inputs: Tensor, **attrs: Any) -> list[Tensor]:
    """``Convolution`` on 8-bit data, weight and bias, followed by their ranges. The result is int32."""
    return _layer(convolution, inputs, attrs)


quantized_embedding.attributes = embedding.attributes
quantized_batch_norm.attributes = batch_norm.attributes
quantized_rnn.attributes = rnn.attributes
quantized_pooling.attributes = pooling.attributes
quantized_fully_connected.attributes = fully_connected.attributes
quantized_conv.attributes = convolution.attributes
