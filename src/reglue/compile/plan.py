"""A graph made ready for one set of input shapes. Every check is made here, once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reglue.array import tape
from reglue.array.array import A, Array
from reglue.array.dispatch import is_alias
from reglue.backends.aten import Emitted
from reglue.graph.graph import Graph
from reglue.graph.inference import sized
from reglue.graph.node import Entry
from reglue.ops.gradients import tie
from reglue.ops.registry import Run
from reglue.passes.rewrite import Setting, drop_dead_nodes, run_passes
from reglue.passes.simplify import SIMPLIFY


def checked(graph: Graph, setting: Setting) -> Graph:
    """Check every node, dead ones too, as eager code would. Return the live ones, with open shapes filled in."""
    specs = setting.specs(graph)
    resized = {node: new.outputs for node in graph.operators if (new := sized(node, specs)) is not node}
    return drop_dead_nodes(graph.substitute(resized), setting)


class Plan:
    def __init__(self, graph: Graph, setting: Setting, tracked: Sequence[bool]) -> None:
        self.setting = setting
        self.graph = run_passes(checked(graph, setting), SIMPLIFY, setting)
        self._follow_gradients(tracked)
        run = Run(setting.ctx, setting.training)
        self.emitted = Emitted(
            self.graph, setting.specs(self.graph), run, {e for e, mask in self._flows.items() if mask}
        )
        self._constants = [node.values.value for node in self.graph.operators if node.op == "_constant"]
        self._needs_copy: list[bool] | None = None

    def _follow_gradients(self, tracked: Sequence[bool]) -> None:
        """For each entry find, as bit masks, the variables that it depends on and those that its gradient flows to."""
        specs = self.setting.specs(self.graph)
        self._reaches = {Entry(node): on << i for i, (node, on) in enumerate(zip(self.graph.variables, tracked))}
        self._flows = dict(self._reaches)
        carrying = list(self.graph.heads)
        for node in self.graph.operators:
            assert node.call is not None
            reaches = flows = 0
            for position, entry in enumerate(node.inputs):
                reaches |= self._reaches[entry]
                if position not in node.call.blocked:
                    flows |= self._flows[entry]
                    carrying.append(entry)
            for entry in node.outputs:
                self._reaches[entry], self._flows[entry] = 0 if node.op == "_detach" else reaches, flows
        types = (specs[entry].dtype for entry in carrying if self._flows[entry])
        # torch has no gradients for integers, so such a graph needs the dispatcher's stand-ins.
        self.differentiates_integers = any(dtype and not dtype.is_floating_point for dtype in types)

    def __call__(self, tensors: Sequence[Tensor], classes: Sequence[type[A]]) -> list[A]:
        results = self.emitted(tensors)
        if self._needs_copy is None:  # which outputs are views is the same on every run
            others = [*tensors, *self._constants]
            self._needs_copy = [
                any(is_alias(result, other) for other in (*others, *results[:i])) for i, result in enumerate(results)
            ]
        ctx, outputs = self.setting.ctx, []
        for result, copy, cls, head in zip(results, self._needs_copy, classes, self.graph.heads):
            result = result.clone(memory_format=torch.contiguous_format) if copy else result.contiguous()
            array = cls._wrap(result.detach() if result.requires_grad else result, ctx)
            if self._reaches[head]:
                self._put_on_tape(array, result, head, tensors)
            outputs.append(array)
        return outputs

    def _put_on_tape(self, array: Array, result: Tensor, head: Entry, tensors: Sequence[Tensor]) -> None:
        severed = not result.is_floating_point()
        if severed:
            result = result.new_zeros((), dtype=torch.float64)
        zeroed = self._reaches[head] & ~(self._flows[head] if result.requires_grad else 0)
        if zeroed:
            result = tie(result, [tensor for i, tensor in enumerate(tensors) if zeroed >> i & 1])
        tape.put_on_tape(array, result, severed)
