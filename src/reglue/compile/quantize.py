"""An int8 model from a float one and samples, with the settings that suit most models."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from reglue.backends import cpu
from reglue.compile import calibration
from reglue.compile.calibration import Batch, Histogram, Range
from reglue.compile.model import Model
from reglue.core.errors import MXNetValueError
from reglue.core.progress import progress
from reglue.graph.node import Entry
from reglue.passes import quantize


def _ranges(
    model: Model, batches: Sequence[Batch], wanted: Collection[str], clipped: Collection[str]
) -> dict[str, Range]:
    ranges: dict[str, Range] = {}
    histograms: dict[str, Histogram] = {}

    def see(entry: Entry, value: Tensor) -> None:
        if (name := entry.name) in wanted and value.numel():
            low, high = calibration.extremes(name, value)
            old_low, old_high = ranges.get(name, (low, high))
            ranges[name] = min(low, old_low), max(high, old_high)
            if name in clipped:
                histograms[name] = calibration.counted(histograms.get(name), value, low, high)

    with progress("Calibrating", len(batches), "batches") as bar:
        for batch in batches:
            calibration.observe(model, batch, see)
            bar.update()
    for name, histogram in histograms.items():
        threshold, _ = calibration.best_threshold(histogram, unsigned=ranges[name][0] >= 0)
        ranges[name] = calibration.clipped_range(histogram, threshold)
    return ranges


def quantized(model: Model, batches: Sequence[Batch], excluded: Collection[str], by_entropy: bool) -> Model:
    """A range is that of the samples, or ``by_entropy`` what loses the least information on them."""
    if model.graph.is_int8:
        raise MXNetValueError("The model is quantized already.")
    floats = {name for name, value in model.weights.items() if value.dtype is torch.float32}
    recipe = quantize.Recipe(
        floats, lambda node: node.name in excluded, channel_wise=True, weight_bits=cpu.weight_bits()
    )
    graph = quantize.quantized(model.graph, recipe)
    wanted = set(quantize.measured_outputs(graph))
    clipped = wanted.difference(quantize.last_outputs(graph)) if by_entropy else ()
    graph = quantize.calibrated(graph, _ranges(model, batches, wanted, clipped))
    return Model(graph, model.weights | quantize.stored_values(graph, model.weights))
