"""A rough measure of what running a graph costs, in multiplications."""

import math

from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry
from reglue.ops.rules import size_of

_PER_ELEMENT, _PER_CALL = 30, 500_000  # writing a result to memory, and starting a kernel


def work_of(graph: Graph, specs: Inference) -> float:
    total = 0.0
    for node in graph.operators:
        sizes = [max(size_of(specs[entry].shape or ()), 0) for entry in (Entry(node), *node.inputs[:2])]
        total += _PER_CALL + _PER_ELEMENT * sizes[0]
        if node.call is not None and node.call.op.multiplies:
            total += 2 * math.sqrt(math.prod(sizes))  # the root is exact for matrices, and low for the others
    return total
