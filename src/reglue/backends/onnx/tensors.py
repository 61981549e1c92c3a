"""ONNX forms of arithmetic, and of the operators that move elements."""

from typing import Any

from reglue.backends.onnx.lowering import Builder, lowers
from reglue.ops.families.arithmetic import FORMS
from reglue.ops.registry import lookup
from reglue.ops.rules import Attrs

_UNARY = {
    "abs": "Abs",
    "ceil": "Ceil",
    "cos": "Cos",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "log": "Log",
    "negative": "Neg",
    "reciprocal": "Reciprocal",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "sign": "Sign",
    "sin": "Sin",
    "softsign": "Softsign",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
}


@lowers(*_UNARY)
def unary(b: Builder, attrs: Attrs, data: str) -> str:
    return b.add(_UNARY[b.node.op], data)


@lowers("square")
def square(b: Builder, attrs: Attrs, data: str) -> str:
    return b.add("Mul", data, data)


@lowers("clip")
def clip(b: Builder, attrs: Attrs, data: str) -> str:
    return b.add("Clip", data, b.constant(attrs.a_min), b.constant(attrs.a_max))


@lowers("_copy", "BlockGrad", "_detach")
def identity(b: Builder, attrs: Attrs, data: str) -> str:
    return data


def _lower_binary(key: str, op_type: str) -> None:
    forms = FORMS[key]
    elementwise, scalar, reversed_scalar = (
        lookup(f).name for f in (forms.elementwise, forms.scalar, forms.reversed_scalar)
    )
    lowers(elementwise, forms.broadcast, forms.neutral)(lambda b, attrs, lhs, rhs: b.add(op_type, lhs, rhs))
    lowers(reversed_scalar)(lambda b, attrs, data: b.add(op_type, b.constant(attrs.scalar), data))
    lowers(scalar)(lambda b, attrs, data: b.add(op_type, data, b.constant(attrs.scalar)))


for _key, _op_type in {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "power": "Pow"}.items():
    _lower_binary(_key, _op_type)
_lower_binary("maximum", "Max")
_lower_binary("minimum", "Min")


@lowers("add_n")
def add_n(b: Builder, attrs: Attrs, *inputs: str) -> str:
    return b.add("Sum", *inputs)


@lowers("Concat")
def concat(b: Builder, attrs: Attrs, *inputs: str) -> str:
    return b.add("Concat", *inputs, axis=attrs.dim)


@lowers("Flatten")
def flatten(b: Builder, attrs: Attrs, data: str) -> str:
    return b.add("Flatten", data)


@lowers("Reshape")
def reshape(b: Builder, attrs: Attrs, data: str) -> str:
    # ONNX knows the codes 0 and -1.
    plain = attrs.shape and min(attrs.shape) >= -1 and not attrs.reverse
    return b.add("Reshape", data, b.integers(attrs.shape if plain else b.output_shape()))


@lowers("expand_dims")
def expand_dims(b: Builder, attrs: Attrs, data: str) -> str:
    return b.add("Unsqueeze", data, b.integers([attrs.axis]))


@lowers("transpose")
def transpose(b: Builder, attrs: Attrs, data: str) -> str:
    order: Any = [axis % b.rank() for axis in attrs.axes] or range(b.rank())[::-1]
    return b.add("Transpose", data, perm=list(order))
