"""Patterns over nodes: ``P.BatchNorm(P.Convolution().used_once().named("conv"), axis=1)``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from reglue.graph.graph import Graph
from reglue.graph.node import Node


@dataclass(frozen=True)
class Pattern:
    """Matches one of ``ops``, whose leading inputs match ``inputs`` (None matches anything)."""

    ops: tuple[str, ...]
    inputs: tuple["Pattern | None", ...] = ()
    attrs: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    single_use: bool = False

    def named(self, name: str) -> "Pattern":
        """Pass the matched node to the rule under this name."""
        return replace(self, name=name)

    def used_once(self) -> "Pattern":
        """Match only a node that nothing else needs: no second user, and not an output."""
        return replace(self, single_use=True)

    def match(self, node: Node, graph: Graph, found: dict[str, Node]) -> bool:
        if node.op not in self.ops or len(node.inputs) < len(self.inputs):
            return False
        if any(getattr(node.values, key) != value for key, value in self.attrs.items()):
            return False
        if self.single_use and sum(graph.uses[entry] for entry in node.outputs) != 1:
            return False
        if self.name:
            found[self.name] = node
        pairs = zip(self.inputs, node.inputs)
        return all(
            inner is None or (entry.output == 0 and inner.match(entry.node, graph, found)) for inner, entry in pairs
        )


class _Patterns:
    """``P.name(...)`` matches the operator of that name, and ``P("a", "b")(...)`` either of two."""

    def __call__(self, *ops: str) -> Callable[..., Pattern]:
        return lambda *inputs, **attrs: Pattern(ops, inputs, attrs)

    def __getattr__(self, op: str) -> Callable[..., Pattern]:
        return self(op)


P = _Patterns()
