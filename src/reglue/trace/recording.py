"""A finished trace: a graph, where its inputs come from, what it writes, and when it may be replayed."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from reglue.array.array import Array
from reglue.core.caches import Latest
from reglue.core.modes import state
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops.rules import Spec
from reglue.passes.rewrite import PassConfig
from reglue.trace.effects import Alias, ArrayEffects, Write
from reglue.trace.guards import Guards, overlaps
from reglue.trace.tracer import Trace
from reglue.trace.values import Value

_VERDICTS_KEPT = 256
# Makes a ``reglue.compile.program.Program`` of a graph and the number of its variables that are arguments.
Compile = Callable[[Graph, int], Any]


class Recording:
    def __init__(self, trace: Trace, outputs: Sequence[Value], compile: Compile) -> None:
        """Call this while the trace is still open."""
        arrays = [trace.array_of(value) for value in outputs]
        outputs = [trace.current(value) for value in outputs]
        written = {node: value for node, value in trace.written.items() if node not in trace.made_inside}
        heads = [*trace.distinct(outputs), *(value.entry for value in written.values())]
        trace.check_variables()
        operators = [node for node in trace.nodes if node.call is not None and not trace.is_waiting(node)]
        used = {entry.node for node in operators for entry in node.inputs}
        used.update(entry.node for entry in (*heads, *trace.shapes_read))
        used.update(written, trace.inspected)
        self.arguments = list(trace.arguments)
        self.unused = [position for position, node in enumerate(self.arguments) if node not in used]
        self.weights = {node: weight for node, weight in trace.weights.items() if node in used}
        self.captured = {node: array for node, array in trace.captured.items() if node in used}
        self.made_inside = trace.made_inside
        variables = [*self.arguments, *self.weights, *self.captured]
        self.graph = Graph([*variables, *operators], heads)
        self.output_count = len(outputs)
        self.ctx = trace.ctx
        self.inferred_back = trace.inferred_back
        weights = list(self.weights.values())
        self.guards = Guards(trace, weights)
        self.effects = ArrayEffects(
            [
                Write(variables.index(node), len(outputs) + i, trace.paused_writes[node])
                for i, node in enumerate(written)
            ],
            _aliases(trace, variables, outputs),
        )
        self._has_effects = any(self.effects)
        self.guards_only_the_call = not (self.effects.writes or self.guards.reads_arrays)  # its modes and its shapes
        self._compile = compile
        self._classes = [type(array) for array in arrays] + [trace.cls] * len(written)
        self._fetch: Callable[[], list[Array]] = weights[0].together(weights) if weights else list
        self._verdicts: Latest[Any, str | None] = Latest(_VERDICTS_KEPT)
        self._as_traced = self.specs([trace.array_of(value) for value in trace.arguments.values()]), state.training

    @cached_property
    def program(self) -> Any:
        return self._compile(self.graph, len(self.arguments))

    def failed_guard(self, arguments: Sequence[Array]) -> str | None:
        """Return why this recording does not hold for a call, or None if it does."""
        if (reason := self.guards.failure()) is not None:
            return reason
        if self.effects.writes:
            arrays = [*arguments, *(weight.stored() for weight in self.weights.values()), *self.captured.values()]
            if overlaps([write.variable for write in self.effects.writes], arrays):
                return "an input that is written shares memory with another"
        if not self.guards.entries:
            return None
        key = tuple([array._data.shape for array in arguments])
        verdict = self._verdicts.get(key, "")
        if verdict == "":
            verdict = self._verdicts.keep(key, self.guards.shape_failure(self.graph, self.specs(arguments)))
        return verdict

    def specs(self, arguments: Sequence[Array]) -> dict[Node, Spec]:
        """Return the spec of each variable for a call with these arguments."""
        arrays = dict(zip(self.arguments, arguments)) | self.captured
        specs = {node: Spec(tuple(array._data.shape), array._data.dtype) for node, array in arrays.items()}
        return specs | {node: weight.spec() for node, weight in self.weights.items()}

    def compiled_by(self, compile: Compile) -> "Recording":
        other = copy.copy(self)
        other.program = compile(self.graph, len(self.arguments))
        return other

    def plan_as_traced(self) -> None:
        """Build the plan for the call that was traced."""
        specs, training = self._as_traced
        self.program.plan(None, PassConfig(specs, training, ctx=self.ctx))

    def inputs(self, arguments: Sequence[Array]) -> list[Array]:
        """Return the array for each variable of the graph."""
        return [*arguments, *self._fetch(), *self.captured.values()]

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        inputs = self.inputs(arguments)
        outputs: list[Array] = self.program(inputs, self.ctx, self._classes)
        if self._has_effects:
            self.effects(inputs, outputs)
            del outputs[self.output_count :]
        return outputs


def _aliases(trace: Trace, variables: Sequence[Node], outputs: Sequence[Value]) -> list[Alias]:
    """Find the outputs whose memory the caller can also reach another way. A graph would give copies of them."""
    sources = {id(value): len(variables) + i for i, value in reversed(list(enumerate(outputs)))}
    sources |= {id(trace.value_of(node)): i for i, node in enumerate(variables) if node not in trace.made_inside}
    found = []
    for position, value in enumerate(outputs):
        views: list[Any] = []
        alias = Alias(position, sources[id(value)], [])
        while value.view_of is not None and not value.is_detached_view:
            views = [(value.view_of[1], type(value.array)), *views]
            value = value.view_of[0]
            alias = Alias(position, sources[id(value)], views) if id(value) in sources else alias
        if alias.views or (alias.source < len(variables) and outputs[position].entry != Entry(variables[alias.source])):
            found.append(alias)
    return found
