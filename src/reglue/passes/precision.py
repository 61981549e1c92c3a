"""Mixed precision: the type in which each input of an operator should arrive, and a pass that inserts the casts."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

import torch

from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops import rules
from reglue.ops.attributes import spell
from reglue.ops.call import Call
from reglue.ops.registry import lookup


class Policy:
    def __init__(
        self, dtype: torch.dtype, narrow: Iterable[str], wide: Iterable[str], conditional: Iterable[Sequence[Any]]
    ) -> None:
        self.dtype = dtype
        self._narrow, self._wide = ({lookup(name).name for name in names} for names in (narrow, wide))
        self._conditional = [(lookup(name).name, key, values) for name, key, values in conditional]

    def casts(self, call: Call, exempt: bool = False) -> tuple[torch.dtype | None, list[int]]:
        """Return a dtype, or None for the widest among them, and the positions of the inputs that must have it."""
        name = call.op.title if call.op.internal else call.op.name  # a traced ``a * b`` is listed as ``broadcast_mul``
        positions = [i for i, each in enumerate(call.input_names) if each not in call.op.no_gradient]
        if call.mutated or name.startswith("amp_"):
            return None, []
        asked = any(op == name and spell(call.values[key]) in values for op, key, values in self._conditional)
        if asked or name in self._wide or (exempt and name in self._narrow):
            return torch.float32, positions
        if name in self._narrow:
            return self.dtype, positions
        needs_one_type = call.op.dtype is rules.same_dtype or name == "where"
        return None, positions if needs_one_type and len(positions) > 1 else []


def insert_casts(graph: Graph, policy: Policy, excluded: Container[str]) -> Graph:
    """Nodes named in ``excluded`` stay in float32, and so do the outputs."""
    casts: dict[tuple[Entry, torch.dtype], Entry] = {}

    def cast(entry: Entry, dtype: torch.dtype) -> Entry:
        name = f"{entry.name}_amp_cast_{spell(dtype)}"
        return casts.setdefault(
            (entry, dtype), Entry(Node.of("amp_cast", name, [entry], entry.node.origin, dtype=dtype))
        )

    replacements = {}
    for node in graph.operators:
        dtype, positions = policy.casts(node.call, node.name in excluded)
        if positions:
            chosen = [node.inputs[position] for position in positions]
            if dtype is None:
                name = f"{node.name}_amp_multicast"
                chosen = Node.of("amp_multicast", name, chosen, node.origin, num_outputs=len(chosen)).outputs
            else:
                chosen = [cast(entry, dtype) for entry in chosen]
            changed = dict(zip(positions, chosen))
            replacements[node] = node.replace([changed.get(i, entry) for i, entry in enumerate(node.inputs)]).outputs
    return Graph.of([cast(head, torch.float32) for head in graph.substitute(replacements).heads])
