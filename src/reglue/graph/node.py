"""Nodes, and the entries that connect them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import torch

from reglue.core import dtypes
from reglue.core.errors import MXNetError
from reglue.core.source import Origin
from reglue.ops.attributes import UNREADABLE, Shape, parser_for, spell
from reglue.ops.call import Call, bind
from reglue.ops.rules import Spec

INT8 = "__int8__"  # the annotation of a layer whose product is to be one of integers
_serials = itertools.count()


class Entry(NamedTuple):
    """One output of a node."""

    node: "Node"
    output: int = 0

    @property
    def name(self) -> str:
        """The name that ``list_outputs`` gives."""
        call = self.node.call
        if call is None:
            return self.node.name
        if self.output < len(call.output_names):
            return f"{self.node.name}_{call.output_names[self.output]}"
        numbered = call.output_count > 1 or call.op.splits
        return f"{self.node.name}_output{self.output if numbered else ''}"


class Node:
    """A ``Variable`` or an ``Operation``. Once it is in a graph, only its annotations ever change."""

    __slots__ = ("__weakref__", "attrs", "call", "inputs", "name", "origin", "serial", "training")

    call: Call | None
    name: str
    inputs: tuple[Entry, ...]
    attrs: dict[str, str]  # the attributes as they were written, with annotations such as __lr_mult__
    origin: Origin | None
    training: bool | None  # set where a scope inside the block overrides the caller's mode
    serial: int  # the order of creation, which is the order in which eager code ran

    @staticmethod
    def of(op: str, name: str, inputs: Sequence[Entry], origin: Origin | None = None, **attrs: Any) -> "Operation":
        return Operation(bind(op, attrs, len(inputs)), name, inputs, spelled(attrs), origin)

    @property
    def op(self) -> str:
        return "null" if self.call is None else self.call.op.name

    @property
    def values(self) -> Any:
        """The parsed attributes, as a namespace."""
        assert self.call is not None
        return self.call.attrs

    @property
    def outputs(self) -> list[Entry]:
        if self.call is None or self.call.output_count == 1:
            return [tuple.__new__(Entry, (self, 0))]  # which skips a Python call; passes ask this of every node
        return [Entry(self, index) for index in range(self.call.output_count)]

    @property
    def subgraphs(self) -> tuple[Any, ...]:
        return () if self.call is None else tuple(self.call.values.get("subgraphs", ()))

    def input(self, name: str) -> Entry:
        assert self.call is not None
        return self.inputs[self.call.input_names.index(name)]

    def replace(self, inputs: Sequence[Entry] | None = None, /, **changes: Any) -> Self:
        """Return a copy with other inputs or attributes."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{self.op} {self.name}>"


class Variable(Node):
    """An input of a graph."""

    __slots__ = ()
    call: None

    def __init__(self, name: str, attrs: Mapping[str, str] | None = None, origin: Origin | None = None) -> None:
        self.call, self.name, self.inputs, self.attrs = None, name, (), dict(attrs or {})
        self.origin, self.training, self.serial = origin, None, next(_serials)

    def replace(self, inputs: Sequence[Entry] | None = None, /, **changes: Any) -> Self:
        return type(self)(self.name, self.attrs | spelled(changes), self.origin)


class Operation(Node):
    """An operator applied to entries."""

    __slots__ = ()
    call: Call

    def __init__(
        self,
        call: Call,
        name: str,
        inputs: Sequence[Entry] = (),
        attrs: Mapping[str, str] | None = None,
        origin: Origin | None = None,
        training: bool | None = None,
    ) -> None:
        self.call, self.name, self.inputs, self.attrs = call, name, tuple(inputs), dict(attrs or {})
        self.origin, self.training, self.serial = origin, training, next(_serials)

    def replace(self, inputs: Sequence[Entry] | None = None, /, **changes: Any) -> Self:
        inputs, call = self.inputs if inputs is None else inputs, self.call
        if not changes:
            return type(self)(call, self.name, inputs, self.attrs, self.origin, self.training)
        call = bind(call.op, {**call.values, **changes}, len(inputs))
        return type(self)(call, self.name, inputs, self.attrs | spelled(changes), self.origin, self.training)


def spelled(attrs: Mapping[str, Any]) -> dict[str, str]:
    return {name: spell(value) for name, value in attrs.items() if name != "subgraphs"}


def open_shape(shape: Sequence[int] | None, np_shape: bool) -> Shape | None:
    """Read a shape from users or files. Outside NumPy mode, 0 is an unknown size and () an unknown rank."""
    if shape is None:
        return None
    return tuple(map(int, shape)) if np_shape else tuple(int(size) or -1 for size in shape) or None


def declared_spec(variable: Node, np_shape: bool) -> Spec:
    """Return what the annotations of a variable say of it."""
    try:
        shape = parser_for(Shape | None).read(variable.attrs.get("__shape__"))
        code = variable.attrs.get("__dtype__", "-1")
        dtype: torch.dtype | None = None if code == "-1" else dtypes.BY_CODE[int(code)]
    except UNREADABLE:
        raise MXNetError(
            f"Variable {variable.name} has an unreadable __shape__ or __dtype__: {variable.attrs}"
        ) from None
    return Spec(open_shape(shape, np_shape), dtype)
