"""What a checkpoint's inputs and outputs are, once it has no training heads."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from reglue.core.errors import MXNetValueError, suggestion
from reglue.graph.graph import Graph, walk
from reglue.graph.node import Entry, Node

PREDICTING_HEADS = (
    *("SoftmaxOutput", "SVMOutput"),
    *("LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput"),
)
HEADS = (*PREDICTING_HEADS, "MakeLoss", "make_loss")  # each sends back a gradient of its own


def all_operators(graph: Graph) -> Iterator[Node]:
    """With those of the subgraphs."""
    for node in graph.operators:
        yield node
        for body in node.subgraphs:
            yield from all_operators(body)


def output_names(heads: Sequence[Entry], taken: Collection[str]) -> list[str]:
    names: list[str] = []
    for head in heads:
        name = "".join(head.name.rsplit("_output", 1))
        while name in names or name in taken:
            name += "_"
        names.append(name)
    return names


def cut(graph: Graph, names: Sequence[str]) -> Graph:
    """Return the graph that ends at these layers, or at these outputs of layers."""
    known: dict[str, Sequence[Entry]] = {}
    for node in graph.operators:
        known |= {node.name.removesuffix("_fwd"): node.outputs}
    for node in graph.operators:
        known |= {node.name: node.outputs} | {entry.name: [entry] for entry in node.outputs}
    for name in names:
        if name not in known:
            raise MXNetValueError(f"The model has no layer {name!r}.{suggestion(name, known)}")
    return Graph.of([entry for name in names for entry in known[name]])


def prediction(head: Node) -> Entry:
    """What a training head outputs, in operators whose gradient is their derivative."""
    data, name, values = head.inputs[0], head.name, head.values

    def add(op: str, name: str, *inputs: Entry, **attrs: object) -> Entry:
        return Entry(Node.of(op, name, inputs, head.origin, **attrs))

    if head.op != "SoftmaxOutput":
        return add("sigmoid" if head.op == "LogisticRegressionOutput" else "_copy", name, data)
    if values.multi_output or values.preserve_shape:
        return add("softmax", name, data, axis=1 if values.multi_output else -1)
    if data.node.op == "FullyConnected" and data.node.values.flatten:
        return add("softmax", name, data)
    return add("reshape_like", name, add("softmax", f"{name}_rows", add("Flatten", f"{name}_flat", data)), data)


class Stripped(NamedTuple):
    graph: Graph
    replaced: list[Node]  # the heads that now only predict
    dropped: list[Entry]  # the outputs that need a label


def without_heads(graph: Graph, provided: Collection[str]) -> Stripped:
    """``provided`` names the variables that have values or are inputs by the user's choice. Those are never labels."""
    heads = [node for node in graph.operators if node.op in HEADS]
    trained = walk(entry.node for node in heads for entry in node.inputs)
    needy = {v for v in trained if v.call is None and v.name not in provided and re.search("label|^gt_", v.name)}
    plain = graph.substitute({node: [prediction(node)] for node in heads})
    for node in plain.operators:
        if any(entry.node in needy for entry in node.inputs):
            needy.add(node)
    kept = [head for head in plain.heads if head.node not in needy]
    if not kept:  # then the labels are inputs like any other
        kept, needy = list(plain.heads), set()
    result = Graph.of(kept)
    names = {node.name for node in result.operators}
    dropped = [old for old, new in zip(graph.heads, plain.heads) if new.node in needy]
    return Stripped(result, [node for node in heads if node.name in names], dropped)


def trainable(graph: Graph) -> set[str]:
    """The variables that a file does not mark as statistics, constants or frozen."""

    def is_fixed(node: Node) -> bool:
        is_constant = node.attrs.get("__init__", "").lower().lstrip('["').startswith("constant_")
        return node in graph.auxiliary or is_constant or node.attrs.get("__lr_mult__") in ("0", "0.0")

    return {node.name for node in graph.variables if not is_fixed(node)}
