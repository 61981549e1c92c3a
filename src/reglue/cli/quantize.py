"""``reglue quantize``: an int8 checkpoint, and what each layer loses."""

from argparse import Namespace

from reglue.cli import models, samples
from reglue.cli.output import Outcome
from reglue.compile import calibration
from reglue.compile.quantize import quantized
from reglue.core.errors import MXNetValueError, suggestion

_REPORTED = 16  # samples
_TOLERANCE = 0.1


def main(arguments: Namespace) -> Outcome:
    with models.loading(arguments) as loaded:
        names, model = models.checkpoint_names(arguments.out, loaded), loaded.model
        layers = [node.name for node in model.graph.operators]
        for name in set(arguments.exclude) - set(layers):
            raise MXNetValueError(f"There is no layer {name!r}.{suggestion(name, layers)}")
        data = samples.batches(arguments.calibration, arguments.samples, arguments, loaded)
        sizes = [len(next(iter(batch.values()))) for batch in data]
        small = quantized(model, data, arguments.exclude, by_entropy=arguments.mode == "entropy")
        report = calibration.report(model, small, data[:: max(sum(sizes) // _REPORTED, 1)])
        if not report.layers:
            raise MXNetValueError("The model has no float32 convolution or dense layer to quantize.")
        models.save(small, names)
    fields = {
        "files": names,
        "samples": sum(sizes),
        "layers": [layer._asdict() for layer in report.layers],
        "outputs": report.outputs,
        "worth_excluding": report.worth_excluding,
    }
    tolerance = _TOLERANCE if arguments.tolerance is None else arguments.tolerance
    problems = [
        f"the error of {name}, {error:.1%}, is over the tolerance of {tolerance:.1%}. Try --exclude or other samples."
        for name, error in report.outputs.items()
        if not error <= tolerance
    ]
    text = f"{report}\nWrote {names[0]} and {names[1]}, calibrated on {sum(sizes)} samples."
    return Outcome(fields, text, problems[0] if problems else None)
