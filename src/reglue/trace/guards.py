"""What a traced run read. Its graph may stand in for the block only while all of that is the same."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from reglue.array.array import Array, version_of
from reglue.array.dispatch import is_alias
from reglue.core.errors import MXNetError
from reglue.core.modes import state
from reglue.core.report import show_shape
from reglue.graph.graph import Graph
from reglue.graph.inference import infer
from reglue.graph.node import Entry, Node
from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.rules import Shapes, Spec
from reglue.trace.tracer import Trace
from reglue.trace.values import Weight, latest_edit


def gives_view(call: Call, shape: Shape) -> bool:
    """Whether a slice of an array of this shape shares its memory."""
    source = torch.empty(shape, dtype=torch.uint8)
    result = call.kernel(source)
    return bool(result.is_contiguous() and is_alias(result, source))


class Guards:
    """Those on modes, arrays and shapes. ``StateGuard`` has those on Python's own state."""

    def __init__(self, trace: Trace, weights: Sequence[Weight]) -> None:
        self.modes, self.shapes, self.views = trace.modes_read, trace.shapes_read, trace.views_read
        self._conditions = trace.conditions
        self._versions = [(trace.captured[node], version) for node, version in trace.captured_read.items()]
        self._types = [(weight, weight.spec().dtype) for weight in weights] if trace.inspected else []
        self._types_checked: Any = None
        self.reads_arrays = bool(self._conditions or self._versions or self._types)
        self.entries = [*self.shapes, *(view.source for view in self.views)]  # whose shapes matter

    def failure(self) -> str | None:
        """Return the reason if one fails that does not depend on the arguments."""
        for mode, value in self.modes.items():
            if getattr(state, mode) != value:
                return f"is_{mode}() was read, and has changed"
        for holds, reason in self._conditions:
            if not holds():
                return reason
        for array, version in self._versions:
            if version_of(array) != version:
                return "an array whose value was read has changed"
        if self._types and self._types_checked is not (latest := latest_edit[0]):
            if any(weight.spec().dtype is not dtype for weight, dtype in self._types):
                return "a dtype was read, and a parameter has been cast"
            self._types_checked = latest
        return None

    def shape_failure(self, graph: Graph, given: Mapping[Node, Spec]) -> str | None:
        """Return the reason if one fails for variables of these shapes."""
        found: Any = {Entry(node): spec for node, spec in given.items()}

        def shape_of(entry: Entry) -> Any:
            nonlocal found
            if entry.node.call is not None and isinstance(found, dict):
                found = infer(graph.pruned(keep=(each.node for each in self.entries)), given)
            return found[entry].shape

        # Variables first, as they need no inference.
        for entry in sorted(self.shapes, key=lambda entry: entry.node.call is not None):
            expected, origin = self.shapes[entry]
            try:
                if Shapes.merge(expected, shape_of(entry)) == shape_of(entry):
                    continue
            except (MXNetError, ValueError):
                pass
            return f"a shape that was {show_shape(expected)} has changed. It was read at {origin.location}"
        for view in self.views:
            try:
                if gives_view(view.call, shape_of(view.source)) == view.is_view:
                    continue
            except (MXNetError, ValueError, IndexError, RuntimeError, TypeError):
                pass  # the block itself will say what is wrong
            return f"a slice is a {'copy' if view.is_view else 'view'} at this size, at {view.origin.location}"
        return None


def overlaps(written: Sequence[int], arrays: Sequence[Array]) -> bool:
    """Whether one of the arrays at the positions ``written`` shares memory with another."""
    spans = [_span(array) for array in arrays]
    pairs = ((spans[position], other) for position in written for i, other in enumerate(spans) if i != position)
    return any(max(a[0], b[0]) < min(a[1], b[1]) for a, b in pairs)


def _span(array: Array) -> tuple[int, int]:
    data = array._data
    return (id(data), id(data) + 1) if array._is_sparse else (data.data_ptr(), data.data_ptr() + data.nbytes)
