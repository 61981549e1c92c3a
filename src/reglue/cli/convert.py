"""``reglue convert``: a model in another format, read back and compared with the original."""

import io
import os
import zipfile
from argparse import Namespace
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from reglue.backends import onnxruntime
from reglue.cli import models
from reglue.cli.models import Loaded, largest_error
from reglue.cli.output import Outcome
from reglue.compile.to_onnx import FixedSize, to_onnx
from reglue.compile.to_torch import GraphModule
from reglue.core import dtypes
from reglue.core.errors import MXNetValueError
from reglue.formats import files, safetensors

_INT8_TOLERANCE = 0.05  # one rounding that tips the other way spreads through the later layers


def _onnx(loaded: Loaded, fixed_batch: bool) -> tuple[bytes, float]:
    inputs = loaded.inputs()
    try:
        model = to_onnx(loaded.model, inputs, {} if fixed_batch else {name: [0] for name in inputs})
    except FixedSize as error:
        raise MXNetValueError(f"Try --fixed-batch. {error}") from None
    session, errors = onnxruntime.new_session(model), []
    # An int8 original is what the integer kernels give, and not torch's imitation of them.
    backend = "onnxruntime" if loaded.model.graph.is_int8 else "aten"
    for factor in (1,) if fixed_batch else (1, 2):
        batch = loaded.samples(factor)
        got = session.run(None, {name: value.numpy() for name, value in batch.items()})
        errors.append(largest_error(list(map(torch.from_numpy, got)), loaded.model.predictor(batch, backend)()))
    return model.SerializeToString(), max(errors)


def _pt2(loaded: Loaded) -> tuple[bytes, float]:
    model, batch, file = loaded.model, loaded.samples(), io.BytesIO()
    trainable = {node.name for node in model.graph.variables if node not in model.graph.auxiliary}
    form = 0 if len(model.graph.heads) == 1 else len(model.graph.heads)
    module = GraphModule([model.graph] * 2, list(batch), model.weights, trainable, form).eval()
    module(*batch.values())  # inference may try kernels on real values, which it cannot while torch traces
    torch.export.save(torch.export.export(module, tuple(batch.values())), file)
    file.seek(0)
    with torch.no_grad():
        got = torch.export.load(file).module()(*batch.values())
    return file.getvalue(), largest_error(got if form else [got], model.predictor(batch)())


def _weights(weights: Mapping[str, Tensor], extension: str) -> tuple[bytes, float]:
    file = io.BytesIO()
    if extension == ".safetensors":
        safetensors.write(file, weights)
        again = safetensors.read(file.getvalue())
    else:
        with zipfile.ZipFile(file, "w") as archive:  # numpy.savez would take some names for its own arguments
            for name, value in weights.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, dtypes.to_numpy(value))
        file.seek(0)
        again = {name: dtypes.from_numpy(value) for name, value in np.load(file).items()}
    return file.getvalue(), largest_error([again[name] for name in weights], list(weights.values()))


def main(arguments: Namespace) -> Outcome:
    out, tolerance = arguments.out, arguments.tolerance
    extension = os.path.splitext(out)[1].lower()
    if extension not in (".onnx", ".pt2", ".safetensors", ".npz"):
        raise MXNetValueError(f"OUT must end in .onnx, .pt2, .safetensors or .npz, but it is {out}.")
    if arguments.fixed_batch and extension != ".onnx":
        raise MXNetValueError(f"--fixed-batch is only for .onnx, but OUT is {out}.")
    if extension in (".safetensors", ".npz") and arguments.model.endswith((".params", ".nd")):
        if arguments.input or arguments.params:
            raise MXNetValueError(f"--input and --params need a graph, but {arguments.model} has none.")
        content, error = _weights(models.read_weights(arguments.model), extension)
    else:
        with models.loading(arguments) as loaded:
            if extension == ".onnx":
                content, error = _onnx(loaded, arguments.fixed_batch)
                if tolerance is None and loaded.model.graph.is_int8:
                    tolerance = _INT8_TOLERANCE
            else:
                content, error = _pt2(loaded) if extension == ".pt2" else _weights(loaded.model.weights, extension)
    with files.replacing(out) as file:
        file.write(content)
    text = f"Wrote {out} ({len(content):,} bytes). The largest error is {error:.1e} of the original's scale."
    return Outcome({"out": out, "bytes": len(content), "largest_error": error}, text, models.excess(error, tolerance))
