"""Measuring a float graph on samples, to choose the ranges of its int8 form and to see what that form loses."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reglue.compile.model import Model
from reglue.core.errors import MXNetValueError
from reglue.graph.graph import Graph, walk
from reglue.graph.interpreter import evaluate
from reglue.graph.node import INT8, Entry, Node
from reglue.ops.families.calibration import calibrate_entropy
from reglue.passes.quantize import last_of_layer, sole_user

Range = tuple[float, float]
Histogram = tuple[Any, Any, float, float, float]  # the counts, the edges, the least and greatest value, and the reach
Batch = Mapping[str, Tensor]
BINS = 8001


def extremes(name: str, values: Tensor) -> Range:
    low, high = map(float, values.aminmax())
    if not np.isfinite([low, high]).all():
        raise MXNetValueError(f"Cannot calibrate: {name} holds NaN or infinity. Exclude the layer, or check the data.")
    return low, high


def counted(old: Histogram | None, values: Tensor, low: float, high: float, bins: int = BINS) -> Histogram:
    """Add values to a histogram that is centred on zero. To reach further, it gains bins of the same width."""
    reach = max(-low, high)
    counts = np.zeros(bins, np.int64)
    if old is not None:
        counts, _, old_low, old_high, old_reach = old
        low, high = min(low, old_low), max(high, old_high)
        if reach > 16 * old_reach:  # the range has grown so much that the old counts all fall near zero
            centres = (old[1][1:] + old[1][:-1]) / 2
            counts = np.histogram(centres, bins, (-reach, reach), weights=counts)[0]
        else:
            width = 2 * old_reach / len(counts)
            more = int(np.ceil((reach - old_reach) / width)) if reach > old_reach else 0
            counts, reach = np.pad(counts, more), old_reach + more * width
    places = (values.reshape(-1).float() * (len(counts) / 2 / (reach or 1)) + len(counts) / 2).int()
    counts = counts + torch.bincount(places.clamp_(0, len(counts) - 1), minlength=len(counts)).cpu().numpy()
    return counts, np.linspace(-reach, reach, len(counts) + 1), low, high, reach


def best_threshold(histogram: Histogram, unsigned: bool, levels: int = 255) -> tuple[float, float]:
    """Return where to clip, and the divergence there."""
    counts, edges = (torch.tensor(np.asarray(each, np.float64)) for each in histogram[:2])
    # With few samples the divergence favours heavy clipping, so no more than one value in 10,000 is ever cut off.
    beyond = (counts + counts.flip(0)).flip(0).cumsum(0)
    least = float(edges.flip(0)[int((beyond <= counts.sum() / 10_000).sum())])
    # A rectifier's zeros are stored exactly. Merged with their neighbours, they would count as the largest loss.
    centre = len(counts) // 2
    counts[centre] = counts[centre : centre + 2].min()
    # A channel that is constant over an image is a spike too.
    around = torch.nn.functional.pad(counts, (2, 2), value=float(counts.max())).unfold(0, 5, 1).median(1).values
    counts = torch.minimum(counts, 2 * around + 16)
    threshold, divergence = calibrate_entropy(counts, edges, num_quantized_bins=2 * levels + 1 if unsigned else levels)
    return max(float(threshold), least), float(divergence)


def clipped_range(histogram: Histogram, threshold: float) -> Range:
    low, high = histogram[2:4]
    return max(min(low, 0.0), -threshold), min(high, threshold)


def observe(model: Model, batch: Batch, see: Callable[[Entry, Tensor], None]) -> None:
    """Run node by node, and show each value."""
    graph, inputs = model.ready_for(batch)
    for variable, value in zip(graph.variables, inputs):
        see(Entry(variable), value)

    def step(node: Node, tensors: list[Tensor]) -> Sequence[Tensor]:
        results = model.run_node(node, tensors)
        for entry, result in zip(node.outputs, results):
            see(entry, result)
        return results

    evaluate(graph, inputs, step)


class LayerError(NamedTuple):
    """Errors are the norm of the difference from float, over the norm of the float result."""

    name: str
    operator: str
    alone: float  # if only this layer were quantized
    accumulated: float  # with all the layers before it


class Report(NamedTuple):
    """What int8 costs, layer by layer."""

    layers: list[LayerError]
    outputs: dict[str, float]

    @property
    def worth_excluding(self) -> list[str]:
        """The layers whose own error is over 3% and over twice the median, or over 10%. The worst is first."""
        if not self.layers:
            return []
        limit = min(max(0.03, 2 * statistics.median(layer.alone for layer in self.layers)), 0.1)
        return [layer.name for layer in sorted(self.layers, key=lambda layer: -layer.alone) if layer.alone > limit]

    def __str__(self) -> str:
        width = max(len(name) for name in ["layer", *self.outputs, *(layer.name for layer in self.layers)])
        lines = [f"{'layer':<{width}}  {'alone':>7}  accumulated"]
        lines += [f"{each.name:<{width}}  {each.alone:7.2%}  {each.accumulated:11.2%}" for each in self.layers]
        lines += [f"{name:<{width}}  {'':7}  {error:11.2%}" for name, error in self.outputs.items()]
        return "\n".join([*lines, f"Worth excluding: {', '.join(self.worth_excluding) or 'none'}"])


def _numbered(graph: Graph) -> dict[Node, tuple[str, int]]:
    """A layer that is called twice gives two nodes one name."""
    seen: Counter[str] = Counter()
    keys: dict[Node, tuple[str, int]] = {}
    for node in graph.operators:
        name = node.name.removeprefix("quantized_")
        if node.op != "_contrib_dequantize":
            keys[node] = name, seen[name]
            seen[name] += 1
    return keys


def _end(graph: Graph, layer: Node) -> tuple[Node, Entry]:
    """The last float operator of a layer, and its result after any rounding."""
    last = last_of_layer(graph, layer)
    user = sole_user(graph, last)
    rounds = layer.op == "Convolution" and user is not None and user.op == "_contrib_quantize_v2"
    return last, Entry(graph.first_users[Entry(user)] if rounds and user else last)


def report(plain: Model, small: Model, batches: Iterable[Batch]) -> Report:
    """Compare an int8 model to the float one that it was made from.

    The outputs are those of the integer kernels. Fused kernels show no layers, so those are imitated in torch.
    """
    sums: dict[Any, Any] = {}

    def compare(key: Any, got: Tensor, want: Tensor) -> None:
        sums[key] = sums.get(key, 0) + np.array(
            [float((got - want).double().square().sum()), float(want.double().square().sum())]
        )

    for batch in batches:
        wanted: dict[Entry, Tensor] = {}
        found: dict[Entry, Tensor] = {}
        observe(plain, batch, wanted.__setitem__)
        observe(small, batch, found.__setitem__)
        floats, integers = plain.ready_for(batch)[0], small.ready_for(batch)[0]
        keys, twins = _numbered(integers), {key: node for node, key in _numbered(floats).items()}
        for layer in (node for node in integers.operators if INT8 in node.attrs):
            last, end = _end(integers, layer)
            if keys[layer] not in twins or keys[last] not in twins:
                raise MXNetValueError(f"The float model has no layer {layer.name}. Was the int8 one made from it?")
            want, source = wanted[Entry(twins[keys[last]])], layer.inputs[0].node.inputs[0].node.inputs[0]
            given = {source: wanted[twins[keys[layer]].inputs[0]]}
            compare((keys[layer], layer.op, "alone"), _recomputed(small, end, given, found), want)
            compare((keys[layer], layer.op, "accumulated"), found[end], want)
        for ours, theirs in zip(small.predictor(batch, "MKLDNN")(), floats.heads):
            compare(theirs.name, ours, wanted[theirs])
    errors = {key: float(np.sqrt(difference / (size or 1))) for key, (difference, size) in sums.items()}
    layers = [
        LayerError(key[0][0], key[1], error, errors[*key[:2], "accumulated"])
        for key, error in errors.items()
        if key[-1] == "alone"
    ]
    return Report(layers, {key: error for key, error in errors.items() if isinstance(key, str)})


def _recomputed(model: Model, end: Entry, given: Mapping[Entry, Tensor], earlier: Mapping[Entry, Tensor]) -> Tensor:
    """Compute ``end`` again, with another value for an entry before it."""
    values = dict(given)
    for node in walk([end.node], skip={entry.node for entry in given}):
        if node.call is not None:
            inputs = [values[entry] if entry in values else earlier[entry] for entry in node.inputs]
            values.update(zip(node.outputs, model.run_node(node, inputs)))
    return values[end]
