"""``reglue optimize``: a leaner checkpoint for prediction, in MXNet's own operators."""

from argparse import Namespace

from torch import Tensor

from reglue.cli import models
from reglue.cli.output import Outcome
from reglue.compile.model import Model
from reglue.graph.node import Entry, Node
from reglue.passes.patterns import P
from reglue.passes.rewrite import Decline, Replacement, Setting, Site, rewrite_pass, rule, run_passes
from reglue.passes.simplify import drop_dropout, drop_identity, merge_common_subexpressions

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


def optimized(model: Model) -> Model:
    weights: dict[str, Tensor] = dict(model.weights)
    passes = rewrite_pass("fold", drop_dropout, drop_identity, fold_batch_norm), merge_common_subexpressions
    return Model(run_passes(model.graph, passes, Setting(options={"weights": weights})), weights)


def main(arguments: Namespace) -> Outcome:
    with models.loading(arguments) as loaded:
        names, batch = models.checkpoint_names(arguments.out, loaded), loaded.samples()
        before, after = loaded.model, optimized(loaded.model)
        error = models.largest_error(after.predictor(batch)(), before.predictor(batch)())
        models.save(after, names)
    counts = [len(each.graph.operators) for each in (before, after)]
    text = (
        f"Wrote {names[0]} and {names[1]}: {counts[1]} operators instead of {counts[0]}. "
        f"The largest error is {error:.1e} of the original's scale."
    )
    fields = {"files": names, "operators_before": counts[0], "operators_after": counts[1], "largest_error": error}
    return Outcome(fields, text, models.excess(error, arguments.tolerance))
