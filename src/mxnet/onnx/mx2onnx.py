"""Writing a symbol and its parameters as an ONNX model."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray, symbol
from reglue.backends.onnx import lowering
from reglue.compile.model import Model
from reglue.core import dtypes
from reglue.core.checks import require
from reglue.core.errors import entry_point
from reglue.export.onnx import onnx_model
from reglue.export.signature import without_heads
from reglue.formats import files
from reglue.formats.params import bare_name
from reglue.ops.registry import lookup
from reglue.ops.rules import Spec

__all__ = ["export_model", "get_operator_support"]


def get_operator_support(opset_version: int | None = None) -> list[str]:
    """Return the operators that can be exported to a runtime which has this opset. The files have opset 17."""
    if opset_version is not None and opset_version < lowering.OPSET:
        return []
    return [name for name in lowering.lowered_operators() if not lookup(name).internal]


def _weights(params: Any) -> dict[str, Any]:
    params = ndarray.load(params) if isinstance(params, str | os.PathLike) else params or {}
    parts = params if isinstance(params, list | tuple) else [params]
    require(all(isinstance(each, Mapping) for each in parts), "params must be a file, a dict by name, or two dicts.")
    return {bare_name(name): ndarray.array(x, dtype=x.dtype)._data for part in parts for name, x in part.items()}


@entry_point
def export_model(
    sym: Any,
    params: Any,
    in_shapes: Sequence[Sequence[int]] | None = None,
    in_types: Any = np.float32,
    onnx_file_path: files.Path = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Sequence[Sequence[int | None]] | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Sequence[Sequence[int]] | None = None,
) -> files.Path:
    """Write the model for prediction, and return the path. ``sym`` and ``params`` are objects or files.

    The inputs are the variables without a value, in the symbol's order, less the labels of loss heads. With
    ``dynamic``, an axis that is None in ``dynamic_input_shapes`` takes any size. ``run_shape_inference`` stores the
    shapes of the inner values too. Weights over 2 GB go to a second file, whose name ends in ``.data``.
    ``input_type`` and ``input_shape`` are older names.
    """
    import onnx

    sym = symbol.load(sym) if isinstance(sym, str | os.PathLike) else sym
    require(isinstance(sym, symbol.Symbol), f"sym must be a Symbol or a file, but it is a {type(sym).__name__}.")
    model = Model(sym._graph, _weights(params))
    names, shapes = [node.name for node in model.inputs], input_shape or in_shapes or ()
    if len(shapes) > len(names):  # the labels have shapes too
        names = [node.name for node in model.graph.variables if node.name not in model.weights]
    types = in_types if input_type is None else input_type
    types = types if isinstance(types, list | tuple) else [types] * len(names)
    require(len(shapes) == len(types) == len(names), f"Give a shape and a type for each of the inputs {names[:8]}.")
    require(dynamic == (dynamic_input_shapes is not None), "dynamic=True and dynamic_input_shapes go together.")
    patterns = dynamic_input_shapes or shapes
    require(list(map(len, patterns)) == list(map(len, shapes)), "dynamic_input_shapes must have the axes of in_shapes.")
    given = {name: Spec(tuple(shape), dtypes.as_torch(dtype)) for name, shape, dtype in zip(names, shapes, types)}
    axes = {name: [axis for axis, size in enumerate(each) if size is None] for name, each in zip(names, patterns)}
    model = Model(without_heads(model.graph, {*model.weights, *given}).graph, model.weights)
    used = [node.name for node in model.graph.variables if node.name in given]
    result = onnx_model(model, {name: given[name] for name in used}, {name: axes[name] for name in used})
    if run_shape_inference:
        result = result._replace(graph=onnx.shape_inference.infer_shapes(result.graph))
    result.save(onnx_file_path)
    if verbose:
        logging.info("Wrote %d ONNX nodes to %s", len(result.graph.graph.node), onnx_file_path)
    return onnx_file_path
