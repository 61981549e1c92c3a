"""Reading feature maps at arbitrary places, for the region and deformable operators.

The maps become a table with a row of channels for each pixel. An output is then a weighted sum over a bag of rows,
which ``embedding_bag`` computes without ever holding the samples.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.gradients import clamp

_MOST_SAMPLES = 2**28


class Planes(NamedTuple):
    """A stack of images."""

    table: Tensor
    height: int
    width: int

    @classmethod
    def of(cls, data: Tensor, channel_axis: int = 1) -> "Planes":
        """The last two axes are the image, and all others but ``channel_axis`` number the planes."""
        table = data.movedim(channel_axis, -1).reshape(-1, data.shape[channel_axis])
        return cls(table.contiguous(), *data.shape[-2:])

    def rows(self, plane: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return (plane * self.height + y.clamp(0, self.height - 1)) * self.width + x.clamp(0, self.width - 1)

    def interpolate(
        self, plane: Tensor, y: Tensor, x: Tensor, weight: Tensor, starts: Tensor, zero_outside: bool = False
    ) -> Tensor:
        """Sum ``weight`` times the bilinear sample at each point, over the bags that begin at ``starts``.

        Beyond the image lies its edge, repeated, or with ``zero_outside`` nothing.
        """
        (ys, y_weights), (xs, x_weights) = _taps(y, self.height, zero_outside), _taps(x, self.width, zero_outside)
        rows = self.rows(plane[..., None, None], ys[..., :, None], xs[..., None, :])
        weights = (y_weights * weight[..., None])[..., :, None] * x_weights[..., None, :]
        return F.embedding_bag(rows.flatten(), self.table, starts * 4, mode="sum", per_sample_weights=weights.flatten())


def _taps(position: Tensor, size: int, zero_outside: bool) -> tuple[Tensor, Tensor]:
    """The two pixels around each position, and their weights."""
    position = clamp(position, -2, size + 1) if zero_outside else clamp(position, 0, size - 1)
    low = position.detach().floor()
    pixels = torch.stack([low, low + 1], -1).long()
    weights = torch.stack([low + 1 - position, position - low], -1)
    return pixels, weights * ((pixels >= 0) & (pixels < size)) if zero_outside else weights


class Lattice(NamedTuple):
    """The points of many small grids of different sizes, one grid after another."""

    bag: Tensor  # which grid each point is in
    row: Tensor
    column: Tensor
    starts: Tensor

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor) -> "Lattice":
        rows, columns = (
            each.flatten().double().nan_to_num(0).clamp_min(0) for each in torch.broadcast_tensors(rows, columns)
        )
        if (total := float((rows * columns).sum())) > _MOST_SAMPLES:
            raise Invalid(f"the regions call for {total:.3g} samples.", fix="Check rois and spatial_scale.")
        counts, columns = (rows * columns).long(), columns.long()
        starts = counts.cumsum(0) - counts
        bag = torch.repeat_interleave(counts)
        place = torch.arange(len(bag), device=bag.device) - starts[bag]
        return cls(bag, place // columns[bag], place % columns[bag], starts)
