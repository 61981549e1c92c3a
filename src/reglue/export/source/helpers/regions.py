"""Pooling regions of interest. A row of ``rois`` is an image's number and a corner box."""

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.export.source.helpers.arrays import round_half_away


def read_bins(
    x: Tensor, rois: Tensor, ys: Tensor, xs: Tensor, weights: Tensor | None, groups: tuple[int, int] = (1, 1)
) -> Tensor:
    """Reduce the pixels at `ys` (regions, rows, points) by `xs` (regions, columns, points), for each bin of a region.

    It is their sum by `weights`, or without those their maximum. With `groups`, each bin reads channels of its own.
    """
    (batch, _, height, width), rows, columns = x.shape, ys.shape[1], xs.shape[1]
    table = x.unflatten(1, (-1, groups[0] * groups[1])).movedim(1, -1).flatten(0, -2).contiguous()
    row, column = (
        torch.arange(n, device=x.device) * parts // n for n, parts in zip((rows, columns), groups, strict=True)
    )
    plane = (rois[:, 0].long().clamp(0, batch - 1)[:, None, None] * groups[0] + row[:, None]) * groups[1] + column
    ys, xs = ys.long().clamp(0, height - 1), xs.long().clamp(0, width - 1)
    pixels = (plane[..., None, None] * height + ys[:, :, None, :, None]) * width + xs[:, None, :, None, :]
    starts = torch.arange(plane.numel(), device=x.device) * ys.shape[2] * xs.shape[2]
    mode, weights = ("max", None) if weights is None else ("sum", weights.flatten().type_as(table))
    bins = F.embedding_bag(pixels.flatten(), table, starts, mode=mode, per_sample_weights=weights)
    exists = (rois[:, 0] > -1) & (rois[:, 0] < batch)
    return bins.reshape(-1, rows, columns, table.shape[1]).movedim(-1, 1) * exists[:, None, None, None]


def count_to_largest(counts: Tensor) -> Tensor:
    """0, 1, 2 and so on, for as many as the largest of `counts`, and at least once."""
    return torch.arange(counts.max().long().clamp(min=1).item(), device=counts.device)


def bin_pixels(start: Tensor, low: Tensor, high: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Along one axis, the pixels of each bin, padded with its last, and a mask of those that are not padding."""
    low, high = (start + low.floor()).clamp(0, size), (start + high.ceil()).clamp(0, size)
    pixels = low[..., None] + count_to_largest(high - low)
    return pixels.minimum(high[..., None] - 1), pixels < high[..., None]


def roi_pool(x: Tensor, rois: Tensor, size: tuple[int, int], scale: float) -> Tensor:
    """The maximum in each bin of each region, whose corners are scaled and rounded to whole pixels."""
    boxes, axes = round_half_away(rois[:, 1:].detach().float() * scale), []
    for first, last, bins, limit in zip(boxes.T[[1, 0]], boxes.T[[3, 2]], size, x.shape[2:], strict=True):
        step, index = (
            (last - first + 1).clamp(min=1)[:, None] / boxes.new_full((1,), bins),
            torch.arange(bins, device=x.device),
        )
        axes.append(bin_pixels(first[:, None], index * step, (index + 1) * step, limit))
    (ys, real_ys), (xs, real_xs) = axes
    return read_bins(x, rois, ys, xs, None) * (real_ys[:, None, :, None, 0] & real_xs[:, None, None, :, 0])


def ps_roi_pool(x: Tensor, rois: Tensor, size: int, scale: float, groups: int) -> Tensor:
    """The mean in each bin of each region, from the channels that belong to the bin's position."""
    boxes, index, axes = round_half_away(rois[:, 1:].detach().float()), torch.arange(size, device=x.device), []
    for first, last, limit in zip(boxes.T[[1, 0], :, None], boxes.T[[3, 2], :, None], x.shape[2:], strict=True):
        step = ((last + 1) * scale - first * scale).clamp(min=0.1) / boxes.new_full((1,), size)
        pixels, real = bin_pixels(0 * first, index * step + first * scale, (index + 1) * step + first * scale, limit)
        axes.append((pixels, real / real.sum(-1, keepdim=True).clamp(min=1)))
    (ys, y_weights), (xs, x_weights) = axes
    return read_bins(x, rois, ys, xs, y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :], (groups, groups))


def roi_align(
    x: Tensor,
    rois: Tensor,
    size: tuple[int, int],
    scale: float,
    samples: int | None = None,
    aligned: bool = False,
    position_sensitive: bool = False,
) -> Tensor:
    """The mean of bilinear samples in each bin of each region: `samples` along each side, or one for each pixel."""
    boxes, axes = rois[:, 1:].detach().to(torch.promote_types(x.dtype, torch.float32)) * scale - 0.5 * aligned, []
    for first, last, bins, limit in zip(boxes.T[[1, 0]], boxes.T[[3, 2]], size, x.shape[2:], strict=True):
        step = ((last - first) if aligned else (last - first).clamp(min=1))[:, None, None] / boxes.new_full((1,), bins)
        count = torch.full_like(step, samples) if samples else step.ceil()
        index = torch.arange(samples, device=x.device) if samples else count_to_largest(count)
        places = first[:, None, None] + step * (
            torch.arange(bins, device=x.device)[:, None] + (index + 0.5) / count.clamp(min=1)
        )
        share = ((index < count) & (places >= -1) & (places <= limit)) / count.clamp(min=1)
        places = places.clamp(0, limit - 1)
        low = places.floor()
        axes.append((torch.cat([low, low + 1], 2), torch.cat([(low + 1 - places) * share, (places - low) * share], 2)))
    (ys, y_weights), (xs, x_weights) = axes
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    return read_bins(x, rois, ys, xs, weights, size if position_sensitive else (1, 1))


def deform_ps_roi_pool(
    x: Tensor, rois: Tensor, shifts: Tensor, size: int, scale: float, groups: int, samples: int
) -> Tensor:
    """Like `ps_roi_pool`, from bilinear samples. `shifts` moves each part of a region by a share (x, y) of its size."""
    (batch, _, height, width), classes = x.shape, shifts.shape[1] // 2
    index, boxes = torch.arange(size, device=x.device), round_half_away(rois[:, 1:].detach().float())
    part, group = index * shifts.shape[2] // size, index * groups // size
    # The axes are region, class, row, column, sample row and sample column.
    shifts = shifts[:, :, part[:, None], part].unflatten(1, (classes, 2))[..., None, None]
    points, taps, inside = torch.arange(samples, device=x.device) / samples, [], []
    for axis, limit, places in (
        (1, height, index[:, None, None, None] + points[:, None]),
        (0, width, index[:, None, None] + points),
    ):
        start, end = ((boxes[:, axis + 2 * far] + far).reshape(-1, 1, 1, 1, 1, 1) * scale for far in (0, 1))
        places = start - 0.5 + (places / size + shifts[:, :, axis]) * (end - start).clamp(min=0.1)
        inside.append((places >= -0.5) & (places <= limit - 0.5))
        places = places.clamp(0, limit - 1)
        low = places.detach().floor()
        taps.append([(low.long(), low + 1 - places), ((low.long() + 1).clamp(max=limit - 1), places - low)])
    table = x.unflatten(1, (classes, -1, groups * groups)).movedim(2, -1).flatten(0, -2)
    images = rois[:, 0].long().clamp(0, batch - 1)[:, None] * classes + torch.arange(classes, device=x.device)
    planes = ((images[..., None, None] * groups + group[:, None]) * groups + group)[..., None, None]
    counted = inside[0] & inside[1]
    share = counted / counted.sum((4, 5), keepdim=True).clamp(min=1)
    corners = [
        table[(planes * height + y) * width + z] * (a * b * share)[..., None] for y, a in taps[0] for z, b in taps[1]
    ]
    exists = (rois[:, 0] > -1) & (rois[:, 0] < batch)
    return torch.stack(corners).sum((0, 5, 6)).movedim(-1, 2).flatten(1, 2).type_as(x) * exists[:, None, None, None]
