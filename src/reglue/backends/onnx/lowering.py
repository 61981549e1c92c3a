"""The table of lowerings, and the builder that they write to."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reglue.backends.registry import Unsupported
from reglue.core import dtypes
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node
from reglue.ops.attributes import Shape
from reglue.ops.rules import Attrs, is_known

OPSET = 17
_IR_VERSION = 8


class Lowering(NamedTuple):
    build: Callable[..., str | Sequence[str]]
    objection: Callable[[Attrs], str | None]


_lowerings: dict[str, Lowering] = {}


def lowers(*ops: str, unless: Callable[[Attrs], str | bool | None] = lambda attrs: None) -> Callable[[Any], Any]:
    """Register a function of the builder, the attributes and the input names, which returns the output names.

    ``unless`` returns a reason when the attributes rule the lowering out.
    """

    def register(build: Callable[..., str | Sequence[str]]) -> Any:
        for op in ops:
            _lowerings[op] = Lowering(build, lambda attrs: str(unless(attrs) or "") or None)
        return build

    return register


def objection(node: Node) -> str | None:
    """Return why a node cannot be lowered, or None if it can."""
    lowering = _lowerings.get(node.op)
    return "it has no ONNX form" if lowering is None else lowering.objection(node.values)


class Builder:
    """Turns a graph into an ONNX model, one node at a time."""

    def __init__(self, specs: Inference) -> None:
        import onnx  # on first use, as it is slow to import

        self._onnx, self._specs = onnx, specs
        self._nodes: list[Any] = []
        self._initializers: list[Any] = []
        self._names: dict[Entry, str] = {}
        self._count = 0
        self.node: Node  # the one being lowered
        self.any_size = True  # until a lowering asks for a size that may vary

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def add(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        return self.add_multiple(op_type, inputs, 1, **attrs)[0]

    def add_multiple(self, op_type: str, inputs: Sequence[str], count: int, **attrs: Any) -> list[str]:
        outputs = [self._fresh() for _ in range(count)]
        self._nodes.append(self._onnx.helper.make_node(op_type, inputs, outputs, **attrs))
        return outputs

    def constant(self, values: Any, dtype: torch.dtype | None = None) -> str:
        """Add a constant, by default with the dtype of the node's first input."""
        array = np.asarray(values, dtypes.TO_NUMPY[dtype or self.dtype()])
        self._initializers.append(self._onnx.numpy_helper.from_array(array, self._fresh()))
        return str(self._initializers[-1].name)

    def integers(self, values: Any) -> str:
        return self.constant(values, torch.int64)

    def element_type(self, dtype: torch.dtype) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtypes.TO_NUMPY[dtype])))

    def dtype(self, position: int = 0) -> torch.dtype:
        dtype = self._specs[self.node.inputs[position]].dtype
        assert dtype is not None
        return dtype

    def rank(self, position: int = 0) -> int:
        return len(self._specs[self.node.inputs[position]].shape or ())

    def weight_shape(self, position: int) -> Shape:
        """The shape of an input that does not vary with the size of the data."""
        return self._specs[self.node.inputs[position]].shape or ()

    def shape(self, position: int = 0) -> Shape:
        """The shape of an input. The model then holds for these sizes only."""
        self.any_size = False
        return self.weight_shape(position)

    def output_shape(self) -> Shape:
        self.any_size = False
        return self._specs[Entry(self.node)].shape or ()

    def model(self, graph: Graph, constants: Mapping[Node, Tensor]) -> Any:
        """Return the model, whose inputs are the variables that are not constants."""
        for node in graph.nodes:
            if not all(self._specs[entry].is_known for entry in node.outputs):
                raise Unsupported(f"the shape of {node.name} is not known beforehand")
            if node.call is None:
                value = constants.get(node)
                names: Any = self._fresh() if value is None else self.constant(dtypes.to_numpy(value), value.dtype)
            else:
                self.node = node
                names = _lowerings[node.op].build(self, node.values, *(self._names[entry] for entry in node.inputs))
            self._names.update(zip(node.outputs, [names] if isinstance(names, str) else names))
        helper = self._onnx.helper
        inputs = [self._input(Entry(node)) for node in graph.variables if node not in constants]
        outputs = [
            helper.make_tensor_value_info(self.add("Identity", self._names[head]), self._type_of(head), None)
            for head in graph.heads
        ]
        body = helper.make_graph(self._nodes, "reglue", inputs, outputs, self._initializers)
        return helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=_IR_VERSION)

    def _type_of(self, entry: Entry) -> int:
        return self.element_type(self._specs[entry].dtype or torch.float32)

    def _input(self, entry: Entry) -> Any:
        shape, name = self._specs[entry].shape, self._names[entry]
        assert shape is not None and is_known(shape)
        # The channels stay fixed, because the runtime chooses its memory layout by them.
        sizes = [size if axis == 1 or not self.any_size else f"{name}_{axis}" for axis, size in enumerate(shape)]
        return self._onnx.helper.make_tensor_value_info(name, self._type_of(entry), sizes)
