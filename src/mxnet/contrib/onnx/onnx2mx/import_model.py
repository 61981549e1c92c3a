"""An ONNX file as a checkpoint."""

from typing import Any

from mxnet.contrib.onnx.onnx2mx.import_onnx import loaded
from reglue.core.errors import entry_point


@entry_point
def import_model(model_file: Any) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Return the symbol, its arguments and its auxiliary states."""
    converter, graph, opset = loaded(model_file)
    return converter.from_onnx(graph, opset)


@entry_point
def get_model_metadata(model_file: Any) -> dict[str, Any]:
    """Return the names and shapes in ``input_tensor_data`` and ``output_tensor_data``."""
    converter, graph, _ = loaded(model_file)
    return converter.get_graph_metadata(graph)
