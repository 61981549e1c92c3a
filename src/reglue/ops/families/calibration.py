"""Choosing where to clip, so that quantization loses the least information (Migacz, 2017)."""

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Positive, Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes

_FLOOR = 1e-4  # the count that stands in for none, where a logarithm is needed


def _shape(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    (bins,) = shapes.known("hist")
    shapes.unify("hist_edges", (bins + 1,))
    if bins % 2 == 0 or bins < attrs.num_quantized_bins:
        raise Invalid(f"hist must have an odd number of bins, at least num_quantized_bins, but it has {bins}.")
    return [(1,), (1,)]


def _running(values: Tensor) -> Tensor:
    return torch.cat([values.new_zeros(1), values.cumsum(0)])


@op(
    "_contrib_calibrate_entropy",
    shape=_shape,
    outputs=2,
    output_names=("threshold", "divergence"),
    differentiable=False,
)
def calibrate_entropy(hist: Tensor, hist_edges: Tensor, *, num_quantized_bins: Positive = 255) -> list[Tensor]:
    """Return the best threshold for a histogram that is centred on zero, and its Kullback-Leibler divergence.

    Each candidate compares the histogram, with its tails moved into the outermost bins that are kept, to the kept
    bins merged into ``num_quantized_bins`` levels. Running sums give all the candidates at once.
    """
    counts, centre = hist.double(), len(hist) // 2
    reach = torch.arange(num_quantized_bins // 2, centre + 1, device=hist.device)
    start, stop = centre - reach, centre + reach + 1
    mass, occupied, entropy = map(_running, (counts, (counts > 0).double(), torch.xlogy(counts, counts)))
    levels = torch.arange(num_quantized_bins + 1, device=hist.device)
    bounds = start[:, None] + levels * ((stop - start) // num_quantized_bins)[:, None]
    bounds[:, 0], bounds[:, -1] = start + 1, stop  # as in MXNet, the first bin counts as part of its tail
    merged = mass[bounds].diff()
    log_height = (merged / occupied[bounds].diff().clamp_min(1)).clamp_min(_FLOOR).log()
    total = entropy[stop] - entropy[start + 1] - (merged * log_height).sum(1)
    held = kept = merged.sum(1)
    for own, tail, level in ((0 * kept, mass[start + 1], 0), (counts[stop - 1], mass[-1] - mass[stop], -1)):
        kept = kept + ((own == 0) & (tail > 0)) * log_height[:, level].exp()
        total += torch.xlogy(own + tail, own + tail) - torch.xlogy(own, own) - tail * log_height[:, level]
    divergence = (total / mass[-1] + (kept / mass[-1]).log()).masked_fill(held == 0, torch.inf)
    best = divergence.argmin().reshape(1) if bool(held.any()) else torch.full((1,), -1, device=hist.device)
    return [hist_edges[stop[best]], divergence[best].to(hist.dtype)]
