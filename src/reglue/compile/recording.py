"""A finished trace: a graph, where its inputs come from, and the conditions under which it may be replayed."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from reglue.array import writes
from reglue.array.array import Array, version_of
from reglue.backends.registry import Choice
from reglue.compile.program import Program
from reglue.compile.trace import Trace, Value
from reglue.core.errors import MXNetError
from reglue.core.modes import state
from reglue.core.report import show_shape
from reglue.graph.graph import Graph
from reglue.graph.inference import infer
from reglue.graph.node import Entry, Node
from reglue.ops.rules import Shapes, Spec
from reglue.passes.rewrite import Setting

_VERDICTS_KEPT = 256


class Recording:
    def __init__(self, trace: Trace, outputs: Sequence[Value], backend: Choice | None) -> None:
        """Call this while the trace is still open."""
        arrays = [trace.array_of(value) for value in outputs]
        written = {node: value for node, value in trace.written.items() if node not in trace.made_inside}
        # The caller may write to what it is given, so a constant of the trace is handed out as a copy.
        heads = [trace.copy_of(v) if v.entry.node in trace.made_inside else v for v in map(trace.current, outputs)]
        heads += written.values()
        trace.check_variables()
        operators = [node for node in trace.nodes if node.call is not None and not trace.is_waiting(node)]
        used = {entry.node for node in operators for entry in node.inputs}
        used.update(value.entry.node for value in heads)
        used.update(entry.node for entry in trace.shapes_read)
        used.update(written, trace.inspected)
        self.arguments = list(trace.arguments)
        self.unused = [position for position, node in enumerate(self.arguments) if node not in used]
        self.weights = {node: weight for node, weight in trace.weights.items() if node in used}
        self.captured = {node: array for node, array in trace.captured.items() if node in used}
        variables = [*self.arguments, *self.weights, *self.captured]
        self.graph = Graph([*variables, *operators], [value.entry for value in heads])
        self.output_count = len(outputs)
        self.ctx = trace.ctx
        self.inferred_back = trace.inferred_back
        self.shapes_read, self.modes_read = trace.shapes_read, trace.modes_read
        self._backend = backend
        self._classes = [type(array) for array in arrays] + [trace.cls] * len(written)
        weights = list(self.weights.values())
        self._fetch: Callable[[], list[Array]] = weights[0].together(weights) if weights else list
        self._written = [variables.index(node) for node in written]
        self._versions = [(trace.captured[node], version) for node, version in trace.captured_read.items()]
        self._types = [(weight, weight.spec().dtype) for weight in self.weights.values()] if trace.inspected else []
        self._verdicts: dict[Any, str | None] = {}
        self._as_traced = self.specs([trace.array_of(value) for value in trace.arguments.values()]), state.training

    @cached_property
    def program(self) -> Program:
        return Program(self.graph, self._backend, len(self.arguments))

    def objection(self, arguments: Sequence[Array]) -> str | None:
        """Return why this recording does not hold for a call, or None if it does."""
        for mode, value in self.modes_read.items():
            if getattr(state, mode) != value:
                return f"is_{mode}() was read, and has changed"
        for array, version in self._versions:
            if version_of(array) != version:
                return "an array whose value was read has changed"
        for weight, dtype in self._types:
            if weight.spec().dtype is not dtype:
                return "a dtype was read, and a parameter has been cast"
        if not self.shapes_read:
            return None
        key = tuple([array._data.shape for array in arguments])
        verdict = self._verdicts.get(key, "")
        if verdict == "":
            if len(self._verdicts) >= _VERDICTS_KEPT:
                self._verdicts.clear()
            verdict = self._verdicts[key] = self._changed_shape(arguments)
        return verdict

    def specs(self, arguments: Sequence[Array]) -> dict[Node, Spec]:
        """Return the spec of each variable for a call with these arguments."""
        arrays = dict(zip(self.arguments, arguments)) | self.captured
        specs = {node: Spec(tuple(array._data.shape), array._data.dtype) for node, array in arrays.items()}
        return specs | {node: weight.spec() for node, weight in self.weights.items()}

    def _changed_shape(self, arguments: Sequence[Array]) -> str | None:
        given = self.specs(arguments)
        found: Any = {Entry(node): spec for node, spec in given.items()}
        # Variables first, as they need no inference.
        for entry in sorted(self.shapes_read, key=lambda entry: entry.node.call is not None):
            expected, origin = self.shapes_read[entry]
            try:
                if entry.node.call is not None and isinstance(found, dict):
                    found = infer(self.graph.pruned(keep=(each.node for each in self.shapes_read)), given)
                if Shapes.merge(expected, found[entry].shape) == found[entry].shape:
                    continue
            except (MXNetError, ValueError):
                pass
            return f"a shape that was {show_shape(expected)} has changed. It was read at {origin.location}"
        return None

    def with_backend(self, backend: Choice | None) -> "Recording":
        other = copy.copy(self)
        other.program = Program(self.graph, backend, len(self.arguments))
        return other

    def plan_as_traced(self) -> None:
        """Build the plan for the call that was traced."""
        specs, training = self._as_traced
        self.program.plan(None, Setting(specs, training, ctx=self.ctx), ())

    def inputs(self, arguments: Sequence[Array]) -> list[Array]:
        """Return the array for each variable of the graph."""
        return [*arguments, *self._fetch(), *self.captured.values()]

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        inputs = self.inputs(arguments)
        outputs = self.program(inputs, self.ctx, self._classes)
        for position, value in zip(self._written, outputs[self.output_count :]):
            if not writes.is_recorded_variable(inputs[position]):
                writes.write(inputs[position], value)
        return outputs[: self.output_count]
