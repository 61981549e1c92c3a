"""In training on a CPU, a chain of convolutions keeps its images with their channels last in memory.

oneDNN then has no need to reorder each input and output. The operators between follow the layout of their inputs.
"""

from collections import Counter

import torch
from torch import Tensor

from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops import rules
from reglue.ops.families.convolution import problem_of
from reglue.ops.registry import op
from reglue.passes.rewrite import PassConfig


@op("_channels_last", shape=rules.same_shape, saves=(), internal=True)
def channels_last(data: Tensor) -> Tensor:
    """The same images, in another layout."""
    return data.to(memory_format=torch.channels_last)


def lay_out(graph: Graph, config: PassConfig) -> Graph:
    if config.ctx.device_type == "gpu":
        return graph
    specs = config.specs(graph)
    starts: dict[Node, Node] = {}  # for each node that gives images from a convolution, the first of its chain
    lengths: Counter[Node] = Counter()
    for node in graph.operators:
        inputs, (shape, dtype) = [specs[entry] for entry in node.inputs], specs[Entry(node)]
        if len(shape or ()) != 4 or dtype not in (torch.float32, torch.bfloat16):
            continue
        convolves = node.op == "Convolution" and problem_of(node.values, inputs) is not None
        sources = [entry.node for entry in node.inputs[: 1 if convolves else None] if entry.node in starts]
        if sources or convolves:
            starts[node] = starts[sources[0]] if sources else node
            lengths[starts[node]] += convolves
    replacements = {}
    for first in (node for node, length in lengths.items() if length > 1):
        data = Entry(Node.of("_channels_last", f"{first.name}_layout", first.inputs[:1], first.origin))
        replacements[first] = first.replace([data, *first.inputs[1:]]).outputs
    return graph.substitute(replacements)
