"""A symbol as a function of arrays."""

from typing import Any

from mxnet._frontend.dispatch import Symbolic, _write_out
from mxnet.ndarray.ndarray import NDArray
from reglue.array import tape
from reglue.compile.program import Program
from reglue.core.devices import current_context
from reglue.core.errors import MXNetValueError, entry_point
from reglue.graph.graph import Graph


class CachedOp:
    """Call it with one array for each of ``sym.list_inputs()``. ``flags`` only tuned MXNet's use of memory."""

    def __init__(self, sym: Symbolic, flags: Any = ()) -> None:
        self._program = Program(Graph.of(sym._heads))

    @entry_point
    def __call__(self, *args: NDArray, out: Any = None) -> Any:
        graph = self._program.graph
        if len(args) != len(graph.variables):
            names = [node.name for node in graph.variables]
            raise MXNetValueError(f"This CachedOp takes the inputs {names}, but was given {len(args)} arrays.")
        tape.leave_trace("calls a CachedOp")
        results = self._program(args, args[0].context if args else current_context(), [NDArray] * len(graph.heads))
        return _write_out(out, results) if out is not None else results[0] if len(results) == 1 else results
