"""Nodes in place of operators that nobody has registered, so that the rest of a graph can be looked at."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.source import Origin
from reglue.graph.node import Entry, Node, Operation
from reglue.ops.call import Call
from reglue.ops.registry import Op


def _unknown(*data: Tensor) -> Tensor:
    raise Invalid("the operator is not registered.")


def stand_in(
    op: str, name: str, inputs: Sequence[Entry], attrs: Mapping[str, str], outputs: int, origin: Origin
) -> Node:
    record = Op(op, _unknown, dtype=None, outputs=outputs, dynamic=True, random=True, internal=True)
    return Operation(Call(record, {}, len(inputs)), name, inputs, attrs, origin)


def is_stand_in(node: Node) -> bool:
    return node.call is not None and node.call.op.kernel is _unknown
