"""The pipeline that ``hybridize``, ``optimize_for`` and ``bind`` share: graph, passes, partition, callable."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from reglue.array import tape
from reglue.array.array import A
from reglue.array.links import Link
from reglue.array.sparse import SparseArray, any_sparse
from reglue.backends.regions import inline_regions
from reglue.backends.registry import BackendChoice, find
from reglue.compile.fastest import default_for
from reglue.compile.heat import Heat
from reglue.compile.linker import MOST_MISSES
from reglue.compile.plan import Plan, checked
from reglue.core import settings
from reglue.core.allocator import keep_freed_memory
from reglue.core.caches import Latest
from reglue.core.devices import Context
from reglue.core.errors import MXNetError
from reglue.core.modes import state
from reglue.core.torch_modes import in_torch_mode, outside_torch_modes
from reglue.graph.graph import Graph
from reglue.graph.inference import has_open_shape
from reglue.graph.interpreter import evaluate, run_node
from reglue.graph.node import Entry
from reglue.ops.rules import Spec
from reglue.passes.rewrite import PassConfig

_PLANS_KEPT, _PLANS_MADE_AT_ONCE, _SIGHTINGS_KEPT = 16, 2, 256
_LINKS_STAY = itertools.repeat(True)
_DATA, _KIND = operator.attrgetter("_data"), operator.attrgetter("shape", "dtype")


class Program:
    """A graph that can be called on arrays, one for each variable. It keeps plans for the latest shapes."""

    def __init__(self, graph: Graph, backend: BackendChoice | None = None, arguments: int | None = None) -> None:
        """The variables after the first ``arguments`` are weights, which are usually the same tensors on every call."""
        self.graph = graph
        self._arguments = len(graph.variables) if arguments is None else arguments
        self._weights: tuple[list[Tensor], Any] = [], None
        backend = backend or default_for(graph)
        self.remarks: list[str] = []
        self.partitioned = backend.apply(graph, self.remarks) if backend else graph
        self._backend = find(backend.name) if backend else None
        self.plans: Latest[Any, Plan] = Latest(_PLANS_KEPT)
        self._sightings: Latest[Any, int] = Latest(_SIGHTINGS_KEPT)
        self._heat = None if backend else Heat.of(graph)
        self.fused: Program | None = None  # what predicts while the graph is hot
        self._makes_sparse = any(node.call and node.call.makes_sparse for node in graph.operators)
        self._checked: tuple[Any, Graph] | None = None  # the latest graph to be interpreted, and for what
        self._merges = settings.ELIMINATE_COMMON_EXPR.get()
        # An output that is an input, or that repeats another, is the very same array, as in eager code.
        earlier = {Entry(variable): number for number, variable in enumerate(graph.variables)}
        count = len(earlier)
        self._sources = [earlier.setdefault(head, count + number) for number, head in enumerate(graph.heads)]
        self._are_distinct = self._sources == list(range(count, count + len(graph.heads)))

    def __call__(self, inputs: Sequence[A], ctx: Context, classes: Sequence[type[A]]) -> list[A]:
        """Run in the thread's current modes. ``classes`` has the type of each output."""
        if in_torch_mode():
            return outside_torch_modes(self, inputs, ctx, classes)
        if state.observers or self._makes_sparse or (SparseArray.in_use and any_sparse(inputs)):
            return self._interpret(inputs, ctx, classes)
        tensors, heat = list(map(_DATA, inputs)), self._heat
        if heat is not None:
            predicts = not (state.training or state.recording or state.dry or ctx.device_type == "gpu")
            if predicts or heat.is_hot:
                heat.check(tensors)
                if not heat.is_hot:
                    self.fused = None
                elif predicts:
                    fused = self.fused = self.fused or Program(self.graph, BackendChoice("auto", {}), self._arguments)
                    return fused(inputs, ctx, classes)
            heat = heat if predicts else None
        weights, (latest, kinds) = tensors[self._arguments :], self._weights
        if kinds is None or not all(map(operator.is_, weights, latest)):
            kinds = frozenset(enumerate(map(_KIND, weights)))  # unlike a tuple, it caches its hash
            kinds = self._weights[1] if kinds == self._weights[1] else kinds  # the same object compares faster
            self._weights = weights, kinds
        key: Any = state.training, ctx.device_typeid, ctx.device_id, kinds, *map(_KIND, tensors[: self._arguments])
        tracked: Sequence[bool] = ()
        links: list[int] = []
        if state.recording:
            tapes = list(map(tape.tracked, inputs, _LINKS_STAY))
            tracked = tuple([tensor is not None for tensor in tapes])
            key = key, tracked
            for position, tensor in enumerate(tapes):
                if isinstance(tensor, Link):
                    links.append(position)
                elif tensor is not None:
                    if tensor.dtype is not tensors[position].dtype:
                        return self._interpret(inputs, ctx, classes)
                    tensors[position] = tensor
        plan = self.plans.get(key)
        if plan is None and self._has_earned_a_plan(key):
            plan = self._plan_or_explain(key, inputs, ctx, classes, tracked)
        if heat is not None:
            heat.add((plan or list(self.plans.values())[-1]).work)
        if plan is None or plan.differentiates_integers:
            return self._interpret(inputs, ctx, classes)
        linker = plan.linker
        if linker is not None and linker.misses < MOST_MISSES and (link := linker(inputs, tensors)) is not None:
            output = classes[0]._wrap(link.result, ctx)
            tape.put_on_tape(output, link)
            return [output]
        for position in links:
            tensors[position] = tape.place_of(inputs[position])
        if self._are_distinct:
            return plan(tensors, classes)
        values = [*inputs, *plan(tensors, classes)]
        return [values[source] for source in self._sources]

    def _has_earned_a_plan(self, key: Any) -> bool:
        """A plan costs several runs. So where sizes keep changing, one is made only for sizes that come again."""
        if self._backend is not None or len(self.plans) < _PLANS_MADE_AT_ONCE:
            return True
        if self._sightings.keep(key, self._sightings.get(key, 0) + 1) < 2:
            return False
        self._sightings.keep(key, -_PLANS_KEPT)  # if it is dropped for others, it is not made again so soon
        return True

    def config(self, inputs: Sequence[A], ctx: Context, tracked: Sequence[bool] = ()) -> PassConfig:
        specs = (Spec(tuple(array._data.shape), array._data.dtype) for array in inputs)
        given = dict(zip(self.graph.variables, specs, strict=True))
        return PassConfig(given, state.training, any(tracked), ctx, merges=self._merges, tracked=tracked)

    def _plan_or_explain(
        self, key: Any, inputs: Sequence[A], ctx: Context, classes: Sequence[type[A]], tracked: Sequence[bool]
    ) -> Plan:
        try:
            return self.plan(key, self.config(inputs, ctx, tracked))
        except MXNetError as error:
            refusal = error
        # Inference may have run ahead of where eager code would stop. The nodes themselves give that very error.
        graph = inline_regions(self.graph)
        if not any(has_open_shape(node) for node in graph.operators):
            with ctx:
                evaluate(graph, inputs, lambda node, arrays: run_node(node, arrays, classes[0]))
        raise refusal

    def plan(self, key: Any, config: PassConfig) -> Plan:
        trains = config.training or config.recording
        joined = self._backend is None or ("training" if trains else "predicting") in self._backend.joins
        graph = self.partitioned if joined else self.graph
        keep_freed_memory()
        return self.plans.keep(key, Plan(inline_regions(graph) if trains else graph, config, self._backend))

    def _interpret(self, inputs: Sequence[A], ctx: Context, classes: Sequence[type[A]]) -> list[A]:
        key = state.training, ctx, [(array._data.shape, array._data.dtype) for array in inputs]
        latest = self._checked
        if latest is None or latest[0] != key:
            latest = self._checked = key, checked(inline_regions(self.graph), self.config(inputs, ctx))
        graph = latest[1]
        with ctx:
            outputs = evaluate(graph, inputs, lambda node, arrays: run_node(node, arrays, classes[0]))
        return [array if type(array) is cls else array._alias(cls) for array, cls in zip(outputs, classes)]


def compiling_with(backend: BackendChoice | None) -> Callable[[Graph, int], Program]:
    """Return what makes a program of a trace's graph, given how many of its variables are arguments."""
    return lambda graph, arguments: Program(graph, backend, arguments)
