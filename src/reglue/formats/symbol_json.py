"""Graph files: ``-symbol.json``."""

import itertools
import json
from typing import Any

from reglue.core.errors import Invalid, MXNetError
from reglue.core.source import Origin
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops.call import bind

_VERSION = 10901


def dumps(graph: Graph) -> str:
    return json.dumps({**_encode(graph), "attrs": {"mxnet_version": ["int", _VERSION]}}, indent=2)


def _encode(graph: Graph) -> dict[str, Any]:
    graph = Graph.of(graph.heads)  # MXNet numbers the inputs of a graph in this order
    number = {node: index for index, node in enumerate(graph.nodes)}

    def entry(each: Entry) -> list[int]:
        return [number[each.node], each.output, int(each.node in graph.auxiliary)]

    nodes = []
    for node in graph.nodes:
        fields: dict[str, Any] = {"op": node.op, "name": node.name}
        attrs = dict(node.attrs)
        if node.call and "num_args" in node.call.values:
            attrs.setdefault("num_args", str(node.values.num_args))
        if attrs:
            fields["attrs"] = dict(sorted(attrs.items()))
        fields["inputs"] = [entry(each) for each in node.inputs]
        if node.subgraphs:
            fields["subgraphs"] = [_encode(subgraph) for subgraph in node.subgraphs]
        nodes.append(fields)
    return {
        "nodes": nodes,
        "arg_nodes": [number[node] for node in graph.variables],
        "node_row_ptr": [0, *itertools.accumulate(len(node.outputs) for node in graph.nodes)],
        "heads": [entry(head) for head in graph.heads],
    }


def loads(text: str | bytes, source: str | None = None) -> Graph:
    """Read a graph. ``source`` names the file, in errors now and in those of its nodes later."""
    try:
        return _decode(json.loads(text), Origin(file=source))
    except (ValueError, KeyError, IndexError, TypeError, Invalid) as error:
        raise MXNetError(f"Cannot load {source or 'the symbol JSON'}: {error}") from None


def _decode(fields: dict[str, Any], origin: Origin) -> Graph:
    nodes: list[Node] = []
    for each in fields["nodes"]:
        attrs = each.get("attrs", {})
        inputs = [Entry(nodes[index], output) for index, output, *_ in each["inputs"]]
        call = None
        if each["op"] != "null":
            given = {key: value for key, value in attrs.items() if not key.startswith("__")}
            if "subgraphs" in each:
                given["subgraphs"] = tuple(_decode(subgraph, origin) for subgraph in each["subgraphs"])
            call = bind(each["op"], given, len(inputs))
        nodes.append(Node(call, each["name"], inputs, attrs, origin))
    return Graph.of([Entry(nodes[index], output) for index, output, *_ in fields["heads"]])
