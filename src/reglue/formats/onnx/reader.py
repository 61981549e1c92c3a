"""The walk over an ONNX graph.

MXNet's operators take sizes as attributes, where ONNX computes them. So the walk imagines two runs, with different
sizes on the dynamic axes, and computes whatever depends only on shapes for both. What comes out the same is a constant.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reglue.core import dtypes
from reglue.core.errors import Invalid, MXNetError
from reglue.core.source import Origin
from reglue.formats import files
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node
from reglue.ops.attributes import Shape, spell
from reglue.ops.rules import Spec

Array = np.ndarray[Any, Any]


class Known(NamedTuple):
    """A value that does not depend on the data, in each of the two runs."""

    name: str
    first: Array
    second: Array


Value = Entry | Known | None
readers: dict[str, Callable[..., Entry | Sequence[Entry]]] = {}


def reads(*op_types: str) -> Callable[[Any], Any]:
    """Register a function of the reader and the input values, which returns the outputs."""

    def register(function: Any) -> Any:
        readers.update(dict.fromkeys(op_types, function))
        return function

    return register


def require(holds: Any, what: str) -> None:
    if not holds:
        raise Invalid(f"there is no MXNet form of {what}.")


class Reader:
    def __init__(self, opset: int, source: str | None) -> None:
        import onnx

        self.onnx, self.opset, self._origin = onnx, opset, Origin(file=source)
        self._runs = Inference(), Inference()
        self._variables: dict[str, Entry] = {}
        self.weights: dict[str, Tensor] = {}
        self.op_type = self.name = ""
        self.attrs: dict[str, Any] = {}
        self.output_count = self._made = 0

    def variable(self, name: str, shapes: Sequence[Shape], dtype: torch.dtype) -> Entry:
        node = Node(None, name, attrs={"__dtype__": spell(dtypes.CODES[dtype])}, origin=self._origin)
        for run, shape in zip(self._runs, shapes):
            run.learn(Entry(node), Spec(shape, dtype))
        return self._variables.setdefault(name, Entry(node))

    def entry(self, value: Value) -> Entry:
        """A constant that an operator takes becomes a parameter. MXNet has no scalars and no arithmetic on bool."""
        if isinstance(value, Entry):
            return value
        assert value is not None
        if value.name not in self._variables:
            array = np.array(self.constant(value), ndmin=1)
            self.weights[value.name] = tensor = torch.from_numpy(
                array.astype("float32") if array.dtype == bool else array
            )
            self.variable(value.name, [array.shape] * 2, tensor.dtype).node.attrs["__shape__"] = spell(array.shape)
        return self._variables[value.name]

    def derived(self, purpose: str, array: Any) -> Known:
        return Known(f"{self.name}_{purpose}", array, array)

    def constant(self, value: Value) -> Array:
        if not (
            isinstance(value, Known) and (value.first is value.second or np.array_equal(value.first, value.second))
        ):
            raise Invalid("it needs a constant where the model computes a value, or has a dynamic size")
        return value.first

    def setting(self, name: str, value: Value, default: Any = None) -> Any:
        """What was an attribute in older opsets, and is an input in newer ones."""
        return self.attrs.get(name, default) if value is None else self.constant(value).tolist()

    def add(self, op: str, *inputs: Value, **attrs: Any) -> Entry:
        self._made += 1
        node = Node.of(
            op, f"{self.name}_{op.strip('_').lower()}{self._made}", list(map(self.entry, inputs)), self._origin, **attrs
        )
        for run in self._runs:
            run.add(node)
            run.settle()
        return Entry(node)

    def shapes(self, value: Value) -> list[Shape]:
        if isinstance(value, Known):
            return [value.first.shape, value.second.shape]
        assert value is not None
        return [run[value].shape or () for run in self._runs]

    def shape(self, value: Value) -> Shape:
        return self.shapes(value)[0]

    def dtype(self, value: Value) -> torch.dtype:
        return self._runs[0][self.entry(value)].dtype or torch.float32

    def element(self, code: int) -> torch.dtype:
        dtype = dtypes.as_torch(self.onnx.helper.tensor_dtype_to_np_dtype(code))
        return torch.float32 if dtype is torch.bool else dtype

    def node(self, node: Any, inputs: Sequence[Value]) -> Sequence[Value]:
        self.op_type, self.name, self.output_count, self._made = node.op_type, node.output[0], len(node.output), 0
        values = {each.name: self.onnx.helper.get_attribute_value(each) for each in node.attribute}
        self.attrs = {name: each.decode() if isinstance(each, bytes) else each for name, each in values.items()}
        if node.op_type in ("Shape", "Size") and isinstance(inputs[0], Entry):
            first, second = (np.broadcast_to(np.float32(0), shape) for shape in self.shapes(inputs[0]))
            inputs = [Known("", first, second)]
        if not any(isinstance(each, Entry) for each in inputs) and not node.op_type.startswith("Random"):
            return self._computed(node, inputs)
        if node.domain not in ("", "ai.onnx") or node.op_type not in readers:
            raise Invalid("there is no MXNet form of this operator")
        found = readers[node.op_type](self, *inputs)
        results = [found] if isinstance(found, Entry) else found
        if self._made and results[0].node.name.startswith(f"{self.name}_"):
            results[0].node.name = self.name
        return results

    def _computed(self, node: Any, inputs: Sequence[Any]) -> list[Known]:
        from onnx.reference import ReferenceEvaluator

        helper, given = self.onnx.helper, {name: each for name, each in zip(node.input, inputs) if name}
        ends = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (given, node.output))
        evaluator = ReferenceEvaluator(helper.make_graph([node], "", *ends), opsets={"": self.opset})
        first: Any = evaluator.run(None, {name: each.first for name, each in given.items()})
        varies = any(each.first is not each.second for each in given.values())
        second: Any = evaluator.run(None, {name: each.second for name, each in given.items()}) if varies else first
        return list(map(Known, node.output, first, second))


def described(infos: Any, skip: Any = ()) -> list[tuple[str, Shape]]:
    """The name and the shape of each input or output. A dynamic size is 0."""
    return [(x.name, tuple(dim.dim_value for dim in x.type.tensor_type.shape.dim)) for x in infos if x.name not in skip]


def load(path: files.Path) -> Any:
    import onnx

    with files.reporting("read", path):
        try:
            model = onnx.load(path, "protobuf")
        except OSError:
            raise
        except Exception as error:  # protobuf's own
            raise MXNetError(f"Cannot load {path}: it is not an ONNX model ({error}).") from None
    if not model.graph.output:
        raise MXNetError(f"Cannot load {path}: it is not an ONNX model, or it has no outputs.")
    return model


def read(graph: Any, opset: int, source: str | None = None) -> tuple[Graph, dict[str, Tensor]]:
    """Return the graph, and the values of its parameters."""
    reader = Reader(opset, source)
    values: dict[str, Value] = {"": None}
    for each in graph.initializer:
        array = reader.onnx.numpy_helper.to_array(each)
        values[each.name] = Known(each.name, array, array)
    for each, (name, shape) in zip(graph.input, described(graph.input)):
        if name not in values:
            # Sizes that the strides of an image model divide, and that differ from axis to axis.
            shapes = [
                tuple(size or (32 * (axis + run + 5) if axis else run + 2) for axis, size in enumerate(shape)) or (1,)
                for run in (0, 3)
            ]
            values[name] = reader.variable(name, shapes, reader.element(each.type.tensor_type.elem_type))
    for node in graph.node:
        try:
            values.update(zip(filter(None, node.output), reader.node(node, [values[name] for name in node.input])))
        except (Invalid, MXNetError, KeyError, TypeError) as error:
            where = f"{node.op_type} node {node.name or node.output[0]!r}{f' of {source}' if source else ''}"
            reason = f"it needs {error}, which has no MXNet form" if isinstance(error, KeyError) else error
            raise MXNetError(f"Cannot import the {where}: {reason}") from None
    result = Graph.of([reader.entry(values[each.name]) for each in graph.output])
    return result, {node.name: reader.weights[node.name] for node in result.variables if node.name in reader.weights}
