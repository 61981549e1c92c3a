"""A graph made ready for one set of input shapes. Every check is made here, once."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from reglue.array import tape
from reglue.array.array import A, Array
from reglue.array.dispatch import repeated_memory
from reglue.backends.emitter import Emitted
from reglue.backends.registry import Backend
from reglue.compile import pipeline
from reglue.compile.linker import Linker
from reglue.core.collector import uncollected
from reglue.graph.differentiate import Flow
from reglue.graph.graph import Graph
from reglue.graph.inference import sized
from reglue.graph.work import work_of
from reglue.ops.gradients import with_zero_gradients
from reglue.ops.registry import Run
from reglue.passes.buffers import reusable
from reglue.passes.rewrite import Pass, PassConfig, drop_dead_nodes, run_passes


def checked(graph: Graph, config: PassConfig) -> Graph:
    """Check every node, dead ones too, as eager code would. Return the live ones, with open shapes filled in."""
    specs = config.specs(graph)
    resized = {node: new.outputs for node in graph.operators if (new := sized(node, specs)) is not node}
    return drop_dead_nodes(graph.substitute(resized), config)


class Plan:
    @uncollected
    def __init__(
        self, graph: Graph, config: PassConfig, backend: Backend | None = None, more: Sequence[Pass] = ()
    ) -> None:
        """``more`` are passes that follow the usual ones."""
        self.config, whole = config, backend and backend.compile
        graph = checked(graph, config)
        self.graph = emitted = run_passes(graph, pipeline.TRAINING if config.recording else pipeline.PREDICTING, config)
        self._masks = [(0, 0)] * len(graph.heads)
        self.differentiates_integers = False
        if config.recording:
            # A variable that a rewrite has cut off still gets its gradient of zero.
            before, after = Flow(graph, config.tracked), Flow(self.graph, config.tracked)
            self._masks = [(before.reaches[old], after.flows[new]) for old, new in zip(graph.heads, self.graph.heads)]
            # torch has no gradients for integers, so such a graph needs the dispatcher's stand-ins.
            types = (config.specs(self.graph)[entry].dtype for entry in after.carrying if entry in after.flowing)
            self.differentiates_integers = any(dtype and not dtype.is_floating_point for dtype in types)
        if not (whole or self.differentiates_integers):
            last = pipeline.TRAINING_LAST if config.recording else pipeline.PREDICTING_LAST
            emitted = run_passes(emitted, [*last, *more], config)
        specs, flowing = config.specs(emitted), Flow(emitted, config.tracked).flowing if config.recording else ()
        targets = None if whole else reusable(emitted, specs, on_tape=config.recording)
        self.emitted = Emitted(emitted, specs, Run(config.ctx, config.training), flowing, targets)
        if whole:
            self.emitted.speed_up(whole)
        self._constants = [node.values.value for node in self.graph.operators if node.op == "_constant"]
        self._needs_copy: list[bool] | None = None
        reaches, flows = self._masks[0] if len(graph.heads) == 1 else (0, 0)
        can_link = reaches and reaches == flows and not (whole or self.differentiates_integers)
        self.linker = Linker.of(emitted, config) if can_link else None

    @functools.cached_property
    def work(self) -> float:
        return work_of(self.graph, self.config.specs(self.graph))

    def run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Return the outputs, each contiguous and in memory of its own."""
        results = self.emitted(tensors)
        if self._needs_copy is None:  # which outputs are views is the same on every run
            self._needs_copy = repeated_memory(results, [*tensors, *self._constants])
        for number, copy in enumerate(self._needs_copy):
            result = results[number]
            results[number] = result.clone(memory_format=torch.contiguous_format) if copy else result.contiguous()
        return results

    def __call__(self, tensors: Sequence[Tensor], classes: Sequence[type[A]]) -> list[A]:
        ctx, outputs = self.config.ctx, []
        for result, cls, masks in zip(self.run(tensors), classes, self._masks):
            array = cls._wrap(result.detach() if result.requires_grad else result, ctx)
            if masks[0]:
                self._put_on_tape(array, result, *masks, tensors)
            outputs.append(array)
        return outputs

    def _put_on_tape(self, array: Array, result: Tensor, reaches: int, flows: int, tensors: Sequence[Tensor]) -> None:
        stops_gradient = not result.is_floating_point()
        if stops_gradient:
            result = result.new_zeros((), dtype=torch.float64)
        zeroed = reaches & ~(flows if result.requires_grad else 0)
        if zeroed:
            result = with_zero_gradients(result, [tensor for i, tensor in enumerate(tensors) if zeroed >> i & 1])
        tape.put_on_tape(array, result, stops_gradient)
