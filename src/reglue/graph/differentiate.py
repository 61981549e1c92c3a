"""Builds the backward graph of a graph, from the gradient rules of its operators."""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import torch

from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node, Operation, Variable
from reglue.ops.attributes import Shape
from reglue.ops.rules import Spec


class Flow:
    """For each entry, as bit masks, the tracked variables that it depends on and those that its gradient flows to."""

    def __init__(self, graph: Graph, tracked: Sequence[bool]) -> None:
        self.reaches = {Entry(node): on << i for i, (node, on) in enumerate(zip(graph.variables, tracked))}
        self.flows = dict(self.reaches)
        self.carrying = list(graph.heads)
        for node in graph.operators:
            reaches = flows = 0
            for position, entry in enumerate(node.inputs):
                reaches |= self.reaches[entry]
                if position not in node.call.blocked:
                    flows |= self.flows[entry]
                    self.carrying.append(entry)
            for entry in node.outputs:
                self.reaches[entry], self.flows[entry] = 0 if node.call.op.detaches else reaches, flows
        self.flowing = {entry for entry, mask in self.flows.items() if mask}


def has_rule(node: Node, specs: Inference, flowing: Container[Entry]) -> bool:
    """Rules are for float32 and float64 arrays that have an axis and are not empty."""
    call = node.call
    if call is None or call.op.gradient_rule is None or any(node.inputs[each] in flowing for each in call.blocked):
        return False
    found = [specs[entry] for entry in (*node.inputs, *node.outputs)]
    if not all(spec.is_known and spec.shape and 0 not in spec.shape for spec in found):
        return False
    types = {spec.dtype for position, spec in enumerate(found) if position not in call.blocked}
    holds = call.op.rule_holds
    return types in ({torch.float32}, {torch.float64}) and (
        holds is None or holds(call.attrs, found[: len(node.inputs)])
    )


class Backward(NamedTuple):
    """The variables of its graph are the saved values, and then the gradients of the heads."""

    graph: Graph
    inputs: dict[Node, Spec]
    saved: list[Entry]  # of the forward graph
    receivers: list[int]  # for each of its heads, the position of the forward variable whose gradient that is


class _BackwardBuilder:
    """The ``derivatives.Builder`` that rules get. A forward value that a new node takes becomes a variable."""

    def __init__(self, specs: Inference) -> None:
        self._forward = specs
        self.specs: dict[Entry, Spec] = {}
        self.saved: dict[Entry, Entry] = {}
        self.nodes: list[Node] = []
        self.source: Node | None = None  # the forward node whose rule is running

    def spec(self, entry: Entry) -> Spec:
        return self.specs.get(entry) or self._forward[entry]

    def shape(self, entry: Entry) -> Shape:
        return self.spec(entry).shape or ()

    def variable(self, name: str, like: Entry) -> Entry:
        entry = Entry(Variable(name))
        self.specs[entry] = self._forward[like]
        return entry

    def _own(self, entry: Entry) -> Entry:
        if entry not in self.specs and entry not in self.saved:
            self.saved[entry] = self.variable(entry.name, entry)
        return self.saved.get(entry, entry)

    def add_node(self, op: str, *inputs: Entry, **attrs: Any) -> Operation:
        source, inputs = self.source, tuple(map(self._own, inputs))
        name, origin = (source.name, source.origin) if source else ("sum", None)
        node = Node.of(op, f"{name}_backward", inputs, origin, **attrs)
        self.specs.update(zip(node.outputs, node.call.output_specs(tuple([self.specs[each] for each in inputs]))))
        self.nodes.append(node)
        return node

    def add(self, op: str, *inputs: Entry, **attrs: Any) -> Entry:
        return Entry(self.add_node(op, *inputs, **attrs))

    def times(self, lhs: Entry, rhs: Entry) -> Entry:
        return self.add("broadcast_mul", lhs, rhs)

    def over(self, lhs: Entry, rhs: Entry) -> Entry:
        return self.add("broadcast_div", lhs, rhs)

    def scaled(self, entry: Entry, number: float) -> Entry:
        return entry if number == 1 else self.add("_mul_scalar", entry, scalar=number)

    def reshaped(self, entry: Entry, shape: Shape) -> Entry:
        return entry if self.shape(entry) == shape else self.add("Reshape", entry, shape=shape)

    def spread(self, entry: Entry, shape: Shape) -> Entry:
        return entry if self.shape(entry) == shape else self.add("broadcast_to", entry, shape=shape)

    def summed_to(self, entry: Entry, shape: Shape) -> Entry:
        """Sum over the axes along which a value of ``shape`` was repeated."""
        wide = self.shape(entry)
        axes = tuple(axis for axis, size in enumerate((1,) * (len(wide) - len(shape)) + shape) if size != wide[axis])
        return self.reshaped(self.add("sum", entry, axis=axes, keepdims=True) if axes else entry, shape)

    def total(self, terms: Sequence[Entry]) -> Entry | None:
        return self.add("add_n", *terms) if len(terms) > 1 else terms[0] if terms else None


def differentiate(graph: Graph, specs: Inference, tracked: Sequence[bool], given: Sequence[bool]) -> Backward:
    """Return the gradients of the ``tracked`` variables, from those of the ``given`` heads. Every node needs a rule."""
    builder, flowing = _BackwardBuilder(specs), Flow(graph, tracked).flowing
    terms: dict[Entry, list[Entry]] = defaultdict(list)
    seeds = [builder.variable(f"{head.name}_gradient", head) for head in graph.heads]
    for head, seed, is_given in zip(graph.heads, seeds, given):
        terms[head] += [seed] * is_given
    for node in reversed(graph.operators):
        assert node.call.op.gradient_rule is not None
        builder.source = node
        gradients = [builder.total(terms.pop(entry, ())) for entry in node.outputs]
        if any(gradients):
            found = node.call.op.gradient_rule(builder, node, *gradients)
            for entry, gradient in zip(node.inputs, [found] if isinstance(found, Entry) else found):
                if gradient is not None and entry in flowing:
                    terms[entry].append(builder.summed_to(gradient, builder.shape(entry)))
    builder.source = None
    totals = {i: total for i, node in enumerate(graph.variables) if (total := builder.total(terms[Entry(node)]))}
    live = Graph(builder.nodes, totals.values()).pruned()  # a rule builds gradients that nothing may want
    saved = {entry: own for entry, own in builder.saved.items() if live.uses[own]}
    inputs = {entry.node: builder.specs[entry] for entry in (*saved.values(), *seeds)}
    return Backward(Graph([*inputs, *live.nodes], live.heads), inputs, list(saved), list(totals))
