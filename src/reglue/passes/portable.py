"""Rewrites the operators that only a trace has into MXNet's own, so that MXNet 1.9 reads what we export."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import torch

from reglue.core.errors import MXNetError
from reglue.graph.control_flow import subgraph_inputs
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, infer
from reglue.graph.node import Entry, Node
from reglue.ops.families.arithmetic import FORMS
from reglue.ops.families.subscript import ARRAY, Key, Span, gathered_position, selected_shape, spelled_out
from reglue.ops.rules import Spec, is_known
from reglue.passes.patterns import P
from reglue.passes.rewrite import PassConfig, Replacement, Site, rewrite_pass, rule

_BY_NEUTRAL = {forms.neutral: forms for forms in FORMS.values()}


def _shape(site: Site, entry: Entry) -> tuple[int, ...]:
    shape = site.spec(entry).shape
    if shape is None:
        raise MXNetError(f"Cannot export the indexing at {site.root.origin}\nThe rank of what it indexes is unknown.")
    return shape


def _bounds(key: Key) -> dict[str, Any]:
    """The attributes of the ``slice`` that narrows every axis as ``key`` does, and drops none."""
    spans = [
        Span(item, item + 1 or None) if isinstance(item, int) else Span() if item == ARRAY else item
        for item in key
        if item is not None
    ]
    while len(spans) > 1 and spans[-1] == Span():
        spans.pop()
    return dict(zip(("begin", "end", "step"), zip(*spans)))


def _select(site: Site, data: Entry, rank: int, key: Key, indices: Sequence[Entry], scalars: bool = False) -> Entry:
    key = spelled_out(key, rank)
    result = site.add("slice", data, **_bounds(key)) if rank else site.add("_copy", data)
    # New axes come before the dropping of old ones, so that no step has to hold a scalar.
    for axis, item in enumerate(key):
        if item is None:
            result = site.add("expand_dims", result, axis=axis)
    if dropped := tuple(axis for axis, item in enumerate(key) if isinstance(item, int)):
        result = site.add("_np_squeeze" if scalars else "squeeze", result, axis=dropped)
    if not indices:
        return result
    kept = [item for item in key if not isinstance(item, int)]
    order = sorted(range(len(kept)), key=lambda axis: kept[axis] != ARRAY)
    result = site.add("transpose", result, axes=tuple(order))
    positions = [site.add("Cast", index, dtype="int32") for index in indices]
    grid = positions[0]
    for other in positions[1:]:
        grid = site.add("broadcast_add", grid, other)
    grid = site.add("zeros_like", grid)
    stacked = site.add("stack", *(site.add("broadcast_add", each, grid) for each in positions), axis=0)
    result = site.add("gather_nd", result, stacked)
    gathered, at = max(len(_shape(site, index)) for index in indices), gathered_position(key)
    rest = list(range(gathered, gathered + len(kept) - len(indices)))
    return site.add("transpose", result, axes=(*rest[:at], *range(gathered), *rest[at:])) if at else result


@rule(P("_index")().named("node"))
def spell_index(site: Site, node: Node) -> Replacement:
    data, *indices = node.inputs
    return _select(site, data, len(_shape(site, data)), node.values.key, indices, node.values.scalars)


def _no_larger(site: Site, filled: Entry, extra_axes: int, blank: Entry) -> Entry:
    """Refuse a value that has stretched the selection. If that is empty, the number of elements would not tell."""
    if extra_axes > 0:
        filled = site.add("squeeze", filled, axis=tuple(range(extra_axes)))
    return site.add("broadcast_like", filled, blank)


@rule(P("_index_assign")().named("node"))
def spell_assignment(site: Site, node: Node) -> Replacement:
    """MXNet's SymbolBlock refuses a file in which a gradient could reach ``_slice_assign``, so this avoids it."""
    data, *indices = node.inputs
    shape, scalar = _shape(site, data), node.values.scalar
    key = spelled_out(node.values.key, len(shape))
    value = site.add("Cast", indices.pop(0), dtype=site.spec(data).dtype) if scalar is None else None
    if value is None and shape and not indices and site.spec(data).dtype is torch.bool:  # its index_copy takes none
        return site.add("_slice_assign_scalar", data, scalar=scalar, **_bounds(key))
    blank = site.add("zeros_like", _select(site, data, len(shape), key, indices))
    if value is None:
        filled = site.add("_mul_scalar", site.add("ones_like", blank), scalar=scalar)
    else:
        filled = site.add("broadcast_add", blank, value)
        target = selected_shape(shape, node.values.key, [_shape(site, index) for index in indices])
        if rank := len(shape) and len(target):
            filled = _no_larger(site, filled, len(_shape(site, node.input("value"))) - rank, blank)
    # Number the elements, and select among the numbers to learn where the values go.
    flat = site.add("Reshape", data, shape=(-1,))
    numbers = site.add("_contrib_arange_like", site.add("Cast", site.add("zeros_like", flat), dtype="int32"))
    places = _select(site, site.add("reshape_like", numbers, data), len(shape), key, indices)
    written = site.add(
        "_contrib_index_copy", flat, *(site.add("Reshape", each, shape=(-1,)) for each in (places, filled))
    )
    return site.add("reshape_like", written, data)


@rule(P("_mask_positions")().named("node"))
def spell_mask(site: Site, node: Node) -> Replacement:
    return site.add("_npx_nonzero", node.input("mask"))


@rule(P("_detach")().named("node"))
def spell_detach(site: Site, node: Node) -> Replacement:
    return site.add("BlockGrad", *node.inputs)


@rule(P("_overwritten")().named("node"))
def spell_overwritten(site: Site, node: Node) -> Replacement:
    """Add a zero that has the gradient of the old array. Where that was infinite, the difference is no zero."""
    old, value = node.inputs
    if (dtype := site.spec(old).dtype) is not None and not dtype.is_floating_point:
        return value
    zero = site.add("elemwise_sub", old, site.add("BlockGrad", old))
    zero = site.add("where", site.add("broadcast_equal", zero, zero), zero, site.add("zeros_like", zero))
    return site.add("elemwise_add", value, zero)


@rule(P("Dropout", "BatchNorm")().named("node"))
def spell_pinned_mode(site: Site, node: Node) -> Replacement:
    """A file has no scopes, so a mode that one set becomes an attribute."""
    if node.training is None:
        return None
    if node.op == "BatchNorm":
        if node.training and not node.values.use_global_stats:
            raise MXNetError(f"Cannot export the BatchNorm at {node.origin}\nA file cannot force it into train mode.")
        pinned = node.replace(use_global_stats=True)
    else:
        pinned = (
            node.replace(mode="always")
            if node.training
            else node.replace(p=node.values.p * (node.values.mode == "always"))
        )
    pinned.training = None
    return pinned


_spell_internal = rewrite_pass(
    "portable", spell_index, spell_assignment, spell_mask, spell_detach, spell_overwritten, spell_pinned_mode
)


def _infer_leniently(graph: Graph, given: Mapping[Node, Spec]) -> Inference:
    inference = Inference()
    for node in graph.nodes:
        if node.call is None:
            inference.learn(Entry(node), given[node])
        elif node.op not in _BY_NEUTRAL or all(inference[entry].is_known for entry in node.inputs):
            inference.add(node)
            try:
                inference.settle()
            except MXNetError:
                continue  # what follows stays unknown, and so gets the operator that broadcasts
    return inference


def _may_differ(specs: Inference, a: Entry, b: Entry, is_valid: bool) -> bool:
    """``is_valid`` says that the graph must take these sizes, so that a shape which is not found counts too."""
    if is_known(specs[a].shape) and is_known(specs[b].shape):
        return specs[a].shape != specs[b].shape
    return is_valid


def _spell(graph: Graph, sizes: Sequence[Mapping[Node, Spec]], inferred_back: Container[str]) -> Graph:
    """``sizes`` has the specs of the variables as they were traced, then at two other batch sizes, and then with
    one axis of size 1 grown, which the graph may not allow."""
    now, *others = inferences = [infer(graph, sizes[0]), *(_infer_leniently(graph, each) for each in sizes[1:])]
    replacements = {}
    for node in graph.operators:
        if forms := _BY_NEUTRAL.get(node.op):
            checks = [now] if node.name in inferred_back else [now, *others]
            a, b = node.inputs
            strict = not any(_may_differ(specs, a, b, i < 3) for i, specs in enumerate(checks))
            spelled = Node.of(forms.elementwise if strict else forms.broadcast, node.name, node.inputs, node.origin)
            spelled.attrs.update(node.attrs)
            replacements[node] = spelled.outputs
        elif node.subgraphs:
            inputs = (subgraph_inputs(node, [specs[entry] for entry in node.inputs]) for specs in inferences)
            bodies = tuple(
                _spell(body, [dict(zip(body.variables, specs)) for specs in each_size], inferred_back)
                for body, *each_size in zip(node.subgraphs, *inputs)
            )
            replacements[node] = node.replace(subgraphs=bodies).outputs
    return _spell_internal(graph.substitute(replacements), PassConfig(sizes[0]))


def portable(
    graph: Graph, given: Mapping[Node, Spec], arguments: Container[Node], inferred_back: Container[str]
) -> Graph:
    """Return the graph in MXNet's operators. ``arguments`` are the variables that have a batch axis.

    ``a * b`` becomes ``elemwise_mul`` if it is among the nodes that had to size an operand, ``inferred_back``, or if
    the shapes also match at other batch sizes and when an axis of size 1 grows. Otherwise it is ``broadcast_mul``.
    """

    def grown(nodes: Container[Node], axis: int, extra: int) -> dict[Node, Spec]:
        return {
            node: Spec((*shape[:axis], shape[axis] + extra, *shape[axis + 1 :]), dtype)
            if node in nodes and shape and axis < len(shape)
            else Spec(shape, dtype)
            for node, (shape, dtype) in given.items()
        }

    sizes = [given, grown(arguments, 0, 1), grown(arguments, 0, 1001)]
    ones: dict[int, list[Node]] = {}
    for node, (shape, _) in given.items():
        for axis, size in enumerate(shape or ()):
            ones.setdefault(axis, []).extend([node] * (size == 1 and node in arguments))
    for axis, nodes in ones.items():
        groups = [[node] for node in nodes if axis or len(nodes) > 1] + [nodes] * (axis > 0 and len(nodes) > 1)
        sizes += [grown(group, axis, 1000) for group in groups]
    return _spell(graph, sizes, inferred_back)
