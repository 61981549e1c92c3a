"""A strided 1 x 1 convolution reads a fraction of its input, so in prediction the rest need not be computed."""

import operator
from collections import defaultdict

from reglue.graph.effects import effects_of
from reglue.graph.graph import Graph
from reglue.graph.inference import UNKNOWN
from reglue.graph.node import Entry, Node
from reglue.ops.attributes import Shape
from reglue.passes.rewrite import PassConfig


def _stride(node: Node) -> Shape | None:
    """That of a convolution with its channels first."""
    if node.op != "Convolution" or (node.values.layout or "NC")[1] != "C":
        return None
    return node.values.stride or (1,) * len(node.values.kernel)


def _takes_single_pixels(convolution: Node) -> bool:
    return set(convolution.values.kernel) == {1} and not any(convolution.values.pad)


def _pixelwise_inputs(node: Node, graph: Graph, config: PassConfig) -> int:
    """If each pixel of the result needs only that pixel of the leading inputs, return how many those are."""
    if node.op == "BatchNorm":
        return int(node.values.axis == 1 and not effects_of(node, config.training))
    if node.op == "_contrib_quantize_v2":  # without a range, it measures all of its input
        return int(None not in (node.values.min_calib_range, node.values.max_calib_range))
    if node.op == "_contrib_dequantize":  # integers cannot be pooled, so their source has to take the stride
        source = node.inputs[0]
        alone = source.node.op == "_contrib_quantize_v2" and graph.uses[source] == 1
        return _pixelwise_inputs(source.node, graph, config) if alone else 0
    first, *others = specs = [config.specs(graph)[entry] for entry in node.inputs] or [UNKNOWN]
    alike = first.is_known and first.dtype is not None and first.dtype.is_floating_point and set(others) <= {first}
    return len(specs) if alike and node.call is not None and node.call.op.elementwise else 0


def _demands(graph: Graph, config: PassConfig) -> tuple[dict[Node, Shape], dict[Node, Shape]]:
    """Return the step between the pixels that each node needs to make, and between those that it then reads."""
    asked: dict[Entry, list[Shape]] = defaultdict(list)
    makes: dict[Node, Shape] = {}
    reads: dict[Node, Shape] = {}
    for node in reversed(graph.operators):
        steps, stride = asked.get(Entry(node), []), _stride(node)
        agreed = len(set(steps)) == 1 and len(steps) == graph.uses[Entry(node)]
        count = _pixelwise_inputs(node, graph, config) if agreed else 0
        if count:
            makes[node] = reads[node] = steps[0]
        elif stride:
            if agreed:
                makes[node], stride = steps[0], tuple(map(operator.mul, stride, steps[0]))
            if _takes_single_pixels(node) and max(stride) > 1:
                reads[node], count = stride, 1
        for entry in node.inputs[:count]:
            asked[entry].append(reads[node])
    return makes, reads


def stride_early(graph: Graph, config: PassConfig) -> Graph:
    """Move such strides up to the convolutions before them. In a bottleneck ResNet that saves a tenth of the work."""
    makes, reads = _demands(graph, config)
    changed: dict[Node, Node] = {}
    for node in makes | reads:
        if stride := _stride(node):
            if node in reads and node.inputs[0].node in makes:
                changed[node] = node.replace(stride=(1,) * len(stride))
            elif node in makes:
                changed[node] = node.replace(stride=tuple(map(operator.mul, stride, makes[node])))
            continue
        inputs, window = list(node.inputs), {"kernel": (1,) * len(reads[node]), "stride": reads[node]}
        for position, entry in enumerate(inputs[: _pixelwise_inputs(node, graph, config)]):
            if entry.node not in makes:  # such as a shortcut, all of which something else needs
                name = f"{node.name}_strided{position}"
                inputs[position] = Entry(Node.of("Pooling", name, [entry], node.origin, pool_type="avg", **window))
                changed[node] = node.replace(inputs)
    return graph.substitute({old: new.outputs for old, new in changed.items()})
