"""Turns each run of operators that have gradient rules into one step of torch's tape, with its own backward graph."""

import functools
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.array import tape
from reglue.backends.emitter import Emitted
from reglue.core import torch_private
from reglue.core.collector import uncollected
from reglue.core.modes import state
from reglue.graph.differentiate import Backward, Flow, differentiate, has_rule
from reglue.graph.effects import effects_of
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.interpreter import run_on_tensors
from reglue.graph.node import Entry, Node, Operation, Variable
from reglue.ops.call import Call
from reglue.ops.gradients import gradients_on_tape
from reglue.ops.registry import Run, op
from reglue.ops.rules import size_of
from reglue.passes.buffers import LARGE, Destination, reusable
from reglue.passes.partition import cut
from reglue.passes.rewrite import Pass, PassConfig, run_passes

FEWEST_OPERATORS = 5  # a step that runs Python costs as much as a few that do not
_MOST_CUTS = 16


class Passes(NamedTuple):
    forward: Sequence[Pass]
    backward: Sequence[Pass]


class Step:
    """A subgraph with its code. A backward graph is built for each set of heads that gets a gradient."""

    def __init__(self, graph: Graph, config: PassConfig, tracked: Sequence[bool], passes: Passes) -> None:
        self.graph, self.specs, self._tracked = graph, config.specs(graph), tracked
        self._config, self._passes, self._run = config, passes, Run(config.ctx, config.training)
        self._whole = (True,) * len(graph.heads)
        self._backwards = {self._whole: differentiate(graph, self.specs, tracked, self._whole)}
        self._emitted: dict[Any, Emitted] = {}
        self.saved = self._backwards[self._whole].saved
        self._kept = [entry for entry in self.saved if entry.node.call is not None]
        # A step that held its own output, even through a view, would never be freed.
        self.to_detach = [
            number
            for number, entry in enumerate(self._kept)
            if entry in graph.heads or not (entry.node.call and entry.node.call.fresh)
        ]

    @functools.cached_property
    @uncollected
    def forward(self) -> Emitted:
        """It returns the heads, and then what backward needs besides the inputs."""
        graph = Graph(self.graph.nodes, [*self.graph.heads, *self._kept])
        graph = run_passes(graph, self._passes.forward, self._config)
        specs = self._config.specs(graph)
        return Emitted(graph, specs, self._run, targets=reusable(graph, specs, on_tape=False))

    @uncollected
    def _emit(self, backward: Backward, delivered: Sequence[bool]) -> Emitted:
        """Its argument lists the inputs, what forward kept, the heads' gradients, and a buffer for each receiver."""
        config = PassConfig(backward.inputs, ctx=self._config.ctx)
        graph = run_passes(backward.graph, self._passes.backward, config)
        own = dict(zip(backward.saved, graph.variables))
        values = [own.get(entry) or Variable("unused") for entry in (*map(Entry, self.graph.variables), *self._kept)]
        buffers = [Variable("buffer") for _ in delivered]
        copies: dict[Node, list[Node]] = {}
        targets = {}
        for head, buffer, is_delivered in zip(graph.heads, buffers, delivered):
            if is_delivered:
                node = head.node
                if node.call is None or node.call.op.into is None or graph.uses[head] > 1:
                    node = Node.of("_copy", node.name, [head])
                    copies.setdefault(head.node, []).append(node)
                targets[node] = Destination(Entry(buffer))
        operators = [each for node in graph.nodes for each in (node, *copies.get(node, ())) if each.call is not None]
        returned = [head for head, is_delivered in zip(graph.heads, delivered) if not is_delivered]
        graph = Graph([*graph.variables, *operators], returned)
        specs = config.specs(graph)
        signature = [*values, *graph.variables[len(own) :], *buffers]
        targets = reusable(graph, specs, on_tape=False) | targets
        return Emitted(Graph([*signature, *operators], returned), specs, self._run, targets=targets, name="backward")

    def backward(self, inputs: Sequence[Tensor], kept: list[Tensor], gradients: Sequence[Tensor | None]) -> Any:
        """Return a gradient or None for each input. It empties ``kept``, so that each value dies at its last use."""
        given = self._whole if len(gradients) == 1 else tuple([each is not None for each in gradients])
        backward = self._backwards.get(given)
        if backward is None:
            backward = self._backwards[given] = differentiate(self.graph, self.specs, self._tracked, given)
        buffers = tape.claim_buffers(map(inputs.__getitem__, backward.receivers))
        delivered = tuple([each is not None for each in buffers])
        code = self._emitted.get((given, delivered))
        if code is None:
            code = self._emitted[given, delivered] = self._emit(backward, delivered)
        values = [*inputs, *kept, *gradients, *buffers]
        kept.clear()
        results: list[Tensor | None] = [None] * len(inputs)
        if found := code([values]):  # type: ignore[list-item]
            for position, gradient in zip((p for p, done in zip(backward.receivers, delivered) if not done), found):
                results[position] = gradient
        return results

    def record(self, inputs: Sequence[Tensor], results: list[Tensor]) -> Any:
        """Put on the tape what ``forward`` has already made of ``inputs``."""
        return _apply((self, results), *inputs)

    def run_on_tape(self, *inputs: Tensor) -> list[Tensor]:
        return run_on_tensors(self.graph, inputs, self._run)

    @property
    def backward_code(self) -> Emitted:
        """The latest that has run, or else the one for all heads."""
        whole = self._backwards[self._whole]
        return next(reversed(self._emitted.values()), None) or self._emit(whole, [False] * len(whole.receivers))

    @property
    def source(self) -> str:
        return f"{self.forward.source}\n{self.backward_code.source}"


class _OnTape(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, work: tuple[Step, list[Tensor] | None], *inputs: Tensor) -> Any:
        step, results = work
        results, count = results or step.forward(inputs), len(step.graph.heads)
        ctx.step, ctx.kept = step, (kept := results[count:])
        for number in step.to_detach:
            kept[number] = kept[number].detach()
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)
        return results[0] if count == 1 else tuple(results[:count])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        inputs, kept, current = ctx.saved_tensors, ctx.kept, state.backward
        if kept is None:
            raise RuntimeError(tape.FREED)
        if current is None or current.retains:
            kept = list(kept)
        else:
            ctx.kept = None
        if gradients[0] is None and all(each is None for each in gradients):
            return (None,) * (1 + len(inputs))
        if torch.is_grad_enabled():
            return None, *gradients_on_tape(ctx.step.run_on_tape, inputs, gradients)
        return None, *ctx.step.backward(inputs, kept, gradients)


_apply = torch_private.bare_apply(_OnTape)


@op(
    "_step",
    shape=lambda shapes, attrs: [attrs.code.specs[head].shape for head in attrs.code.graph.heads],
    dtype=lambda types, attrs: [attrs.code.specs[head].dtype for head in attrs.code.graph.heads],
    outputs=lambda attrs: len(attrs.code.graph.heads),
    specializer=lambda attrs, inputs: functools.partial(_apply, (attrs.code, None)),
    internal=True,
)
def run_step(*inputs: Tensor, code: Any) -> Any:
    """Run a subgraph as one step of the tape."""
    return _apply((code, None), *inputs)


def _runs(graph: Graph, config: PassConfig, flowing: Container[Entry]) -> Iterator[list[Node]]:
    """Yield all the operators, in runs that can be a step and otherwise alone. None passes one that has an effect."""
    specs = config.specs(graph)
    run: list[Node] = []
    for node in graph.operators:
        if not any(entry in flowing for entry in node.inputs):
            if not effects_of(node, config.training):
                yield [node]  # it has no tracked input, so it can move ahead of the run
                continue
        elif has_rule(node, specs, flowing):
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


def _is_worthwhile(nodes: Sequence[Node], specs: Inference, flowing: Container[Entry]) -> bool:
    """A step saves time on many small operators, and a copy of each large gradient that it writes to a buffer."""
    variables = (entry for node in nodes for entry in node.inputs if entry.node.call is None and entry in flowing)
    return len(nodes) >= FEWEST_OPERATORS or any(size_of(specs[entry].shape or ()) >= LARGE for entry in variables)


def in_steps(passes: Passes, however_short: bool = False) -> Pass:
    def make_steps(graph: Graph, config: PassConfig) -> Graph:
        specs, flowing = config.specs(graph), Flow(graph, config.tracked).flowing
        runs = list(_runs(graph, config, flowing))
        replacements: dict[Node, list[Entry]] = {}
        for run in runs:
            if not (Entry(run[0]) in flowing and has_rule(run[0], specs, flowing)):
                continue
            for piece, heads in (
                _pieces(run, graph, flowing) if however_short or _is_worthwhile(run, specs, flowing) else ()
            ):
                if not (heads and (however_short or _is_worthwhile(piece, specs, flowing))):
                    continue
                inner, inputs = cut(piece, heads)
                given = dict(zip(inner.variables, (specs[entry] for entry in inputs)))
                within = PassConfig(given, config.training, ctx=config.ctx)
                step = Step(inner, within, [entry in flowing for entry in inputs], passes)
                if step.saved:  # torch allows a second backward if nothing was saved, and a step would not
                    node = Operation(
                        Call(run_step, {"code": step}, len(inputs)), piece[-1].name, inputs, None, piece[-1].origin
                    )
                    outputs = dict(zip(heads, node.outputs))
                    replacements |= {old: [outputs.get(entry, Entry(node)) for entry in old.outputs] for old in piece}
        if not replacements:
            return graph
        return Graph([*graph.variables, *(node for run in runs for node in run)], graph.heads).substitute(replacements)

    return make_steps
