"""ONNX forms of the operators of ``mx.np`` that networks use."""

from types import SimpleNamespace
from typing import Any

import torch

from reglue.backends.onnx import arithmetic, extremes, moves
from reglue.backends.onnx.lowering import OnnxBuilder, lowers
from reglue.backends.registry import Unsupported
from reglue.backends.reshapes import by_numpy_codes
from reglue.ops.families.np.elementwise import SHARED_BINARY, UFUNCS
from reglue.ops.families.np.reductions import axes_of
from reglue.ops.rules import Attrs


def _lower_binary(name: str, build: Any, compares: bool = False) -> None:
    def working_type(b: OnnxBuilder, attrs: Attrs) -> torch.dtype:
        dtype = torch.promote_types(b.dtype(0), b.dtype(-1)) if compares else b.dtype(None)
        if compares and not dtype.is_floating_point:
            return torch.float64 if getattr(attrs, "scalar", 0) % 1 else torch.int64
        if dtype is torch.bool or (name in ("mod", "power") and not (dtype is b.dtype() and dtype.is_floating_point)):
            raise Unsupported(f"{b.node.name} computes with booleans or integers")
        return dtype

    def lower(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> Any:
        dtype = working_type(b, attrs)
        operands = [b.cast(each, dtype, b.dtype(position)) for position, each in enumerate(inputs)]
        operands += [b.constant(attrs.scalar, dtype)] if len(inputs) == 1 else []
        return build(b, *(operands[::-1] if b.node.op.startswith(f"_npi_r{name}") else operands))

    forms = UFUNCS[name]
    lowers(forms.arrays, forms.scalar, *[forms.reversed_scalar] * (f"_r{name}" in forms.reversed_scalar))(lower)


for _name, _key in SHARED_BINARY.items():
    _lower_binary(_name, (lambda b, x, y: b.add("Div", x, y)) if _key == "div" else arithmetic.BINARY[_key])
for _name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal"):
    _lower_binary(_name, arithmetic.BINARY[_name.replace("less", "lesser")], compares=True)


@lowers("_npi_logical_not")
def logical_not(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Not", b.cast(data, torch.bool, b.dtype()))


@lowers("_npi_where", "_npi_where_lscalar", "_npi_where_rscalar", "_npi_where_scalar2")
def where(b: OnnxBuilder, attrs: Attrs, condition: str, *arrays: str) -> str:
    numbers = [b.constant(value, b.dtype(None)) for value in vars(attrs).values()]
    choices = [*numbers, *arrays] if b.node.op == "_npi_where_lscalar" else [*arrays, *numbers]
    return b.add("Where", b.cast(condition, torch.bool, b.dtype()), *choices)


@lowers(
    *("_np_sum", "_npi_mean", "_np_prod", "_np_max", "_np_min"),
    unless=lambda attrs: getattr(attrs, "initial", None) is not None and "it has an initial value",
)
def reduction(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if getattr(attrs, "dtype", None) and not attrs.dtype.is_floating_point:
        raise Unsupported(f"{b.node.name} accumulates in integers")
    op_type, axes = f"Reduce{b.node.op.rpartition('_')[2].title()}", axes_of(b.rank(), attrs.axis)
    return arithmetic.reduce(b, op_type, b.cast(data, b.dtype(None), b.dtype()), axes, attrs.keepdims)


@lowers("_npi_var", "_npi_std")
def spread(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if not b.dtype(None).is_floating_point:
        raise Unsupported(f"{b.node.name} gives integers")
    data, axes = b.cast(data, b.dtype(None), b.dtype()), axes_of(b.rank(), attrs.axis)
    centred = b.add("Sub", data, arithmetic.reduce(b, "ReduceMean", data, axes))
    squares = arithmetic.reduce(b, "ReduceSum", b.add("Mul", centred, centred), axes, attrs.keepdims)
    count = b.calculate("Sub", b.product([b.sizes()[axis] for axis in axes]), attrs.ddof)
    variance = b.add("Div", squares, b.cast(b.scalar(count), b.dtype(None)))
    return b.add("Sqrt", variance) if b.node.op == "_npi_std" else variance


@lowers("_npi_argmax", "_npi_argmin")
def position(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    op_type = "ArgMax" if b.node.op == "_npi_argmax" else "ArgMin"
    if attrs.axis is None:
        return b.reshape(extremes.position(b, op_type, b.reshape(data, [-1])), [1] * b.rank(None))
    return extremes.position(b, op_type, data, attrs.axis, int(attrs.keepdims))


@lowers("_npi_matmul", "_np_dot")
def matmul(b: OnnxBuilder, attrs: Attrs, lhs: str, rhs: str) -> str:
    if not (b.rank(0) and b.rank(1)):
        return b.add("Mul", lhs, rhs)
    if b.node.op == "_np_dot" and b.rank(1) > 2:
        left, right = "abcdefgh"[: b.rank(0) - 1], "ijklmnop"[: b.rank(1) - 2]
        return b.add("Einsum", lhs, rhs, equation=f"{left}x,{right}xy->{left}{right}y")
    return b.add("MatMul", lhs, rhs)


@lowers("_npi_einsum")
def einsum(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    return b.add("Einsum", *inputs, equation=attrs.subscripts)


@lowers("_np_reshape")
def reshape(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Reshape", data, b.integers(attrs.newshape), allowzero=1)


@lowers("_npx_reshape", unless=lambda attrs: 0 in attrs.newshape and "it gives an empty array")
def reshape_by_codes(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.reshape(data, by_numpy_codes(b.sizes(), attrs.newshape, attrs.reverse, b.calculate))


lowers("_np_copy")(arithmetic.identity)
lowers("_np_squeeze")(moves.squeeze)
lowers("_np_transpose")(moves.transpose)
lowers("_npi_stack")(moves.stack)
lowers("_npi_zeros", "_npi_ones")(moves.filled)
lowers("_npi_arange", "_npi_eye", "_npi_identity")(moves.constant)


@lowers("_npi_concatenate")
def concatenate(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> Any:
    flat = [b.reshape(each, [-1]) for each in inputs] if attrs.axis is None else inputs
    return moves.concat(b, SimpleNamespace(dim=attrs.axis or 0), *flat)


@lowers("_npi_broadcast_to")
def broadcast_to(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Expand", data, b.integers([1 if size == -2 else size for size in attrs.shape]))


@lowers("_npi_full_like")
def full_like(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Expand", b.constant(attrs.fill_value, b.dtype(None)), b.vector(b.sizes()))


@lowers("_npi_tril")
def tril(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    square = b.add("Expand", data, b.vector(b.sizes() * 2)) if b.rank() == 1 else data
    return b.add("Trilu", square, b.integers(attrs.k), upper=0)
