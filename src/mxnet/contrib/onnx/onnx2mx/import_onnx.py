"""An ONNX graph as a symbol or a block."""

from typing import Any

from mxnet.gluon._symbol_block import SymbolBlock
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol, var
from reglue.core.devices import CPU


class GraphProto:
    """Converts the ``graph`` of a model that ``onnx.load`` gave. ``source`` names its file in errors."""

    def __init__(self, source: str | None = None) -> None:
        self._source = source

    def from_onnx(self, graph: Any, opset_version: int) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
        """Return the symbol, its arguments and its auxiliary states."""
        from reglue.formats import onnx

        found, weights = onnx.read(graph, opset_version, self._source)
        arrays = {name: NDArray._wrap(value, CPU) for name, value in weights.items()}
        aux = {node.name: arrays.pop(node.name) for node in found.variables if node in found.auxiliary}
        return Symbol._of_entries(found.heads), arrays, aux

    def get_graph_metadata(self, graph: Any) -> dict[str, Any]:
        """Return the name and the shape of each input and each output. A dynamic size is 0."""
        from reglue.formats.onnx import described

        inputs = described(graph.input, {each.name for each in graph.initializer})
        return {"input_tensor_data": inputs, "output_tensor_data": described(graph.output)}

    def graph_to_gluon(self, graph: Any, ctx: Any, opset_version: int) -> SymbolBlock:
        """Return a block with its parameters on ``ctx``."""
        symbol, args, aux = self.from_onnx(graph, opset_version)
        block = SymbolBlock(symbol, [var(name) for name, _ in self.get_graph_metadata(graph)["input_tensor_data"]])
        block.params.load_dict(args | aux, ctx, cast_dtype=True, dtype_source="saved")
        return block


def loaded(model_file: Any) -> tuple[GraphProto, Any, int]:
    """Return a converter for a file, its graph and its opset."""
    from reglue.formats import onnx

    model = onnx.load(model_file)
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=1)
    return GraphProto(str(model_file)), model.graph, opset
