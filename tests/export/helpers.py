"""Small checkpoints, and ways to convert and run them."""

import json
from pathlib import Path

import numpy as np
import torch

import mxnet as mx
from reglue.backends import onnxruntime
from reglue.cli import main

S = mx.sym
DATA = S.var("data")
WAYS = [".py", ".onnx", ".pt2"]


def uniform(*shape, seed=0):
    return np.random.RandomState(seed).rand(*shape).astype("float32")


def weights_for(symbol, shapes):
    arguments, _, states = symbol.infer_shape(**shapes)
    named = zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states)
    return {
        name: mx.nd.array(uniform(*shape, seed=seed + 1) + (0.5 if name.endswith("_var") else -0.3))
        for seed, (name, shape) in enumerate(named)
        if name not in shapes and not name.endswith("label")
    }


def input_options(**shapes):
    return [word for name, shape in shapes.items() for word in ("--input", f"{name}={','.join(map(str, shape))}")]


def replace_last_operator(prefix, **fields):
    path = Path(prefix + "-symbol.json")
    graph = json.loads(path.read_text())
    graph["nodes"][-1].update(fields)
    path.write_text(json.dumps(graph))


def predict_all(symbol, weights, **inputs):
    values = {**weights, **{name: mx.nd.array(value, dtype=value.dtype) for name, value in inputs.items()}}
    arguments, states = (
        [values[name] for name in names] for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
    )
    return [each.asnumpy() for each in symbol.bind(mx.cpu(), arguments, aux_states=states).forward()]


def predict(symbol, weights, **inputs):
    return predict_all(symbol, weights, **inputs)[0]


def checkpoint(folder, symbol, **shapes):
    prefix, weights = str(folder / "model"), weights_for(symbol, shapes)
    mx.model.save_checkpoint(prefix, 0, symbol, weights, {})
    return prefix, weights


def command(*words):
    """Run the reglue command, and return its status."""
    return main([str(word) for word in words])


def loaded(path):
    """The torch module in a .py or a .pt2."""
    if path.suffix == ".pt2":
        return torch.export.load(path).module()
    exec(path.read_text(), namespace := {"__file__": path})
    return namespace["load"]()


def run_all(path, **inputs):
    if Path(path).suffix == ".onnx":
        return onnxruntime.new_session(str(path)).run(None, inputs)
    outputs = loaded(path)(*map(torch.tensor, inputs.values()))
    return [each.detach().numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]


def run_onnx(path, **inputs):
    return run_all(path, **inputs)[0]


def converted(folder, way, symbol, *options, **shapes):
    prefix, weights = checkpoint(folder, symbol, **shapes)
    assert command("convert", prefix, folder / f"model{way}", *input_options(**shapes), *options) == 0
    return folder / f"model{way}", weights


def assert_same(path, symbol, weights, **inputs):
    for got, want in zip(run_all(path, **inputs), predict_all(symbol, weights, **inputs), strict=True):
        np.testing.assert_allclose(got, want, atol=2e-5, rtol=1e-4)
