"""What the tracer and the backends did, in words."""

import textwrap
from collections.abc import Iterable, Iterator

from mxnet.gluon import Block, HybridBlock, SymbolBlock
from mxnet.gluon._compiler import Compiler
from mxnet.symbol import Symbol
from reglue import tune
from reglue.backends import regions
from reglue.core import dtypes
from reglue.core.errors import MXNetValueError, entry_point, suggestion
from reglue.core.report import show_shape
from reglue.graph.graph import Graph
from reglue.graph.node import Node
from reglue.trace.recording import Recording


class Text(str):
    """A string that an interactive prompt shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _nodes(graph: Graph) -> Iterator[Node]:
    pending = [graph]
    while pending:
        for node in pending.pop().nodes:
            yield node
            pending += node.subgraphs


def _graphs(subject: Block | Symbol) -> Iterator[Graph]:
    if isinstance(subject, Symbol):
        yield subject._graph
        return
    for _, block in subject._blocks_by_path():
        if isinstance(block, HybridBlock):
            yield from (replay.recording.graph for replay in block._compiler or ())
            fell_back = block._compiler is not None and block._compiler.eager_because is not None
            if not fell_back and (graph := block._cached_graph):
                yield graph[1]._graph


@entry_point
def where(block_or_symbol: Block | Symbol, node_name: str) -> str:
    """Return the source line and the block path that made a node, or the file that it was loaded from.

    Args:
        block_or_symbol: A symbol, or a hybridized block that has been called.
        node_name: The name of a node or of its output, as an error or a profile shows it.

    Example:
        >>> print(mx.debug.where(sym.relu(sym.var("x"), name="act"), "act"))
        act (relu)
          ...
    """
    names: set[str] = set()
    for graph in _graphs(block_or_symbol):
        for node in _nodes(graph):
            if node_name in (node.name, *(entry.name for entry in node.outputs)):
                kind = node.call.op.title if node.call else "variable"
                # A variable has no line of its own, so it gets that of its first use.
                users = (each for each in graph.operators if any(entry.node is node for entry in each.inputs))
                origin = node.origin or next((each.origin for each in users), None)
                return Text(f"{node.name} ({kind})\n{textwrap.indent(str(origin or 'unknown'), '  ')}")
            names.add(node.name)
    advice = suggestion(node_name, names) if names else " Call the block once first."
    raise MXNetValueError(f"There is no node {node_name!r}.{advice}")


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = [textwrap.indent(line, "  ") for line in lines]
    return [title, *body] if body else []


def _conditions(recording: Recording) -> Iterator[str]:
    yield f"the structure, plain values, ranks and dtypes of the arguments, and the context {recording.ctx}"
    for entry, (shape, origin) in recording.guards.shapes.items():
        yield f"the shape of {entry.name} being {show_shape(shape)}, read at {origin.location}"
    for mode, value in recording.guards.modes.items():
        yield f"is_{mode}() being {value}"


def _regions(graph: Graph) -> Iterator[str]:
    for node in graph.operators:
        if node.op == "_region":
            (inner,) = node.subgraphs
            builds = regions.builds.get(inner)
            note = f" ({builds.note})" if builds and builds.note else ""
            names = ", ".join(each.name for each in inner.operators)
            yield f"{node.values.backend} region of {len(inner.operators)} operators{note}: {names}"


def _recording(recording: Recording) -> Iterator[str]:
    program = recording.program
    if program.fused is not None:
        yield from _section(
            "fused for prediction, while its weights stay as they are:", _regions(program.fused.partitioned)
        )
    yield from _section("depends on:", _conditions(recording))
    yield from _section("regions:", _regions(program.partitioned))
    yield from _section("left out of regions:", program.remarks)
    for plan in list(program.plans.values()):
        config = plan.config
        specs = (config.inputs[node] for node in recording.arguments)
        inputs = ", ".join(f"{dtypes.name_of(dtype)} {show_shape(shape)}" for shape, dtype in specs if dtype)
        mode = ("training" if config.training else "prediction") + (", recorded" if config.recording else "")
        yield from _section(f"code for {inputs} in {mode}:", [*config.remarks, plan.emitted.source])


def _compiler(compiler: Compiler) -> Iterator[str]:
    yield from _section("history:", compiler.history)
    for number, replay in enumerate(compiler, 1):
        if not replay.recording.program.plans:  # the call that traces runs no emitted code
            replay.recording.plan_as_traced()
        count = len(replay.recording.graph.operators)
        yield from _section(f"kept trace {number}, of {count} operators:", _recording(replay.recording))


@entry_point
def explain(block: Block) -> str:
    """Describe each trace of a block and those below it: why it was made, what it depends on, and what it runs.

    Args:
        block: A hybridized block that has been called, or a block that holds some.

    Example:
        >>> net = nn.Dense(2, in_units=3, prefix="head_")
        >>> net.initialize()
        >>> net.hybridize()
        >>> _ = net(nd.ones((1, 3)))
        >>> print(mx.debug.explain(net))
        head (Dense): compiled
          history:
          ...
    """
    lines = []
    for path, each in block._blocks_by_path():
        compiler = getattr(each, "_compiler", None)
        if compiler is not None and (compiler.history or compiler.eager_because):
            state = f"eager, because it {compiler.eager_because}" if compiler.eager_because else "compiled"
            if compiler.backend is not None:
                state += f", backend {compiler.backend.name}"
            name = ".".join(filter(None, [block.name or type(block).__name__, path]))
            lines += [f"{name} ({type(each).__name__}): {state}", *_section("", _compiler(compiler))[1:]]
    if lines:
        lines += _section(
            "kernels that this process has chosen:", (f"{key}: {each}" for key, each in tune.chosen.items())
        )
    waiting = "has not been called since it was hybridized" if getattr(block, "_active", False) else "is not hybridized"
    kind = "SymbolBlock" if isinstance(block, SymbolBlock) else block.name
    return Text("\n".join(lines) or f"{kind} {waiting}, so it has no traces.")
