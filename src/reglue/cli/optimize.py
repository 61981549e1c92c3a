"""``reglue optimize``: a leaner checkpoint for prediction, in MXNet's own operators."""

from argparse import Namespace

from torch import Tensor

from reglue.cli import models
from reglue.cli.output import Outcome
from reglue.compile.model import Model
from reglue.passes.folding import fold_batch_norm
from reglue.passes.rewrite import Setting, rewrite_pass, run_passes
from reglue.passes.simplify import drop_dropout, drop_identity, merge_common_subexpressions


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
