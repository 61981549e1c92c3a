"""The table of PyTorch forms, and the writer that they add code to."""

import itertools
import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.backends.registry import Unsupported
from reglue.compile.model import Model
from reglue.core.errors import Invalid, MXNetError
from reglue.core.report import operator_error
from reglue.export.sizes import SizeProbe
from reglue.export.source.code import ForwardBody, Member, Statement, parsed
from reglue.graph.graph import walk
from reglue.graph.inference import has_open_shape
from reglue.graph.node import Entry, Node, Operation
from reglue.ops.attributes import Shape
from reglue.ops.registry import lookup
from reglue.ops.rules import Attrs

_CASTS = {torch.float32: "float", torch.float64: "double", torch.int64: "long", torch.int32: "int", torch.bool: "bool"}


class Form(NamedTuple):
    write: Callable[..., str | Sequence[str]]
    objection: Callable[[Attrs], Any]


_forms: dict[str, Form] = {}


def writes(*ops: str, unless: Callable[[Attrs], Any] = lambda attrs: None) -> Callable[[Any], Any]:
    """Register a function of the writer, the attributes and the inputs' names, which returns Python expressions.

    It returns one for each output, or one that gives them all. ``unless`` returns a reason to decline.
    """

    def register(write: Callable[..., str | Sequence[str]]) -> Any:
        _forms.update({lookup(op).name: Form(write, unless) for op in ops})
        return write

    return register


def written_operators() -> list[str]:
    return sorted(_forms)


def objection(node: Node) -> str | None:
    """Return why a node cannot be written, or None if it can."""
    form = _forms.get(node.op)
    return "it has no PyTorch form" if form is None else str(form.objection(node.values) or "") or None


def literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return "torch.nan" if math.isnan(value) else "torch.inf" if value > 0 else "(-torch.inf)"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if isinstance(value, tuple | list):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    return f"({value})" if isinstance(value, int | float) and value < 0 else str(value)


def call(function: str, *arguments: Any, **keywords: tuple[Any, Any]) -> str:
    """A keyword is a value and its default, and is left out if they are equal. A string is code."""
    given = [f"{key}={literal(value)}" for key, (value, default) in keywords.items() if value != default]
    return f"{function}({', '.join([*map(literal, arguments), *given])})"


def alike(sizes: Sequence[int]) -> int | Shape:
    """torch takes one number for all axes."""
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


class Writer:
    """Turns a graph into scopes and members, one node at a time."""

    def __init__(
        self, weights: Mapping[str, Tensor], trainable: Collection[str], borrows: Callable[[Node], bool] | None
    ) -> None:
        """A node that has no form, or that ``borrows`` picks, calls reglue's kernel, unless ``borrows`` is None."""
        self._weights, self._trainable, self._borrows = weights, trainable, borrows
        self._numbers = itertools.count()
        self._layers: dict[Hashable, str] = {}
        self.members: dict[str, Member] = {}
        self.titles: dict[str, str] = {}  # what each value would best be called
        self.kernels: dict[str, Operation] = {}
        self.notes: dict[str, list[str]] = {}  # what one form leaves for a later one
        self._names: dict[Entry, str] = {}
        self._steps: list[Statement] = []
        self.sizes: SizeProbe
        self.node: Node

    # Code

    def fresh(self, title: str) -> str:
        self.titles[name := f"_v{next(self._numbers)}"] = title
        return name

    def assign(self, targets: str, expression: str) -> None:
        self._steps.append(Statement(self.node.name, parsed(targets), parsed(expression)))

    def let(self, expression: str) -> str:
        """Give a value a name, which may stand in any expression. One that is used once is put back in place."""
        if expression.isidentifier():
            return expression
        self.assign(name := self.fresh(self.node.name), expression)
        return name

    def member(self, member: Member) -> str:
        self.members[name := f"_m{next(self._numbers)}"] = member
        return name

    def constant(self, expression: str) -> str:
        """A tensor that is made once, and moves with the module."""
        return self.member(Member(self.node.name, "constant", expression))

    def layer(self, constructor: str, fixed: Collection[str] = (), **arrays: tuple[int | None, Tensor]) -> str:
        """Each array has the position of the input that it is made from. Equal layers with equal weights are one."""
        sources = {slot: self._sources(position) for slot, (position, _) in arrays.items()}
        frozen = [slot for slot, names in sources.items() if names and not set(names) & set(self._trainable)]
        frozen = [slot for slot in (*fixed, *frozen) if not slot.startswith("running_")]
        key = constructor, tuple(sources.items()) or self.node
        if key not in self._layers:
            made = {
                slot: (self._identity(sources[slot], slot, value), value.detach())
                for slot, (_, value) in arrays.items()
            }
            self._layers[key] = self.member(Member(self.node.name, "layer", constructor, made, frozen))
        return self._layers[key]

    def _sources(self, position: int | None) -> tuple[str, ...]:
        nodes = () if position is None else walk([self.node.inputs[position].node])
        return tuple(self.members[self._names[Entry(node)]].name for node in nodes if node.call is None)

    def _identity(self, sources: tuple[str, ...], slot: str, value: Tensor) -> Hashable:
        """Arrays with one identity are tied."""
        if len(sources) == 1 and value is self._weights[sources[0]]:
            return sources[0]
        return (sources, slot) if sources else object()

    def cast(self, value: str, dtype: torch.dtype, source: torch.dtype | None = None) -> str:
        if dtype is source:
            return value
        return self.let(f"({value}).{_CASTS[dtype]}()" if dtype in _CASTS else f"({value}).to({dtype})")

    def before(self, op: str) -> str:
        """The first input, as it was before any nodes of this operator."""
        entry = self.node.inputs[0]
        while entry.node.op == op:
            entry = entry.node.inputs[0]
        return self._names[entry]

    def indices(self, position: int) -> str:
        return self.cast(self._names[self.node.inputs[position]], torch.int64, self.dtype(position))

    # What is known of the node. A position of None is its first output.

    def _entry(self, position: int | None) -> Entry:
        return Entry(self.node) if position is None else self.node.inputs[position]

    def dtype(self, position: int | None = 0) -> torch.dtype:
        return self.sizes.specs[self._entry(position)].dtype or torch.float32

    def shape(self, position: int | None = 0) -> Shape:
        """As it is now, so only for sizes that a weight decides."""
        if (shape := self.sizes.specs[self._entry(position)].shape) is None:
            raise Unsupported("its number of axes depends on the values of the data")
        return shape

    def rank(self, position: int | None = 0) -> int:
        return len(self.shape(position))

    def stored(self, position: int) -> Tensor | None:
        """The value of an input that is a weight, or weights joined for a fused RNN."""
        node = self.node.inputs[position].node
        if node.call is None:
            member = self.members.get(self._names[Entry(node)])
            return self._weights[member.name] if member and member.kind != "constant" else None
        if self.node.op != "RNN" or node.op not in ("_rnn_param_concat", "Concat", "_npi_concatenate"):
            return None
        values: dict[Entry, Tensor] = {}
        for each in walk([node]):
            if each.call is None and self._names[Entry(each)] in self.members:
                values[Entry(each)] = self._weights[self.members[self._names[Entry(each)]].name]
            elif each is node or each.op in ("Reshape", "_np_reshape", "_npx_reshape"):
                values[Entry(each)] = Model.run_node(each, [values[entry] for entry in each.inputs])[0]
            else:
                return None
        return values[Entry(node)]

    def all_stored(self, first: int = 1) -> list[Tensor] | None:
        """The values of the inputs from ``first`` on, if all are weights."""
        found = [self.stored(position) for position in range(first, len(self.node.inputs))]
        return None if any(each is None for each in found) else [each for each in found if each is not None]

    def made(self, function: str, *arguments: Any) -> str:
        """Call a function of torch that makes the node's output from its shape and these arguments."""
        dtype = self.dtype(None), torch.float32
        sizes = [self.sizes.source(self.node, axis) for axis in range(self.rank(None))] if self._is_open() else []
        shape = [size if isinstance(size, int) else f"{self._names[size[0]]}.shape[{size[1]}]" for size in sizes]
        like = next((self._names[size[0]] for size in sizes if not isinstance(size, int)), None)
        if like is None and not (self.node.call and self.node.call.random):
            return self.constant(call(function, self.shape(None), *arguments, dtype=dtype))
        like = like or self.constant("torch.empty(0)")
        return call(function, shape or self.shape(None), *arguments, dtype=dtype, device=(f"{like}.device", None))

    def _is_open(self) -> bool:
        return has_open_shape(self.node)

    # The whole graph

    def scope(self, sizes: SizeProbe, parameters: Mapping[Node, str], members: Mapping[Node, str]) -> ForwardBody:
        """Write a graph, each of whose variables is a parameter of ``forward`` or a member."""
        outer = self._names, self._steps
        self._names, self._steps = {Entry(node): name for node, name in {**parameters, **members}.items()}, []
        for node in sizes.graph.operators:
            self.sizes, self.node = sizes, node
            self._write(node)
        scope = ForwardBody(list(parameters.values()), self._steps, [parsed(self._names[h]) for h in sizes.graph.heads])
        self._names, self._steps = outer
        scope.prune()
        for step in scope.steps:
            if step.failure:
                raise step.failure
        return scope

    def weight(self, name: str) -> str:
        value = self._weights[name]
        learned = name in self._trainable and value.is_floating_point()
        constructor = call("torch.zeros", tuple(value.shape), dtype=(value.dtype, torch.float32))
        return self.member(Member(name, "parameter" if learned else "buffer", constructor, {"": (name, value)}))

    def body(self, number: int, title: str, places: Sequence[int], first: Sequence[int]) -> tuple[str, list[str]]:
        """Make a module of a subgraph, whose variables take the node's inputs at ``places``.

        It takes the inputs at ``first``, and then the others that are not weights. Those are returned too.
        """
        node, sizes = self.node, self.sizes
        outside = [self._names[entry] for entry in node.inputs]
        others = [place for place in dict.fromkeys(places) if place not in first and outside[place] not in self.members]
        variables = dict(zip(node.subgraphs[number].variables, places))
        names = {place: self.fresh(node.inputs[place].node.name) for place in (*first, *others)}
        inside = {variable: names.get(place, outside[place]) for variable, place in variables.items()}
        scope = self.scope(sizes.within(node, number), {}, inside)
        scope.parameters, scope.as_tuple = list(names.values()), title != "condition"
        self.node, self.sizes = node, sizes
        return self.member(Member(f"{node.name}_{title}", "module", scope=scope)), [outside[place] for place in others]

    def _write(self, node: Operation) -> None:
        inputs = [self._names[entry] for entry in node.inputs]
        outputs = [self.fresh(node.name) for _ in node.outputs]
        try:
            found = self._form(node, inputs)
        except Unsupported as reason:
            if self._borrows is None:
                self.assign(literal(outputs), "None")
                self._steps[-1].failure = _refusal(node, reason)
                found = outputs
            else:
                self.kernels[kernel := f"_kernel{len(self.kernels)}"] = node
                found = call(kernel, "self.training", *inputs)
        if isinstance(found, str) and len(outputs) > 1:
            self.assign(literal(outputs), found)
            found = outputs
        self._names.update(zip(node.outputs, map(self.let, [found] if isinstance(found, str) else found)))

    def _form(self, node: Operation, inputs: Sequence[str]) -> str | Sequence[str]:
        if reason := objection(node) or (self._borrows and self._borrows(node)):
            raise Unsupported(reason)
        if node.call.op.widen == "integers" and not self.dtype().is_floating_point:
            raise Unsupported("it computes with integers as if they were floats")
        return _forms[node.op].write(self, node.values, *inputs)


def _refusal(node: Node, reason: object) -> MXNetError:
    problem = Invalid(f"cannot write {node.name} in PyTorch: {reason}.", fix="Cut the graph before it.")
    return operator_error(node.op, problem, (), node.origin, node.name)
