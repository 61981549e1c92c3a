"""An ONNX file as a block."""

from typing import Any

from mxnet.contrib.onnx.onnx2mx.import_onnx import loaded
from reglue.core.errors import entry_point


@entry_point
def import_to_gluon(model_file: Any, ctx: Any) -> Any:
    """Return a SymbolBlock with its parameters on ``ctx``."""
    converter, graph, opset = loaded(model_file)
    return converter.graph_to_gluon(graph, ctx, opset)
