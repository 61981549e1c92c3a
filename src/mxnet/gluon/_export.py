"""A traced block as a graph of MXNet's own operators, and as the two files that hold it."""

import warnings
from typing import Any, NamedTuple

import torch

from mxnet._dispatch import Symbolic
from mxnet.gluon._compiler import Compiler
from mxnet.gluon._tracing import Arguments, Replay
from mxnet.ndarray import utils
from mxnet.symbol.symbol import Symbol, var
from reglue.backends.regions import inline_regions
from reglue.compile import tree
from reglue.compile.model import Model
from reglue.core.devices import CPU
from reglue.core.errors import MXNetError
from reglue.core.modes import switched
from reglue.formats import files
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node
from reglue.ops.rules import is_known
from reglue.passes.portable import portable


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

    def stand_ins(self) -> Arguments:
        ones = [cls._wrap(torch.ones(s, dtype=dtype, device=ctx.device), ctx) for cls, s, dtype, ctx in self.arrays]
        return Arguments(self.structure, ones, [])


class Exported(NamedTuple):
    graph: Graph
    replay: Replay

    @property
    def symbol(self) -> Symbol:
        return Symbol._of_entries(self.graph.heads)

    @property
    def inputs(self) -> list[Symbol]:
        return [Symbol._of_entries([Entry(node)]) for node in self.replay.recording.arguments]

    def arrays(self) -> dict[str, Any]:
        """Return the values of the other variables, named as a checkpoint names them."""
        recording, graph = self.replay.recording, Graph.of(self.graph.heads)
        found: dict[str, Any] = {}
        for node in graph.variables:
            name = f"{'aux' if node in graph.auxiliary else 'arg'}:{node.name}"
            if node in recording.weights:
                binding: Any = recording.weights[node]
                found[name] = binding.parameter._reduce()
            elif node in recording.captured:
                found[name] = recording.captured[node]._wrap(recording.captured[node]._data.cpu(), CPU)
        return found


class Frozen(NamedTuple):
    """A block as a symbol, its input variables, and the values of its other variables by name."""

    symbol: Symbol
    inputs: list[Symbol]
    arrays: dict[str, Any]
    out_format: Any

    @property
    def model(self) -> Model:
        return Model(self.symbol._graph, {name: array._data for name, array in self.arrays.items()})


def exported(block: Any, arguments: Arguments | None = None, training: bool = False) -> Exported:
    """Return the block's graph for these arguments, or for its last call."""
    if arguments is None:
        if block._last_call_made is None:
            raise MXNetError(f"{block.name} has no graph yet. Call it once, with arrays and plain values.")
        arguments = block._last_call_made.stand_ins()
    with switched(recording=False, training=training):
        replay = (block._compiler or Compiler()).dry(block, arguments, "export")
    recording = replay.recording
    specs = recording.specs(arguments.leaves)
    for node, array in recording.captured.items():
        node.attrs = _constant_annotations(node, array)
    heads = recording.graph.heads[: len(list(tree.paths(replay.structure, "")))]
    graph = inline_regions(Graph(recording.graph.nodes, heads).pruned())
    return Exported(portable(graph, specs, recording.arguments, recording.inferred_back), replay)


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


def warn_of_fixed_shapes(block: Any, replay: Replay) -> None:
    for shape, origin in replay.recording.shapes_read.values():
        if is_known(shape):
            message = f"The export of {block.name} may hold only for this input size: a shape is read at"
            warnings.warn(f"{message} {origin.location}", stacklevel=4)
            return
