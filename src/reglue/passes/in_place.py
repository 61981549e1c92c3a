"""Lets an operator write its result over an input that nothing else will read, forwards or backwards."""

import torch
from torch import Tensor

from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops import rules
from reglue.ops.registry import op
from reglue.passes.rewrite import Setting

ADDITIONS = ("elemwise_add", "broadcast_add", "_python_add")


@op("_relu_in_place", shape=rules.same_shape, internal=True)
def relu_in_place(data: Tensor) -> Tensor:
    """``relu``, in the memory of ``data``."""
    return data.relu_()


@op("_add_in_place", shape=rules.shape_of_first, internal=True)
def add_in_place(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs + rhs``, in the memory of ``lhs``."""
    return lhs.add_(rhs)


relu_in_place.specializes(lambda attrs, inputs: torch.relu_)
add_in_place.specializes(lambda attrs, inputs: Tensor.add_)


def is_relu(node: Node) -> bool:
    return node.op == "relu" or (node.op == "Activation" and node.values.act_type == "relu")


def _is_scratch(entry: Entry, graph: Graph, setting: Setting) -> bool:
    """Is this new memory with one user, which its own operator's gradient does not need?"""
    node, (shape, dtype) = entry.node, setting.specs(graph)[entry]
    if graph.uses[entry] != 1 or entry.output or shape is None or dtype not in (torch.float32, torch.float64):
        return False
    # The other forms of these give a view, and writing to a view is slow on the tape.
    return (
        node.op in ADDITIONS
        or (node.op == "FullyConnected" and len(shape) == 2)
        or (node.op == "Convolution" and len(shape) > 3 and (node.values.layout or "NC")[1] == "C")
        or (node.op == "BatchNorm" and len(shape) > 1 and node.values.axis == 1)
    )


def reuse_buffers(graph: Graph, setting: Setting) -> Graph:
    """This must be the last pass, since it counts on nothing gaining a second user."""
    specs, replacements = setting.specs(graph), {}
    for node in graph.operators:
        if is_relu(node) and _is_scratch(node.inputs[0], graph, setting):
            replacements[node] = Node.of("_relu_in_place", node.name, node.inputs, node.origin).outputs
        elif node.op in ADDITIONS and all(specs[entry].is_known for entry in node.inputs):
            for pair in (node.inputs, node.inputs[::-1]):
                if _is_scratch(pair[0], graph, setting) and specs[pair[0]] == specs[Entry(node)]:
                    replacements[node] = Node.of("_add_in_place", node.name, pair, node.origin).outputs
                    break
    return graph.substitute(replacements)
