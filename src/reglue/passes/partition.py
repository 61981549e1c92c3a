"""Grouping the nodes that a backend supports into regions, without making a cycle."""

from collections.abc import Callable, Container, Sequence

from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node, Variable


def find_regions(
    graph: Graph, supported: Callable[[Node], bool], late: Container[Node] = ()
) -> tuple[list[list[Node]], list[Node]]:
    """Return the connected groups of supported nodes, and an order of all nodes in which each group is one run.

    A node's depth is the largest number of times that a path to it leaves the supported nodes. A path that leaves a
    group comes back deeper, so a group of one depth can never depend on itself. The nodes in ``late``, which
    prepare weights, go as deep as their users let them, and so join those.
    """
    inside: set[Node] = {node for node in graph.operators if supported(node)}
    depth: dict[Node, int] = {}
    leader: dict[Node, Node] = {node: node for node in inside}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = node = leader[leader[node]]
        return node

    for node in graph.nodes:
        sources = [entry.node for entry in node.inputs]
        depth[node] = max((depth[s] + (s in inside and node not in inside) for s in sources), default=0)
    room: dict[Node, int] = {}
    for node in reversed(graph.nodes):
        if node in late and node in inside:
            depth[node] = room.get(node, depth[node])
        for source, _ in node.inputs:
            room[source] = min(room.get(source, depth[node]), depth[node] - (node not in inside))
    for node in graph.operators:
        if node in inside:
            for source, _ in node.inputs:
                if source in inside and depth[source] == depth[node]:
                    leader[find(source)] = find(node)
    groups: dict[Node, list[Node]] = {}
    for node in graph.operators:
        if node in inside:
            groups.setdefault(find(node), []).append(node)
    rank = {node: number for number, group in enumerate(groups.values(), 1) for node in group}
    return list(groups.values()), sorted(graph.nodes, key=lambda node: (depth[node], rank.get(node, 0)))


def cut(nodes: Sequence[Node], heads: Sequence[Entry]) -> tuple[Graph, list[Entry]]:
    """Copy ``nodes`` into a graph of their own. Returns it, and the outer entry for each of its variables.

    The variables are in MXNet's order, which a saved subgraph must have. Nodes that no head needs are dropped.
    """
    inner = set(nodes)
    outer: dict[Entry, Entry] = {}
    moved: dict[Node, Node] = {}

    def inward(entry: Entry) -> Entry:
        if entry.node in inner:
            return Entry(moved[entry.node], entry.output)
        if entry not in outer:
            outer[entry] = Entry(Variable(entry.name))
        return outer[entry]

    for node in nodes:
        moved[node] = node.replace([inward(entry) for entry in node.inputs])
    ordered = Graph.of([inward(head) for head in heads])
    source = {variable.node: entry for entry, variable in outer.items()}
    operators = sorted(ordered.operators, key=lambda node: node.serial)
    return Graph([*ordered.variables, *operators], ordered.heads), [source[each] for each in ordered.variables]


def partition(
    graph: Graph,
    supported: Callable[[Node], bool],
    fuse: Callable[[Graph, list[Entry]], Node | None],
    late: Container[Node] = (),
) -> Graph:
    """Replace each region by the node that ``fuse`` makes from its subgraph and inputs, unless it makes none."""
    groups, order = find_regions(graph, supported, late)
    group_of = {node: number for number, group in enumerate(groups) for node in group}
    escaping = set(graph.heads)
    for node in graph.operators:
        escaping.update(entry for entry in node.inputs if group_of.get(entry.node) != group_of.get(node))
    replacements: dict[Node, list[Entry]] = {}
    for group in groups:
        heads = [entry for node in group for entry in node.outputs if entry in escaping]
        fused = fuse(*cut(group, heads)) if heads else None
        if fused is not None:
            outputs = dict(zip(heads, fused.outputs))
            # An entry that stays inside is never looked up, so any stand-in will do.
            replacements |= {each: [outputs.get(entry, Entry(fused)) for entry in each.outputs] for each in group}
    if not replacements:
        return graph
    result = Graph(order, graph.heads).substitute(replacements)
    return Graph([*graph.variables, *result.operators], result.heads)
