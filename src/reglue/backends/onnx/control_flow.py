"""ONNX forms of loops and branches. A Loop gives its last states first, and MXNet its stacked outputs."""

from collections.abc import Sequence
from typing import TypeVar

import torch

from reglue.backends.onnx.lowering import OnnxBuilder, lowers
from reglue.graph.control_flow import subgraph_inputs, wiring
from reglue.ops.rules import Attrs

T = TypeVar("T")
_COUNTERS = (torch.int64, 0), (torch.bool, 0)  # what the body of every Loop takes first


def _run(b: OnnxBuilder, number: int, values: Sequence[str]) -> list[str]:
    return b.inlined(number, [values[place] for place in wiring(b.node.values)[number]])


def _holds(b: OnnxBuilder, values: Sequence[str]) -> str:
    return b.reshape(b.cast(_run(b, 0, values)[0], torch.bool), [])


def _output_types(b: OnnxBuilder) -> list[torch.dtype]:
    return [b.specs[entry].dtype or torch.float32 for entry in b.node.outputs]


def _turned(items: Sequence[T], count: int) -> list[T]:
    return [*items[count:], *items[:count]]


@lowers("_foreach", in_regions=False)
def foreach(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> list[str]:
    sliced, stacked = len(attrs.in_data_locs), attrs.num_out_data
    states = range(sliced, sliced + len(attrs.in_state_locs))
    row = dict(zip(wiring(attrs)[0], subgraph_inputs(b.node, [b.specs[entry] for entry in b.node.inputs])[0]))

    def step(number: str, going: str, *carried: str) -> list[str]:
        keeps_axis = [len(row[place].shape or ()) == b.rank(place) for place in range(sliced)]
        rows = [b.add("Gather", x, b.reshape(number, [1]) if keeps else number) for x, keeps in zip(inputs, keeps_axis)]
        return [going, *_turned(_run(b, 0, [*rows, *carried, *inputs[states.stop :]]), stacked)]

    takes = [*_COUNTERS, *((b.dtype(place), b.rank(place)) for place in states)]
    body = b.subgraph(takes, [torch.bool, *_turned(_output_types(b), stacked)], step)
    first = [b.scalar(b.sizes()[0]), b.constant(True, torch.bool), *(inputs[place] for place in states)]
    return _turned(b.add_multiple("Loop", first, attrs.num_outputs, body=body), len(states))


@lowers("_while_loop", unless=lambda attrs: not attrs.max_iterations and "it never runs", in_regions=False)
def while_loop(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> list[str]:
    """The first step always runs, to give the outputs their shapes. If the condition fails there, it has no effect."""
    states, stacked = [attrs.func_input_locs[place] for place in attrs.func_var_locs], attrs.num_out_data
    types, starts = _output_types(b), _holds(b, inputs)

    def with_states(values: Sequence[str]) -> list[str]:
        return [dict(zip(states, values)).get(place, each) for place, each in enumerate(inputs)]

    def step(number: str, going: str, *carried: str) -> list[str]:
        results = _run(b, 1, with_states(carried))
        return [b.add("And", starts, _holds(b, with_states(results[stacked:]))), *_turned(results, stacked)]

    takes = [*_COUNTERS, *((b.dtype(place), b.rank(place)) for place in states)]
    body, first = b.subgraph(takes, [torch.bool, *_turned(types, stacked)], step), [inputs[place] for place in states]
    limit = b.integers(attrs.max_iterations)
    results = _turned(
        b.add_multiple("Loop", [limit, b.constant(True, torch.bool), *first], len(types), body=body), len(states)
    )
    piles = []
    for pile, dtype, entry in zip(results[:stacked], types, b.node.outputs):
        rank, missing = len(b.specs[entry].shape or ()), b.calculate("Sub", attrs.max_iterations, b.size_of(pile, 0))
        pile = b.add("Where", starts, pile, b.constant(0, dtype))
        piles.append(b.add("Pad", pile, b.vector([*[0] * rank, missing, *[0] * (rank - 1)])))
    return [*piles, *(b.add("Where", starts, new, old) for new, old in zip(results[stacked:], first))]


@lowers("_cond", in_regions=False)
def cond(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> list[str]:
    then = b.subgraph([], _output_types(b), lambda: _run(b, 1, inputs))
    otherwise = b.subgraph([], _output_types(b), lambda: _run(b, 2, inputs))
    return b.add_multiple("If", [_holds(b, inputs)], attrs.num_outputs, then_branch=then, else_branch=otherwise)
