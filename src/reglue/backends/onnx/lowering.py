"""The table of lowerings, and the builder that they write to."""

import functools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from reglue.backends.registry import Unsupported
from reglue.core import dtypes
from reglue.core.devices import CPU
from reglue.graph.control_flow import subgraph_inputs
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, has_open_shape, infer, sized
from reglue.graph.node import Entry, Node
from reglue.ops.attributes import Shape
from reglue.ops.registry import Run, lookup
from reglue.ops.rules import Attrs

OPSET = 17
_IR_VERSION = 8
_LARGE = 1024  # elements
Size = int | str  # a number, or the name of an int64 value of shape (1,)
_ON_SIZES = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.floordiv}
# The ONNX operators that make NaN or an infinity of ordinary numbers, and those that never give one.
_LEAVE_FINITE = {
    "If", "Loop",
    "Acos", "Acosh", "Asin", "Atanh", "Cosh", "Div", "Exp", "Log", "LRN", "Mod", "Pow", "Reciprocal", "ReduceProd",
    "Sinh", "Sqrt",
}  # fmt: skip
_GIVE_FINITE = {
    "And", "ArgMax", "ArgMin", "Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual",
    "NonMaxSuppression", "Not", "Or", "QuantizeLinear", "Shape", "Xor",
}  # fmt: skip


class FixedAxis(Unsupported):
    """A form needs a size as a number, and that size is dynamic."""


class Lowering(NamedTuple):
    build: Callable[..., str | Sequence[str]]
    objection: Callable[[Attrs], str | None]
    in_regions: bool


_lowerings: dict[str, Lowering] = {}


def lowers(
    *ops: str, unless: Callable[[Attrs], Any] = lambda attrs: None, in_regions: bool = True
) -> Callable[[Any], Any]:
    """Register a function of the builder, the attributes and the input names, which returns the output names.

    ``unless`` returns a reason when the attributes rule the lowering out. A form that is not ``in_regions`` is only
    for files, as it is random, or rounds or checks otherwise than the kernel, or is no faster.
    """

    def register(build: Callable[..., str | Sequence[str]]) -> Any:
        for op in ops:
            _lowerings[lookup(op).name] = Lowering(build, lambda attrs: str(unless(attrs) or "") or None, in_regions)
        return build

    return register


def lowered_operators(in_regions: bool = False) -> list[str]:
    return sorted(name for name, each in _lowerings.items() if each.in_regions or not in_regions)


def objection(node: Node, in_regions: bool = False) -> str | None:
    """Return why a node cannot be lowered, or None if it can."""
    lowering = _lowerings.get(node.op)
    if lowering and in_regions and not lowering.in_regions:
        return "its ONNX form is only for files"
    return "it has no ONNX form" if lowering is None else lowering.objection(node.values)


class Target(NamedTuple):
    """What the model is for."""

    dynamic: bool = True  # sizes are read when the model runs, wherever a lowering can do that
    weight_bits: int = 8  # what the integer kernels can multiply without saturating
    fuses_sums: bool = False  # an integer convolution can add another value before it rounds
    finite_inputs: bool = False  # whoever runs the model sees to it that no input holds NaN or an infinity
    has_exact_sigmoid: bool = False
    has_exact_exp: bool = True
    opset: int = OPSET  # 13 at the least


class DynamicSizes(Protocol):
    """How the sizes in a file change with its dynamic axes."""

    def varies(self, entry: Entry, axis: int) -> bool: ...

    def source(self, node: Node, axis: int) -> int | tuple[Entry, int]:
        """For a size that a node leaves to its uses: the number, or an axis of an earlier value that has it."""

    def within(self, node: Node, number: int) -> "DynamicSizes": ...


def _with_inner(node: Any) -> Iterator[Any]:
    """An ONNX node, and those of its subgraphs."""
    yield node
    for inner in (each for attribute in node.attribute for each in attribute.g.node):
        yield from _with_inner(inner)


class OnnxBuilder:
    """Turns a graph into an ONNX model, one node at a time. A lowering handles the names of values."""

    def __init__(self, specs: Inference, target: Target, variation: DynamicSizes | None = None) -> None:
        import onnx  # on first use, as it is slow to import

        self._onnx, self.specs, self.target, self.variation = onnx, specs, target, variation
        self._nodes: list[Any] = []
        self._values: dict[str, Tensor] = {}
        self._count = 0
        self.names: dict[Entry, str] = {}
        self.notes: dict[str, Any] = {}  # what one lowering leaves for a later one, by the name of a value
        self.absorbed: set[Node] = set()  # nodes whose work was done by the node before them
        self.pinned: list[tuple[Node, Entry, int]] = []  # the sizes that are written into the model
        self._unsure: set[str] = set()  # the values that may hold NaN or an infinity, overflow of sums aside
        self.exposed: dict[str, Node] = {}  # the ONNX operators that take such a value, and a node that each is for
        self.graph: Graph
        self.node: Node  # the one being lowered

    # Nodes and constants

    def _fresh(self) -> str:
        self._count += 1
        return f"_{self._count}"

    def add(self, op_type: str, *inputs: str, **attrs: Any) -> str:
        return self.add_multiple(op_type, inputs, 1, **attrs)[0]

    def add_multiple(self, op_type: str, inputs: Sequence[str], count: int, **attrs: Any) -> list[str]:
        outputs = [self._fresh() for _ in range(count)]
        self._nodes.append(self._onnx.helper.make_node(op_type, inputs, outputs, self.node.name + outputs[0], **attrs))
        if exposed := not self._unsure.isdisjoint(inputs[:1] if op_type == "Clip" else inputs):
            self.exposed.setdefault(op_type, self.node)
        if (exposed and op_type not in _GIVE_FINITE) or self._may_leave_finite(op_type, inputs):
            self._unsure.update(outputs)
        return outputs

    def _may_leave_finite(self, op_type: str, inputs: Sequence[str]) -> bool:
        last = self._values.get(inputs[-1]) if inputs else None
        if op_type == "BatchNormalization":
            return last is None or bool((last < 0).any())
        if op_type == "Div" and last is not None:
            return not last.all()
        return op_type in _LEAVE_FINITE

    def is_finite(self, name: str) -> bool:
        """Is a value, which has the dtype of the node's first input, known to hold neither NaN nor an infinity?"""
        return name not in self._unsure or not self.dtype().is_floating_point

    def as_finite_as(self, source: str, result: str) -> str:
        """State that ``result`` is finite wherever ``source`` is, whatever steps lie between."""
        if source not in self._unsure:
            self._unsure.discard(result)
        return result

    def tensor(self, value: Tensor) -> str:
        name = self._fresh()
        self._values[name] = value
        if (
            value.is_floating_point()
            and not value.sum(dtype=torch.promote_types(value.dtype, torch.float32)).isfinite()
        ):
            self._unsure.add(name)
        return name

    def constant(self, values: Any, dtype: torch.dtype | None = None) -> str:
        """Add a constant, by default with the dtype of the node's first input."""
        return self.tensor(torch.from_numpy(np.array(values)).to(dtype or self.dtype()))

    def integers(self, values: Any) -> str:
        return self.constant(values, torch.int64)

    def value(self, name: str) -> Tensor | None:
        """Return the value of a constant, or None for anything else."""
        return self._values.get(name)

    def cast(self, name: str, dtype: torch.dtype, source: torch.dtype | None = None) -> str:
        if source is dtype:
            return name
        result = self.add("Cast", name, to=self.element_type(dtype))
        if not dtype.is_floating_point:
            self._unsure.discard(result)
        return result

    def reshape(self, name: str, sizes: Sequence[Size]) -> str:
        """As in ONNX, 0 keeps an axis and -1 takes what is left."""
        return self.add("Reshape", name, self.vector(sizes))

    def element_type(self, dtype: torch.dtype) -> int:
        if dtype is torch.bfloat16:
            raise Unsupported("it has bfloat16 values")
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtypes.TO_NUMPY[dtype])))

    # What is known of the node. A position of None is its first output.

    def _entry(self, position: int | None) -> Entry:
        return Entry(self.node) if position is None else self.node.inputs[position]

    def dtype(self, position: int | None = 0) -> torch.dtype:
        dtype = self.specs[self._entry(position)].dtype
        assert dtype is not None
        return dtype

    def rank(self, position: int | None = 0) -> int:
        return len(self.weight_shape(position))

    def weight_shape(self, position: int | None) -> Shape:
        """The shape as it is now, for sizes that a weight decides."""
        return self.specs[self._entry(position)].shape or ()

    def fixed(self, position: int | None, axis: int) -> int:
        """A size as a number. The model then holds for this size only."""
        entry = self._entry(position)
        if self.varies(position, axis):
            raise FixedAxis(f"its ONNX form needs axis {axis} to have one size, but it is dynamic")
        if self.names.get(entry) not in self._values:
            self.pinned.append((self.node, entry, axis))
        return self.weight_shape(position)[axis]

    def varies(self, position: int | None, axis: int) -> bool:
        """Is a size known to change with a dynamic axis of the file?"""
        return self.variation is not None and self.variation.varies(self._entry(position), axis)

    def open_sizes(self) -> list[Size]:
        """The sizes of a node that makes an array, some of which its uses may decide."""
        if self.variation is None:
            return list(self.weight_shape(None))
        sources = (self.variation.source(self.node, axis) for axis in range(self.rank(None)))
        return [each if isinstance(each, int) else self.size_of(self.names[each[0]], each[1]) for each in sources]

    def size_of(self, name: str, axis: int) -> str:
        if self.target.opset < 15:
            return self.add("Gather", self.add("Shape", name), self.integers([axis]))
        return self.add("Shape", name, start=axis, end=axis + 1)

    def sizes(self, position: int = 0) -> list[Size]:
        """The sizes of an input, whatever they are when the model runs."""
        name, shape = self.names[self._entry(position)], self.weight_shape(position)
        if name in self._values or not self.target.dynamic:
            return list(shape)
        return [self.size_of(name, axis) for axis in range(len(shape))]

    def vector(self, sizes: Sequence[Size]) -> str:
        if all(isinstance(size, int) for size in sizes):
            return self.integers(list(sizes))
        return self.add("Concat", *(self.integers([s]) if isinstance(s, int) else s for s in sizes), axis=0)

    def calculate(self, op_type: str, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return int(_ON_SIZES[op_type](a, b))
        return self.as_finite_as("", self.add(op_type, self.vector([a]), self.vector([b])))

    def over_root(self, data: str, size: Size) -> str:
        """Divide by the square root of a size."""
        root = self.add("Sqrt", self.cast(self.scalar(size), self.dtype()))
        return self.as_finite_as(data, self.add("Div", data, root))

    def product(self, sizes: Sequence[Size]) -> Size:
        return functools.reduce(functools.partial(self.calculate, "Mul"), sizes or [1])

    def scalar(self, size: Size) -> str:
        return self.integers(size) if isinstance(size, int) else self.add("Squeeze", size)

    def count_to(self, size: Size) -> str:
        return self.add("Range", self.integers(0), self.scalar(size), self.integers(1))

    # The whole graph

    def lower(self, graph: Graph, constants: Mapping[Node, Tensor]) -> None:
        """Raises ``Unsupported``, and then ``node`` is the culprit."""
        for node in graph.variables:
            self.names[Entry(node)] = self.tensor(constants[node]) if node in constants else self._fresh()
            if node not in constants and not self.target.finite_inputs:
                self._unsure.add(self.names[Entry(node)])
        self._lower_operators(graph)

    def inlined(self, number: int, inputs: Sequence[str]) -> list[str]:
        """Lower one of the node's subgraphs on these values of its variables, and return its outputs."""
        outer = self.graph, self.node, self.specs, self.variation, self.names
        body, given = self.node.subgraphs[number], subgraph_inputs(self.node, [self.specs[e] for e in self.node.inputs])
        self.specs = infer(body, dict(zip(body.variables, given[number])))
        self.variation = self.variation and self.variation.within(self.node, number)
        self.names = dict(zip(map(Entry, body.variables), inputs))
        self._lower_operators(body)
        outputs = [self.names[head] for head in body.heads]
        self.graph, self.node, self.specs, self.variation, self.names = outer
        return outputs

    def subgraph(
        self,
        takes: Sequence[tuple[torch.dtype, int]],
        gives: Sequence[torch.dtype],
        build: Callable[..., Sequence[str]],
    ) -> Any:
        """The body of a Loop or a branch of an If. ``takes`` has the dtype and the rank of each input of ``build``."""
        outer, self._nodes = self._nodes, []
        inputs, describe = [self._fresh() for _ in takes], self._onnx.helper.make_tensor_value_info
        self._unsure.update(inputs)
        outputs = [self.add("Identity", each) for each in build(*inputs)]
        nodes, self._nodes = self._live(self._nodes, set(outputs)), outer
        return self._onnx.helper.make_graph(
            nodes,
            self._fresh(),
            [describe(name, self.element_type(dtype), [None] * rank) for name, (dtype, rank) in zip(inputs, takes)],
            [describe(name, self.element_type(dtype), None) for name, dtype in zip(outputs, gives, strict=True)],
        )

    def _lower_operators(self, graph: Graph) -> None:
        self.graph = graph
        folded = self._fold(graph)
        for node in graph.operators:
            if node in folded:
                continue
            self.node, inputs = node, [self.names[entry] for entry in node.inputs]
            if reason := objection(node):
                raise Unsupported(reason)
            if not all(self.specs[entry].is_known for entry in (*node.inputs, *node.outputs)):
                raise Unsupported(f"the shape of {node.name} is not known beforehand")
            if node.call and node.call.op.widen == "integers" and not self.dtype().is_floating_point:
                raise Unsupported(f"{node.name} computes with integers as if they were floats")
            names = inputs[0] if node in self.absorbed else _lowerings[node.op].build(self, node.values, *inputs)
            self.names.update(zip(node.outputs, [names] if isinstance(names, str) else names))
            for entry in node.outputs:
                if not (self.specs[entry].dtype or torch.float32).is_floating_point:
                    self._unsure.discard(self.names[entry])

    def _fold(self, graph: Graph) -> Collection[Node]:
        """Compute what depends on constants alone."""
        folded = set()
        for node in graph.operators:
            call = node.call
            values = [self._values.get(self.names.get(entry, "")) for entry in node.inputs]
            tensors = [value for value in values if value is not None]
            if len(tensors) < len(values) or call.random or call.op.runs_python or node.subgraphs:
                continue
            if has_open_shape(node):
                if self.variation is not None:
                    continue
                call = sized(node, self.specs).call or call
            results = call.run(tensors, Run(CPU, False))
            self.names.update(zip(node.outputs, map(self.tensor, results)))
            folded.add(node)
        return folded

    @staticmethod
    def _live(nodes: Sequence[Any], needed: set[str]) -> list[Any]:
        """Return the nodes that lead to ``needed``, which gains the values that they take."""
        live = []
        for node in reversed(nodes):
            if not needed.isdisjoint(node.output):
                needed.update(name for inner in _with_inner(node) for name in inner.input)
                live.append(node)
        return live[::-1]

    def model(
        self,
        inputs: Mapping[Node, tuple[str, Any]],
        outputs: Sequence[tuple[str, Any]],
        apart: dict[str, Tensor] | None = None,
    ) -> Any:
        """Each input and output has a name and a list of sizes, in which a string is a size that varies.

        If there is ``apart``, it receives the large constants, and the model has them as further inputs.
        """
        helper, heads = self._onnx.helper, self.graph.heads
        ends = [helper.make_node("Identity", [self.names[head]], [name]) for head, (name, _) in zip(heads, outputs)]
        needed = {name for name, _ in outputs}
        renamed = {self.names[Entry(node)]: name for node, (name, _) in inputs.items()}
        for node in self.graph.variables:
            if node not in inputs and not node.name.startswith("_") and node.name not in {*needed, *renamed.values()}:
                renamed[self.names[Entry(node)]] = node.name
        live = self._live([*self._nodes, *ends], needed)
        for node in (inner for each in live for inner in _with_inner(each)):
            node.input[:] = [renamed.get(name, name) for name in node.input]

        def described(entry: Entry, name: str, sizes: Any) -> Any:
            return helper.make_tensor_value_info(
                name, self.element_type(self.specs[entry].dtype or torch.float32), sizes
            )

        given = [described(Entry(node), *each) for node, each in inputs.items()]
        results = [described(head, *each) for head, each in zip(heads, outputs)]
        model = helper.make_model(
            helper.make_graph(live, "reglue", given, results),
            opset_imports=[helper.make_opsetid("", self.target.opset)],
            ir_version=_IR_VERSION,
            producer_name="reglue",
        )
        for name, value in self._values.items():
            if name in needed and apart is not None and value.numel() >= _LARGE:
                apart[name := renamed.get(name, name)] = value
                model.graph.input.append(
                    helper.make_tensor_value_info(name, self.element_type(value.dtype), value.shape)
                )
            elif name in needed:
                self.element_type(value.dtype)
                model.graph.initializer.append(
                    self._onnx.numpy_helper.from_array(dtypes.to_numpy(value), renamed.get(name, name))
                )
        return model
