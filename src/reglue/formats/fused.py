"""Turns the nodes that MXNet fused for MKL-DNN back into plain operators.

An int8 node becomes its float operators between a dequantize and a quantize, which any backend can fuse again.
"""

from collections.abc import Mapping, Sequence

import torch

from reglue.core import dtypes
from reglue.core.source import Origin
from reglue.formats.files import Malformed
from reglue.graph.graph import Graph
from reglue.graph.node import INT8, Entry, Node


def is_fused(spelling: str) -> bool:
    return spelling.startswith(("_sg_mkldnn_", "_sg_onednn_")) or spelling == "_CachedOp"


def expand(
    name: str, attrs: Mapping[str, str], inputs: Sequence[Entry], subgraphs: Sequence[Graph], origin: Origin
) -> list[Entry]:
    """Return what stands for each output of the node."""

    def flag(key: str) -> bool:
        return attrs.get(key, "").lower() in ("true", "1")

    if len(subgraphs) != 1:
        raise Malformed(f"there must be one subgraph, but there are {len(subgraphs)}")
    (inner,) = subgraphs
    count = len(inner.variables)
    operands, ranges = list(inputs[:count]), inputs[count:]
    if len(operands) < count or len(ranges) % 2 or len(ranges) > 2 * count or bool(ranges) != flag("quantized"):
        raise Malformed(f"{len(inputs)} inputs do not fit a subgraph that has {count}")
    # Minima and maxima follow in pairs: for the first operands, or for a convolution's data and the term that it adds.
    positions = (0, count - 1) if flag("with_sum") else range(count)
    for position, low, high in zip(positions, ranges[::2], ranges[1::2]):
        integers = operands[position]
        if position and integers.node.call is None:
            integers.node.attrs.setdefault("__dtype__", str(dtypes.CODES[torch.int8]))
        operands[position] = Entry(
            Node.of("_contrib_dequantize", f"{name}_in{position}", [integers, low, high], origin)
        )
    for node in inner.operators if ranges else ():
        if node.op in ("Convolution", "FullyConnected"):
            node.attrs[INT8] = "1"
    heads = inner.applied_to(dict(zip(inner.variables, operands)))
    if ranges and not flag("enable_float_output"):
        calibration = {key: attrs[key] for key in ("min_calib_range", "max_calib_range") if key in attrs}
        return Node.of("_contrib_quantize_v2", name, heads, origin, out_type="auto", **calibration).outputs
    if len(heads) == 1 and inner.heads[0].node.call is not None:
        heads[0].node.name = name  # so that the output keeps the name that it had in MXNet
    return heads


def without_requantize(node: Node) -> Node:
    """A fused node without calibration gave int32 to a requantize. Expanded, one quantize does the work of both."""
    if node.op != "_contrib_requantize" or (source := node.inputs[0].node).op != "_contrib_quantize_v2":
        return node
    return Node.of(source.op, node.name, source.inputs, node.origin, **vars(node.values))
