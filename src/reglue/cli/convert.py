"""``reglue convert``: a model in another format, read back and compared with the original."""

import contextlib
import io
import os
import shutil
import tempfile
import warnings
import zipfile
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reglue.backends import onnxruntime
from reglue.backends.onnx.lowering import OPSET
from reglue.cli import models, samples
from reglue.cli.models import Loaded
from reglue.cli.output import Outcome
from reglue.core import dtypes
from reglue.core.errors import MXNetValueError, suggestion
from reglue.export import check, pt2
from reglue.export.obstacles import WAYS, listed, obstacles
from reglue.export.onnx import onnx_model
from reglue.export.signature import Stripped, trainable
from reglue.export.sizes import Axes, FixedSize, Variation, batch_choices
from reglue.export.source import to_source
from reglue.formats import files, safetensors

Runner = Callable[[Mapping[str, Tensor]], Sequence[Tensor]]
_FOR_WEIGHTS = (".safetensors", ".npz")
# The formats that each option is for.
_OPTIONS: dict[str, Sequence[str]] = {
    **dict.fromkeys(("opset", "float16"), (".onnx",)),
    **dict.fromkeys(("fixed_batch", "dynamic", "samples", "mean", "std"), (".onnx", ".pt2", ".py")),
}


class _Failure(Exception):
    """The converted model does not run."""


def _onnx(loaded: Loaded, axes: Axes, arguments: Namespace, path: str) -> Runner:
    opset = OPSET if arguments.opset is None else arguments.opset
    onnx_model(loaded.model, loaded.inputs(), axes, opset, arguments.float16).save(path)
    session = onnxruntime.new_session(path)
    return lambda batch: [torch.from_numpy(x) for x in session.run(None, {k: v.numpy() for k, v in batch.items()})]


def _in_torch(module: Callable[..., Any]) -> Runner:
    def run(batch: Mapping[str, Tensor]) -> Sequence[Tensor]:
        with torch.no_grad():
            outputs = module(*batch.values())
        return outputs if isinstance(outputs, tuple) else [outputs]

    return run


def _pt2(loaded: Loaded, axes: Axes, arguments: Namespace, path: str) -> Runner:
    program = pt2.to_pt2(loaded.model, loaded.inputs(), axes)
    with pt2.quietly():
        torch.export.save(program, path)
        return _in_torch(torch.export.load(path).module())


def _source(loaded: Loaded, axes: Axes, arguments: Namespace, path: str) -> Runner:
    to_source(loaded.model, loaded.inputs(), trainable(loaded.model.graph)).save(path)
    namespace: dict[str, Any] = {"__file__": path}
    exec(compile(files.read_bytes(path), os.path.basename(path), "exec"), namespace)
    return _in_torch(namespace["load"]())


_WRITERS = {".onnx": _onnx, ".pt2": _pt2, ".py": _source}


def _removed(stripped: Stripped) -> list[str]:
    lists = {
        "Training heads and their labels were removed, so these only predict": [
            f"{node.name} ({node.op})" for node in stripped.replaced
        ],
        "These outputs need a label, and were removed": [entry.name for entry in stripped.dropped],
    }
    return [f"{what}: {', '.join(names)}." for what, names in lists.items() if names]


def _axes_to_try(loaded: Loaded, arguments: Namespace) -> list[Axes]:
    """Each has what --dynamic asks for. Of the batch axes, a format takes as many as it can."""
    inputs, asked = loaded.inputs(), dict[str, set[int]]()
    for name, wanted in arguments.dynamic or ():
        if name not in inputs:
            raise MXNetValueError(f"--dynamic names no input, {name!r}.{suggestion(name, inputs)}")
        if max(wanted) >= (rank := len(inputs[name].shape or ())):
            raise MXNetValueError(f"--dynamic names axis {max(wanted)} of {name}, which has {rank} axes.")
        asked.setdefault(name, set()).update(wanted)
    choices = [{}] if arguments.fixed_batch else batch_choices(loaded.model, inputs)
    return [
        {name: sorted({*batch.get(name, ()), *asked.get(name, ())}) for name in {**batch, **asked}} for batch in choices
    ]


def _written(loaded: Loaded, arguments: Namespace, extension: str, path: str) -> tuple[Runner, Axes, list[str]]:
    *generous, last = _axes_to_try(loaded, arguments)
    for axes in generous:
        with contextlib.suppress(FixedSize):
            return _WRITERS[extension](loaded, axes, arguments, path), axes, []
    cause = f"A {extension} of this graph" if generous else "The graph"
    notes = [] if arguments.fixed_batch else [f"{cause} takes only this batch size."]
    return _WRITERS[extension](loaded, last, arguments, path), last, notes


def _checked(
    loaded: Loaded, run: Runner, batch: Mapping[str, Tensor], backend: str, tolerance: float
) -> check.Agreement:
    def converted() -> Sequence[Tensor]:
        try:
            return run(batch)
        except Exception as error:  # the runtimes' errors have no base class of their own
            raise _Failure(error) from error

    try:
        return check.compare(loaded.model.graph, converted, loaded.model.predictor(batch, backend), tolerance)
    except _Failure as error:
        shapes = ", ".join(str(tuple(each.shape)) for each in batch.values())
        return check.Agreement(1, f"the result fails on inputs of {shapes}: {error}")


def _model(loaded: Loaded, arguments: Namespace, extension: str) -> Outcome:
    loaded, stripped = loaded.for_export()
    model, out = loaded.model, arguments.out
    if blocking := obstacles(model.graph, extension, list(model.weights)):
        raise MXNetValueError(f"Cannot write {out}. {listed(blocking)}. --output LAYER cuts the graph before that.")
    inputs, tolerance = loaded.inputs(), arguments.tolerance
    if tolerance is None:
        tolerance = max(check.usual_tolerance(model, inputs), check.HALF_TOLERANCE * arguments.float16)
    # An int8 original is what the integer kernels give, and not torch's imitation of them.
    backend = "onnxruntime" if model.graph.is_int8 and extension == ".onnx" else "aten"
    folder, name = os.path.split(out)
    with (
        files.reporting("write", out),
        tempfile.TemporaryDirectory(dir=None if os.path.exists(out) else folder or ".") as scratch,
    ):
        run, axes, notes = _written(loaded, arguments, extension, os.path.join(scratch, name))
        variation = Variation(model, inputs, axes)
        variation.require(variation.wanted)
        batches = samples.for_checking(arguments, loaded, variation.examples())
        verdict = check.combined([_checked(loaded, run, batch, backend, tolerance) for batch in batches])
        written = {os.path.join(folder, x.name): x for x in sorted(os.scandir(scratch), key=lambda x: x.name != name)}
        size = sum(each.stat().st_size for each in written.values())
        with contextlib.ExitStack() as stack:
            for target, source in written.items():
                shutil.copyfileobj(
                    stack.enter_context(open(source, "rb")), stack.enter_context(files.replacing(target))
                )
    notes = [*_removed(stripped), *notes]
    fields = {"out": out, "files": list(written), "bytes": size, "largest_error": verdict.error, "dynamic": axes}
    text = "\n".join([*notes, f"Wrote {' and '.join(written)} ({size:,} bytes). {verdict}"])
    return Outcome(fields | {"notes": [*notes, *verdict.notes]}, text, verdict.against(tolerance))


def _weights(weights: Mapping[str, Tensor], arguments: Namespace, extension: str) -> Outcome:
    file, out = io.BytesIO(), arguments.out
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
    verdict = check.Agreement(check.largest_error([again[name] for name in weights], list(weights.values())))
    with files.replacing(out) as target:
        size = target.write(file.getvalue())
    fields = {"out": out, "bytes": size, "largest_error": verdict.error}
    return Outcome(fields, f"Wrote {out} ({size:,} bytes). {verdict}", verdict.against(arguments.tolerance or 0))


def _warn_of_ignored_gammas(loaded: Loaded) -> None:
    fixed = [
        node.inputs[1].name
        for node in loaded.model.graph.operators
        if node.call and getattr(node.values, "fix_gamma", False)
    ]
    if ignored := [name for name in fixed if name in loaded.model.weights and (loaded.model.weights[name] != 1).any()]:
        warnings.warn(
            f"The model uses 1 in place of {len(ignored)} of these gammas, such as {ignored[0]} (fix_gamma).",
            stacklevel=1,
        )


def main(arguments: Namespace) -> Outcome:
    out = arguments.out
    extension = os.path.splitext(out)[1].lower()
    if extension not in (*WAYS, *_FOR_WEIGHTS):
        raise MXNetValueError(f"OUT must end in .py, .onnx, .pt2, .safetensors or .npz, but it is {out}.")
    for option, formats in _OPTIONS.items():
        if (value := getattr(arguments, option)) is not None and value is not False and extension not in formats:
            raise MXNetValueError(f"--{option.replace('_', '-')} is only for {', '.join(formats)}, but OUT is {out}.")
    if extension in _FOR_WEIGHTS and arguments.model.endswith((".params", ".nd")):
        if arguments.input or arguments.params or arguments.output or arguments.imports:
            raise MXNetValueError(
                f"--input, --output, --import and --params need a graph, but {arguments.model} has none."
            )
        return _weights(models.read_weights(arguments.model), arguments, extension)
    with models.loading(arguments, must_run=False) as loaded:
        if extension in WAYS:
            return _model(loaded, arguments, extension)
        _warn_of_ignored_gammas(loaded)
        return _weights(loaded.model.weights, arguments, extension)
