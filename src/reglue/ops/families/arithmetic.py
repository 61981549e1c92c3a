"""Functions of two values. Each has an elementwise, a broadcasting and a scalar operator."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Scalar, Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.gradients import clamp, is_large_float32
from reglue.ops.registry import Kernel, Op, lookup, op
from reglue.ops.rules import Attrs, Shapes, Spec

Binary = Callable[..., Tensor]


class Forms(NamedTuple):
    """The operators for one function, under the spellings that give their nodes MXNet's names."""

    elementwise: str
    broadcast: str
    scalar: str
    reversed_scalar: str
    neutral: str  # what a Python operator records in a trace, until export picks one of the first two
    on_floats: Binary | None  # the kernel, where it takes any two floating operands and always makes a new tensor


FORMS: dict[str, Forms] = {}


def cast_scalar(scalar: float, like: Tensor) -> float:
    """A scalar takes the type of the array."""
    if like.is_floating_point():
        return float(scalar)
    if like.dtype is torch.bool:
        return bool(scalar)
    limits = torch.iinfo(like.dtype)
    return (int(scalar) - limits.min) % (1 << limits.bits) + limits.min


_BASIC: dict[str, Binary] = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div}


def _with_number(function: Binary, reverse: bool, attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    """torch makes a tensor of a Python number on every call, which takes as long as a small operator."""
    if inputs[0].dtype not in (torch.float32, torch.float64):
        return None
    number = torch.tensor(float(attrs.scalar), dtype=torch.float64, device="cpu").to(inputs[0].dtype)
    if reverse:
        return functools.partial(function, number)
    return lambda data, out=None: function(data, number) if out is None else function(data, number, out=out)


def _strict_shape(broadcasting: str) -> rules.ShapeRule:
    def rule(shapes: Shapes, attrs: Attrs) -> Shape | None:
        try:
            return shapes.same()
        except Invalid as error:
            try:
                rules.broadcast_shape(shapes, attrs)
                error.fix = f"These shapes broadcast: use {broadcasting}."
            except (Invalid, rules.NotYet):
                pass
            raise

    return rule


def _neutral_shape(shapes: Shapes, attrs: Attrs) -> Shape | None:
    """Broadcast what is known. An operand that nothing else sizes takes the shape of the other."""
    if not (rules.is_known(shapes[0]) and rules.is_known(shapes[1])):
        try:
            return shapes.same()
        except Invalid:
            pass
    return rules.broadcast_shape(shapes, attrs)


_REFERENCE = """

Args:
    lhs: The left operand.
    rhs: The right one. The shapes are paired from the right, and an axis of size 1 is repeated to fit the other.

Example:
    >>> nd.{}(nd.array([[4], [8]]), nd.array([[1, 2]])).asnumpy().tolist()
    {}"""
_EXAMPLES = {
    "broadcast_add": [[5.0, 6.0], [9.0, 10.0]],
    "broadcast_sub": [[3.0, 2.0], [7.0, 6.0]],
    "broadcast_mul": [[4.0, 8.0], [8.0, 16.0]],
    "broadcast_div": [[4.0, 2.0], [8.0, 4.0]],
}


def _declare(
    key: str,
    function: Binary,
    formula: str,
    elementwise: Sequence[str],
    broadcast: Sequence[str],
    scalar: Sequence[str],
    reversed_scalar: Sequence[str] = (),
    *,
    mirror: str | None = None,
    takes_numbers: bool = True,
    **facts: Any,
) -> None:
    """Each list holds an operator's name, then its aliases; nodes are named after the first alias if it is private."""

    def on_arrays(lhs: Tensor, rhs: Tensor) -> Tensor:
        return function(lhs, rhs)

    def on_scalar(data: Tensor, *, scalar: Scalar = 1.0, is_int: bool = True) -> Tensor:
        number = cast_scalar(scalar, data)
        return function(data, number if takes_numbers else data.new_full((), number))

    def on_reversed(data: Tensor, *, scalar: Scalar = 1.0, is_int: bool = True) -> Tensor:
        return function(data.new_full((), cast_scalar(scalar, data)), data)

    def add(names: Sequence[str], kernel: Any, shape: rules.ShapeRule, operands: str, note: str, **more: Any) -> Op:
        doc = f"Compute ``{formula.format(*operands.split())}`` {note}."
        if names[0] in _EXAMPLES:
            doc += _REFERENCE.format(names[0], _EXAMPLES[names[0]])
        return op(names[0], aliases=names[1:], shape=shape, doc=doc, **facts, **more)(kernel)

    neutral = f"_python_{key}"
    facts |= {"elementwise": True, "fresh": True}
    for record in (
        add(elementwise, on_arrays, _strict_shape(broadcast[0]), "lhs rhs", "for arrays of one shape"),
        add(broadcast, on_arrays, rules.broadcast_shape, "lhs rhs", "with broadcasting"),
        add([neutral], on_arrays, _neutral_shape, "lhs rhs", "with broadcasting", internal=True, title=broadcast[0]),
    ):
        record.specializes(lambda attrs, inputs: function)
        record.into = (lambda attrs, inputs: _BASIC[key]) if key in _BASIC else None
        record.in_place = Tensor.add_ if key == "add" else None
    forward = add(scalar, on_scalar, rules.same_shape, "data scalar", "for each element")
    if key in _BASIC:
        forward.into = forward.specializes(functools.partial(_with_number, _BASIC[key], False))
    if reversed_scalar:
        backward = add(reversed_scalar, on_reversed, rules.same_shape, "scalar data", "for each element")
        if key in _BASIC:
            backward.into = backward.specializes(functools.partial(_with_number, _BASIC[key], True))

    def spelling(names: Sequence[str]) -> str:
        return names[0] if facts.get("differentiable") is False or names[0] == "_rpower_scalar" else names[1]

    plain = function if takes_numbers and "widen" not in facts else None
    mirrored = f"_{mirror}_scalar" if mirror else spelling(reversed_scalar or scalar)
    FORMS[key] = Forms(spelling(elementwise), broadcast[0], spelling(scalar), mirrored, neutral, plain)


def divide(a: Tensor, b: Any) -> Tensor:
    return torch.div(a, b) if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc")


def modulo(a: Tensor, b: Tensor) -> Tensor:
    """The remainder has the sign of the divisor, and is 0 where the divisor is."""
    zero = b == 0
    return torch.remainder(a, b.masked_fill(zero, 1)).masked_fill(zero, 0)


def power(a: Tensor, b: Any) -> Tensor:
    return torch.pow(a, b) if a.is_floating_point() else torch.pow(a.double(), b).to(a.dtype)


def _chosen(choose: Binary, prefers: Binary, a: Tensor, b: Tensor) -> Tensor:
    """On a tie the whole gradient goes to ``a``; torch would share it."""
    if not (a.requires_grad or b.requires_grad):
        return choose(a, b)
    if a.shape == b.shape and a.dtype is b.dtype and is_large_float32(a):
        return _Extremum.apply(choose, a, b)  # type: ignore[no-any-return,no-untyped-call]
    return torch.where(prefers(a, b) | a.isnan(), a, b)


class _Extremum(torch.autograd.Function):
    """torch's ``where`` is not vectorized, and its activations' gradients are."""

    @staticmethod
    def forward(ctx: Any, choose: Binary, a: Tensor, b: Tensor) -> Tensor:
        result = choose(a, b)
        took_b = torch.ne(result, a, out=torch.empty_like(a))
        ctx.save_for_backward(took_b.masked_fill_(a.isnan(), 0) if a.sum().isnan() else took_b)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        (took_b,), aten = ctx.saved_tensors, torch.ops.aten
        return None, aten.hardtanh_backward(gradient, took_b, -1, 1), aten.threshold_backward(gradient, took_b, 0)


def maximum(a: Tensor, b: Any) -> Tensor:
    return _chosen(torch.maximum, torch.ge, a, b) if isinstance(b, Tensor) else clamp(a, low=b)


def minimum(a: Tensor, b: Any) -> Tensor:
    return _chosen(torch.minimum, torch.le, a, b) if isinstance(b, Tensor) else clamp(a, high=b)


def _arithmetic(name: str, python: str, extra: str = "") -> tuple[list[str], list[str]]:
    """The many spellings of the four basic operators."""
    broadcast = [f"broadcast_{each}" for each in (name, extra) if each]
    short = dict.fromkeys([f"_{python}", f"_{python.lower()}", f"_{name}"])
    return (
        [f"elemwise_{name}", *short, f"_sparse_elemwise_{name}"],
        [*broadcast, *(f"_sparse_{each}" for each in broadcast)],
    )


def _scalar(name: str, reverse: bool = False) -> list[str]:
    return [f"_r{name}_scalar", f"_R{name.title()}Scalar"] if reverse else [f"_{name}_scalar", f"_{name.title()}Scalar"]


_declare("add", torch.add, "{} + {}", *_arithmetic("add", "Plus", "plus"), _scalar("plus"), saves=())
_declare(
    "sub",
    torch.sub,
    "{} - {}",
    *_arithmetic("sub", "Minus", "minus"),
    _scalar("minus"),
    _scalar("minus", True),
    saves=(),
)
_declare("mul", torch.mul, "{} * {}", *_arithmetic("mul", "Mul"), _scalar("mul"), saves=["inputs"])
_declare("div", divide, "{} / {}", *_arithmetic("div", "Div"), _scalar("div"), _scalar("div", True))
_declare(
    "mod", modulo, "{} % {}", ["_mod", "_Mod"], ["broadcast_mod"], _scalar("mod"), _scalar("mod", True),
    takes_numbers=False, differentiates_integers=False,
)  # fmt: skip
_declare(
    "power", power, "{} ** {}", ["_power", "_Power"], ["broadcast_power"], _scalar("power"), _scalar("power", True)
)
_declare(
    "hypot", torch.hypot, "hypot({}, {})", ["_hypot", "_Hypot"], ["broadcast_hypot"],
    [*_scalar("hypot"), "_npi_hypot_scalar"], takes_numbers=False, widen="integers",
)  # fmt: skip
for _name, _function in (("maximum", maximum), ("minimum", minimum)):
    _declare(
        _name,
        _function,
        f"{_name}({{}}, {{}})",
        [f"_{_name}", f"_{_name.title()}"],
        [f"broadcast_{_name}", f"_npi_{_name}"],
        [*_scalar(_name), f"_npi_{_name}_scalar"],
    )


def _declare_predicate(name: str, test: Binary, sign: str, mirror: str) -> None:
    _declare(
        name,
        lambda a, b: test(a, b).to(a.dtype),
        f"1 if {{}} {sign} {{}} else 0",
        [f"_{name}", f"_{name.title()}"],
        [f"broadcast_{name}"],
        [f"_{name}_scalar", f"_{name.title().replace('_', '')}Scalar"],
        mirror=mirror,
        takes_numbers=not name.startswith("logical"),
        differentiable=False,
    )


_declare_predicate("equal", torch.eq, "==", "equal")
_declare_predicate("not_equal", torch.ne, "!=", "not_equal")
_declare_predicate("greater", torch.gt, ">", "lesser")
_declare_predicate("greater_equal", torch.ge, ">=", "lesser_equal")
_declare_predicate("lesser", torch.lt, "<", "greater")
_declare_predicate("lesser_equal", torch.le, "<=", "greater_equal")
for _name in ("and", "or", "xor"):
    _declare_predicate(f"logical_{_name}", getattr(torch, f"logical_{_name}"), _name, f"logical_{_name}")


@op("add_n", aliases=["ElementWiseSum", "_sparse_ElementWiseSum", "_sparse_add_n"], shape=rules.same_shape)
def add_n(*args: Tensor, num_args: int) -> Tensor:
    """Add any number of arrays of one shape.

    Args:
        *args: The arrays, as separate arguments.
        num_args: Their number, which is filled in from the call.

    Example:
        >>> x = nd.array([1, 2])
        >>> nd.add_n(x, x, x).asnumpy().tolist()
        [3.0, 6.0]
    """
    return sum(args[1:], args[0])


add_n.gradient(lambda graph, node, grad: [grad] * len(node.inputs))
lookup("broadcast_add").gradient(lambda graph, node, grad: (grad, grad))
lookup("broadcast_sub").gradient(lambda graph, node, grad: (grad, graph.scaled(grad, -1)))
lookup("broadcast_mul").gradient(lambda graph, node, grad: [graph.times(grad, other) for other in node.inputs[::-1]])
lookup("_plus_scalar").gradient(lambda graph, node, grad: grad)
lookup("_minus_scalar").gradient(lambda graph, node, grad: grad)
lookup("_rminus_scalar").gradient(lambda graph, node, grad: graph.scaled(grad, -1))
lookup("_mul_scalar").gradient(lambda graph, node, grad: graph.scaled(grad, node.values.scalar))


@lookup("broadcast_div").gradient
def _(graph: Builder, node: Node, grad: Entry) -> Any:
    share = graph.over(grad, node.inputs[1])
    return share, graph.scaled(graph.times(share, node.outputs[0]), -1)


@lookup("_div_scalar").gradient
def _(graph: Builder, node: Node, grad: Entry) -> Entry:
    """As a scale it can merge with others, if its reciprocal is an ordinary number."""
    number = node.values.scalar
    return (
        graph.scaled(grad, 1 / number) if 1e-30 < abs(number) < 1e30 else graph.add("_div_scalar", grad, scalar=number)
    )
