"""The last passes of a plan, which save trips through memory."""

from collections.abc import Callable

import torch
from torch import Tensor

from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops import rules
from reglue.ops.registry import op
from reglue.passes.patterns import P
from reglue.passes.rewrite import Replacement, Setting, Site, rewrite_pass, rule

ADDITIONS = ("elemwise_add", "broadcast_add", "_python_add")
_SUBTRACTIONS = ("elemwise_sub", "broadcast_sub", "_python_sub")
_PRODUCTS = ("elemwise_mul", "broadcast_mul", "_python_mul")


# The gradient of each of these needs only its result.
_IN_PLACE = {"relu": torch.relu_, "sigmoid": torch.sigmoid_, "tanh": torch.tanh_, "exp": torch.exp_}


def _declare_in_place(name: str, function: Callable[[Tensor], Tensor]) -> None:
    doc = f"``{name}``, in the memory of ``data``."
    record = op(f"_{name}_in_place", shape=rules.same_shape, doc=doc, internal=True)(lambda data: function(data))
    record.specializes(lambda attrs, inputs: function)


for _name, _function in _IN_PLACE.items():
    _declare_in_place(_name, _function)


@op("_multiply_add", shape=rules.shape_of_first, internal=True)
def multiply_add(base: Tensor, lhs: Tensor, rhs: Tensor, *, value: float) -> Tensor:
    """``base + value * lhs * rhs``."""
    return torch.addcmul(base, lhs, rhs, value=value)


@op("_add_in_place", shape=rules.shape_of_first, internal=True)
def add_in_place(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs + rhs``, in the memory of ``lhs``."""
    return lhs.add_(rhs)


multiply_add.specializes(lambda attrs, inputs: torch.addcmul if attrs.value == 1 else None)
add_in_place.specializes(lambda attrs, inputs: Tensor.add_)


def function_of(node: Node) -> str:
    return node.values.act_type if node.op == "Activation" else node.op


@rule(P(*ADDITIONS, *_SUBTRACTIONS)().named("total"))
def fuse_multiply_add(site: Site, total: Node) -> Replacement:
    """For graphs that are off torch's tape, where the gradient of this is slower than that of its parts."""
    spec, adds = site.spec(Entry(total)), total.op in ADDITIONS
    for base, product in (total.inputs, total.inputs[::-1])[: 1 + adds]:
        if product.node.op in _PRODUCTS and site.graph.uses[product] == 1:
            whole = [site.spec(entry) == spec for entry in (base, *product.node.inputs)]
            if spec.is_known and spec.dtype in (torch.float32, torch.float64) and whole[0] and any(whole[1:]):
                return site.add("_multiply_add", base, *product.node.inputs, value=1 if adds else -1)
    return None


multiply_and_add = rewrite_pass("multiply_and_add", fuse_multiply_add)


def _is_scratch(entry: Entry, graph: Graph, setting: Setting) -> bool:
    """Is this new memory with one user, which its own operator's gradient does not need?"""
    node, (shape, dtype) = entry.node, setting.specs(graph)[entry]
    if graph.uses[entry] != 1 or entry.output or shape is None or dtype not in (torch.float32, torch.float64):
        return False
    # The other forms of these give a view, and writing to a view is slow on the tape.
    return (
        node.op in (*ADDITIONS, *_SUBTRACTIONS, "_multiply_add")
        or (node.op == "FullyConnected" and len(shape) == 2)
        or (node.op == "Convolution" and len(shape) > 3 and (node.values.layout or "NC")[1] == "C")
        or (node.op == "BatchNorm" and len(shape) > 1 and node.values.axis == 1)
    )


def reuse_buffers(graph: Graph, setting: Setting) -> Graph:
    """Write results over inputs that nothing else will read. It must be last, or one might gain a user."""
    specs, replacements = setting.specs(graph), {}
    for node in graph.operators:
        if (name := function_of(node)) in _IN_PLACE and _is_scratch(node.inputs[0], graph, setting):
            replacements[node] = Node.of(f"_{name}_in_place", node.name, node.inputs, node.origin).outputs
        elif node.op in ADDITIONS and all(specs[entry].is_known for entry in node.inputs):
            for pair in (node.inputs, node.inputs[::-1]):
                if _is_scratch(pair[0], graph, setting) and specs[pair[0]] == specs[Entry(node)]:
                    replacements[node] = Node.of("_add_in_place", node.name, pair, node.origin).outputs
                    break
    return graph.substitute(replacements)
