"""A float32 graph that computes in float16, and keeps its inputs and outputs."""

import torch

from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node

_LAYERS = ("Convolution", "Convolution_v1", "Deconvolution", "FullyConnected", "Embedding", "RNN", "dot", "batch_dot")
# These stay in float16 if their data comes in it. Softmax, sums over axes and boxes need the range of float32.
_FOLLOWERS = (
    *("BatchNorm", "Activation", "relu", "LeakyReLU", "clip", "Pooling", "Dropout", "UpSampling", "elemwise_add"),
    *("Concat", "Flatten", "Reshape", "transpose", "SwapAxis", "SliceChannel", "slice", "slice_axis", "_copy"),
)


def in_float16(graph: Graph, specs: Inference) -> Graph:
    moved: dict[Entry, Entry] = {entry: entry for node in graph.variables for entry in node.outputs}
    narrow: set[Entry] = set()
    casts: dict[Entry, Entry] = {}

    def taken(entry: Entry, as_half: bool) -> Entry:
        if as_half == (entry in narrow) or specs[entry].dtype is not torch.float32:
            return moved[entry]
        dtype = "float16" if as_half else "float32"
        cast = Node.of("Cast", f"{entry.name}_{dtype}", [moved[entry]], entry.node.origin, dtype=dtype)
        return casts.setdefault(entry, Entry(cast))

    for node in graph.operators:
        is_half = node.op in _LAYERS or (node.op in _FOLLOWERS and node.inputs[0] in narrow)
        is_half = is_half and specs[Entry(node)].dtype is torch.float32
        stay = range(1, 5) if node.op == "BatchNorm" else node.call.blocked  # statistics, indices and lengths
        new = node.replace([taken(entry, is_half and i not in stay) for i, entry in enumerate(node.inputs)])
        moved.update(zip(node.outputs, new.outputs))
        narrow.update(node.outputs if is_half else ())
    return Graph.of([taken(head, False) for head in graph.heads])
