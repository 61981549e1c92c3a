"""A graph together with its weights: what is calibrated, converted, inspected and timed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from reglue.array.array import Array
from reglue.backends.regions import builds, inline_regions
from reglue.backends.registry import BackendChoice, weights_of
from reglue.compile.plan import checked
from reglue.compile.program import Program
from reglue.core.devices import CPU
from reglue.core.errors import MXNetValueError, suggestion
from reglue.core.modes import switched
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, infer_with_float32
from reglue.graph.interpreter import run_on_tensors
from reglue.graph.node import Entry, Node, Variable
from reglue.ops.registry import Run
from reglue.ops.rules import Spec, is_known
from reglue.passes.rewrite import PassConfig


class Model:
    """It predicts on the CPU. ``weights`` has a value for each variable that is not an input or a label."""

    def __init__(self, graph: Graph, weights: Mapping[str, Tensor]) -> None:
        self.graph = Graph.of(inline_regions(graph).heads)
        self.weights = {v.name: weights[v.name].cpu() for v in self.graph.variables if v.name in weights}
        self._ready: tuple[Any, Graph, Inference] | None = None
        self._programs: dict[str, Program] = {}

    @property
    def labels(self) -> set[Node]:
        """The variables that only loss heads read, and which prediction therefore does not need."""
        needed = {head.node for head in self.graph.heads}
        for node in reversed(self.graph.operators):
            for name, entry in zip(node.call.input_names if node.call and node in needed else (), node.inputs):
                if not (name == "label" and node.op.endswith("Output")):
                    needed.add(entry.node)
        return set(self.graph.variables) - needed

    @cached_property
    def parameters(self) -> set[Node]:
        """The variables that layers take as weights, whether or not they have values."""
        return {node for node in weights_of(self.graph) if node.call is None}

    @property
    def inputs(self) -> list[Node]:
        labels = self.labels
        return [node for node in self.graph.variables if node.name not in self.weights and node not in labels]

    def specs(self, given: Mapping[str, Spec]) -> Inference:
        """Infer every shape and dtype from those of the inputs. A dtype that nothing decides is float32."""
        names = [node.name for node in self.graph.variables]
        for name in given:
            if name not in names:
                inputs = ", ".join(node.name for node in self.inputs)
                raise MXNetValueError(f"The model has no input {name!r}.{suggestion(name, names)} It has {inputs}.")
        known = {name: Spec(tuple(value.shape), value.dtype) for name, value in self.weights.items()} | dict(given)
        return infer_with_float32(self.graph, {v: known[v.name] for v in self.graph.variables if v.name in known})

    def ready_for(self, batch: Mapping[str, Tensor]) -> tuple[Graph, list[Tensor]]:
        """Return the graph without open shapes, and a value for each variable. Labels and states are zeros."""
        given = {name: Spec(tuple(value.shape), value.dtype) for name, value in batch.items()}
        if self._ready is None or self._ready[0] != given:
            specs = self.specs(given)
            if unknown := [v.name for v in self.graph.variables if not is_known(specs[Entry(v)].shape)]:
                raise MXNetValueError(f"There is no value for {', '.join(unknown[:8])}, and its shape is not known.")
            config = PassConfig({node: specs[Entry(node)] for node in self.graph.variables})
            self._ready = given, checked(self.graph, config), specs
        _, graph, specs = self._ready
        values = {**self.weights, **batch}
        return graph, [
            values[v.name]
            if v.name in values
            else torch.zeros(specs[Entry(v)].shape or (), dtype=specs[Entry(v)].dtype)
            for v in graph.variables
        ]

    @staticmethod
    def run_node(node: Node, inputs: Sequence[Tensor]) -> list[Tensor]:
        variables = [Variable(entry.name) for entry in node.inputs]
        alone = node.replace([Entry(each) for each in variables])
        return run_on_tensors(Graph([*variables, alone], alone.outputs), inputs, Run(CPU, False))

    def predictor(self, batch: Mapping[str, Tensor], backend: str = "aten") -> "Predictor":
        graph, tensors = self.ready_for(batch)
        if (program := self._programs.get(backend)) is None or program.graph is not graph:
            program = self._programs[backend] = Program(graph, BackendChoice(backend, {}))
        return Predictor(program, tensors)


class Predictor:
    """Predicts for one batch on a backend, each time that it is called."""

    def __init__(self, program: Program, tensors: Sequence[Tensor]) -> None:
        self._program, self._arrays = program, [Array._wrap(each, CPU) for each in tensors]

    def __call__(self) -> list[Tensor]:
        with switched(training=False, recording=False):
            return [array._data for array in self._program(self._arrays, CPU, [Array] * len(self._program.graph.heads))]

    def note(self) -> str | None:
        """After a call: where a region ran, if not on the backend itself."""
        found = (builds.get(node.subgraphs[0]) for node in self._program.partitioned.operators if node.op == "_region")
        return next((each.note for each in found if each and each.note), None)
