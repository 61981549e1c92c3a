"""What the operators that hold whole graphs have in common."""

from collections.abc import Sequence
from typing import Any

from reglue.graph.graph import Graph
from reglue.graph.inference import infer
from reglue.graph.node import Entry
from reglue.ops.rules import Shapes, Slots, Spec


def infer_through(
    graph: Graph, slots: Slots[Any], inputs: Sequence[Any], outputs: Sequence[Any] = ()
) -> tuple[list[Any], list[Any]]:
    """Infer what ``slots`` holds, shapes or dtypes, through a subgraph. Returns those of its variables and heads."""
    shapes = isinstance(slots, Shapes)

    def spec(value: Any) -> Spec:
        return Spec(shape=value) if shapes else Spec(dtype=value)

    inference = infer(graph, dict(zip(graph.variables, map(spec, inputs))), shapes=shapes, dtypes=not shapes)
    field = 0 if shapes else 1
    for head, value in zip(graph.heads, outputs):
        try:
            inference.learn(head, spec(slots.merge(inference[head][field], value)))
        except ValueError:
            continue  # the caller's own check reports the conflict
    inference.settle()
    return [inference[Entry(v)][field] for v in graph.variables], [inference[head][field] for head in graph.heads]
