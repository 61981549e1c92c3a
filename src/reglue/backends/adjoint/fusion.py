"""Turns each run of operators that have a backward rule into a single step of torch's tape."""

import functools
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.backends.adjoint.code import Backward, Term
from reglue.backends.adjoint.rules import RULES, weight_gradients
from reglue.backends.aten import Emitted
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node
from reglue.ops.call import Call
from reglue.ops.registry import Run, op
from reglue.passes.in_place import multiply_and_add, reuse_buffers
from reglue.passes.partition import cut
from reglue.passes.rewrite import Setting, has_effect, run_passes

FEWEST_OPERATORS = 5  # a step that runs Python costs as much as a few that do not
_MOST_CUTS = 16


class Fused:
    """A subgraph with its forward and backward code. A backward pass is written for each set of heads that is used."""

    def __init__(self, graph: Graph, setting: Setting, tracked: Sequence[bool], dtype: torch.dtype) -> None:
        self.graph, self.specs, self._dtype = graph, setting.specs(graph), dtype
        self._setting = setting
        self._flowing = {Entry(variable) for variable, flows in zip(graph.variables, tracked) if flows}
        self._flowing.update(entry for node in graph.operators for entry in node.outputs)
        # A gradient of the gradient starts again from the inputs, so those are always kept.
        self._saved = {Entry(variable): f"saved[{number}]" for number, variable in enumerate(graph.variables)}
        self._source, whole = self._write((True,) * len(graph.heads))
        self.needs_values = "saved[" in self._source
        self._backwards = {(True,) * len(graph.heads): whole}

    @functools.cached_property
    def forward(self) -> Emitted:
        """It returns the heads, and then what backward needs."""
        kept = list(self._saved)[len(self.graph.variables) :]
        graph = Graph(self.graph.nodes, [*self.graph.heads, *kept])
        graph = run_passes(graph, [multiply_and_add, reuse_buffers], self._setting)
        return Emitted(graph, self._setting.specs(graph), Run(self._setting.ctx, self._setting.training))

    def _write(self, given: tuple[bool, ...]) -> tuple[str, Callable[..., Any]]:
        code, parameters = Backward(self.specs, self._flowing, self._dtype, self._saved), []
        for number, head in enumerate(self.graph.heads):
            parameters.append(f"head{number}")
            if given[number]:
                code.add(head, Term(parameters[-1], code.shape(head)))
        remaining = Counter(node.inputs[1:] for node in self.graph.operators if node.op == "FullyConnected")
        for node in reversed(self.graph.operators):
            gradients = [code.terms.pop(entry, None) for entry in node.outputs]
            if any(gradients):
                RULES[node.op][0](code, node, *gradients)
            if node.op == "FullyConnected":
                remaining[key := node.inputs[1:]] -= 1
                if not remaining[key] and key in code.postponed:
                    weight_gradients(code, key, code.postponed.pop(key))
        return code.finish(parameters, ["None", *(code.result(Entry(each)) for each in self.graph.variables)])

    def backward(self, saved: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> Any:
        given = tuple([each is not None for each in gradients])
        function = self._backwards.get(given)
        if function is None:
            function = self._backwards[given] = self._write(given)[1]
        return function(saved, *gradients)

    def backward_on_tape(self, saved: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> Any:
        # New views, since one input may have been computed from another.
        inputs = [tensor.view_as(tensor) for tensor in saved[: len(self.graph.variables)]]
        pairs = [pair for pair in zip(self.forward(inputs), gradients) if pair[1] is not None]
        tracked = [tensor for tensor in inputs if tensor.requires_grad]
        heads, seeds = [head for head, _ in pairs], [seed for _, seed in pairs]
        found = iter(torch.autograd.grad(heads, tracked, seeds, create_graph=True, allow_unused=True) if pairs else ())
        return None, *(next(found, None) if tensor.requires_grad else None for tensor in inputs)

    @property
    def source(self) -> str:
        return f"{self.forward.source}\n{self._source}"


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: Fused, *inputs: Tensor) -> Any:
        results, count = fused.forward(inputs), len(fused.graph.heads)
        ctx.fused = fused
        ctx.save_for_backward(*inputs, *results[count:])
        ctx.set_materialize_grads(False)
        return results[0] if count == 1 else tuple(results[:count])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        run = ctx.fused.backward_on_tape if torch.is_grad_enabled() else ctx.fused.backward
        return run(ctx.saved_tensors, gradients)


# Without the wrapper for functorch, which costs 10 microseconds.
_apply: Any = super(torch.autograd.Function, _Step).apply


@op(
    "_fused",
    shape=lambda shapes, attrs: [attrs.fused.specs[head].shape for head in attrs.fused.graph.heads],
    dtype=lambda types, attrs: [attrs.fused.specs[head].dtype for head in attrs.fused.graph.heads],
    outputs=lambda attrs: len(attrs.fused.graph.heads),
    internal=True,
)
def fused_run(*inputs: Tensor, fused: Any) -> Any:
    """Run a subgraph as one step of the tape."""
    return _apply(fused, *inputs)


fused_run.specializes(lambda attrs, inputs: functools.partial(_apply, attrs.fused))


def _has_rule(node: Node, specs: Inference, flowing: Container[Entry]) -> bool:
    assert node.call is not None
    if node.op not in RULES or any(node.inputs[position] in flowing for position in node.call.blocked):
        return False
    found = [specs[entry] for entry in (*node.inputs, *node.outputs)]
    if not all(spec.is_known and spec.shape and 0 not in spec.shape for spec in found):
        return False
    types = {spec.dtype for position, spec in enumerate(found) if position not in node.call.blocked}
    condition = RULES[node.op][1]
    return types in ({torch.float32}, {torch.float64}) and (
        condition is None or condition(node.values, [spec.shape for spec in found[: len(node.inputs)]])
    )


def _runs(graph: Graph, setting: Setting, flowing: Container[Entry]) -> Iterator[list[Node]]:
    """Yield all the operators, in runs that can be fused and otherwise alone. None passes one that has an effect."""
    specs = setting.specs(graph)
    run: list[Node] = []
    for node in graph.operators:
        assert node.call is not None
        if not any(entry in flowing for entry in node.inputs):
            if not (has_effect(node, setting) or node.call.op.open_attributes):
                yield [node]  # it needs nothing from the run, so it may go first
                continue
        elif _has_rule(node, specs, flowing):
            if run and specs[Entry(node)].dtype is not specs[Entry(run[0])].dtype:
                yield run
                run = []
            run.append(node)
            continue
        yield from filter(None, (run, [node]))
        run = []
    if run:
        yield run


def _pieces(run: list[Node], graph: Graph, flowing: Container[Entry]) -> Iterator[tuple[list[Node], list[Entry]]]:
    """Cut a run until all the heads of a piece depend on the same tracked inputs. Yields each piece with its heads.

    Otherwise a backward pass from one head would reach, and zero, gradients that eager code leaves alone.
    """
    pending, cuts = [run], 0
    while pending:
        piece = pending.pop()
        inner = Counter(entry for node in piece for entry in node.inputs)
        heads = [entry for node in piece for entry in node.outputs if graph.uses[entry] > inner[entry]]
        bits: dict[Entry, int] = {}
        reach: dict[Node, int] = {}
        for node in piece:
            reach[node] = 0
            for entry in (each for each in node.inputs if each in flowing):
                reach[node] |= reach.get(entry.node) or bits.setdefault(entry, 1 << len(bits))
        odd = next((n for n, head in enumerate(heads) if reach[head.node] != reach[heads[0].node]), None)
        if odd is None:
            yield piece, heads
        elif cuts < _MOST_CUTS:
            cuts, end = cuts + 1, piece.index(heads[odd - 1].node) + 1
            pending += piece[end:], piece[:end]


def fuse_backward(graph: Graph, setting: Setting, flowing: Container[Entry]) -> Graph:
    """``flowing`` are the entries that have a gradient."""
    specs, runs = setting.specs(graph), list(_runs(graph, setting, flowing))
    replacements: dict[Node, list[Entry]] = {}
    for run in runs:
        if len(run) < FEWEST_OPERATORS or not (Entry(run[0]) in flowing and _has_rule(run[0], specs, flowing)):
            continue
        for piece, heads in _pieces(run, graph, flowing):
            if len(piece) < FEWEST_OPERATORS or not heads:
                continue
            inner, inputs = cut(piece, heads)
            given = dict(zip(inner.variables, (specs[entry] for entry in inputs)))
            within = Setting(given, setting.training, ctx=setting.ctx)
            fused = Fused(inner, within, [entry in flowing for entry in inputs], specs[heads[0]].dtype or torch.float32)
            # A tape that keeps no values can be run backward again, and a fused step could not.
            if fused.needs_values:
                node = Node(
                    Call(fused_run, {"fused": fused}, len(inputs)), piece[-1].name, inputs, origin=piece[-1].origin
                )
                outputs = dict(zip(heads, node.outputs))
                replacements |= {old: [outputs.get(entry, Entry(node)) for entry in old.outputs] for old in piece}
    if not replacements:
        return graph
    return Graph([*graph.variables, *(node for run in runs for node in run)], graph.heads).substitute(replacements)
