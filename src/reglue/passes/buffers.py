"""Finds the results that can be written over an input which nothing else will read. The emitter acts on it."""

from collections import Counter
from typing import NamedTuple

import torch

from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node
from reglue.ops.rules import size_of

LARGE = 2**15  # elements; below this, ``out=`` costs more than it saves
_FLOATS = (torch.float32, torch.float64)


class Destination(NamedTuple):
    """Where a result goes: by the operator's ``in_place`` kernel, or else by its ``into``."""

    entry: Entry
    in_place: bool = False


def reusable(graph: Graph, specs: Inference, on_tape: bool) -> dict[Node, Destination]:
    """On torch's tape, any other user of a value may have kept it for its gradient, as may its maker."""
    targets: dict[Node, Destination] = {}
    remaining = Counter(graph.uses)
    viewed: set[Entry] = set()
    for node in graph.operators:
        op, spec = node.call.op, specs[Entry(node)]
        remaining.subtract(node.inputs)
        if not node.call.fresh:
            viewed.update(node.inputs)
        if not (op.elementwise and spec.is_known and (spec.dtype in _FLOATS or op.widen is None)):
            continue
        takes_out = op.into is not None and spec.dtype in _FLOATS and size_of(spec.shape or ()) >= LARGE
        if op.in_place is None and (on_tape or not takes_out):
            continue
        for entry in node.inputs if all(specs[each].is_known for each in node.inputs) else ():
            maker = entry.node.call
            if maker is None or not maker.fresh or remaining[entry] or entry in viewed or specs[entry] != spec:
                continue
            if not on_tape or (graph.uses[entry] == 1 and not entry.output and "output" not in maker.op.saves):
                targets[node] = Destination(entry, op.in_place is not None)
                break
    return targets
