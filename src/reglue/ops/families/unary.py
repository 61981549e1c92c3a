"""Functions of one value, applied to each element."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from reglue.ops import rules
from reglue.ops.derivatives import Entry
from reglue.ops.gradients import clamp, with_gradient
from reglue.ops.registry import Kernel, lookup, op

Unary = Callable[[Tensor], Tensor]


_REFERENCE = """

Args:
    data: The input, whose shape and dtype the result keeps.

Example:
    >>> print(nd.{}(nd.array({})).asnumpy().round(3))
    {}"""
_EXAMPLES = {
    "abs": ([-2, 3], "[2. 3.]"),
    "exp": ([0, 1], "[1. 2.718]"),
    "log": ([1, 2], "[0. 0.693]"),
    "relu": ([-2, 3], "[0. 3.]"),
    "sigmoid": ([0, 1], "[0.5 0.731]"),
    "sqrt": ([4, 9], "[2. 3.]"),
    "square": ([-2, 3], "[4. 9.]"),
    "tanh": ([0, 1], "[0. 0.762]"),
}


def _declare(name: str, function: Unary, result: str, prefixes: str = "_sparse_", **facts: Any) -> None:
    aliases = [prefix + name for prefix in prefixes.split()]
    doc = f"Return, for each element, {result}."
    if name in _EXAMPLES:
        doc += _REFERENCE.format(name, *_EXAMPLES[name])
    facts |= {"shape": rules.same_shape, "on_floats": function, "elementwise": True}
    record = op(name, aliases=aliases, doc=doc, **facts)(lambda data: function(data))
    record.specializes(lambda attrs, inputs: function)


def _declare_real(name: str, function: Unary, result: str, prefixes: str = "_sparse_") -> None:
    """On integers, such a function is computed exactly and then truncated."""
    _declare(name, function, result, prefixes, widen="integers")


def _on_floats(function: Unary) -> Unary:
    return lambda data: function(data) if data.is_floating_point() else data


def round_half_away(data: Tensor) -> Tensor:
    """Adding a whole half would carry the number just below it up to 1."""
    return data.add(data.sign(), alpha=0.5 - torch.finfo(data.dtype).eps / 4).trunc_()


def _round_half_down(data: Tensor) -> Tensor:
    below = data.floor()
    return torch.where(data - below > 0.5, below + 1, below)


def cube_root(data: Tensor) -> Tensor:
    # A third is not exact in float32, and would make the root of 27 differ from 3.
    root = data.detach().double().abs().pow(1 / 3).to(data.dtype).copysign(data.detach())
    return with_gradient(root, [data], lambda gradient: gradient / (3 * cube_root(data).square()))


def _digamma(data: Tensor) -> Tensor:
    """MXNet's is infinite at every pole."""
    return data.digamma().masked_fill((data <= 0) & (data == data.floor()), math.inf)


def _log_gamma(data: Tensor) -> Tensor:
    return with_gradient(data.detach().lgamma(), [data], lambda gradient: gradient * _digamma(data))


def _gamma(data: Tensor) -> Tensor:
    """torch has only the logarithm of the magnitude. Left of 0, the sign alternates between the poles."""
    below = data.detach().floor()
    sign = torch.where((data < 0) & (below % 2 == 1), -1.0, 1.0).masked_fill((data < 0) & (below == data), math.nan)
    return (_log_gamma(data.double()).exp() * sign).to(data.dtype)


def _straight_through(function: Unary) -> Unary:
    return lambda data: with_gradient(function(data.detach()), [data], lambda gradient: gradient)


_declare("abs", torch.abs, "its magnitude")
_declare("negative", torch.neg, "its negative")
_declare("square", lambda data: data * data, "its square")
_declare("relu", torch.relu, "the larger of it and 0")
for _name, _function, _result in (
    ("sign", torch.sign, "-1, 0 or 1 by its sign"),
    ("round", _on_floats(round_half_away), "the nearest integer, with halves going away from 0"),
    ("rint", _on_floats(_round_half_down), "the nearest integer, with halves going down"),
    ("ceil", _on_floats(torch.ceil), "the next integer upwards"),
    ("floor", _on_floats(torch.floor), "the next integer downwards"),
    ("trunc", _on_floats(torch.trunc), "the next integer towards 0"),
    ("fix", _on_floats(torch.trunc), "the next integer towards 0"),
):
    _declare(_name, _function, _result, differentiable=False)
_declare("logical_not", lambda data: (data == 0).to(data.dtype), "1 if it is 0, else 0", "", differentiable=False)
_declare("_contrib_round_ste", _straight_through(round_half_away), "``round`` of it, with a gradient of 1")
_declare("_contrib_sign_ste", _straight_through(torch.sign), "its sign, with a gradient of 1")

for _name, _result in (("sin", "sine"), ("cos", "cosine"), ("tan", "tangent")):
    _declare_real(_name, getattr(torch, _name), f"its {_result}")
    _declare_real(f"{_name}h", getattr(torch, f"{_name}h"), f"its hyperbolic {_result}")
    _declare_real(f"arc{_name}", getattr(torch, f"a{_name}"), f"its inverse {_result}")
    _declare_real(f"arc{_name}h", getattr(torch, f"a{_name}h"), f"its inverse hyperbolic {_result}")
_declare_real("degrees", torch.rad2deg, "the angle in degrees")
_declare_real("radians", torch.deg2rad, "the angle in radians")
_declare_real("exp", torch.exp, "e to its power")
_declare_real("expm1", torch.expm1, "``exp(x) - 1``, accurate near 0")
_declare_real("log", torch.log, "its natural logarithm")
_declare_real("log2", torch.log2, "its logarithm to base 2")
_declare_real("log10", torch.log10, "its logarithm to base 10")
_declare_real("log1p", torch.log1p, "``log(1 + x)``, accurate near 0")
_declare_real("sqrt", torch.sqrt, "its square root")
_declare_real("rsqrt", torch.rsqrt, "1 over its square root")
_declare_real("cbrt", cube_root, "its cube root")
_declare_real("rcbrt", lambda data: cube_root(data).reciprocal(), "1 over its cube root", "")
_declare_real("reciprocal", torch.reciprocal, "1 over it", "")
_declare_real("sigmoid", torch.sigmoid, "``1 / (1 + exp(-x))``")
_declare_real("softsign", torch.nn.functional.softsign, "``x / (1 + abs(x))``", "")
_declare_real("erf", torch.erf, "the error function", "_npx_")
_declare_real("erfinv", torch.erfinv, "the inverse of the error function", "_npx_")
_declare_real("gamma", _gamma, "the gamma function", "_npx_ _sparse_")
_declare_real("gammaln", _log_gamma, "the logarithm of the gamma function's magnitude", "_npx_ _sparse_")


def _declare_gradient(name: str, rule: Callable[..., Entry], into: Kernel, in_place: Kernel | None = None) -> None:
    """``rule`` takes the builder, the gradient, the input and the output. ``in_place`` needs only its output."""
    record = lookup(name)
    record.gradient(lambda graph, node, grad: rule(graph, grad, node.inputs[0], node.outputs[0]))
    record.fresh, record.into, record.in_place = True, lambda attrs, inputs: into, in_place


def _by_output(function: str) -> Callable[..., Entry]:
    return lambda graph, grad, x, y: graph.add("_activation_gradient", grad, y, function=function)


_declare_gradient("negative", lambda graph, grad, x, y: graph.scaled(grad, -1), torch.neg)
_declare_gradient(
    "square", lambda graph, grad, x, y: graph.times(graph.scaled(grad, 2), x), lambda x, out: torch.mul(x, x, out=out)
)
_declare_gradient("sqrt", lambda graph, grad, x, y: graph.over(graph.scaled(grad, 0.5), y), torch.sqrt)
_declare_gradient("log", lambda graph, grad, x, y: graph.over(grad, x), torch.log)
_declare_gradient("exp", lambda graph, grad, x, y: graph.times(grad, y), torch.exp, torch.exp_)
_declare_gradient("relu", _by_output("relu"), functools.partial(torch.clamp_min, min=0), torch.relu_)
_declare_gradient("sigmoid", _by_output("sigmoid"), torch.sigmoid, torch.sigmoid_)
_declare_gradient("tanh", _by_output("tanh"), torch.tanh, torch.tanh_)


@op("clip", aliases=["_npi_clip", "_sparse_clip"], shape=rules.same_shape, elementwise=True, fresh=True)
def clip(data: Tensor, *, a_min: float, a_max: float) -> Tensor:
    """Limit each element to the range from ``a_min`` to ``a_max``.

    Args:
        data: The input, whose shape the result keeps.
        a_min: The lowest value.
        a_max: The highest value.

    Example:
        >>> nd.clip(nd.array([-5, 1, 5]), 0, 2).asnumpy().tolist()
        [0.0, 1.0, 2.0]
    """
    limits = torch.finfo(data.dtype) if data.is_floating_point() else torch.iinfo(data.dtype)
    low, high = max(a_min, limits.min), min(a_max, limits.max)
    if data.is_floating_point():  # a bound that the type cannot hold leaves that side open
        return clamp(data, a_min if low == a_min else -math.inf, a_max if high == a_max else math.inf)
    return data.clamp(int(low), int(high))


@op("hard_sigmoid", shape=rules.same_shape, widen="integers")
def hard_sigmoid(data: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """Return ``alpha * data + beta``, limited to the range from 0 to 1."""
    return torch.nn.functional.hardtanh(data * alpha + beta, 0, 1)


@op("smooth_l1", aliases=["_npx_smooth_l1"], shape=rules.same_shape, widen="integers")
def smooth_l1(data: Tensor, *, scalar: float = 1.0) -> Tensor:
    """Return a parabola within ``1 / scalar**2`` of 0, and beyond that the lines of slope 1 that continue it.

    Args:
        data: The errors, whose shape the result keeps.
        scalar: Near 0 the result is ``(scalar * data) ** 2 / 2``, and further out ``|data| - 0.5 / scalar**2``.

    Example:
        >>> nd.smooth_l1(nd.array([0.5, -3]), scalar=1).asnumpy().tolist()
        [0.125, 2.5]
    """
    if not (curvature := scalar * scalar):
        return data * data * 0
    return torch.nn.functional.smooth_l1_loss(data, torch.zeros_like(data), reduction="none", beta=1 / curvature)


@op("_contrib_quadratic", shape=rules.same_shape, widen="integers")
def quadratic(data: Tensor, *, a: float = 0.0, b: float = 0.0, c: float = 0.0) -> Tensor:
    """Return ``a * data**2 + b * data + c``."""
    return (data * a + b) * data + c


@op("_contrib_div_sqrt_dim", shape=rules.same_shape, widen="integers")
def div_sqrt_dim(data: Tensor) -> Tensor:
    """Divide by the square root of the size of the last axis."""
    return data / math.sqrt(data.shape[-1])


div_sqrt_dim.gradient(lambda graph, node, grad: graph.scaled(grad, graph.shape(grad)[-1] ** -0.5))
