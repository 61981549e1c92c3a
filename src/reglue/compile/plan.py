"""A graph made ready for one set of input shapes. Every check is made here, once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reglue.array import tape
from reglue.array.array import A, Array
from reglue.array.dispatch import repeated_memory
from reglue.backends.adjoint import fuse_backward
from reglue.backends.aten import Emitted
from reglue.backends.registry import Backend
from reglue.graph.graph import Graph
from reglue.graph.inference import sized
from reglue.graph.node import Entry
from reglue.ops.gradients import tie
from reglue.ops.registry import Run
from reglue.passes.in_place import multiply_and_add, reuse_buffers
from reglue.passes.rewrite import Setting, drop_dead_nodes, run_passes
from reglue.passes.simplify import SIMPLIFY


def checked(graph: Graph, setting: Setting) -> Graph:
    """Check every node, dead ones too, as eager code would. Return the live ones, with open shapes filled in."""
    specs = setting.specs(graph)
    resized = {node: new.outputs for node in graph.operators if (new := sized(node, specs)) is not node}
    return drop_dead_nodes(graph.substitute(resized), setting)


class _Gradients:
    """For each entry, as bit masks, the tracked variables that it depends on and those that its gradient flows to."""

    def __init__(self, graph: Graph, tracked: Sequence[bool]) -> None:
        self.reaches = {Entry(node): on << i for i, (node, on) in enumerate(zip(graph.variables, tracked))}
        self.flows = dict(self.reaches)
        self.carrying = list(graph.heads)
        for node in graph.operators:
            assert node.call is not None
            reaches = flows = 0
            for position, entry in enumerate(node.inputs):
                reaches |= self.reaches[entry]
                if position not in node.call.blocked:
                    flows |= self.flows[entry]
                    self.carrying.append(entry)
            for entry in node.outputs:
                self.reaches[entry], self.flows[entry] = 0 if node.op == "_detach" else reaches, flows

    def flowing(self) -> set[Entry]:
        return {entry for entry, mask in self.flows.items() if mask}


class Plan:
    def __init__(self, graph: Graph, setting: Setting, tracked: Sequence[bool], backend: Backend | None = None) -> None:
        self.setting = setting
        graph = checked(graph, setting)
        whole = backend and backend.compile
        self.graph = emitted = run_passes(graph, SIMPLIFY, setting)
        self._masks = [(0, 0)] * len(graph.heads)
        self.differentiates_integers = False
        if any(tracked):
            # A variable that a rewrite has cut off still gets its gradient of zero.
            before, after = _Gradients(graph, tracked), _Gradients(self.graph, tracked)
            self._masks = [(before.reaches[old], after.flows[new]) for old, new in zip(graph.heads, self.graph.heads)]
            specs, flowing = setting.specs(self.graph), after.flowing()
            # torch has no gradients for integers, so such a graph needs the dispatcher's stand-ins.
            types = (specs[entry].dtype for entry in after.carrying if entry in flowing)
            self.differentiates_integers = any(dtype and not dtype.is_floating_point for dtype in types)
            if not (whole or self.differentiates_integers):
                emitted = fuse_backward(emitted, setting, flowing)
        if not whole:
            emitted = run_passes(
                emitted, [reuse_buffers] if any(tracked) else [multiply_and_add, reuse_buffers], setting
            )
        flowing = _Gradients(emitted, tracked).flowing() if any(tracked) else set()
        self.emitted = Emitted(emitted, setting.specs(emitted), Run(setting.ctx, setting.training), flowing)
        if whole:
            self.emitted.speed_up(whole)
        self._constants = [node.values.value for node in self.graph.operators if node.op == "_constant"]
        self._needs_copy: list[bool] | None = None

    def __call__(self, tensors: Sequence[Tensor], classes: Sequence[type[A]]) -> list[A]:
        results = self.emitted(tensors)
        if self._needs_copy is None:  # which outputs are views is the same on every run
            self._needs_copy = repeated_memory(results, [*tensors, *self._constants])
        ctx, outputs = self.setting.ctx, []
        for result, copy, cls, masks in zip(results, self._needs_copy, classes, self._masks):
            result = result.clone(memory_format=torch.contiguous_format) if copy else result.contiguous()
            array = cls._wrap(result.detach() if result.requires_grad else result, ctx)
            if masks[0]:
                self._put_on_tape(array, result, *masks, tensors)
            outputs.append(array)
        return outputs

    def _put_on_tape(self, array: Array, result: Tensor, reaches: int, flows: int, tensors: Sequence[Tensor]) -> None:
        severed = not result.is_floating_point()
        if severed:
            result = result.new_zeros((), dtype=torch.float64)
        zeroed = reaches & ~(flows if result.requires_grad else 0)
        if zeroed:
            result = tie(result, [tensor for i, tensor in enumerate(tensors) if zeroed >> i & 1])
        tape.put_on_tape(array, result, severed)
