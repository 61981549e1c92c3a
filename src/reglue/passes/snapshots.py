"""Keeps the copies that shield a gradient from a write between forward and backward, as to a queue of negatives.

Elsewhere a plan drops a copy, and takes a view where eager code makes a new array.
"""

import torch
from torch import Tensor

from reglue.graph.differentiate import Flow
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops import rules
from reglue.ops.registry import op
from reglue.passes.rewrite import PassConfig


@op("_snapshot", shape=rules.same_shape, saves=(), fresh=True, internal=True)
def snapshot(data: Tensor) -> Tensor:
    """A copy that no rewrite drops."""
    return data.clone(memory_format=torch.contiguous_format)


def keep_copies(graph: Graph, config: PassConfig) -> Graph:
    """Those that are asked for by name; and of an input that takes no gradient, if it is transposed or overwritten."""
    flowing = Flow(graph, config.tracked).flowing
    overwritten = {node.inputs[0] for node in graph.operators if node.op == "_overwritten"}
    exposed = set(graph.variables)  # what may share the memory of an input
    replacements = {}
    for node in graph.operators:
        if node.call.fresh or not node.inputs or (source := node.inputs[0]).node not in exposed:
            continue
        copy = Entry(Node.of("_snapshot", node.name, [source], node.origin))
        if node.op == "_copy":
            replacements[node] = [copy]
        elif len(node.inputs) == 1 and source not in flowing and (source in overwritten or node.op == "transpose"):
            replacements[node] = node.replace([copy]).outputs
        elif not node.call.op.multiplies:
            exposed.add(node)
    return graph.substitute(replacements)
