"""Rewrites that change weights, which they find by name in the option ``weights`` and add to."""

from torch import Tensor

from reglue.graph.node import Entry, Node
from reglue.passes.patterns import P
from reglue.passes.rewrite import Decline, Replacement, Site, rule

_LAYER = P("Convolution", "FullyConnected")().used_once().named("layer")


@rule(P.BatchNorm(_LAYER, axis=1, output_mean_var=False).named("norm"))
def fold_batch_norm(site: Site, layer: Node, norm: Node) -> Replacement:
    """In prediction, batch norm is a scale and a shift for each channel, which the layer's weights can carry."""
    weights: dict[str, Tensor] = site.setting.options["weights"]
    stored = (*layer.inputs[1:], *norm.inputs[1:])
    if not all(entry.node.call is None and entry.name in weights for entry in stored):
        return Decline("its weights are computed when it runs")
    if (getattr(layer.values, "layout", None) or "NC")[1] != "C" or not getattr(layer.values, "flatten", True):
        return Decline("the layer's channels are not on axis 1")
    weight, *bias, gamma, beta, mean, variance = (weights[entry.name].double() for entry in stored)
    scale = (1 if norm.values.fix_gamma else gamma) * (variance + norm.values.eps).rsqrt()
    folded = {
        "weight": weight * scale.reshape(-1, *[1] * (weight.dim() - 1)),
        "bias": ((bias[0].reshape(-1) if bias else 0) - mean) * scale + beta,
    }
    variables = []
    for kind, value in folded.items():
        name = f"{norm.name}_folded_{kind}"
        while name in weights:
            name = f"_{name}"
        weights[name] = value.to(weights[stored[0].name].dtype)
        variables.append(Entry(Node(None, name)))
    result = layer.replace([layer.inputs[0], *variables], no_bias=False)
    result.name = norm.name
    return result
