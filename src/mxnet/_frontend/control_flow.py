"""``foreach``, ``while_loop`` and ``cond``: Python loops on arrays, and nodes with subgraphs on Symbols."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from mxnet._frontend.dispatch import Symbolic, apply, value_of
from mxnet._frontend.handwritten import Namespace
from mxnet._frontend.methods import A
from reglue.array.array import Array
from reglue.core.errors import MXNetError, MXNetValueError
from reglue.core.modes import state
from reglue.graph.graph import Graph, walk
from reglue.graph.naming import next_subgraph_name
from reglue.graph.node import Entry, Node, Variable
from reglue.passes.partition import cut
from reglue.trace import tree
from reglue.trace.run import NotAGraph
from reglue.trace.values import Value


class _Nest:
    """Arrays or Symbols in nested lists."""

    def __init__(self, nested: Any, what: str) -> None:
        self.leaves: list[Any] = []
        self._structure = self._take([] if nested is None else nested, what)

    def _take(self, nested: Any, what: str) -> Any:
        if isinstance(nested, Symbolic) and len(nested._values) > 1:
            nested = list(nested)  # type: ignore[call-overload]
        if isinstance(nested, list | tuple):
            return tree.Branch(list, None, tuple(self._take(each, what) for each in nested))
        if not isinstance(nested, Array | Symbolic):
            raise MXNetValueError(f"{what} must be NDArrays, Symbols or lists of them, not {type(nested).__name__}.")
        self.leaves.append(nested)
        return tree.LEAF

    def __len__(self) -> int:
        return len(self.leaves)

    def like(self, leaves: Sequence[Any]) -> Any:
        return tree.unflatten(self._structure, iter(leaves))


def _step_result(result: Any, states: _Nest, name: str) -> tuple[_Nest, _Nest]:
    if not (isinstance(result, list | tuple) and len(result) == 2):
        raise MXNetValueError(f"The body of {name} must return a pair: its outputs, and the new states.")
    outputs, new = _Nest(result[0], "The outputs of a step"), _Nest(result[1], "The new states")
    if len(new) != len(states):
        raise MXNetValueError(f"The body of {name} was given {len(states)} states, but returned {len(new)}.")
    return outputs, new


def _unpacked(variables: Any) -> Sequence[Any]:
    return variables if isinstance(variables, list) else [variables]


class _Subgraph:
    """The graph of a function of stand-ins for ``operands``, or for one row of the first ``sliced`` of them."""

    def __init__(
        self,
        cls: Any,
        name: str,
        operands: Sequence[Any],
        function: Callable[..., Sequence[Any]],
        code: Any,
        sliced: int,
    ) -> None:
        """``code`` is the user's function, which ``function`` calls."""
        trace, start = state.trace, Variable("").serial
        name = next_subgraph_name(name)
        nodes = [Variable(f"{name}_input{i}") for i in range(len(operands))]
        with trace.subgraph(code) if trace else nullcontext():
            if trace is None:
                stand_ins = [Value(Entry(node)) for node in nodes]
            else:
                values = [value_of(each, trace) for each in operands]
                stand_ins = [trace.stand_in(*pair, row=i < sliced) for i, pair in enumerate(zip(nodes, values))]
            results = [value_of(each, trace) for each in function([cls._of([value]) for value in stand_ins])]
            self._heads = [(trace.current(each) if trace else each).entry for each in results]
        self.stand_ins = [Entry(node) for node in nodes]
        self._start = start

    def finish(self, keep_stand_ins: bool = False) -> tuple[Graph, list[Entry], int]:
        """Return the graph, the outer entry of each of its variables, and how many heads were put in front.

        A file cannot hold a variable that nothing uses. So with ``keep_stand_ins``, each unused stand-in
        becomes a further output, which is stacked and then ignored.
        """
        earlier = _Earlier(self._start)
        used = {e for node in walk((h.node for h in self._heads), earlier) for e in node.inputs}.union(self._heads)
        extra = [entry for entry in self.stand_ins if keep_stand_ins and entry not in used]
        heads: list[Entry] = []
        for entry in (*extra, *self._heads):  # MXNet needs each head to be the output of a node of its own
            if entry.node in earlier or entry in heads:
                entry = Entry(Node.of("_copy", f"{entry.node.name}_copy{len(heads)}", [entry], entry.node.origin))
            heads.append(entry)
        nodes = sorted(walk((head.node for head in heads), earlier), key=lambda node: node.serial)
        return *cut(nodes, heads), len(extra)


class _Earlier:
    """The nodes outside a subgraph: all variables, and the operators from before it began."""

    def __init__(self, start: int) -> None:
        self._start = start

    def __contains__(self, node: Any) -> bool:
        return bool(node.call is None or node.serial < self._start)


class ControlFlow(Namespace[A]):
    def _choose(self, operands: Sequence[Any], on_arrays: Callable[[], Any], on_symbols: Callable[[Any], Any]) -> Any:
        trace = state.trace
        if trace is None:
            plain = all(isinstance(each, Array) or each._escaped() is not None for each in operands)
            return on_arrays() if plain else on_symbols(type(operands[0]))
        remarks = trace.remarks
        try:
            result = on_symbols(operands[0]._symbol_class)
        except Exception as error:
            # The Python loop is right whatever the body does, and raises only where eager code would.
            if trace.dry and trace.remarks == remarks and not isinstance(error, NotAGraph):
                raise
            outer, trace.unrolled_because = trace.unrolled_because, str(error) if isinstance(error, NotAGraph) else None
            result = on_arrays()
            trace.unrolled_because = outer
            if not isinstance(error, NotAGraph):
                trace.abandon(f"has a loop or a branch that cannot be traced ({str(error).splitlines()[0]})")
        return result

    @staticmethod
    def _node(cls: Any, op: str, name: str, inputs: Sequence[Any], graphs: Sequence[Graph], **attrs: Any) -> list[Any]:
        operands = [cls._of_entries([each]) if isinstance(each, Entry) else each for each in inputs]
        attrs |= {"num_args": len(operands) + len(graphs), "subgraphs": tuple(graphs)}
        result = apply(cls, op, operands, attrs, hint=op if op == f"_{name}" else name)
        return [cls._of([value]) for value in result._values]

    @staticmethod
    def _traced(cls: Any, name: str, operands: Sequence[Any], function: Any, code: Any, sliced: int = 0) -> _Subgraph:
        remarks = state.trace and state.trace.remarks
        subgraph = _Subgraph(cls, name, operands, function, code, sliced)
        if state.trace and state.trace.remarks != remarks:
            raise NotAGraph
        return subgraph

    def foreach(self, body: Callable[..., Any], data: Any, init_states: Any, name: str = "foreach") -> Any:
        """Call ``body(row, states)``, which returns ``(outputs, states)``, on each row of ``data``.

        Returns the outputs stacked along a new first axis, and the last states. ``data``, the states and the outputs
        may each be one array or nested lists of them.
        """
        sequences, states = _Nest(data, "data"), _Nest(init_states, "init_states")
        if not sequences:
            raise MXNetValueError("foreach needs at least one array as data.")
        forms: list[_Nest] = []

        def step(values: Sequence[Any]) -> list[Any]:
            rows, old = values[: len(sequences)], values[len(sequences) :]
            forms[:] = _step_result(body(sequences.like(rows), (forms[1] if forms else states).like(old)), states, name)
            return forms[0].leaves + forms[1].leaves

        def on_arrays() -> Any:
            forms.clear()
            if len({len(each) for each in sequences.leaves}) > 1:
                raise MXNetError(f"foreach: the data must all have one length: {[e.shape for e in sequences.leaves]}.")
            current, steps = states.leaves, []
            for rows in zip(*sequences.leaves):
                step([*rows, *current])
                steps.append(forms[0].leaves)
                current = forms[1].leaves
            if not steps:
                return [], init_states
            return forms[0].like([_stack(column) for column in zip(*steps)]), forms[1].like(current)

        def on_symbols(cls: Any) -> Any:
            operands = sequences.leaves + states.leaves
            traced = self._traced(cls, name, operands, step, body, len(sequences))
            graph, outer, extra = traced.finish(keep_stand_ins=True)
            places = [outer.index(entry) for entry in traced.stand_ins]
            remaining = [place for place in range(len(outer)) if place not in places]
            results = self._node(
                cls,
                "_foreach",
                name,
                [*operands, *(outer[place] for place in remaining)],
                [graph],
                num_outputs=len(graph.heads),
                num_out_data=extra + len(forms[0]),
                in_data_locs=places[: len(sequences)],
                in_state_locs=places[len(sequences) :],
                remain_locs=remaining,
            )[extra:]
            return forms[0].like(results), forms[1].like(results[len(forms[0]) :])

        return self._choose(sequences.leaves + states.leaves, on_arrays, on_symbols)

    def while_loop(
        self,
        cond: Callable[..., Any],
        func: Callable[..., Any],
        loop_vars: Any,
        max_iterations: int | None = None,
        name: str = "while_loop",
    ) -> Any:
        """Call ``func(*loop_vars)``, which returns ``(outputs, loop_vars)``, while ``cond(*loop_vars)`` holds.

        Returns the outputs stacked to ``max_iterations`` rows, with zeros after the last step, and the last variables.
        """
        states = _Nest(loop_vars, "loop_vars")
        if max_iterations is None or not states:
            raise MXNetValueError("while_loop needs max_iterations, and at least one loop variable.")
        limit = int(max_iterations)
        forms: list[_Nest] = []

        def step(values: Sequence[Any]) -> list[Any]:
            forms[:] = _step_result(func(*_unpacked(states.like(values))), states, name)
            return forms[0].leaves + forms[1].leaves

        def on_arrays() -> Any:
            current, steps = states.leaves, list[list[Any]]()
            while len(steps) < limit and cond(*_unpacked(states.like(current))):
                step(current)
                steps.append(forms[0].leaves)
                current = forms[1].leaves
            if not steps:
                return [], loop_vars
            padded = ([*column, *[column[0].zeros_like().detach()] * (limit - len(steps))] for column in zip(*steps))
            return forms[0].like([_stack(column) for column in padded]), forms[1].like(current)

        def on_symbols(cls: Any) -> Any:
            test = self._traced(cls, name, states.leaves, lambda values: [cond(*_unpacked(states.like(values)))], cond)
            body = self._traced(cls, name, states.leaves, step, func)
            (test_graph, test_outer, _), (body_graph, body_outer, extra) = test.finish(), body.finish(True)
            places = {entry: i for each in (test, body) for i, entry in enumerate(each.stand_ins)}
            free = [entry for entry in dict.fromkeys(test_outer + body_outer) if entry not in places]
            places |= {entry: len(states) + i for i, entry in enumerate(free)}
            results = self._node(
                cls,
                "_while_loop",
                name,
                [*states.leaves, *free],
                [test_graph, body_graph],
                num_outputs=len(body_graph.heads),
                num_out_data=extra + len(forms[0]),
                max_iterations=limit,
                cond_input_locs=[places[entry] for entry in test_outer],
                func_input_locs=[places[entry] for entry in body_outer],
                func_var_locs=[body_outer.index(entry) for entry in body.stand_ins],
            )[extra:]
            return forms[0].like(results), forms[1].like(results[len(forms[0]) :])

        return self._choose(states.leaves, on_arrays, on_symbols)

    def cond(self, pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond") -> Any:
        """Return ``then_func()`` if the one element of ``pred`` is not zero, or else ``else_func()``."""
        if not isinstance(pred, Array | Symbolic):
            return then_func() if pred else else_func()
        forms: list[_Nest] = []

        def branch(function: Callable[[], Any]) -> list[Any]:
            forms.append(_Nest(function(), "The outputs of a branch"))
            return forms[-1].leaves

        def on_symbols(cls: Any) -> Any:
            parts = {"pred": lambda _: [pred], "then": lambda _: branch(then_func), "else": lambda _: branch(else_func)}
            graphs, outers, _ = zip(
                *(self._traced(cls, f"{name}_{key}", [], parts[key], (then_func, else_func)).finish() for key in parts)
            )
            if len(forms[0]) != len(forms[1]):
                raise MXNetValueError(f"The branches of {name} return {len(forms[0])} and {len(forms[1])} outputs.")
            inputs = list(dict.fromkeys(entry for outer in outers for entry in outer))
            keys = ("cond_input_locs", "then_input_locs", "else_input_locs")
            places = {key: [inputs.index(entry) for entry in outer] for key, outer in zip(keys, outers)}
            return forms[0].like(self._node(cls, "_cond", name, inputs, graphs, num_outputs=len(forms[0]), **places))

        return self._choose([pred], lambda: then_func() if pred else else_func(), on_symbols)


def _stack(column: Sequence[Any]) -> Any:
    return apply(column[0]._result_class, "stack", column, {"axis": 0})
