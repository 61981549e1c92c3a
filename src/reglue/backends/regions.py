"""The node that stands for a fused region. It keeps its plain subgraph, and is built on its first run."""

import os
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from reglue.backends import registry
from reglue.backends.registry import Built, Unsupported, fixed_axes
from reglue.core.caches import Latest
from reglue.core.forking import Activity, new_lock
from reglue.core.modes import state
from reglue.core.storage import Watch
from reglue.graph.graph import Graph
from reglue.graph.inference import infer
from reglue.graph.interpreter import run_on_tensors, specs_of
from reglue.graph.node import Entry
from reglue.graph.subgraphs import infer_through
from reglue.ops.attributes import Shape
from reglue.ops.registry import Run, op
from reglue.ops.rules import Attrs, Slots

_BUILDS_KEPT = 4
_runtimes = Activity()


class Builds:
    """The builds of one region for the present values of its weights."""

    def __init__(self, count: int, constants: Shape) -> None:
        """Of the region's ``count`` inputs, those at ``constants`` are weights."""
        self._lock = new_lock()
        self._constants, self._others = constants, sorted(set(range(count)) - set(constants))
        self._weights = Watch(constants)
        self._just_changed = False
        self._pid = os.getpid()
        self._built: Latest[Any, Built | None] = Latest(_BUILDS_KEPT)
        self.note: str | None = None  # where the last build runs, if not where it was meant to

    def data(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [tensors[i] for i in self._others]

    def _inherit(self) -> None:
        if _runtimes.was_at_rest:
            for key in [key for key, built in self._built.items() if built is not None and not built.survives_fork]:
                del self._built[key]
        else:
            self._built.clear()
            self._weights = Watch(self._constants)
        self._pid = os.getpid()

    def run(self, backend: str, graph: Graph, tensors: Sequence[Tensor]) -> Sequence[Tensor] | None:
        """Return the outputs, or None if the plain subgraph should run."""
        with _runtimes:
            try:
                built = self.find(backend, graph, tensors)
                return built and built.function(self.data(tensors))
            except Unsupported:
                with self._lock:
                    self._built.clear()
                built = self.find(backend, graph, tensors)
                return built and built.function(self.data(tensors))

    def find(self, backend: str, graph: Graph, tensors: Sequence[Tensor]) -> Built | None:
        """Return a build for these inputs, or None if the plain subgraph should run."""
        data = self.data(tensors)
        exact = tuple((tensor.shape, tensor.dtype) for tensor in data)
        loose = tuple((x.dim(), *map(x.size, fixed_axes(x.dim())), x.dtype, not x.numel()) for x in data)
        with self._lock:
            if self._pid != os.getpid():
                self._inherit()
            first = self._weights.versions is None
            changed, changed_before = self._weights.changed(tensors), self._just_changed
            self._just_changed = changed and not first
            if changed:
                self._built.clear()
                if changed_before:  # a build costs many runs, so wait until the weights hold still
                    return None
            for key in (loose, exact):
                if key in self._built:
                    return self._built[key]
            if not all(storage.holds_still for storage in self._weights.storages):
                self.note = "runs in torch: a weight is being written, or another library shares it"
                return None
            built = self._build(backend, graph, tensors)
            return self._built.keep(loose if built and built.any_size else exact, built)

    def _build(self, backend: str, graph: Graph, tensors: Sequence[Tensor]) -> Built | None:
        build = registry.find(backend).build
        assert build is not None
        graph = Graph(graph.nodes, graph.heads)  # a build that held the key of ``builds`` would never be freed
        specs = infer(graph, dict(zip(graph.variables, specs_of(tensors))))
        try:
            built = build(graph, specs, {graph.variables[i]: tensors[i] for i in self._constants})
        except Unsupported as reason:
            self.note = f"runs in torch: {reason}"
            return None
        self.note = built.note
        return built


builds: WeakKeyDictionary[Graph, Builds] = WeakKeyDictionary()


def _input_names(attrs: Attrs) -> list[str]:
    return [f"input{i}" for i in range(len(attrs.subgraphs[0].variables))]


def _mutated(attrs: Attrs) -> list[str]:
    graph = attrs.subgraphs[0]
    return [f"input{i}" for i, variable in enumerate(graph.variables) if variable in graph.auxiliary]


def _infer(slots: Slots[Any], attrs: Attrs) -> list[Any]:
    inputs, outputs = infer_through(attrs.subgraphs[0], slots, slots.inputs, slots.outputs)
    slots.inputs[:] = inputs
    return outputs


@op(
    "_region",
    shape=_infer,
    dtype=_infer,
    input_names=_input_names,
    outputs=lambda attrs: len(attrs.subgraphs[0].heads),
    mutates=_mutated,
    internal=True,
)
def region(*inputs: Tensor, backend: str, constants: Shape = (), subgraphs: Any, run: Run) -> Sequence[Tensor]:
    """Run a subgraph on a backend. The inputs at ``constants`` are weights, which the backend may fold."""
    (graph,) = subgraphs
    plain = run.training or state.dry or run.ctx.device_type == "gpu"
    if not plain and not (state.recording and any(tensor.requires_grad for tensor in inputs)):
        cache = builds.get(graph) or builds.setdefault(graph, Builds(len(inputs), constants))
        try:
            if outputs := cache.run(backend, graph, inputs):
                return outputs
        except Exception:
            run_on_tensors(graph, inputs, run)  # if an input is at fault, this names the operator and the line
            raise
    return run_on_tensors(graph, inputs, run)


def inline_regions(graph: Graph) -> Graph:
    """Put the plain nodes back in the place of every region."""
    replacements: dict[Any, list[Entry]] = {}
    for node in graph.operators:
        if node.op == "_region":
            (inner,) = node.subgraphs
            replacements[node] = inner.applied_to(dict(zip(inner.variables, node.inputs)))
    return graph.substitute(replacements)
