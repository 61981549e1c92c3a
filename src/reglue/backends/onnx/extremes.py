"""Forms that mean what eager code means at NaN and the infinities, where a runtime's own operator does not.

They cost further passes over the data, so each is the plain operator if its input is known to be finite.
"""

from typing import Any

import torch

from reglue.backends.onnx.lowering import OnnxBuilder
from reglue.graph.node import Entry

_PRODUCTS = ("elemwise_mul", "broadcast_mul", "_python_mul", "_npi_multiply")
_SCALINGS = ("_mul_scalar", "_npi_multiply_scalar")


def extreme(b: OnnxBuilder, op_type: str, data: str, **attrs: Any) -> str:
    """A maximum or minimum over axes or windows. Runtimes skip NaN, and start from the last finite number."""
    result = b.add(op_type, data, **attrs)
    if b.is_finite(data):
        return result
    start = b.constant(torch.inf if "Min" in op_type else -torch.inf)
    # 2 for NaN, 0 for the infinity that loses to everything, and 1 for the rest.
    kinds = b.add("Add", flag(b, b.add("IsNaN", data)), flag(b, b.add("Not", b.add("Equal", data, start))))
    kind = b.add(op_type.replace("Min", "Max"), kinds, **attrs)
    zero, one = (b.constant(each, torch.float32) for each in (0, 1))
    result = b.add("Where", b.add("Equal", kind, zero), start, result)
    return b.add("Where", b.add("Greater", kind, one), b.constant(torch.nan), result)


def _may_bring_extremes_to_region(b: OnnxBuilder, data: str) -> bool:
    """A file keeps the bare operator, which runtimes fuse and their newer versions get right."""
    return b.target.finite_inputs and not b.is_finite(data)


def erf(b: OnnxBuilder, data: str) -> str:
    """ONNX Runtime 1.26 gives -1 for NaN."""
    result = b.add("Erf", data)
    return b.add("Where", b.add("IsNaN", data), data, result) if _may_bring_extremes_to_region(b, data) else result


def prelu(b: OnnxBuilder, data: str, slopes: str) -> str:
    """ONNX Runtime 1.26 gives NaN for infinity."""
    if _may_bring_extremes_to_region(b, data):
        return b.add("Where", b.add("Greater", data, b.constant(0)), data, b.add("Mul", data, slopes))
    return b.add("PRelu", data, slopes)


def flag(b: OnnxBuilder, truth: str) -> str:
    return b.cast(truth, torch.float32)


def position(b: OnnxBuilder, op_type: str, data: str, axis: int = 0, keepdims: int = 1) -> str:
    """The first NaN is both the largest and the smallest."""
    found = b.add(op_type, data, axis=axis, keepdims=keepdims)
    if b.is_finite(data):
        return found
    flags = flag(b, b.add("IsNaN", data))
    has_nan = b.cast(b.add("ReduceMax", flags, axes=[axis], keepdims=keepdims), torch.bool)
    return b.add("Where", has_nan, b.add("ArgMax", flags, axis=axis, keepdims=keepdims), found)


def best(b: OnnxBuilder, data: str, count: str, axis: int, largest: bool, nan_is: float = torch.inf) -> list[str]:
    """The values and positions of TopK, with NaN beyond the infinities, on the side of ``nan_is``."""
    if b.is_finite(data):
        return b.add_multiple("TopK", [data, count], 2, axis=axis, largest=int(largest))
    limits = torch.finfo(torch.float64)
    low, high, beyond = (b.constant(each, torch.float64) for each in (limits.min, limits.max, nan_is))
    keys = b.add("Where", b.add("IsNaN", data), beyond, b.add("Clip", b.cast(data, torch.float64), low, high))
    _, positions = b.add_multiple("TopK", [keys, count], 2, axis=axis, largest=int(largest))
    return [b.add("GatherElements", data, positions, axis=axis), positions]


def nan_along(b: OnnxBuilder, data: str, axes: list[int]) -> str:
    """0 where all is finite along the axes, and otherwise NaN."""
    return b.add("ReduceSum", b.add("Sub", data, data), b.integers(axes))


def exponential_unit(b: OnnxBuilder, data: str, result: str, slope: float) -> str:
    """Just below zero, a runtime's ``exp(x) - 1`` in ``result`` has lost its digits. There the series is exact."""
    series = b.add("Mul", data, b.add("Add", b.add("Mul", data, b.constant(slope / 2)), b.constant(slope)))
    near = b.add("And", b.add("Less", data, b.constant(0)), b.add("Greater", data, b.constant(-0.005)))
    return result if b.dtype() is torch.float64 else b.add("Where", near, series, result)


def _is_gate_of_swish(b: OnnxBuilder) -> bool:
    """In ``x * sigmoid(beta * x)`` the error is below 1e-5, and the exact form would slow a whole network by half."""
    gate, source = Entry(b.node), b.node.inputs[0]
    operands = {source, *(source.node.inputs if source.node.op in _SCALINGS else ())}
    if b.graph.uses[gate] != 1:
        return False
    return any(n.op in _PRODUCTS and gate in n.inputs and not operands.isdisjoint(n.inputs) for n in b.graph.operators)


def sigmoid(b: OnnxBuilder, data: str) -> str:
    """ONNX Runtime's own is a polynomial, which is 47% low at -16 and 0 from -18 down."""
    if b.target.has_exact_sigmoid or _is_gate_of_swish(b):
        return b.add("Sigmoid", data)
    return b.as_finite_as(data, b.add("Reciprocal", b.add("Add", b.add("Exp", b.add("Neg", data)), b.constant(1))))


def exp(b: OnnxBuilder, data: str) -> str:
    """OpenVINO's own overflows at 2.4e38, short of the largest float32."""
    if b.target.has_exact_exp:
        return b.add("Exp", data)
    root = b.add("Exp", b.add("Mul", data, b.constant(0.5)))
    return b.add("Mul", root, root)


def hypot(b: OnnxBuilder, lhs: str, rhs: str) -> str:
    """No square is taken that could overflow or vanish."""
    sizes, infinity = [b.add("Abs", each) for each in (lhs, rhs)], b.constant(torch.inf)
    large = b.add("Max", *sizes)
    ratio = b.add("Div", b.add("Min", *sizes), large)
    result = b.add("Mul", large, b.add("Sqrt", b.add("Add", b.add("Mul", ratio, ratio), b.constant(1))))
    result = b.add("Where", b.add("Equal", large, b.constant(0)), large, result)
    return b.add("Where", b.add("Or", *(b.add("Equal", size, infinity) for size in sizes)), infinity, result)
