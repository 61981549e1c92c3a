"""What a gradient rule works with.

A rule takes a ``Builder``, the node, and the gradient of each output, which is None for an unused part of a split. It
returns the gradient of each input, or of the only one. It need not ask which are wanted, nor sum over the axes along
which an input was broadcast.
"""

from collections.abc import Callable
from typing import Any, Protocol

from reglue.ops.attributes import Shape
from reglue.ops.rules import Spec

# The layer above has these two classes.
Entry = Any
Node = Any


class Builder(Protocol):
    """Adds nodes to a backward graph. Their inputs may also be entries of the forward graph."""

    def spec(self, entry: Entry) -> Spec: ...
    def shape(self, entry: Entry) -> Shape: ...
    def add(self, op: str, *inputs: Entry, **attrs: Any) -> Entry: ...
    def add_node(self, op: str, *inputs: Entry, **attrs: Any) -> Node: ...
    def times(self, lhs: Entry, rhs: Entry) -> Entry: ...
    def over(self, lhs: Entry, rhs: Entry) -> Entry: ...
    def scaled(self, entry: Entry, number: float) -> Entry: ...
    def reshaped(self, entry: Entry, shape: Shape) -> Entry: ...
    def spread(self, entry: Entry, shape: Shape) -> Entry: ...


GradientRule = Callable[..., Any]


def reshaped_back(graph: Builder, node: Node, grad: Entry) -> Entry:
    """The rule of an operator that changes only the shape."""
    return graph.reshaped(grad, graph.shape(node.inputs[0]))
