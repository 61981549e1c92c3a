"""Rewrites that change weights, which they find by name in the option ``weights`` and add to."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from reglue.graph.node import Entry, Node, Variable
from reglue.passes.patterns import P
from reglue.passes.rewrite import Decline, Replacement, Site, rule

_LAYER = P("Convolution", "FullyConnected")().used_once().named("layer")


def affine_form(norm: Any, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """In prediction, batch norm is a scale and a shift for each channel."""
    scale = (1 if norm.fix_gamma else gamma) * (variance + norm.eps).rsqrt()
    return scale, beta - mean * scale


def folded(tensors: Sequence[Tensor], norm: Any) -> tuple[Tensor, Any]:
    """Return the weight and the bias of a layer that also does a batch norm, whose attributes are ``norm``, or None.

    ``tensors`` are the layer's weight, its bias if it has one, and then the norm's four.
    """
    weight, *rest = tensors
    if norm is None:
        return weight, rest[0] if rest else None
    scale, shift = affine_form(norm, *(each.double() for each in rest[-4:]))
    shift = shift + rest[0].reshape(-1) * scale if len(rest) > 4 else shift
    return weight * scale.to(weight.dtype).reshape(-1, *[1] * (weight.dim() - 1)), shift.to(weight.dtype)


@rule(P.BatchNorm(_LAYER, axis=1, output_mean_var=False).named("norm"))
def fold_batch_norm(site: Site, layer: Node, norm: Node) -> Replacement:
    weights: dict[str, Tensor] = site.config.options["weights"]
    stored = (*layer.inputs[1:], *norm.inputs[1:])
    if not all(entry.node.call is None and entry.name in weights for entry in stored):
        return Decline("its weights are computed when it runs")
    if (getattr(layer.values, "layout", None) or "NC")[1] != "C" or not getattr(layer.values, "flatten", True):
        return Decline("the layer's channels are not on axis 1")
    values = folded([weights[entry.name] for entry in stored], norm.values)
    variables = []
    for kind, value in zip(("weight", "bias"), values):
        name = f"{norm.name}_folded_{kind}"
        while name in weights:
            name = f"_{name}"
        weights[name] = value
        variables.append(Entry(Variable(name)))
    result = layer.replace([layer.inputs[0], *variables], no_bias=False)
    result.name = norm.name
    return result
