"""Rewrites for code that walks along an axis in Python, as an unrolled recurrent cell does."""

from collections import defaultdict
from typing import Any

from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops.families.subscript import Span, spelled_out
from reglue.passes.rewrite import PassConfig, Site, drop_dead_nodes

_FEWEST_SIBLINGS = 3


def _single_step(node: Node, shape: tuple[int, ...]) -> tuple[int, int, bool] | None:
    """If the node takes one position along one axis, return the axis, the position, and whether the axis goes."""
    if node.op == "slice_axis":
        axis = node.values.axis % len(shape)
        span = range(shape[axis])[node.values.begin : node.values.end]
        return (axis, span[0], False) if len(span) == 1 else None
    if node.op == "_index" and len(node.inputs) == 1 and len(shape) > 1:
        narrowing = [
            (axis, item) for axis, item in enumerate(spelled_out(node.values.key, len(shape))) if item != Span()
        ]
        if len(narrowing) == 1 and isinstance(narrowing[0][1], int):
            axis, position = narrowing[0]
            return axis, position % shape[axis], True
    return None


def merge_sibling_slices(graph: Graph, config: PassConfig) -> Graph:
    """Replace ``x[0], x[1], ...`` by one split. Each slice's gradient is as large as ``x``, and the split has one."""
    specs = config.specs(graph)
    siblings: dict[Any, dict[Node, int]] = defaultdict(dict)
    for node in graph.operators:
        if node.op in ("slice_axis", "_index") and (spec := specs[node.inputs[0]]).is_known:  # noqa: SIM102
            if step := _single_step(node, spec.shape or ()):
                siblings[node.inputs[0], step[0], step[2]][node] = step[1]
    replacements: dict[Node, list[Entry]] = {}
    for (source, axis, squeeze), nodes in siblings.items():
        size = (specs[source].shape or ())[axis]
        if len(nodes) >= max(_FEWEST_SIBLINGS, size // 4):
            site = Site(graph, config, next(iter(nodes)))
            split = site.add("SliceChannel", source, num_outputs=size, axis=axis, squeeze_axis=squeeze).node
            replacements |= {node: [Entry(split, position)] for node, position in nodes.items()}
    return graph.substitute(replacements)


def hoist_projections(graph: Graph, config: PassConfig) -> Graph:
    """A layer that is applied to every step of a sequence is applied to the whole sequence, as one large product."""
    specs = config.specs(graph)
    steps: dict[Any, list[Node]] = defaultdict(list)
    for node in graph.operators:
        if node.op == "FullyConnected" and (split := node.inputs[0].node).op == "SliceChannel":  # noqa: SIM102
            if split.values.squeeze_axis and len(specs[node.inputs[0]].shape or ()) == 2:
                steps[split, node.inputs[1:], node.values.num_hidden].append(node)
    replacements: dict[Node, list[Entry]] = {}
    for (split, weights, width), nodes in steps.items():
        count, axis = split.values.num_outputs, split.values.axis % 3
        # With a step left out, a NaN in it would reach the gradient of the weight.
        if count >= _FEWEST_SIBLINGS and len({node.inputs[0] for node in nodes}) == count:
            site, sequence = Site(graph, config, nodes[0]), split.inputs[0]
            if axis:
                sequence = site.add("transpose", sequence, axes=(axis, *(each for each in range(3) if each != axis)))
            whole = site.add(
                "FullyConnected", sequence, *weights, num_hidden=width, no_bias=len(weights) == 1, flatten=False
            )
            rows = site.add("SliceChannel", whole, num_outputs=count, axis=0, squeeze_axis=True).node
            replacements |= {node: [Entry(rows, node.inputs[0].output)] for node in nodes}
    return drop_dead_nodes(graph.substitute(replacements), config) if replacements else graph
