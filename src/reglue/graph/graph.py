"""A graph is a value: every change gives a new one. No walk here recurses, so depth is no limit."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from reglue.graph.node import INT8, Entry, Node, Operation


def walk(roots: Iterable[Node], skip: Container[Node] = ()) -> Iterator[Node]:
    """Yield ``roots`` and what they depend on, inputs first and left to right, which is MXNet's order."""
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen and node not in skip:
                seen.add(node)
                stack.append((node, iter([entry.node for entry in node.inputs])))
                break
        else:
            if (finished := stack.pop()[0]) is not None:
                yield finished


class Graph:
    """Nodes in an order in which they can run, and the entries that are the outputs."""

    def __init__(self, nodes: Iterable[Node], heads: Iterable[Entry]) -> None:
        self.nodes = tuple(nodes)
        self.heads = tuple(heads)

    @classmethod
    def of(cls, heads: Sequence[Entry]) -> "Graph":
        return cls(walk(head.node for head in heads), heads)

    @cached_property
    def variables(self) -> list[Node]:
        return [node for node in self.nodes if node.call is None]

    @cached_property
    def operators(self) -> list[Operation]:
        return [node for node in self.nodes if isinstance(node, Operation)]

    @cached_property
    def auxiliary(self) -> set[Node]:
        """The variables that an operator writes to."""
        written = (node.inputs[i].node for node in self.nodes if node.call for i in node.call.mutated)
        return {node for node in written if node.call is None}

    def split_variables(self) -> tuple[list[Node], list[Node]]:
        """Return the arguments and the auxiliary states."""
        auxiliary = self.auxiliary
        return [v for v in self.variables if v not in auxiliary], [v for v in self.variables if v in auxiliary]

    @property
    def is_int8(self) -> bool:
        return any(INT8 in node.attrs for node in self.operators)

    @cached_property
    def uses(self) -> Counter[Entry]:
        """How often each entry is an input or a head."""
        return Counter([entry for node in self.nodes for entry in node.inputs] + list(self.heads))

    @cached_property
    def first_users(self) -> dict[Entry, Node]:
        """For an entry that is the first input of some nodes, the last of those."""
        return {node.inputs[0]: node for node in self.operators if node.inputs}

    def pruned(self, keep: Iterable[Node] = ()) -> "Graph":
        """Drop the operators that neither the heads nor ``keep`` need. Variables stay, as they are the signature."""
        live = {head.node for head in self.heads}.union(keep)
        for node in reversed(self.nodes):
            if node in live:
                live.update(entry.node for entry in node.inputs)
        return Graph((node for node in self.nodes if node in live or node.call is None), self.heads)

    def substitute(self, replacements: Mapping[Any, Sequence[Entry]]) -> "Graph":
        """Replace the outputs of some nodes by entries of earlier nodes, or of new ones built on those."""
        if not replacements:
            return self
        nodes: list[Node] = []
        moved: dict[Node, Sequence[Entry]] = {}

        def place(node: Node) -> None:
            inputs = tuple(moved[source][output] for source, output in node.inputs)
            placed = node if inputs == node.inputs else node.replace(inputs)
            nodes.append(placed)
            moved[node] = placed.outputs

        for node in self.nodes:
            if node in replacements:
                for new in walk((entry.node for entry in replacements[node]), skip=moved):
                    place(new)
                moved[node] = [moved[source][output] for source, output in replacements[node]]
            elif node not in moved:
                place(node)
        return Graph(nodes, (moved[node][output] for node, output in self.heads))

    def applied_to(self, arguments: Mapping[Node, Entry]) -> list[Entry]:
        """Return the heads of a copy in which these variables are replaced by entries from anywhere."""
        moved: dict[Node, Sequence[Entry]] = {variable: [entry] for variable, entry in arguments.items()}
        for node in self.nodes:
            if node not in moved:
                inputs = [moved[source][output] for source, output in node.inputs]
                moved[node] = (node.replace(inputs) if node.call else node).outputs
        return [moved[node][output] for node, output in self.heads]

    def verify(self) -> None:
        """Raise ValueError unless every node follows its inputs and has the number of them that it should."""
        defined: set[Entry] = set()
        for node in self.nodes:
            if Entry(node) in defined:
                raise ValueError(f"{node} is listed twice")
            if len(node.inputs) != (len(node.call.input_names) if node.call else 0):
                raise ValueError(f"{node} has {len(node.inputs)} inputs")
            if not defined.issuperset(node.inputs):
                raise ValueError(f"{node} uses a value that is not computed before it")
            defined.update(node.outputs)
        if not defined.issuperset(self.heads):
            raise ValueError("an output is not computed")

    def __str__(self) -> str:
        lines = []
        for node in self.operators:
            settings = [f"{key}={value}" for key, value in node.attrs.items() if not key.startswith("__")]
            lines.append(f"{node.name} = {node.op}({', '.join([*(e.name for e in node.inputs), *settings])})")
        return "\n".join([*lines, f"return {', '.join(head.name for head in self.heads)}"])
