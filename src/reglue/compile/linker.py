"""Runs a recorded plan whose gradients all pass through one step, as a link instead of a node of torch's tape."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reglue.array.array import Array
from reglue.array.dispatch import repeated_memory
from reglue.array.links import Link
from reglue.backends.emitter import Emitted
from reglue.compile import pipeline
from reglue.compile.steps import FEWEST_OPERATORS, run_step
from reglue.core.torch_private import without_gradients
from reglue.graph.differentiate import Flow
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Operation
from reglue.ops.registry import Run
from reglue.passes.buffers import reusable
from reglue.passes.rewrite import PassConfig

MOST_MISSES = 3  # in a row. A link that ends on the tape costs more than a step that starts there.


def _carriers(graph: Graph, config: PassConfig) -> list[Operation]:
    flowing = Flow(graph, config.tracked).flowing
    return [node for node in graph.operators if not flowing.isdisjoint(node.outputs)]


class Linker:
    def __init__(self, graph: Graph, config: PassConfig) -> None:
        *earlier, node = graph.operators
        self.step, self.misses = node.values.code, 0
        self.ones: Tensor | None = None
        tracked = {Entry(variable): number for number, variable in enumerate(graph.variables) if config.tracked[number]}
        self._slots = [(position, tracked[entry]) for position, entry in enumerate(node.inputs) if entry in tracked]
        first = Graph([*graph.variables, *earlier], node.inputs)
        specs = config.specs(first)
        targets = reusable(first, specs, on_tape=True)
        self._inputs_of = Emitted(first, specs, Run(config.ctx, config.training), tracked, targets)
        self._is_shared: bool | None = None  # whether the result is a view of what the caller or the step has

    @classmethod
    def of(cls, graph: Graph, config: PassConfig) -> "Linker | None":
        """Return the linker for a plan's final graph, if it can have one."""
        carriers = _carriers(graph, config)
        if len(carriers) < FEWEST_OPERATORS and not any(node.call.op is run_step for node in carriers):
            graph = pipeline.AS_ONE_STEP(graph, config)  # a loss is too short to be a step on the tape
            carriers = _carriers(graph, config)
        if len(carriers) != 1 or (node := carriers[0]).call.op is not run_step or node is not graph.operators[-1]:
            return None
        return cls(graph, config) if list(graph.heads) == list(node.outputs) == [Entry(node)] else None

    def __call__(self, arrays: Sequence[Array], tensors: Sequence[Tensor]) -> Link | None:
        """Run the plan, or return None if an input is neither a variable nor the one link before this."""
        leaves, before, at = [], None, 0
        for position, number in self._slots:
            array = arrays[number]
            if array._leaf is not None:
                leaves.append((position, array._leaf))
            elif before is None and type(array._tape) is Link:
                before, at = array._tape, position
            else:
                self.misses += 1
                return None
        inputs = self._inputs_of(tensors)
        results = without_gradients(self.step.forward, inputs)
        if self._is_shared is None:
            self._is_shared = repeated_memory(results[:1], [*tensors, *inputs])[0]
        if self._is_shared or not results[0].is_contiguous():
            results[0] = results[0].detach().clone(memory_format=torch.contiguous_format)
        return Link(self, inputs, results, leaves, before, at)
