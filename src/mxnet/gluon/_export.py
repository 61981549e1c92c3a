"""A traced block as a graph of MXNet's own operators, and as the two files that hold it."""

import itertools
import warnings
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import torch

from mxnet._frontend.dispatch import Symbolic
from mxnet.gluon._compiler import Compiler
from mxnet.gluon._parameter import Parameter
from mxnet.ndarray import utils
from mxnet.symbol.symbol import Symbol, var
from reglue.backends.regions import inline_regions
from reglue.compile.model import Model
from reglue.core.devices import CPU
from reglue.core.errors import MXNetError
from reglue.core.modes import switched
from reglue.core.source import Origin
from reglue.export.signature import without_heads
from reglue.export.source import to_source
from reglue.formats import files
from reglue.graph.graph import Graph, walk
from reglue.graph.interpreter import run_on_tensors
from reglue.graph.node import Entry, Node, Variable
from reglue.ops.families.subscript import Span
from reglue.ops.registry import Run
from reglue.ops.rules import Spec, is_known
from reglue.passes.portable import portable
from reglue.trace import tree
from reglue.trace.arguments import Arguments
from reglue.trace.cache import STATE_FIX, refusal
from reglue.trace.recording import Recording
from reglue.trace.run import Replay
from reglue.trace.values import GraphBreak


class Example(NamedTuple):
    """The last call of a block, without its values."""

    structure: Any
    arrays: list[tuple[Any, ...]]  # class, shape, dtype and context

    @classmethod
    def of(cls, arguments: Arguments) -> "Example | None":
        arrays = []
        for each in arguments.leaves:
            if isinstance(each, Symbolic) and (each := each._values[0].array) is None:
                return None
            arrays.append((type(each), each._data.shape, each._data.dtype, each._ctx))
        return None if arguments.opaque else cls(arguments.structure, arrays)

    @property
    def specs(self) -> list[Spec]:
        return [Spec(tuple(shape), dtype) for _, shape, dtype, _ in self.arrays]

    def stand_ins(self) -> Arguments:
        ones = [cls._wrap(torch.ones(s, dtype=dtype, device=ctx.device), ctx) for cls, s, dtype, ctx in self.arrays]
        return Arguments(self.structure, ones, [])


class Exported(NamedTuple):
    graph: Graph
    replay: Replay
    sources: dict[str, Any]  # for each variable that is not an input, by name, its Parameter or its array

    @property
    def symbol(self) -> Symbol:
        return Symbol._of_entries(self.graph.heads)

    @property
    def inputs(self) -> list[Symbol]:
        return [Symbol._of_entries([Entry(node)]) for node in self.replay.recording.arguments]

    def arrays(self) -> dict[str, Any]:
        """Return the values of the other variables, named as a checkpoint names them."""
        graph = Graph.of(self.graph.heads)
        found: dict[str, Any] = {}
        for node in graph.variables:
            if (source := self.sources.get(node.name)) is not None:
                array = source._reduce() if isinstance(source, Parameter) else source._wrap(source._data.cpu(), CPU)
                found[f"{'aux' if node in graph.auxiliary else 'arg'}:{node.name}"] = array
        return found

    @property
    def trainable(self) -> frozenset[str]:
        return frozenset(name for name, each in self.sources.items() if getattr(each, "grad_req", "null") != "null")


class Names:
    """Gives each parameter and each array a name of its own. A deep copy of a layer has the names of the original."""

    def __init__(self, block: Any) -> None:
        self._holders: dict[str, Any] = {}
        for _, each in block._blocks_by_path():
            for name, parameter in each.params.items():
                self._holders.setdefault(name, parameter)

    def of(self, holder: Any, wanted: str, taken: Container[str]) -> str:
        candidates = itertools.chain([wanted], (f"{wanted}_{number}" for number in itertools.count(1)))
        return next(
            name for name in candidates if name not in taken and self._holders.setdefault(name, holder) is holder
        )


class Frozen(NamedTuple):
    """A block as a symbol, its input variables, and the values of its other variables by name."""

    symbol: Symbol
    inputs: list[Symbol]
    arrays: dict[str, Any]
    out_format: Any
    trainable: frozenset[str]

    @property
    def model(self) -> Model:
        return Model(self.symbol._graph, {name: array._data for name, array in self.arrays.items()})


def exported(
    block: Any, arguments: Arguments | None = None, training: bool = False, names: Names | None = None
) -> Exported:
    """Return the block's graph for these arguments, or for its last call."""
    if arguments is None:
        if block._last_call_made is None:
            raise MXNetError(f"{block.name} has no graph yet. Call it once, with arrays and plain values.")
        arguments = block._last_call_made.stand_ins()
    with switched(recording=False, training=training):
        replay = (block._compiler or Compiler()).dry(block, arguments, "export")
    recording = replay.recording
    heads = recording.graph.heads[: len(list(tree.paths(replay.structure, "")))]
    if not training:  # a file is made from the graph for predicting
        _refuse_state(block, recording, heads, arguments)
    names, taken = names or Names(block), {node.name for node in recording.arguments}
    specs, sources = recording.specs(arguments.leaves), {}
    variables: dict[str, Node] = {}
    renamed = {}
    for node, source in (recording.weights | recording.captured).items():
        holder = getattr(source, "parameter", source)
        sources[name := names.of(holder, node.name, taken)] = holder
        attrs = node.attrs if node in recording.weights else _constant_annotations(node, source)
        variable = variables.setdefault(name, Variable(name, attrs=attrs))
        renamed[node], specs[variable] = variable.outputs, specs[node]
    graph = inline_regions(Graph(recording.graph.nodes, heads).pruned().substitute(renamed))
    return Exported(portable(graph, specs, recording.arguments, recording.inferred_back), replay, sources)


def _refuse_state(block: Any, recording: Recording, heads: Sequence[Entry], arguments: Arguments) -> None:
    """Refuse a block that writes to a parameter or an attribute, if the next call's result depends on that."""
    graph = recording.graph
    written = {graph.variables[each.variable]: graph.heads[each.output] for each in recording.effects.writes}
    needed = _needed_by(heads)
    state = {node: new for node, new in written.items() if node in needed and node not in recording.arguments}
    if state and not _is_fixed_point(recording, state, arguments):
        node, new = next(iter(state.items()))
        what = f"writes to {node.name if node in recording.weights else 'an attribute'} for the next call to read"
        refusal(f"Cannot export {block.name}")(GraphBreak(what, new.node.origin or Origin()), STATE_FIX)


def _needed_by(heads: Sequence[Entry]) -> set[Node]:
    """Return the nodes whose values reach the heads. Those that ``x[:] = y`` replaces do not."""
    found, pending = set(), [head.node for head in heads]
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            is_whole = node.op == "_index_assign" and all(item in (Ellipsis, Span()) for item in node.values.key)
            pending += [entry.node for entry in node.inputs[is_whole or node.op == "_overwritten" :]]
    return found


def _is_fixed_point(recording: Recording, state: dict[Node, Entry], arguments: Arguments) -> bool:
    """Whether writing twice is the same as writing once, whatever the inputs, as when weights are clipped."""
    heads = list(state.values())
    if any(node in recording.arguments or (node.call and node.call.random) for node in _needed_by(heads)):
        return False
    graph = Graph(recording.graph.nodes, heads).pruned()
    values = dict(zip(graph.variables, (array._data for array in recording.inputs(arguments.leaves))))
    once = run_on_tensors(graph, list(values.values()), Run(recording.ctx, False))
    twice = run_on_tensors(graph, list((values | dict(zip(state, once))).values()), Run(recording.ctx, False))
    return all(torch.allclose(a, b, equal_nan=True) for a, b in zip(once, twice))


def _constant_annotations(node: Node, array: Any) -> dict[str, str]:
    return var(node.name, shape=array.shape, dtype=array.dtype, lr_mult=0, wd_mult=0)._heads[0].node.attrs


def write(symbol: Symbol, arrays: dict[str, Any], path: str, epoch: int, remove_amp_cast: bool) -> tuple[str, str]:
    names = f"{path}-symbol.json", f"{path}-{epoch:04d}.params"
    text = Symbol._of_entries(inline_regions(symbol._graph).heads).tojson(remove_amp_cast)
    # Nested, so that a failure in either leaves both old files as they were.
    with files.replacing(names[0]) as file:
        file.write(text.encode())
        file.flush()
        utils.save(names[1], arrays)
    return names


def write_source(frozen: Frozen, example: Any, path: files.Path) -> tuple[str, str]:
    given, model = {str(x.name): spec for x, spec in zip(frozen.inputs, example.specs)}, frozen.model
    stripped = without_heads(model.graph, {*given, *model.weights})
    if heads := [*(node.name for node in stripped.replaced), *(entry.name for entry in stripped.dropped)]:
        warnings.warn(f"The source has no training heads, so it gives no loss for {', '.join(heads)}.", stacklevel=4)
    return to_source(Model(stripped.graph, model.weights), given, frozen.trainable).save(path)


def warn_of_limits(block: Any, replay: Replay) -> None:
    guards = replay.recording.guards
    causes = [f"a shape is read at {origin.location}" for shape, origin in guards.shapes.values() if is_known(shape)]
    causes += [f"a slice is a view only at some sizes, at {v.origin.location}" for v in guards.views if v.is_view]
    if causes:
        warnings.warn(f"The export of {block.name} may hold only for this input size: {causes[0]}", stacklevel=4)
    graph = replay.recording.graph
    needed = set(walk(head.node for head in graph.heads))
    for node in graph.operators:
        if node.call and node.call.op.checks and node not in needed:
            message = f"The export of {block.name} leaves out a check, as a file holds only what the outputs use"
            warnings.warn(f"{message}: {node.origin and node.origin.location}", stacklevel=4)
