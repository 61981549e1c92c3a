"""``reglue optimize``: a leaner checkpoint for prediction, in MXNet's own operators."""

from argparse import Namespace

from torch import Tensor

from reglue.cli import models, samples
from reglue.cli.output import Outcome
from reglue.compile.model import Model
from reglue.export import check
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.passes.folding import fold_batch_norm
from reglue.passes.rewrite import PassConfig, rewrite_pass, run_passes
from reglue.passes.simplify import drop_dropout, drop_identity, merge_common_subexpressions


def optimized(model: Model) -> Model:
    weights: dict[str, Tensor] = dict(model.weights)
    passes = rewrite_pass("fold", drop_dropout, drop_identity, fold_batch_norm), merge_common_subexpressions
    graph = run_passes(model.graph, passes, PassConfig(options={"weights": weights}))
    # Programs find an output by its name, so one whose node is gone gets a copy that has the name.
    heads = [
        new if new.name == old.name else Entry(Node.of("_copy", old.node.name, [new], old.node.origin))
        for old, new in zip(model.graph.heads, graph.heads)
    ]
    return Model(Graph.of(heads), weights)


def main(arguments: Namespace) -> Outcome:
    with models.loading(arguments) as loaded:
        names, batches = models.checkpoint_names(arguments.out, loaded), samples.for_checking(arguments, loaded)
        before, after = loaded.model, optimized(loaded.model)
        tolerance = (
            check.usual_tolerance(before, loaded.inputs()) if arguments.tolerance is None else arguments.tolerance
        )
        verdict = check.combined(
            [check.compare(before.graph, after.predictor(x), before.predictor(x), tolerance) for x in batches]
        )
        models.save(after, names)
    counts = [len(each.graph.operators) for each in (before, after)]
    text = f"Wrote {names[0]} and {names[1]}: {counts[1]} operators instead of {counts[0]}. {verdict}"
    fields = {
        "files": names,
        "operators_before": counts[0],
        "operators_after": counts[1],
        "largest_error": verdict.error,
    }
    return Outcome(fields, text, verdict.against(tolerance))
