"""The operators that run subgraphs: ``_foreach``, ``_while_loop`` and ``_cond``.

Their ``*_locs`` attributes say how the node's inputs meet the variables of each subgraph. torch's tape goes straight
through the steps that ran, so they need no gradient of their own.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from reglue.array.dispatch import owned
from reglue.core.errors import Invalid
from reglue.core.modes import state
from reglue.graph.graph import Graph
from reglue.graph.inference import infer
from reglue.graph.interpreter import run_on_tensors, specs_of
from reglue.graph.node import Node
from reglue.graph.subgraphs import infer_through
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.registry import Run, op
from reglue.ops.rules import Attrs, Shapes, Slots, Spec

T = TypeVar("T")


def wiring(attrs: Attrs) -> list[Shape]:
    """For each subgraph, the input of the node that each of its variables takes."""
    if hasattr(attrs, "remain_locs"):
        places = attrs.in_data_locs + attrs.in_state_locs + attrs.remain_locs
        routes = [tuple(sorted(range(len(places)), key=places.__getitem__))]
    elif hasattr(attrs, "func_input_locs"):
        routes = [attrs.cond_input_locs, attrs.func_input_locs]
    else:
        routes = [attrs.cond_input_locs, attrs.then_input_locs, attrs.else_input_locs]
    count = attrs.num_args - len(routes)
    if [len(graph.variables) for graph in attrs.subgraphs] != list(map(len, routes)) or not all(
        0 <= place < count <= sum(map(len, routes)) for places in routes for place in places
    ):
        raise Invalid("its attributes do not fit its subgraphs.")
    return routes


def _input_names(attrs: Attrs) -> list[str]:
    return [f"input{i}" for i in range(attrs.num_args - len(wiring(attrs)))]


def _mutated(attrs: Attrs) -> list[str]:
    pairs = zip(attrs.subgraphs, wiring(attrs))
    return [f"input{i}" for graph, places in pairs for i, v in zip(places, graph.variables) if v in graph.auxiliary]


_FACTS: dict[str, Any] = {"input_names": _input_names, "mutates": _mutated, "outputs": lambda attrs: attrs.num_outputs}


def _pick(items: Sequence[T], places: Sequence[int]) -> list[T]:
    return [items[place] for place in places]


def _row(shape: Shape | None) -> Shape | None:
    return None if shape is None else shape[1:] if state.np_shape else shape[1:] or (1,)


def subgraph_inputs(node: Node, inputs: Sequence[Spec]) -> list[list[Spec]]:
    """Return the specs of each subgraph's variables, from those of the node's inputs."""
    sliced = len(getattr(node.values, "in_data_locs", ()))
    given = [Spec(_row(spec.shape), spec.dtype) if i < sliced else spec for i, spec in enumerate(inputs)]
    return [_pick(given, places) for places in wiring(node.values)]


def _agreed(slots: Slots[Any], a: Any, b: Any) -> Any:
    """What two alternatives have in common. If they conflict, only the run can tell."""
    try:
        return slots.merge(a, b)
    except ValueError:
        return None


def _infer_loop(
    slots: Slots[Any], body: Graph, places: Shape, states: Sequence[int], steps: int, sliced: int = 0
) -> list[Any]:
    """``states`` are the inputs that the body's last outputs replace. Its other outputs are stacked ``steps`` high."""
    shapes, stacked = isinstance(slots, Shapes), len(body.heads) - len(states)
    row = _row if shapes else lambda value: value
    given = [row(value) if i < sliced else value for i, value in enumerate(slots.inputs)]
    expected = [*map(row, slots.outputs[:stacked]), *slots.outputs[stacked:]]
    for _ in range(2):  # what is inferred of a new state also holds for the old one
        found, outputs = infer_through(body, slots, _pick(given, places), expected)
        for place, value in zip(places, found):
            given[place] = value
        agreed = [_agreed(slots, given[place], value) for place, value in zip(states, outputs[stacked:])]
        if any(new is None and given[place] is not None for place, new in zip(states, agreed)):
            return [None] * len(body.heads)
        if agreed == _pick(given, states):
            break
        for place, value in zip(states, agreed):
            given[place] = value
    for place, value in enumerate(given):
        if place >= sliced or not shapes:
            slots.unify(place, value)
        elif value is not None and len(slots[place] or ()) != 1 and (state.np_shape or value != (1,)):
            slots.unify(place, (steps, *value))
    piles = [(steps, *value) if shapes and value is not None else value for value in outputs[:stacked]]
    return piles + agreed


def _infer_foreach(slots: Slots[Any], attrs: Attrs) -> list[Any]:
    sliced, steps = len(attrs.in_data_locs), -1
    if isinstance(slots, Shapes):
        lengths = {shape[0] for shape in (*slots.inputs[:sliced], *slots.outputs[: attrs.num_out_data]) if shape} - {-1}
        if len(lengths) > 1:
            raise Invalid(f"the data must all have one length, but they have {sorted(lengths)}.")
        steps = max(lengths, default=-1)
    states = range(sliced, sliced + len(attrs.in_state_locs))
    return _infer_loop(slots, attrs.subgraphs[0], wiring(attrs)[0], states, steps, sliced)


def _stacked(
    body: Graph, inputs: Sequence[Tensor], steps: Sequence[Sequence[Tensor]], count: int, height: int
) -> list[Tensor]:
    """Stack each of the first ``count`` outputs over the steps, and fill up to ``height`` with zeros."""
    if steps:
        piles = [torch.stack(column) for column in list(zip(*steps))[:count]]
    else:
        specs = infer(body, dict(zip(body.variables, specs_of(inputs))))
        piles = [inputs[0].new_zeros((0, *(specs[e].shape or ())), dtype=specs[e].dtype) for e in body.heads[:count]]
    return [p if len(p) == height else torch.cat([p, p.new_zeros((height - len(p), *p.shape[1:]))]) for p in piles]


@op("_foreach", shape=_infer_foreach, dtype=_infer_foreach, **_FACTS)
def foreach(
    *data: Tensor,
    num_args: int,
    num_outputs: Positive,
    num_out_data: Count,
    in_state_locs: Shape,
    in_data_locs: Shape,
    remain_locs: Shape,
    subgraphs: Any,
    run: Run,
) -> list[Tensor]:
    """Run a subgraph on each row of some inputs, carrying states. ``contrib.foreach`` builds this node."""
    (body,) = subgraphs
    places = in_data_locs + in_state_locs + remain_locs
    order = sorted(range(len(places)), key=places.__getitem__)
    sliced, carried = len(in_data_locs), len(in_data_locs) + len(in_state_locs)
    sequences = [each if each.dim() > 1 or state.np_shape else each.unsqueeze(1) for each in data[:sliced]]
    states, steps = list(data[sliced:carried]), []
    for rows in zip(*(each.unbind() for each in sequences)):
        steps.append(run_on_tensors(body, _pick([*rows, *states, *data[carried:]], order), run))
        states = steps[-1][num_out_data:]
    blank = [each.new_zeros(each.shape[1:]) for each in sequences] if not steps else sequences
    piles = _stacked(body, _pick([*blank, *data[sliced:]], order), steps, num_out_data, len(steps))
    return piles + _separate(states, data)


def _separate(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Which results are views varies from run to run, and a plan counts on its not varying."""
    separate: list[Tensor] = []
    for result in results:
        separate.append(owned(result, [*inputs, *separate]))
    return separate


def _infer_while(slots: Slots[Any], attrs: Attrs) -> list[Any]:
    test, body = attrs.subgraphs
    states = _pick(attrs.func_input_locs, attrs.func_var_locs)
    outputs = _infer_loop(slots, body, attrs.func_input_locs, states, attrs.max_iterations)
    _infer_branch(slots, test, attrs.cond_input_locs)
    return outputs


def _infer_branch(slots: Slots[Any], graph: Graph, places: Shape, expected: Sequence[Any] = ()) -> list[Any]:
    found, outputs = infer_through(graph, slots, _pick(slots.inputs, places), expected)
    for place, value in zip(places, found):
        slots.unify(place, value)
    return outputs


def _holds(test: Graph, inputs: Sequence[Tensor], run: Run) -> bool:
    (value,) = run_on_tensors(test, inputs, run)
    if value.numel() != 1:
        raise Invalid(f"the condition must have one element, but its shape is {tuple(value.shape)}.")
    return bool(value)


@op("_while_loop", shape=_infer_while, dtype=_infer_while, **_FACTS)
def while_loop(
    *data: Tensor,
    num_args: int,
    num_outputs: Positive,
    num_out_data: Count,
    max_iterations: Count,
    cond_input_locs: Shape,
    func_input_locs: Shape,
    func_var_locs: Shape,
    subgraphs: Any,
    run: Run,
) -> list[Tensor]:
    """Run one subgraph for as long as another holds. ``contrib.while_loop`` builds this node."""
    test, body = subgraphs
    values, states = list(data), _pick(func_input_locs, func_var_locs)
    steps: list[list[Tensor]] = []
    while len(steps) < max_iterations and _holds(test, _pick(values, cond_input_locs), run):
        steps.append(run_on_tensors(body, _pick(values, func_input_locs), run))
        for place, value in zip(states, steps[-1][num_out_data:]):
            values[place] = value
    piles = _stacked(body, _pick(data, func_input_locs), steps, num_out_data, max_iterations)
    return piles + _separate(_pick(values, states), data)


def _infer_cond(slots: Slots[Any], attrs: Attrs) -> list[Any]:
    routes = wiring(attrs)
    _infer_branch(slots, attrs.subgraphs[0], routes[0])
    then, otherwise = (_infer_branch(slots, attrs.subgraphs[i], routes[i], slots.outputs) for i in (1, 2))
    return [_agreed(slots, a, b) for a, b in zip(then, otherwise)]


@op("_cond", shape=_infer_cond, dtype=_infer_cond, **_FACTS)
def cond(
    *data: Tensor,
    num_args: int,
    num_outputs: Positive,
    cond_input_locs: Shape,
    then_input_locs: Shape,
    else_input_locs: Shape,
    subgraphs: Any,
    run: Run,
) -> list[Tensor]:
    """Run one of two subgraphs, as a third decides. ``contrib.cond`` builds this node."""
    test, then, otherwise = subgraphs
    holds = _holds(test, _pick(data, cond_input_locs), run)
    branch, places = (then, then_input_locs) if holds else (otherwise, else_input_locs)
    return _separate(run_on_tensors(branch, _pick(data, places), run), data)
