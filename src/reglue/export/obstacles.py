"""What stands in each way out, as far as a graph tells without its shapes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from reglue.backends.onnx import lowering
from reglue.export import pt2, source
from reglue.export.signature import all_operators
from reglue.export.spelling import for_onnx
from reglue.formats.stand_ins import is_stand_in
from reglue.graph.graph import Graph, walk
from reglue.graph.node import Node
from reglue.passes.rewrite import PassConfig

WAYS: dict[str, Callable[[Node], str | None]] = {
    ".py": source.objection,
    ".onnx": lowering.objection,
    ".pt2": pt2.objection,
}
_MOST_SHOWN = 8


class Obstacle(NamedTuple):
    operator: str
    reason: str
    layers: list[str]

    def __str__(self) -> str:
        more = f" and {len(self.layers) - 1} more" * (len(self.layers) > 1)
        return f"{self.operator} ({self.layers[0]}{more}): {self.reason}"


def title_of(node: Node) -> str:
    return f"Custom {node.attrs['op_type']}" if node.op == "Custom" and "op_type" in node.attrs else node.op


def obstacles(graph: Graph, way: str | None = None, weights: Sequence[str] = ()) -> list[Obstacle]:
    """Without a ``way``, only the operators that are not known at all."""
    found: dict[tuple[str, str], list[str]] = {}
    for node in all_operators(for_onnx(graph, PassConfig()) if way == ".onnx" else graph):
        reason = "it is not registered" if is_stand_in(node) else way and WAYS[way](node)
        if reason and not (way == ".onnx" and not is_stand_in(node) and _is_constant(node, weights)):
            found.setdefault((title_of(node), reason), []).append(node.name)
    return [Obstacle(*key, layers) for key, layers in found.items()]


def _is_constant(node: Node, weights: Sequence[str]) -> bool:
    """An ONNX file holds the result of such a node, and needs no form for it."""
    return all(not each.call.random if each.call else each.name in weights for each in walk([node]))


def listed(found: Sequence[Obstacle]) -> str:
    return "; ".join(map(str, found[:_MOST_SHOWN])) + f"; and {len(found) - _MOST_SHOWN} more" * (
        len(found) > _MOST_SHOWN
    )
