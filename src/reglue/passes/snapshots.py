"""Keeps the copies that shield a gradient from a write between forward and backward, as to a queue of negatives.

Elsewhere a plan drops a copy, and takes a view where eager code makes a new array.
"""

from collections.abc import Container

import torch
from torch import Tensor

from reglue.graph.differentiate import Flow
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node, Operation
from reglue.ops import rules
from reglue.ops.registry import op
from reglue.passes.rewrite import PassConfig


@op("_snapshot", shape=rules.same_shape, saves=(), fresh=True, internal=True)
def snapshot(data: Tensor) -> Tensor:
    """A copy that no rewrite drops."""
    return data.clone(memory_format=torch.contiguous_format)


def _at_risk(node: Operation, overwritten: Container[Entry], flowing: Container[Entry]) -> list[Entry]:
    """Return the inputs that eager code would not keep for backward, but that a view or a merged kernel might."""
    if node.op == "transpose" and node.inputs[0] not in flowing:
        return list(node.inputs)
    if len(node.inputs) == 1:
        may_keep = not node.call.fresh
    else:
        may_keep = node.call.op.elementwise and not node.call.op.saves and Entry(node) in flowing
    return [entry for entry in node.inputs if may_keep and entry in overwritten]


def keep_copies(graph: Graph, config: PassConfig) -> Graph:
    flowing = Flow(graph, config.tracked).flowing
    overwritten = {node.inputs[0] for node in graph.operators if node.op == "_overwritten"}
    exposed: set[Node] = set(graph.variables)  # what may share the memory of an input
    replacements = {}
    for node in graph.operators:
        sources = node.inputs if node.op == "_copy" else _at_risk(node, overwritten, flowing)
        copies = {e: Entry(Node.of("_snapshot", node.name, [e], node.origin)) for e in sources if e.node in exposed}
        if copies:
            inputs = [copies.get(entry, entry) for entry in node.inputs]
            replacements[node] = inputs if node.op == "_copy" else node.replace(inputs).outputs
        elif node.inputs and node.inputs[0].node in exposed and not (node.call.fresh or node.call.op.multiplies):
            exposed.add(node)
    return graph.substitute(replacements)
