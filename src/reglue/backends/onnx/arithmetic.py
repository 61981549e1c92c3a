"""ONNX forms of arithmetic, reductions and products."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from reglue.backends.onnx import extremes
from reglue.backends.onnx.lowering import OnnxBuilder, lowers
from reglue.ops.families.arithmetic import FORMS
from reglue.ops.families.np.elementwise import CLASSIC
from reglue.ops.families.reductions import reduced_axes
from reglue.ops.rules import Attrs

Unary = Callable[[OnnxBuilder, str], str]
Binary = Callable[[OnnxBuilder, str, str], str]


def _times(factor: float, op_type: str = "Identity") -> Unary:
    return lambda b, x: b.add("Mul", b.add(op_type, x), b.constant(factor))


def odd(b: OnnxBuilder, x: str, magnitude: Callable[[str], str]) -> str:
    return b.add("Mul", b.add("Sign", x), magnitude(b.add("Abs", x)))


def round_half_away(b: OnnxBuilder, x: str) -> str:
    def nearest(size: str) -> str:
        whole = b.add("Floor", size)
        return b.add(
            "Add", whole, b.cast(b.add("GreaterOrEqual", b.add("Sub", size, whole), b.constant(0.5)), b.dtype())
        )

    return odd(b, x, nearest)


def _cube_root(b: OnnxBuilder, x: str) -> str:
    root = odd(b, x, lambda size: b.add("Pow", size, b.constant(1 / 3)))
    return b.add("Where", b.add("Less", b.constant(0), b.add("Abs", x)), root, x)


def _reciprocal_cube_root(b: OnnxBuilder, x: str) -> str:
    return _cube_root(b, b.add("Reciprocal", x))


def _sign(b: OnnxBuilder, x: str) -> str:
    sign = b.add("Sign", x)
    return sign if b.is_finite(x) else b.add("Where", b.add("IsNaN", x), b.constant(0), sign)


def relu(b: OnnxBuilder, x: str) -> str:
    """ONNX Runtime's Relu takes few types of integer."""
    return b.add("Relu", x) if b.dtype().is_floating_point else b.add("Max", x, b.constant(0))


def _precisely(b: OnnxBuilder, x: str, steps: Callable[[str, str], str]) -> str:
    """Near zero, float32 would lose the digits that these functions exist to keep."""
    wide = b.cast(x, torch.float64)
    tiny = b.add("Less", b.add("Abs", wide), b.constant(1e-8, torch.float64))
    return b.add("Where", tiny, x, b.cast(steps(wide, b.constant(1, torch.float64)), b.dtype()))


_SAME_NAME = "Abs Ceil Cos Cosh Floor Log Reciprocal Sin Sinh Softsign Sqrt Tan Tanh"
_UNARY: dict[str, str | Unary] = {
    **{op_type.lower(): op_type for op_type in _SAME_NAME.split()},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "negative": "Neg",
    "erf": extremes.erf,
    "exp": extremes.exp,
    "relu": relu,
    "sigmoid": extremes.sigmoid,
    "sign": _sign,
    "square": lambda b, x: b.add("Mul", x, x),
    "rsqrt": lambda b, x: b.add("Reciprocal", b.add("Sqrt", x)),
    "cbrt": _cube_root,
    "rcbrt": _reciprocal_cube_root,
    "log2": _times(1 / math.log(2), "Log"),
    "log10": _times(1 / math.log(10), "Log"),
    "log1p": lambda b, x: _precisely(b, x, lambda wide, one: b.add("Log", b.add("Add", wide, one))),
    "expm1": lambda b, x: _precisely(b, x, lambda wide, one: b.add("Sub", b.add("Exp", wide), one)),
    "degrees": _times(180 / math.pi),
    "radians": _times(math.pi / 180),
    "round": round_half_away,
    "rint": lambda b, x: b.add("Ceil", b.add("Sub", x, b.constant(0.5))),
    **dict.fromkeys(("trunc", "fix"), lambda b, x: odd(b, x, lambda size: b.add("Floor", size))),
    "logical_not": lambda b, x: b.cast(b.add("Not", b.cast(x, torch.bool)), b.dtype()),
}
_ROUNDING = ("ceil", "floor", "round", "rint", "trunc", "fix")
_UNARY |= {name: _UNARY[classic] for name, classic in CLASSIC.items() if classic in _UNARY}


@lowers(*_UNARY)
def unary(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if b.node.op in _ROUNDING and not b.dtype().is_floating_point:
        return data
    form = _UNARY[b.node.op]
    return b.add(form, data) if isinstance(form, str) else form(b, data)


@lowers("clip")
def clip(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    ends = [attrs.a_min, attrs.a_max]
    if not b.dtype().is_floating_point:
        limits = torch.iinfo(b.dtype())
        ends = [int(min(max(end, limits.min), limits.max)) for end in ends]
    return b.add("Clip", data, *map(b.constant, ends))


@lowers("hard_sigmoid")
def hard_sigmoid(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("HardSigmoid", data, alpha=attrs.alpha, beta=attrs.beta)


@lowers("_contrib_div_sqrt_dim")
def divide_by_root_of_size(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.over_root(data, b.sizes()[-1])


@lowers("_copy", "_copyto", "BlockGrad", "_detach", "_identity_with_attr_like_rhs", "_contrib_gradientmultiplier")
@lowers("MakeLoss", "make_loss", "LinearRegressionOutput", "MAERegressionOutput", "SVMOutput")
def identity(b: OnnxBuilder, attrs: Attrs, data: str, *others: str) -> str:
    return data


@lowers("smooth_l1", unless=lambda attrs: not attrs.scalar and "its scalar is 0", in_regions=False)
def smooth_l1(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    size, edge = b.add("Abs", data), 1 / attrs.scalar**2
    parabola = b.add("Mul", b.add("Mul", data, data), b.constant(0.5 / edge))
    return b.add("Where", b.add("Greater", size, b.constant(edge)), b.add("Sub", size, b.constant(edge / 2)), parabola)


@lowers("amp_multicast", in_regions=False)
def cast_all(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> list[str]:
    targets = [b.specs[entry].dtype or torch.float32 for entry in b.node.outputs]
    return [b.cast(each, target, b.dtype(position)) for position, (each, target) in enumerate(zip(inputs, targets))]


@lowers("moments", in_regions=False)
def moments(b: OnnxBuilder, attrs: Attrs, data: str) -> list[str]:
    axes = reduced_axes(b.rank(), attrs.axes)
    centred = b.add("Sub", data, reduce(b, "ReduceMean", data, axes))
    both = data, b.add("Mul", centred, centred)
    return [without_scalar(b, reduce(b, "ReduceMean", each, axes, attrs.keepdims)) for each in both]


@lowers("Cast", "amp_cast")
def cast(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.cast(data, b.dtype(None), b.dtype())


def _real(op_type: str) -> Binary:
    """Integers go through float64, since a runtime may crash on a division by zero."""

    def build(b: OnnxBuilder, lhs: str, rhs: str) -> str:
        if b.dtype().is_floating_point:
            return b.add(op_type, lhs, rhs)
        return b.cast(b.add(op_type, b.cast(lhs, torch.float64), b.cast(rhs, torch.float64)), b.dtype())

    return build


def _modulo(b: OnnxBuilder, lhs: str, rhs: str) -> str:
    zero = b.constant(0)
    rhs_is_zero = b.add("Equal", rhs, zero)
    rhs = b.add("Where", rhs_is_zero, b.constant(1), rhs)
    rest = b.add("Mod", lhs, rhs, fmod=int(b.dtype().is_floating_point))
    if b.dtype().is_floating_point:
        opposed = b.add("Less", b.add("Mul", b.add("Sign", rest), b.add("Sign", rhs)), zero)
        rest = b.add("Where", opposed, b.add("Add", rest, rhs), rest)
    return b.add("Where", rhs_is_zero, zero, rest)


def _predicate(op_type: str, negated: bool = False) -> Binary:
    def build(b: OnnxBuilder, *operands: str) -> str:
        if op_type in ("And", "Or", "Xor"):
            operands = tuple(b.cast(each, torch.bool) for each in operands)
        truth = b.add(op_type, *operands)
        return b.cast(b.add("Not", truth) if negated else truth, b.dtype(None))

    return build


def _plain(op_type: str) -> Binary:
    return lambda b, lhs, rhs: b.add(op_type, lhs, rhs)


BINARY: dict[str, Binary] = {
    **{key: _plain(key[:3].title()) for key in ("add", "sub", "mul", "maximum", "minimum")},
    "div": _real("Div"),
    "power": _real("Pow"),
    "mod": _modulo,
    "hypot": extremes.hypot,
    "equal": _predicate("Equal"),
    "not_equal": _predicate("Equal", negated=True),
    "greater": _predicate("Greater"),
    "greater_equal": _predicate("GreaterOrEqual"),
    "lesser": _predicate("Less"),
    "lesser_equal": _predicate("LessOrEqual"),
    **{f"logical_{name}": _predicate(name.title()) for name in ("and", "or", "xor")},
}


def _lower_binary(key: str, build: Binary) -> None:
    forms = FORMS[key]
    lowers(forms.elementwise, forms.broadcast, forms.neutral)(lambda b, attrs, lhs, rhs: build(b, lhs, rhs))
    lowers(forms.scalar)(lambda b, attrs, data: build(b, data, b.constant(attrs.scalar)))
    if key in ("sub", "div", "mod", "power"):
        lowers(forms.reversed_scalar)(lambda b, attrs, data: build(b, b.constant(attrs.scalar), data))


for _key, _build in BINARY.items():
    _lower_binary(_key, _build)


@lowers("add_n")
def add_n(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    return functools.reduce(functools.partial(b.add, "Add"), inputs)


def without_scalar(b: OnnxBuilder, result: str) -> str:
    """Outside NumPy mode, a single number has the shape (1,)."""
    return b.reshape(result, [-1]) if b.rank(None) == 1 else result


def reduce(b: OnnxBuilder, op_type: str, data: str, axes: Any, keepdims: bool = True) -> str:
    if not axes:
        return data
    if op_type in ("ReduceMax", "ReduceMin"):
        return extremes.extreme(b, op_type, data, axes=list(axes), keepdims=int(keepdims))
    if op_type == "ReduceSum":
        return b.add(op_type, data, b.integers(list(axes)), keepdims=int(keepdims))
    return b.add(op_type, data, axes=list(axes), keepdims=int(keepdims))


@lowers("sum", "mean", "prod", "max", "min")
def reduction(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    axes = reduced_axes(b.rank(), attrs.axis, attrs.exclude)
    return without_scalar(b, reduce(b, f"Reduce{b.node.op.title()}", data, axes, attrs.keepdims))


@lowers("norm")
def norm(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    data, axes = b.cast(data, b.dtype(None), b.dtype()), reduced_axes(b.rank(), attrs.axis)
    if attrs.ord == 1:  # OpenVINO 2025.4 ignores the axes of ReduceL1
        return without_scalar(b, reduce(b, "ReduceSum", b.add("Abs", data), axes, attrs.keepdims))
    return without_scalar(b, reduce(b, "ReduceL2", data, axes, attrs.keepdims))


@lowers("argmax", "argmin")
def position(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    op_type = "ArgMax" if b.node.op == "argmax" else "ArgMin"
    if attrs.axis is None:
        found = b.reshape(extremes.position(b, op_type, b.reshape(data, [-1])), [1] * b.rank(None))
    else:
        found = without_scalar(b, extremes.position(b, op_type, data, attrs.axis, int(attrs.keepdims)))
    return b.cast(found, b.dtype(None))


@lowers("_np_cumsum")
def cumulative_sum(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    data = b.cast(b.reshape(data, [-1]) if attrs.axis is None else data, b.dtype(None), b.dtype())
    return b.add("CumSum", data, b.integers(attrs.axis or 0))


def swapped(b: OnnxBuilder, data: str, rank: int, first: int = -2, second: int = -1) -> str:
    order = list(range(rank))
    order[first], order[second] = order[second], order[first]
    return b.add("Transpose", data, perm=order)


@lowers("batch_dot", "_linalg_gemm2", unless=lambda a: getattr(a, "axis", -2) != -2 and "its axis is not -2")
def batch_dot(b: OnnxBuilder, attrs: Attrs, lhs: str, rhs: str) -> str:
    lhs = swapped(b, lhs, b.rank(0)) if attrs.transpose_a else lhs
    product = b.add("MatMul", lhs, swapped(b, rhs, b.rank(1)) if attrs.transpose_b else rhs)
    alpha = getattr(attrs, "alpha", 1)
    return product if alpha == 1 else b.add("Mul", product, b.constant(alpha))


@lowers("dot")
def dot(b: OnnxBuilder, attrs: Attrs, lhs: str, rhs: str) -> str:
    left, right = b.sizes(0), b.sizes(1)
    if attrs.transpose_a:
        lhs, left = b.add("Transpose", lhs, perm=[*range(1, len(left)), 0]), [*left[1:], left[0]]
    if attrs.transpose_b:
        rhs, right = b.add("Transpose", rhs, perm=[len(right) - 1, *range(len(right) - 1)]), [right[-1], *right[:-1]]
    if len(right) == 2:
        return b.add("MatMul", lhs, rhs)
    return b.reshape(b.add("MatMul", lhs, b.reshape(rhs, [0, -1])), [*left[:-1], *right[1:]] or [1])
