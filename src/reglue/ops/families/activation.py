"""Activation functions."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.registry import Kernel, Run, op
from reglue.ops.rules import Attrs, Shapes, Spec

_ACTIVATIONS: dict[str, Kernel] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softrelu": F.softplus,
    "softsign": F.softsign,
}


@op("Activation", aliases=["_npx_activation"], shape=rules.same_shape)
def activation(data: Tensor, *, act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh"]) -> Tensor:
    """Apply a function to each element. ``softrelu`` is ``log(1 + exp(x))``, and ``softsign`` is ``x / (1 + |x|)``."""
    function = _ACTIVATIONS[act_type]
    result: Tensor = function(data) if data.is_floating_point() else function(data.double()).to(data.dtype)
    return result


@activation.specializes
def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    dtype = inputs[0].dtype
    return _ACTIVATIONS[attrs.act_type] if dtype and dtype.is_floating_point else None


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
    random=lambda attrs: attrs.act_type == "rrelu",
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

    ``leaky`` scales them by ``slope`` and ``prelu`` by the learned ``gamma``. ``rrelu`` draws each factor between the
    bounds in training, and uses their mean otherwise. ``elu`` gives ``slope * (exp(x) - 1)``.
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
