"""A graph as a table or a picture: ``mx.viz``."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet.gluon import HybridBlock
from mxnet.symbol import Symbol
from reglue.backends.regions import inline_regions
from reglue.core import dtypes
from reglue.core.errors import MXNetTypeError, MXNetValueError, entry_point
from reglue.core.modes import state
from reglue.core.terminal import escaped
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, infer
from reglue.graph.node import Entry, Node, open_shape
from reglue.ops.rules import Spec, is_known

__all__ = ["plot_network", "print_summary"]

_WEIGHT_ENDINGS = ("weight", "bias", "gamma", "beta", "moving_mean", "moving_var", "running_mean", "running_var")
_COLOURS = {
    "null": "#cdeae4",
    "Convolution": "#f9c0b8",
    "Deconvolution": "#f9c0b8",
    "FullyConnected": "#f9c0b8",
    "BatchNorm": "#dcdaee",
    "Activation": "#fdf6c3",
    "LeakyReLU": "#fdf6c3",
    "Pooling": "#c3dcee",
}
_SHOWN_ATTRIBUTES = {
    "kernel": "{}",
    "stride": "stride {}",
    "num_filter": "{} filters",
    "num_hidden": "{} units",
    "act_type": "{}",
    "pool_type": "{}",
}


def _graph_and_specs(
    subject: Any, shape: Mapping[str, Any] | None, dtype: Mapping[str, Any] | None = None
) -> tuple[Graph, Inference | None]:
    if isinstance(subject, HybridBlock):
        if not (graph := subject._cached_graph) or subject._last_call_made is None:
            raise MXNetValueError(f"{subject.name} has no graph yet. Call it once.")
        shape = shape or {each.name: array[1] for each, array in zip(graph[0], subject._last_call_made.arrays)}
        choice = subject._compiler and subject._compiler.backend
        subject = graph[1].optimize_for(choice.name, **choice.options) if choice else graph[1]
    if not isinstance(subject, Symbol):
        raise MXNetTypeError(f"symbol must be a Symbol or a HybridBlock, but it is a {type(subject).__name__}.")
    graph = subject._graph
    if not shape and not dtype:
        return graph, None
    types = {name: dtypes.as_torch(each) for name, each in (dtype or {}).items()}
    given = {v: Spec(open_shape((shape or {}).get(v.name), state.np_shape), types.get(v.name)) for v in graph.variables}
    specs = infer(graph, given, shapes=bool(shape), dtypes=bool(dtype))
    if shape and not all(is_known(specs[head].shape) for head in graph.heads):
        raise MXNetValueError(f"The shapes {dict(shape)} are not enough to infer those of the outputs.")
    return graph, specs


def _settings(node: Node) -> str:
    shown = ((form, node.attrs[name]) for name, form in _SHOWN_ATTRIBUTES.items() if node.call and name in node.attrs)
    return ", ".join(form.format("x".join(re.findall(r"\w+", text))) for form, text in shown)


def _is_weight(node: Node) -> bool:
    return node.call is None and (node.name.endswith(_WEIGHT_ENDINGS) or "__wd_mult__" in node.attrs)


def _sizes(spec: Spec) -> str:
    """A shape without its batch axis."""
    return "x".join(map(str, (spec.shape or ())[1:]))


@entry_point
def print_summary(
    symbol: Any,
    shape: Mapping[str, Any] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer with its output shape, its number of learned values and its inputs.

    ``shape`` gives the shapes of the inputs by name. ``positions`` are where the four columns end.
    """
    if isinstance(symbol, Symbol):
        symbol = symbol._of_entries(inline_regions(symbol._graph).heads)
    graph, specs = _graph_and_specs(symbol, shape)
    ends = [int(line_length * end) if positions[-1] <= 1 else int(end) for end in positions]

    def row(*cells: object) -> str:
        line = ""
        for cell, end in zip(cells, ends):
            line = f"{line}{escaped(cell)}"[:end].ljust(end)
        return line

    def size(node: Node) -> int:
        learned = specs is not None and _is_weight(node) and node not in graph.auxiliary
        return max(math.prod(specs[Entry(node)].shape or (0,)), 0) if specs and learned else 0

    def is_shown(node: Node) -> bool:
        return node.call is not None or node is graph.nodes[0]

    rows = []
    for node in graph.nodes:
        if is_shown(node):
            first, *others = [entry.node.name for entry in node.inputs if is_shown(entry.node)] or [""]
            output = _sizes(specs[Entry(node)]) if specs else ""
            lines = [row(f"{node.name}({node.op})", output, sum(size(entry.node) for entry in node.inputs), first)]
            rows.append("\n".join(lines + [row("", "", "", other) for other in others]))
    thin, thick = "_" * line_length, "=" * line_length
    heading = row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    total = f"Total params: {sum(map(size, graph.variables))}"
    print(thin, heading, thick, f"\n{thin}\n".join(rows), thick, total, thin, sep="\n")


@entry_point
def plot_network(
    symbol: Any,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Any] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """Return a ``graphviz.Digraph`` of a Symbol, or of a HybridBlock's last call.

    Edges show shapes and dtypes if those of the inputs are given, a frame surrounds each fused region, and in SVG
    each node has its source line as a tooltip. ``node_attrs`` are Graphviz attributes for every node.
    """
    try:
        import graphviz
    except ImportError:
        raise ImportError("plot_network needs the graphviz package, from reglue's viz extra.") from None
    graph, _ = _graph_and_specs(symbol, shape, dtype)
    region_of = {
        (inner.name, inner.op): node
        for node in graph.operators
        if node.op == "_region"
        for inner in node.subgraphs[0].operators
    }
    if isinstance(symbol, HybridBlock) and symbol._last_call_made is not None:
        shape = shape or {
            each.name: array[1] for each, array in zip(symbol._cached_graph[0], symbol._last_call_made.arrays)
        }
    graph, specs = _graph_and_specs(Symbol._of_entries(inline_regions(graph).heads), shape, dtype)
    if repeated := [name for name, count in Counter(node.name for node in graph.nodes).items() if count > 1]:
        message = f"There are multiple variables with the same name in your graph: {', '.join(repeated)}."
        warnings.warn(message, RuntimeWarning, stacklevel=3)

    def literal(text: object) -> str:
        return str(graphviz.escape(escaped(text).replace("&", "&amp;")))

    style = {"shape": "box", "style": "filled,rounded", "fontname": "Helvetica", **(node_attrs or {})}
    picture = graphviz.Digraph(name=title, format=save_format, node_attr=style, edge_attr={"fontname": "Helvetica"})
    ids = {node: f"n{i}" for i, node in enumerate(graph.nodes) if not (hide_weights and _is_weight(node))}
    frames: dict[Node, Any] = {}
    for node, key in ids.items():
        canvas = picture
        if (region := region_of.get((node.name, node.op))) is not None:
            look = {
                "label": region.values.backend,
                "style": "dashed,rounded",
                "fontname": "Helvetica",
                "labeljust": "l",
            }
            canvas = frames.setdefault(region, graphviz.Digraph(f"cluster_{len(frames)}", graph_attr=look))
        settings = _settings(node)
        lines = [node.name] if node.call is None else [node.op, settings, node.name]
        label = "\\n".join(literal(line) for line in lines if line)
        tooltip = literal(node.origin or node.name)
        colour = {} if "fillcolor" in style else {"fillcolor": _COLOURS.get(node.op, "#eeeeee")}
        canvas.node(key, graphviz.nohtml(label), tooltip=tooltip, **colour)
    for frame in frames.values():
        picture.subgraph(frame)
    for node, key in ids.items():
        for entry in node.inputs:
            if entry.node in ids:
                spec = specs[entry] if specs else Spec()
                kind = f"({dtypes.name_of(spec.dtype)})" if dtype and spec.dtype else ""
                picture.edge(ids[entry.node], key, label=f" {_sizes(spec)}{kind}")
    return picture
