"""Activation functions."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.registry import Kernel, Run, op
from reglue.ops.rules import Attrs, Shapes, Spec

_ACTIVATIONS: dict[str, Kernel] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softrelu": F.softplus,
    "softsign": F.softsign,
}


_aten = torch.ops.aten
# torch's kernel for the gradient of each function, and its settings from a slope.
_GRADIENTS: dict[str, tuple[Any, Callable[[float], tuple[Any, ...]]]] = {
    "relu": (_aten.threshold_backward, lambda slope: (0,)),
    "sigmoid": (_aten.sigmoid_backward, lambda slope: ()),
    "tanh": (_aten.tanh_backward, lambda slope: ()),
    "softrelu": (_aten.softplus_backward, lambda slope: (1, 20)),
    "leaky": (_aten.leaky_relu_backward, lambda slope: (slope, False)),
    "gelu": (_aten.gelu_backward, lambda slope: ()),
}


def _gradient_kernel(function: str, slope: float) -> Kernel:
    kernel, settings = _GRADIENTS[function][0], _GRADIENTS[function][1](slope)
    plain, into = kernel.default, kernel.grad_input
    return lambda grad, value, out=None: (
        plain(grad, value, *settings) if out is None else into(grad, value, *settings, grad_input=out)
    )


@op("_activation_gradient", shape=rules.same_shape, elementwise=True, fresh=True, internal=True)
def activation_gradient(grad: Tensor, value: Tensor, *, function: str, slope: float = 0.0) -> Tensor:
    """Send ``grad`` through a function. ``value`` is the output of relu, sigmoid and tanh, and the others' input."""
    return _gradient_kernel(function, slope)(grad, value)  # type: ignore[no-any-return]


activation_gradient.into = activation_gradient.specializes(
    lambda attrs, _: _gradient_kernel(attrs.function, attrs.slope)
)


@op(
    "Activation",
    aliases=["_npx_activation"],
    shape=rules.same_shape,
    elementwise=True,
    fresh=True,
    rule_holds=lambda attrs, inputs: attrs.act_type == "softrelu",  # a plan spells the others as operators of their own
)
def activation(data: Tensor, *, act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh"]) -> Tensor:
    """Apply a function to each element. ``softrelu`` is ``log(1 + exp(x))``, and ``softsign`` is ``x / (1 + |x|)``.

    Args:
        data: The input, whose shape the result keeps.
        act_type: "relu", "sigmoid", "tanh", "softrelu" or "softsign".

    Example:
        >>> nd.Activation(nd.array([-1, 2]), act_type="relu").asnumpy().tolist()
        [0.0, 2.0]
    """
    function = _ACTIVATIONS[act_type]
    result: Tensor = function(data) if data.is_floating_point() else function(data.double()).to(data.dtype)
    return result


@activation.specializes
def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    dtype = inputs[0].dtype
    return _ACTIVATIONS[attrs.act_type] if dtype and dtype.is_floating_point else None


activation.gradient(
    lambda graph, node, grad: graph.add("_activation_gradient", grad, *node.inputs, function="softrelu")
)


def slope_shape(gamma: Shape, data: Shape) -> Shape:
    """Line the slopes up with the data. They vary by channel, or else by sample, or by both, or by element."""
    if gamma == data:
        return gamma
    front = data[:2]
    for candidate in ((1,) * (len(front) - len(gamma)) + gamma, (*gamma, 1)):
        if len(candidate) == len(front) and all(g in (1, n) or -1 in (g, n) for g, n in zip(candidate, front)):
            return candidate + (1,) * (len(data) - 2)
    raise Invalid(f"gamma is {show_shape(gamma)}, but must hold one slope, or one per channel of {show_shape(data)}.")


@op(
    "LeakyReLU",
    aliases=["_npx_leaky_relu"],
    present={"gamma": lambda attrs: attrs.act_type == "prelu"},
    initializers={"gamma": '["Constant", {"value": 0.25}]'},
    random=lambda attrs: attrs.act_type == "rrelu" and "training",
    fresh=True,
    rule_holds=lambda attrs, inputs: attrs.act_type in _GRADIENTS,
    widen="integers",
)
def leaky_relu(
    data: Tensor,
    gamma: Tensor | None = None,
    *,
    act_type: Literal["elu", "gelu", "leaky", "prelu", "rrelu", "selu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
    run: Run,
) -> Tensor:
    """Apply a rectifier that lets negative values through.

    Args:
        data: The input, whose shape the result keeps.
        gamma: Only for "prelu": the learned factors, one for each channel on axis 1, or one for all.
        act_type: "leaky" scales negative values by ``slope``, "prelu" by ``gamma``, and "rrelu" by random factors.
            "elu" makes them ``slope * (exp(x) - 1)``. "selu" and "gelu" are those functions.
        slope: For "leaky" and "elu".
        lower_bound: For "rrelu", the lowest factor to draw in training. Prediction uses the mean of the bounds.
        upper_bound: The highest such factor.

    Example:
        >>> nd.LeakyReLU(nd.array([-4, 2]), slope=0.5).asnumpy().tolist()
        [-2.0, 2.0]
    """
    if act_type == "leaky":
        return F.leaky_relu(data, slope)
    if gamma is not None:
        if gamma.dim() == 1 and data.dim() > 1 and len(gamma) in (1, data.shape[1]):
            return torch.prelu(data, gamma)
        return torch.where(data > 0, data, data * gamma.reshape(slope_shape(gamma.shape, data.shape)))
    if act_type == "elu":
        return F.elu(data, slope)
    if act_type == "gelu":
        return F.gelu(data)
    if act_type == "selu":
        return torch.selu(data)
    if not run.training:
        return F.leaky_relu(data, (lower_bound + upper_bound) / 2)
    slopes = torch.empty_like(data).uniform_(lower_bound, upper_bound, generator=run.generator)
    return torch.where(data > 0, data, data * slopes)


@leaky_relu.gradient
def _(graph: Builder, node: Node, grad: Entry) -> Entry:
    return graph.add("_activation_gradient", grad, *node.inputs, function=node.values.act_type, slope=node.values.slope)


@leaky_relu.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    data = shapes.same("data")
    if "gamma" in shapes and data is not None:
        gamma = shapes["gamma"]
        if gamma is None or gamma == (-1,):
            shapes.unify("gamma", data[1:2] or (1,))
        elif rules.is_known(gamma) and rules.is_known(data):
            slope_shape(gamma, data)
    return data
