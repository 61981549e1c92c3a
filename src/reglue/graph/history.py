"""The graph of the operators that the tape has recorded."""

from typing import Any
from weakref import ref

from reglue.array import tape
from reglue.array.array import Array
from reglue.core.errors import MXNetError
from reglue.graph.node import Entry, Node, Operation, Variable, spelled


def entry_of(array: Array) -> Entry:
    """Return the output of a new graph that computes ``array``. Variables and constants become its inputs."""
    last: Any = ref(array) if tape.tracked(array) is None or array._leaf else array._history
    nodes: dict[int, Node] = {}  # by the identity of an input's reference, or of a call's list of sources

    def key(history: Any) -> int:
        return id(history if isinstance(history, ref) else history[1])

    def entry(history: Any) -> Entry:
        return Entry(nodes[key(history)], 0 if isinstance(history, ref) else history[2])

    pending, variables = [last], 0
    while pending:
        history = pending.pop()
        if history is None:
            raise MXNetError(
                "Only operators can be turned into a symbol, but this array came through a hybridized block, a "
                "Function or an assignment. To get the symbol of a block, call it on mx.sym.var('data')."
            )
        if key(history) in nodes:
            continue
        if isinstance(history, ref):
            nodes[key(history)] = Variable(f"var{variables}")
            variables += 1
            continue
        call, sources, _ = history
        if missing := [each for each in sources if each is None or key(each) not in nodes]:
            pending += [history, *reversed(missing)]
        else:
            attrs = spelled({name: value for name, value in call.values.items() if value is not None})
            nodes[key(history)] = Operation(call, f"node_{len(nodes) - variables}", list(map(entry, sources)), attrs)
    return entry(last)
