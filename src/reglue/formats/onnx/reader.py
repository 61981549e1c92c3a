"""The walk over an ONNX graph.

MXNet's operators take sizes as attributes, where ONNX computes them. So the walk imagines two runs, with different
sizes on the dynamic axes, and computes whatever depends only on shapes for both. What comes out the same is a constant.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reglue.core import dtypes
from reglue.core.errors import Invalid, MXNetError
from reglue.core.source import Origin
from reglue.formats import files
from reglue.formats.onnx.constants import COMPUTED, Array, Calculator
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node, Variable
from reglue.ops.attributes import Shape, spell
from reglue.ops.rules import Spec

MAX_SETTING = 2**16  # numbers in an input that becomes an attribute
_STRIDE = 32  # divides the imagined sizes, as an image model may need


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


class OnnxReader:
    def __init__(self, opset: int, source: str | None, model_bytes: int = 0) -> None:
        import onnx

        self.onnx, self.opset, self._origin = onnx, opset, Origin(file=source)
        self._runs, self._calculator = (Inference(), Inference()), Calculator(opset, model_bytes)
        self._variables: dict[str, Entry] = {}
        self.weights: dict[str, Tensor] = {}
        self.op_type = self.name = ""
        self.attrs: dict[str, Any] = {}
        self.output_count = self._made = 0

    def variable(self, name: str, shapes: Sequence[Shape], dtype: torch.dtype) -> Entry:
        node = Variable(name, attrs={"__dtype__": spell(dtypes.CODES[dtype])}, origin=self._origin)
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
        if value is None:
            return self.attrs.get(name, default)
        require(self.constant(value).size <= MAX_SETTING, f"{name} with more than {MAX_SETTING} numbers")
        return self.constant(value).tolist()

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

    def is_fixed(self, value: Value, axis: int) -> bool:
        first, second = self.shapes(value)
        return first[axis] == second[axis]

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
        if node.op_type in COMPUTED and not any(isinstance(each, Entry) for each in inputs):
            return self._computed(node, inputs)
        if node.domain not in ("", "ai.onnx") or node.op_type not in readers:
            raise Invalid("there is no MXNet form of this operator")
        found = readers[node.op_type](self, *inputs)
        results = [found] if isinstance(found, Entry) else found
        if self._made and results[0].node.name.startswith(f"{self.name}_"):
            results[0].node.name = self.name
        return results

    def _computed(self, node: Any, inputs: Sequence[Any]) -> list[Known]:
        given = {name: each for name, each in zip(node.input, inputs) if name}
        first = self._calculator.run(node, {name: each.first for name, each in given.items()})
        varies = any(each.first is not each.second for each in given.values())
        second = self._calculator.run(node, {name: each.second for name, each in given.items()}) if varies else first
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


@contextmanager
def _importing(part: str, source: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnx, NumPy and our own readers may each trip over a damaged model
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        refusal = MXNetError(f"Cannot import the {part}{f' of {source}' if source else ''}: {reason}")
        raise refusal from (None if isinstance(error, Invalid | MXNetError) else error)


class _Walk:
    """One reading of a graph. Each imagined size is ``rest`` more than a multiple of ``_STRIDE``.

    With a ``multiple``, the result refuses dynamic sizes that it does not divide.
    """

    def __init__(self, graph: Any, opset: int, source: str | None, rest: int = 0, multiple: int = 1) -> None:
        self._source, self._reader = source, OnnxReader(opset, source, _bytes_of(graph))
        self._values: dict[str, Value] = {"": None}
        constants = {each.name for each in graph.initializer}
        for each, (name, shape) in zip(graph.input, described(graph.input)):
            if name not in constants:
                with _importing(f"input {name!r}", source):
                    self._values[name] = self._input(name, shape, each.type.tensor_type.elem_type, rest, multiple)
        outputs = self._outputs(graph)
        with _importing("outputs", source):
            self.graph = Graph.of(list(map(self._reader.entry, outputs)))
        names = (node.name for node in self.graph.variables)
        self.weights = {name: self._reader.weights[name] for name in names if name in self._reader.weights}

    def _input(self, name: str, shape: Shape, element: int, rest: int, multiple: int) -> Entry:
        r = self._reader
        shapes = [  # they differ from axis to axis
            tuple(max(size, 0) or (_STRIDE * (i + run + 5) + rest if i else run + 2) for i, size in enumerate(shape))
            for run in (0, 3)
        ]
        entry = r.variable(name, [each or (1,) for each in shapes], r.element(element))
        for axis in range(1, len(shape)):
            if multiple > 1 and shape[axis] <= 0:
                r.name = f"axis_{axis}_of_{name}_must_be_a_multiple_of_{multiple}"
                parts = r.add("Reshape", entry, shape=(*[0] * axis, -4, -1, multiple, -2))
                entry = r.add("Reshape", parts, shape=(*[0] * axis, -3, -2))
        return entry

    def _value(self, name: str) -> Value:
        if name not in self._values:
            raise Invalid(f"it needs the value {name!r}, which is missing or has no MXNet form.")
        return self._values[name]

    def _outputs(self, graph: Any) -> list[Value]:
        r = self._reader
        for each in graph.initializer:
            with _importing(f"weight {each.name!r}", self._source):
                array = r.onnx.numpy_helper.to_array(each)
            self._values[each.name] = Known(each.name, array, array)
        for node in graph.node:
            with _importing(f"{node.op_type} node {node.name or ''.join(node.output[:1])!r}", self._source):
                inputs = list(map(self._value, node.input))
                if node.op_type == "If":
                    taken = "then_branch" if r.constant(inputs[0]) else "else_branch"
                    results: Sequence[Value] = self._outputs({each.name: each.g for each in node.attribute}[taken])
                else:
                    results = r.node(node, inputs)
            self._values.update((name, each) for name, each in zip(node.output, results) if name)
        with _importing("outputs", self._source):
            return [self._value(each.name) for each in graph.output]

    def agrees_with(self, other: "_Walk") -> bool:
        ours, theirs = ([(node.op, node.name, node.attrs) for node in each.graph.nodes] for each in (self, other))
        pairs = ((each.numpy(), other.weights[name].numpy()) for name, each in self.weights.items())
        return ours == theirs and all(a.tobytes() == b.tobytes() for a, b in pairs)


def _bytes_of(graph: Any) -> int:
    """protobuf cannot measure a whole graph of over 2 GiB."""
    return sum(each.ByteSize() for each in (*graph.initializer, *graph.node))


def read(graph: Any, opset: int, source: str | None = None) -> tuple[Graph, dict[str, Tensor]]:
    """Return the graph, and the values of its parameters."""
    walk = _Walk(graph, opset, source)

    def holds_with(rest: int) -> bool:
        try:
            return walk.agrees_with(_Walk(graph, opset, source, rest))
        except MXNetError:
            return False

    # A setting that comes from a remainder, such as padding to a whole window, looked constant in both runs.
    dynamic = any(size <= 0 for _, shape in described(graph.input) for size in shape[1:])
    if dynamic and any(node.op_type in ("Shape", "Size") for node in graph.node) and not holds_with(1):
        multiple = next(filter(holds_with, (2, 4, 8, 16)), _STRIDE)
        warnings.warn(
            f"As imported, {source or 'the model'} takes only dynamic sizes that are multiples of {multiple}. "
            "For another size, export it with that size fixed.",
            stacklevel=1,
        )
        walk = _Walk(graph, opset, source, multiple=multiple)
    return walk.graph, walk.weights
