"""ONNX forms of int8 graphs: quantize and dequantize nodes around float operators, which a runtime fuses.

Activations always travel as uint8, for which the x86 kernels are made. Signed ones are moved up by 128.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.backends.onnx.lowering import OnnxBuilder, lowers
from reglue.backends.registry import Unsupported
from reglue.graph.node import INT8, Node
from reglue.ops.families.quantized import LEVELS
from reglue.ops.rules import Attrs
from reglue.passes.folding import affine_form
from reglue.passes.quantize import MEASURED_AT, balanced, following_sum, sole_user

_TINY = 1e-20


class Rounded(NamedTuple):
    """The integers behind a value."""

    integers: str
    scale: str
    zero: str
    step: float | None  # the scale, if it is calibrated


@lowers("_contrib_quantize_v2")
def quantize(b: OnnxBuilder, attrs: Attrs, data: str) -> list[str]:
    if not b.dtype().is_floating_point:
        raise Unsupported(f"{b.node.name} quantizes integers")
    data, dtype = b.cast(data, torch.float32, b.dtype()), b.dtype(None)
    signed, ends = dtype is torch.int8, (attrs.min_calib_range, attrs.max_calib_range)
    step, shift = None, 128 * signed
    # The integers of our own quantize nodes are never seen, so they need not be centred on zero.
    user = sole_user(b.graph, b.node)
    hidden = MEASURED_AT in b.node.attrs and user is not None and user.op == "_contrib_dequantize"
    if None in ends:
        low, high = (b.reshape(b.add(op_type, data), [1]) for op_type in ("ReduceMin", "ReduceMax"))
        high = b.add("Max", b.add("Neg", low), high) if signed else high
        reach = b.add("Max", b.add("Neg", low), high, b.constant(_TINY, torch.float32))
        low = b.add("Neg", high) if signed else low
        scale = b.add("Squeeze", b.add("Div", reach, b.constant(LEVELS[dtype], torch.float32)))
    else:
        largest = max(map(abs, ends))
        step = max(largest, _TINY) / LEVELS[dtype]
        low, high = (b.constant([end], torch.float32) for end in ((-largest, largest) if signed else ends))
        if hidden and signed and ends[1] > 0:
            step = (ends[1] - min(ends[0], 0)) / 255
            shift = round(-min(ends[0], 0) / step)
        scale = b.constant(step, torch.float32)
    zero = b.constant(shift, torch.uint8)
    earlier = b.notes.get(data)
    if earlier and step and earlier.step == step and b.value(earlier.zero) == b.value(zero):
        rounded = earlier
    elif hidden and signed and step is None:
        integers, scale, zero = b.add_multiple("DynamicQuantizeLinear", [data], 3)
        rounded = Rounded(integers, scale, zero, None)
    else:
        rounded = Rounded(b.add("QuantizeLinear", data, scale, zero), scale, zero, step)
    moved = b.add("Sub", b.cast(rounded.integers, torch.int32), b.constant(128 * signed, torch.int32))
    result = b.cast(moved, dtype)  # only for a user other than dequantize
    b.notes[result] = data if hidden and _joins_its_sum(b) else rounded, low, high
    return [result, low, high]


def _joins_its_sum(b: OnnxBuilder) -> bool:
    """Can the convolution before this quantize node do the sum after it, with no rounding between the two?"""
    total = following_sum(b.graph, b.node) if b.target.fuses_sums else None
    source = b.node.inputs[0].node
    layer = source.inputs[0].node if source.op == "BatchNorm" else source
    if total is None or INT8 not in layer.attrs or b.graph.uses[b.node.inputs[0]] != 1:
        return False
    return b.notes.setdefault(f"sum {total.serial}", b.node) is b.node  # only one of its terms can


def _restored(b: OnnxBuilder, rounded: Rounded) -> str:
    result = b.add("DequantizeLinear", *rounded[:3])
    b.notes[result] = rounded
    return result


@lowers("_contrib_dequantize")
def dequantize(b: OnnxBuilder, attrs: Attrs, data: str, low: str, high: str) -> str:
    rounded, *ends = b.notes.get(data, [None])
    if rounded and ends == [low, high]:
        return rounded if isinstance(rounded, str) else _restored(b, rounded)
    reach = b.reshape(b.add("Max", b.add("Abs", low), b.add("Abs", high)), [])
    return b.add("Mul", b.cast(data, torch.float32), b.add("Div", reach, b.constant(LEVELS[b.dtype()], torch.float32)))


def selected(b: OnnxBuilder, select: Callable[[str], str], data: str) -> str | None:
    """If ``data`` has integers behind it, ``select`` some of its elements in such a way that the result has too."""
    rounded = b.notes.get(data)
    if not isinstance(rounded, Rounded) or rounded.step is None:
        return None
    return _restored(b, rounded._replace(integers=b.add("QuantizeLinear", select(data), rounded.scale, rounded.zero)))


def within_range(b: OnnxBuilder, apply: Callable[[str], str], data: str, low: str, high: str) -> list[str]:
    """One of MXNet's quantized operators that keeps the range, given its float form."""
    result = b.cast(b.add("Round", apply(b.cast(data, torch.float32))), b.dtype())
    rounded, *ends = b.notes.get(data, [None])
    if isinstance(rounded, Rounded) and ends == [low, high]:
        integers = b.add("QuantizeLinear", apply(_restored(b, rounded)), rounded.scale, rounded.zero)
        b.notes[result] = rounded._replace(integers=integers), low, high
    return [result, low, high]


@lowers("_contrib_quantized_flatten", "_contrib_quantized_act")
def flatten_or_rectify(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> list[str]:
    return within_range(b, lambda x: b.add("Relu" if b.node.op.endswith("act") else "Flatten", x), *inputs)


class IntegerLayer(NamedTuple):
    """A layer whose product is one of integers."""

    data: Rounded
    weight: Tensor  # int8, with the outputs along the first axis
    scale: Tensor  # of the weights of each output
    bias: Tensor

    def stored(self, b: OnnxBuilder, transposed: bool = False) -> str:
        zero = b.tensor(torch.zeros(len(self.scale), dtype=torch.int8))
        weight = b.tensor(self.weight.T if transposed else self.weight)
        return b.add("DequantizeLinear", weight, b.tensor(self.scale), zero, axis=int(transposed))

    def stored_bias(self, b: OnnxBuilder) -> str:
        assert self.data.step is not None
        unit = self.scale * self.data.step
        integers = (self.bias.double() / unit).round().to(torch.int32)
        return b.add(
            "DequantizeLinear", b.tensor(integers), b.tensor(unit), b.tensor(torch.zeros_like(integers)), axis=0
        )

    def rescaled(self, b: OnnxBuilder, product: str, axes_after: int) -> str:
        """The float result of a product whose data was rounded over its own range."""
        scale, bias = (b.tensor(each.reshape(-1, *[1] * axes_after)) for each in (self.scale, self.bias))
        return b.add("Add", b.add("Mul", b.cast(product, torch.float32), b.add("Mul", self.data.scale, scale)), bias)


def _following_norm(b: OnnxBuilder) -> tuple[Node, Tensor, Tensor] | None:
    """A batch norm that the layer can carry, with its scale and shift."""
    norm = sole_user(b.graph, b.node)
    if norm is None or norm.op != "BatchNorm" or norm.values.axis != 1 or norm.values.output_mean_var:
        return None
    values: list[Any] = [b.value(b.names.get(entry, "")) for entry in norm.inputs[1:]]
    if any(value is None for value in values):
        return None
    return norm, *affine_form(norm.values, *values)


def integer_layer(b: OnnxBuilder, data: str, weight: str, *bias: str) -> IntegerLayer | None:
    """Return the node as a layer on integers, if it is marked as one and its weights are constants."""
    rounded, real, shift = b.notes.get(data), b.value(weight), b.value(bias[0]) if bias else None
    if INT8 not in b.node.attrs or not isinstance(rounded, Rounded) or real is None or (bias and shift is None):
        return None
    rows, is_convolution = real.flatten(1), b.node.op == "Convolution"
    shift = rows.new_zeros(len(rows)) if shift is None else shift.reshape(-1)
    # Kernels for one channel a group widen before they multiply, so they never saturate.
    depthwise = is_convolution and real.shape[1] == 1 and len(real) == b.node.values.num_group > 1
    limit = 127 if depthwise or b.target.weight_bits == 8 else 64
    step = _step_of(b, rows, limit)
    if is_convolution and (found := _following_norm(b)):
        norm, factor, offset = found
        b.absorbed.add(norm)
        rows, step, shift = rows * factor[:, None], step * factor.abs(), shift * factor + offset
    # The bias must fit 32 bits, in a channel whose weights have died too.
    step = torch.maximum(step, shift.abs() / (2**30 * rounded.step) if rounded.step else step).clamp_min(1e-15)
    return IntegerLayer(rounded, balanced((rows / step[:, None]).reshape(real.shape), limit), step, shift)


def _step_of(b: OnnxBuilder, rows: Tensor, limit: int) -> Tensor:
    """The step that the weights were stored with, unless its integers are too large for the kernels."""
    least = rows.abs().amax(1) / limit
    source = b.node.inputs[1].node
    stored = b.value(b.names[source.inputs[1]]) if source.op == "broadcast_mul" else None
    return least if stored is None or stored.numel() not in (1, len(rows)) else torch.maximum(least, stored.reshape(-1))


def convolution(b: OnnxBuilder, layer: IntegerLayer, data: str, settings: dict[str, Any]) -> str:
    if layer.data.step is not None:
        return b.add("Conv", data, layer.stored(b), layer.stored_bias(b), **settings)
    if settings["group"] > 1:  # ConvInteger takes the groups one by one, which is ten times slower than float
        real = layer.weight * layer.scale.reshape(-1, *[1] * (layer.weight.dim() - 1))
        return b.add("Conv", data, b.tensor(real), b.tensor(layer.bias), **settings)
    unsigned = b.tensor((layer.weight.short() + 128).to(torch.uint8))  # its fast kernel is for these
    product = b.add(
        "ConvInteger", layer.data.integers, unsigned, layer.data.zero, b.constant(128, torch.uint8), **settings
    )
    return layer.rescaled(b, product, b.rank() - 2)


def fully_connected(b: OnnxBuilder, layer: IntegerLayer, flattened: Callable[[str], str]) -> str:
    rounded = layer.data._replace(integers=flattened(layer.data.integers))
    if rounded.step is None:
        return layer.rescaled(b, b.add("MatMulInteger", rounded.integers, b.tensor(layer.weight.T), rounded.zero), 0)
    if b.rank(None) == 2:
        return b.add("Gemm", _restored(b, rounded), layer.stored(b), layer.stored_bias(b), transB=1)
    return b.add("Add", b.add("MatMul", _restored(b, rounded), layer.stored(b, transposed=True)), b.tensor(layer.bias))
