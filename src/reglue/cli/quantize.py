"""``reglue quantize``: an int8 checkpoint, and what each layer loses."""

import importlib
from argparse import Namespace

from reglue.cli import models, samples
from reglue.cli.output import Outcome
from reglue.compile import calibration
from reglue.compile.model import Model
from reglue.core.errors import MXNetValueError, suggestion

_REPORTED = 16  # samples


def main(arguments: Namespace) -> Outcome:
    mx = importlib.import_module("mxnet")  # the command does just what the public function does
    with models.loading(arguments) as loaded:
        names, model = models.checkpoint_names(arguments.out, loaded), loaded.model
        layers = [node.name for node in model.graph.operators]
        for name in set(arguments.exclude) - set(layers):
            raise MXNetValueError(f"There is no layer {name!r}.{suggestion(name, layers)}")
        data = samples.batches(arguments, loaded)
        sizes = [len(next(iter(batch.values()))) for batch in data]
        symbol, args, _ = mx.contrib.quantization.quantize_model(
            mx.sym.Symbol._of_entries(model.graph.heads),
            {name: mx.nd.NDArray._wrap(value, mx.cpu()) for name, value in model.weights.items()},
            {},
            data_names=list(data[0]),
            excluded_sym_names=arguments.exclude,
            calib_mode=arguments.mode,
            calib_data=[[mx.nd.NDArray._wrap(value, mx.cpu()) for value in batch.values()] for batch in data],
            num_calib_examples=sum(sizes),
            quantized_dtype="auto",
            quantize_mode="full",
            quantize_granularity="channel-wise",
        )
        small = Model(symbol._graph, model.weights | {name: array._data for name, array in args.items()})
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
    return Outcome(fields, f"{report}\nWrote {names[0]} and {names[1]}, calibrated on {sum(sizes)} samples.")
