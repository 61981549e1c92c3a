"""A graph as one HTML page, with no script and nothing to fetch."""

from collections.abc import Sequence
from html import escape

from reglue.cli.output import show_sizes
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Entry, Node

_WIDTH, _HEIGHT, _COLUMN, _ROW, _MARGIN = 210, 52, 236, 82, 24
_KINDS = {
    "layer": ("Convolution", "Deconvolution", "FullyConnected", "RNN", "Embedding", "dot", "batch_dot"),
    "norm": ("BatchNorm", "LayerNorm", "InstanceNorm", "GroupNorm"),
    "pool": ("Pooling",),
    "input": ("null",),
}
_STYLE = """
body { font: 14px system-ui, sans-serif; margin: 24px; color: #1c2330; background: #fff }
h1 { font-size: 20px; overflow-wrap: anywhere }
th { text-align: left; padding-right: 16px; color: #566072; font-weight: normal; vertical-align: top }
rect { fill: #f1f3f6; stroke: #8a94a6 }
.layer rect { fill: #d9e8fb } .norm rect { fill: #e2f2dc } .pool rect { fill: #fdeccf } .input rect { fill: #fff }
.output rect { stroke: #1c2330; stroke-width: 2.5 } g:hover rect { stroke: #1558b0; stroke-width: 2.5 }
text { font: 11px monospace; text-anchor: middle; fill: #3d4757 }
text.op { font-size: 13px; font-weight: 600; fill: #1c2330 }
path { fill: none; stroke: #8a94a6; marker-end: url(#arrow) } marker path { fill: #8a94a6; marker-end: none }
"""


def _places(nodes: Sequence[Node]) -> dict[Node, tuple[int, int]]:
    """A node goes one row below its lowest input, in the free column that is nearest to that input's."""
    places: dict[Node, tuple[int, int]] = {}
    taken: set[tuple[int, int]] = set()
    for node in nodes:
        sources = [places[entry.node] for entry in node.inputs if entry.node in places]
        column, row = min((c for c, _ in sources), default=0), max((r + 1 for _, r in sources), default=0)
        while (column, row) in taken:
            column += 1
        taken.add((column, row))
        places[node] = column, row
    return places


def _short(text: str, room: int = 30) -> str:
    """In a font of fixed width, the number of letters tells what fits."""
    return escape(text if len(text) <= room else f"…{text[1 - room :]}")


def _drawn(graph: Graph, inputs: Sequence[Node]) -> list[Node]:
    """The inputs, what follows from them, and the outputs. The rest only prepares weights and constants."""
    found, outputs = dict.fromkeys(inputs), {head.node for head in graph.heads}
    for node in graph.operators:
        if node in outputs or not inputs or any(entry.node in found for entry in node.inputs):
            found[node] = None
    return list(found)


def page(graph: Graph, specs: Inference, inputs: Sequence[Node], facts: Sequence[tuple[str, str]]) -> str:
    """Weights are left out of the drawing. A node's tooltip lists them, with its attributes."""
    places = _places(_drawn(graph, inputs))
    corners = {node: (_MARGIN + column * _COLUMN, _MARGIN + row * _ROW) for node, (column, row) in places.items()}
    edges, boxes, outputs = [], [], {head.node for head in graph.heads}
    for node, (x, y) in corners.items():
        for source in dict.fromkeys(entry.node for entry in node.inputs if entry.node in corners):
            x0, y0, x1 = corners[source][0] + _WIDTH // 2, corners[source][1] + _HEIGHT, x + _WIDTH // 2
            if y - y0 < _ROW:
                edges.append(f'<path d="M{x0} {y0}C{x0} {y} {x1} {y0} {x1} {y}"/>')
            else:  # a long edge runs in the gap beside the column
                gap = x0 + _COLUMN // 2
                edges.append(
                    f'<path d="M{x0} {y0}Q{x0} {y0 + 12} {gap - 10} {y0 + 12}q10 0 10 10'
                    f'V{y - 26}Q{gap} {y - 18} {(gap + x1) // 2} {y - 18}T{x1 + (24 if gap > x1 else -24)} {y}"/>'
                )
        details = [node.name, *(f"{key} = {value}" for key, value in node.attrs.items() if not key.startswith("__"))]
        details += [f"{entry.name}: {show_sizes(specs[entry].shape)}" for entry in node.inputs]
        kind = next((name for name, ops in _KINDS.items() if node.op in ops), "")
        title = node.attrs.get("act_type", node.op) if node.call else "input"
        tooltip = escape("\n".join(details))
        boxes.append(
            f'<g class="{kind}{" output" * (node in outputs)}" transform="translate({x} {y})"><title>{tooltip}</title>'
            f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="6"/>'
            f'<text class="op" x="{_WIDTH // 2}" y="17">{_short(title.removeprefix("_contrib_"), 25)}</text>'
            f'<text x="{_WIDTH // 2}" y="31">{_short(node.name)}</text>'
            f'<text x="{_WIDTH // 2}" y="45">{_short(show_sizes(specs[Entry(node)].shape))}</text></g>'
        )
    width, height = (
        max((corner[i] for corner in corners.values()), default=0) + size for i, size in enumerate((_COLUMN, _ROW))
    )
    rows = "".join(f"<tr><th>{escape(label)}</th><td>{escape(text)}</td></tr>" for label, text in facts[1:])
    name = escape(facts[0][1])
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{name}</title><style>{_STYLE}</style><h1>{name}</h1><table>{rows}</table>\n"
        f'<svg width="{width}" height="{height}" role="img" aria-label="The graph, with its inputs at the top">'
        '<marker id="arrow" markerWidth="8" markerHeight="8" refX="7" refY="4" orient="auto">'
        '<path d="M1 1L7 4L1 7z"/></marker>' + "\n".join([*edges, *boxes]) + "</svg></html>\n"
    )
