"""Turns a float graph into an int8 one, in operators that MXNet has too and that belong to no backend.

A layer keeps its float operator. Its data passes through a quantize and a dequantize, and its weights are integers
times a scale. Batch norm stays a node of its own, since folding it changes only the scale of each channel.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from reglue.core import dtypes
from reglue.graph.graph import Graph
from reglue.graph.node import INT8, Entry, Node, Variable
from reglue.ops.attributes import spell

MEASURED_AT = "__measured_at__"  # on a quantize node: the output of the float graph that gives it its range
_STORED, _SCALE = "quantized_{}", "quantized_{}_scale"
_LAYERS = ("Convolution", "FullyConnected")
_SUMS = ("elemwise_add", "broadcast_add", "_npi_add")
_KEEP_RANGE = ("Flatten", "Reshape", "Dropout", "_copy", "_np_reshape", "_npx_reshape")


@dataclass(frozen=True)
class Recipe:
    stored: Collection[str]  # the variables that have values, and so can be stored as integers
    is_excluded: Callable[[Node], bool] = lambda node: False
    dtype: str = "auto"  # of data that enters an int8 layer from a float one
    eager: bool = True  # add and join in int8 if any input is int8, and not only if all are
    channel_wise: bool = False  # for dense layers; a convolution always has a scale for each channel
    calibrated: bool = True
    weight_bits: int = 8


def sole_user(graph: Graph, node: Node) -> Node | None:
    """The node that takes this one's output as its data, if nothing else needs that."""
    if graph.uses[Entry(node)] != 1:
        return None
    return graph.first_users.get(Entry(node))


def last_of_layer(graph: Graph, node: Node, is_excluded: Callable[[Node], bool] = lambda node: False) -> Node:
    """Follow a node through the batch norm and the rectifier that an integer kernel does with it."""
    user = sole_user(graph, node)
    if user and node.op == "Convolution" and user.op == "BatchNorm" and not is_excluded(user):  # noqa: SIM102
        if user.values.axis == 1 and not user.values.output_mean_var:
            node, user = user, sole_user(graph, user)
    if user is None or is_excluded(user):
        return node
    rectifies = user.op in ("relu", "_npx_relu") or (user.op == "Activation" and user.values.act_type == "relu")
    return user if rectifies or (user.op == "clip" and user.values.a_min == 0) else node


class _Quantizer:
    def __init__(self, graph: Graph, recipe: Recipe) -> None:
        self._graph, self._recipe = graph, recipe
        self._moved: dict[Entry, Entry] = {}
        self._rounded: dict[Entry, Entry] = {}
        self._grids: dict[Entry, tuple[str, str]] = {}  # for values that lie on a grid: where it is measured, its dtype
        self._variables: dict[Node, Entry] = {}
        self._ends: dict[Node, Node] = {}  # the last node of each int8 layer whose result is int8 too, and its first

    def run(self) -> Graph:
        for node in self._graph.nodes:
            if node.call is None:
                self._moved[Entry(node)] = Entry(node)
                continue
            self._moved.update(zip(node.outputs, self._converted(node).outputs))
            if node in self._ends:
                self._grids[Entry(node)] = Entry(node).name, "auto"
                self._moved[Entry(node)] = self._round(Entry(node), f"requantize_{self._ends[node].name}")
        heads = [self._moved[head] for head in self._graph.heads]
        for old, new in zip(self._graph.heads, heads):
            if new.node.op == "_contrib_dequantize" and old.node.op != new.node.op:
                new.node.inputs[0].node.inputs[0].node.name = f"quantized_{old.node.name}"
                new.node.name = old.node.name  # the outputs keep their names
        return Graph.of(heads)

    def _converted(self, node: Node) -> Node:
        recipe, inputs = self._recipe, [self._moved[entry] for entry in node.inputs]
        on_grid = [entry in self._grids for entry in node.inputs]
        if recipe.is_excluded(node):
            return node.replace(inputs)
        if self._is_layer(node):
            weights = [self._stored(node, position) for position in range(1, len(inputs))]
            layer = node.replace([self._round(node.inputs[0]), *weights])
            layer.attrs[INT8] = "1"
            if node.op == "Convolution" and recipe.calibrated:
                self._ends[last_of_layer(self._graph, node, recipe.is_excluded)] = node
            return layer
        pool_type = node.values.pool_type if node.op == "Pooling" else None
        if (node.op in _KEEP_RANGE or pool_type == "max") and on_grid[0]:
            self._grids[Entry(node)] = self._grids[node.inputs[0]]
            return node.replace([self._round(node.inputs[0])])
        joins = node.op in ("elemwise_add", "Concat", "_npi_concatenate")
        all_small = all(entry in self._grids or entry in self._rounded for entry in node.inputs)
        if (
            (joins or node.op in _SUMS or pool_type == "avg")
            and any(on_grid)
            and (all_small or (joins and recipe.eager))
        ):
            self._ends[last_of_layer(self._graph, node, recipe.is_excluded)] = node
            return node.replace([self._round(entry) for entry in node.inputs])
        return node.replace(inputs)

    def _is_layer(self, node: Node) -> bool:
        if node.op not in _LAYERS or (getattr(node.values, "layout", None) or "NC")[1] != "C":
            return False
        return all(entry.node.call is None and entry.name in self._recipe.stored for entry in node.inputs[1:])

    def _round(self, entry: Entry, name: str | None = None) -> Entry:
        if entry not in self._rounded:
            measured_at, dtype = self._grids.get(entry, (entry.name, self._recipe.dtype))
            name = name or (f"requantize_{entry.name}" if entry in self._grids else f"{entry.name}_quantize")
            small = Node.of("_contrib_quantize_v2", name, [self._moved[entry]], entry.node.origin, out_type=dtype)
            small.attrs[MEASURED_AT] = measured_at
            restored = Node.of("_contrib_dequantize", f"{entry.name}_dequantize", small.outputs, entry.node.origin)
            self._rounded[entry] = Entry(restored)
        return self._rounded[entry]

    def _stored(self, layer: Node, position: int) -> Entry:
        variable, recipe = layer.inputs[position].node, self._recipe
        if variable not in self._variables:
            by_channel = position == 1 and (layer.op == "Convolution" or recipe.channel_wise)
            depthwise = layer.op == "Convolution" and layer.values.num_group == layer.values.num_filter > 1
            bits = 24 if position == 2 else 8 if depthwise else recipe.weight_bits
            dtype = dtypes.CODES[torch.int32 if bits > 8 else torch.int8]
            notes = {"__dtype__": dtype, "__source__": variable.name, "__bits__": bits, "__by_channel__": by_channel}
            integers = Variable(_STORED.format(variable.name), attrs={k: spell(v) for k, v in notes.items()})
            scale = Variable(_SCALE.format(variable.name), attrs={"__dtype__": "0"})
            real = Node.of("Cast", f"{variable.name}_cast", [Entry(integers)], layer.origin, dtype="float32")
            scaled = Node.of("broadcast_mul", f"{variable.name}_scaled", [Entry(real), Entry(scale)], layer.origin)
            self._variables[variable] = Entry(scaled)
        return self._variables[variable]


def quantized(graph: Graph, recipe: Recipe) -> Graph:
    """Return the int8 graph, without ranges. Its new variables get their values from ``stored_values``."""
    return _Quantizer(graph, recipe).run()


def _flips(errors: Tensor) -> Tensor:
    """Choose the elements, along the last axis, to round the other way so that their errors sum to half at most."""
    excess = errors.sum(-1, keepdim=True).round()
    ranks = (errors * excess.sign()).argsort(-1, descending=True).argsort(-1)
    return (ranks < excess.abs()) * excess.sign()


def balanced(units: Tensor, limit: int) -> Tensor:
    """Round weights to int8 so that the errors cancel in each window, and then in each output (Guo et al., 2022).

    Neighbouring pixels are alike and rectified data is never negative, so it is the sums of the errors that show.
    """
    windows = units.reshape(*units.shape[:2], -1)
    integers = windows.round()
    if windows.shape[2] > 1:
        integers -= _flips(integers - windows)
    errors = integers - windows
    flips = _flips(errors.sum(2)).unsqueeze(2)
    integers.scatter_add_(2, (errors * flips).argmax(2, keepdim=True), -flips)
    return integers.clamp(-limit, limit).to(torch.int8).reshape(units.shape)


def stored_values(graph: Graph, floats: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the integers and the scales that the graph takes instead of weights, and note their shapes on it."""
    values: dict[str, Tensor] = {}
    for variable in graph.variables:
        if source := variable.attrs.get("__source__"):
            real, bits = floats[source].float(), int(variable.attrs["__bits__"])
            axes = tuple(range(variable.attrs["__by_channel__"] == "True", real.dim()))
            # Seven bits are for kernels that add two products in 16, which leaves room for 64.
            limit = 2 ** (bits - 1) - (bits != 7)
            scale = real.abs().amax(axes, keepdim=True) / limit
            units = (real / scale).nan_to_num(0)
            integers = units.round().int() if bits > 8 else balanced(units, limit)
            values |= {variable.name: integers, _SCALE.format(source): scale}
    for variable in graph.variables:
        if variable.name in values:
            variable.attrs["__shape__"] = spell(tuple(values[variable.name].shape))
    return values


def quantizers(graph: Graph) -> Iterator[Node]:
    return (node for node in graph.operators if MEASURED_AT in node.attrs)


def measured_outputs(graph: Graph) -> list[str]:
    """The outputs of the float graph whose ranges the int8 graph needs."""
    return list(dict.fromkeys(node.attrs[MEASURED_AT] for node in quantizers(graph)))


def last_outputs(graph: Graph) -> set[str]:
    """Those after which no int8 layer comes. Their extremes are the model's answer, so they must not be clipped."""
    feeding = set(Graph.of([node.inputs[0] for node in graph.operators if INT8 in node.attrs]).nodes)
    return set(measured_outputs(graph)) - {node.attrs[MEASURED_AT] for node in quantizers(graph) if node in feeding}


def following_sum(graph: Graph, quantizer: Node) -> Node | None:
    """The sum that is the one user of a rounded value."""
    if MEASURED_AT not in quantizer.attrs or (restored := sole_user(graph, quantizer)) is None:
        return None
    term = Entry(restored)
    users = (node for node in graph.operators if node.op in _SUMS and term in node.inputs)
    return next(users, None) if graph.uses[term] == 1 else None


def _floor(graph: Graph, quantizer: Node, ranges: Mapping[str, tuple[float, float]]) -> float:
    """Before a sum and a rectifier, nothing matters that is too low for the other term to lift above zero."""
    total = following_sum(graph, quantizer)
    if total is None or last_of_layer(graph, total) is total:
        return -math.inf
    terms = [entry.node.inputs[0].node for entry in total.inputs if entry.node.op == "_contrib_dequantize"]
    others = [ranges.get(each.attrs.get(MEASURED_AT, "")) for each in terms if each is not quantizer]
    return min(-others[0][1], 0) if others and others[0] else -math.inf


def calibrated(graph: Graph, ranges: Mapping[str, tuple[float, float]]) -> Graph:
    """Give the quantize nodes their ranges. One that has none measures each batch as it comes."""
    replacements = {}
    for node in quantizers(graph):
        if found := ranges.get(node.attrs[MEASURED_AT]):
            replacements[node] = node.replace(
                min_calib_range=float(max(found[0], min(_floor(graph, node, ranges), found[1]))),
                max_calib_range=float(found[1]),
            ).outputs
    return graph.substitute(replacements)
