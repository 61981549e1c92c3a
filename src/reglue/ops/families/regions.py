"""Pooling regions of interest to a fixed size. Each row of ``rois`` starts with the number of its image.

A region in an image that is not there gives zeros.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.planes import Lattice, Planes
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes
from reglue.ops.windows import check_sizes

_REGIONS: dict[str, Any] = {"no_gradient": ["rois"], "widen": "half"}


class _Bins:
    """The grid of bins over each region. Its tensors broadcast to (regions, rows, columns)."""

    def __init__(self, data: Tensor, rois: Tensor, size: Shape) -> None:
        self.shape = (len(rois), *size)
        image, *self.fields = rois.to(data.dtype).T[:, :, None, None]
        self.exists = (image > -1) & (image < len(data))
        self.image = image.long().clamp(0, len(data) - 1)
        self.row = torch.arange(size[0], device=data.device)[:, None]
        self.column = torch.arange(size[1], device=data.device)

    def lattice(self, rows: Tensor, columns: Tensor) -> Lattice:
        return Lattice.of((rows * self.exists).expand(self.shape), columns)

    def per_point(self, points: Lattice, values: Tensor) -> Tensor:
        return values.expand(self.shape).flatten()[points.bag]

    def group(self, size: int) -> Tensor:
        """Which of ``size`` by ``size`` groups of channels each bin reads."""
        return self.row * size // self.shape[1] * size + self.column * size // self.shape[2]

    def output(self, bags: Tensor) -> Tensor:
        return bags.reshape(*self.shape, bags.shape[1]).movedim(-1, 1)


def _rounded(values: Tensor) -> Tensor:
    """Halves go away from zero."""
    return (values.abs() + 0.5).floor() * values.sign()


def _divided(values: Tensor, count: int) -> Tensor:
    """A true division. Edges that fall on a pixel must not move, as a product with the reciprocal may make them."""
    return values / values.new_full((1,), count)


def _pool_pixels(bins: _Bins, planes: Planes, plane: Tensor, ys: list[Tensor], xs: list[Tensor], mode: str) -> Tensor:
    """Reduce the whole pixels between each bin's edges."""
    top, bottom = (edge.clamp(0, planes.height) for edge in ys)
    left, right = (edge.clamp(0, planes.width) for edge in xs)
    points = bins.lattice(bottom - top, right - left)
    plane, top, left = (bins.per_point(points, each).long() for each in (plane, top, left))
    rows = planes.rows(plane, top + points.row, left + points.column)
    return bins.output(F.embedding_bag(rows, planes.table, points.starts, mode=mode))


def _edges(index: Tensor, step: Tensor, start: Tensor | float = 0.0) -> list[Tensor]:
    return [(index * step + start).floor(), ((index + 1) * step + start).ceil()]


def _region_shape(shapes: Shapes, size: Shape, fields: int = 5) -> tuple[int, int]:
    """Return the numbers of regions and of channels."""
    check_sizes("pooled_size", size, 2)
    shapes.unify("rois", (-1, fields))
    return shapes.ranked("rois")[0], shapes.ranked("data", 4)[1]


@op("ROIPooling", aliases=["_npx_roi_pooling"], **_REGIONS)
def roi_pooling(data: Tensor, rois: Tensor, *, pooled_size: Shape, spatial_scale: float) -> Tensor:
    """Take the maximum in each bin of the regions ``(image, x1, y1, x2, y2)``, scaled and rounded to whole pixels."""
    bins = _Bins(data, rois, pooled_size)
    x1, y1, x2, y2 = (_rounded(field * spatial_scale) for field in bins.fields)
    ys = [y1 + edge for edge in _edges(bins.row, _divided((y2 - y1 + 1).clamp_min(1), pooled_size[0]))]
    xs = [x1 + edge for edge in _edges(bins.column, _divided((x2 - x1 + 1).clamp_min(1), pooled_size[1]))]
    return _pool_pixels(bins, Planes.of(data), bins.image, ys, xs, "max")


@roi_pooling.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return (*_region_shape(shapes, attrs.pooled_size), *attrs.pooled_size)


def _covering(bins: _Bins, spatial_scale: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The left, top, width and height of regions whose corners name whole pixels of the original image."""
    x1, y1, x2, y2 = map(_rounded, bins.fields)
    left, top = x1 * spatial_scale, y1 * spatial_scale
    return left, top, ((x2 + 1) * spatial_scale - left).clamp_min(0.1), ((y2 + 1) * spatial_scale - top).clamp_min(0.1)


def _position_sensitive_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    size, groups = attrs.pooled_size, attrs.group_size or attrs.pooled_size
    count, channels = _region_shape(shapes, (size, size))
    if channels not in (-1, needed := attrs.output_dim * groups**2):
        raise Invalid(f"data has {channels} channels, but must have output_dim * group_size ** 2, which is {needed}.")
    if "trans" in shapes:
        parts = attrs.part_size or size
        shapes.unify("trans", (count, -1, parts, parts))
        offsets = shapes.ranked("trans")[1]
        if offsets != -1 and (offsets % 2 or not offsets or attrs.output_dim % (offsets // 2)):
            raise Invalid(
                f"trans has {offsets} channels, but needs 2 per class, and the classes must divide output_dim."
            )
    return count, attrs.output_dim, size, size


@op("_contrib_PSROIPooling", shape=_position_sensitive_shape, **_REGIONS)
def position_sensitive_pooling(
    data: Tensor,
    rois: Tensor,
    *,
    spatial_scale: float,
    output_dim: Positive,
    pooled_size: Positive,
    group_size: Count = 0,
) -> Tensor:
    """Average each bin of the regions ``(image, x1, y1, x2, y2)``, from the channels that belong to its position."""
    bins, groups = _Bins(data, rois, (pooled_size, pooled_size)), group_size or pooled_size
    left, top, width, height = _covering(bins, spatial_scale)
    ys, xs = (
        _edges(bins.row, _divided(height, pooled_size), top),
        _edges(bins.column, _divided(width, pooled_size), left),
    )
    planes = Planes.of(data.unflatten(1, (output_dim, groups**2)))
    return _pool_pixels(bins, planes, bins.image * groups**2 + bins.group(groups), ys, xs, "mean")


@op(
    "_contrib_DeformablePSROIPooling",
    shape=_position_sensitive_shape,
    present={"trans": lambda attrs: not attrs.no_trans},
    **_REGIONS,
)
def deformable_position_sensitive_pooling(
    data: Tensor,
    rois: Tensor,
    trans: Tensor | None = None,
    *,
    spatial_scale: float,
    output_dim: Positive,
    group_size: Positive,
    pooled_size: Positive,
    part_size: Count = 0,
    sample_per_part: Positive = 1,
    trans_std: float = 0.0,
    no_trans: bool = False,
) -> Tensor:
    """As ``PSROIPooling``, from bilinear samples, with each bin moved by ``trans * trans_std`` of its region's size."""
    bins, parts = _Bins(data, rois, (pooled_size, pooled_size)), part_size or pooled_size
    if trans is None:
        trans = data.new_zeros((len(rois), 2, parts, parts))
    classes, part = trans.shape[1] // 2, bins.column * parts // pooled_size
    # From here on the axes are class, region, row, column, sample row and sample column.
    shift_x, shift_y = (trans[:, :, part[:, None], part] * trans_std).unflatten(1, (classes, 2)).transpose(0, 2)
    left, top, width, height = _covering(bins, spatial_scale)
    within = torch.arange(sample_per_part, device=data.device, dtype=data.dtype) / sample_per_part

    def samples(start: Tensor, extent: Tensor, index: Tensor, shift: Tensor) -> Tensor:
        step = extent / pooled_size
        return (start - 0.5 + index * step + shift * extent)[..., None] + within * step[..., None]

    y, x = (
        samples(top, height, bins.row, shift_y)[..., :, None],
        samples(left, width, bins.column, shift_x)[..., None, :],
    )
    planes = Planes.of(data.unflatten(1, (classes, output_dim // classes, group_size**2)), channel_axis=2)
    inside = (y >= -0.5) & (y <= planes.height - 0.5) & (x >= -0.5) & (x <= planes.width - 0.5)
    weight = (inside & bins.exists[..., None, None]).to(data.dtype) / inside.sum((-1, -2), keepdim=True).clamp_min(1)
    kind = torch.arange(classes, device=data.device)[:, None, None, None]
    plane = (bins.image * classes + kind) * group_size**2 + bins.group(group_size)
    starts = torch.arange(0, weight.numel(), sample_per_part**2, device=data.device)
    bags = planes.interpolate(plane[..., None, None], y, x, weight, starts)
    return bags.reshape(classes, *bins.shape, output_dim // classes).permute(1, 0, 4, 2, 3).flatten(1, 2)


def _samples_near(centre: Tensor, reach: float, gap: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Of ``count`` samples, ``gap`` apart: the first that may be within ``reach`` of ``centre``, and how many."""
    first = (((centre - reach) / gap).floor() - 1).clamp_min(0)
    stop = (((centre + reach) / gap).ceil() + 1).minimum(count)
    return first.where(gap > 0, 0), (stop - first).where(gap > 0, count)


def _align(
    bins: _Bins, planes: Planes, plane: Tensor, box: tuple[Tensor, ...], ratio: int, angle: Tensor | None = None
) -> Tensor:
    """Average a regular grid of bilinear samples in each bin. ``box`` is the centre, the width and the height."""
    centre_x, centre_y, width, height = box
    step_y, step_x = _divided(height, bins.shape[1]), _divided(width, bins.shape[2])
    rows, columns = (torch.full_like(step, ratio) if ratio > 0 else step.ceil() for step in (step_y, step_x))
    # A runaway box has a sample for each pixel that it would cover, so only those near the image are made.
    to_x, to_y = (planes.width - 1) / 2 - centre_x, (planes.height - 1) / 2 - centre_y
    reach_x, reach_y = (planes.width + 1) / 2, (planes.height + 1) / 2
    if angle is not None:
        to_x, to_y = to_x * angle.cos() - to_y * angle.sin(), to_x * angle.sin() + to_y * angle.cos()
        reach_x = reach_y = reach_x + reach_y
    top, left = bins.row * step_y - height / 2, bins.column * step_x - width / 2
    first_row, row_count = _samples_near(to_y - top, reach_y, step_y / rows, rows)
    first_column, column_count = _samples_near(to_x - left, reach_x, step_x / columns, columns)
    points = bins.lattice(row_count, column_count)

    def each(values: Tensor) -> Tensor:
        return bins.per_point(points, values)

    y = each(top) + (points.row + each(first_row) + 0.5) * each(step_y / rows)
    x = each(left) + (points.column + each(first_column) + 0.5) * each(step_x / columns)
    if angle is not None:
        cos, sin = each(angle.cos()), each(angle.sin())
        x, y = x * cos + y * sin, y * cos - x * sin
    x, y = x + each(centre_x), y + each(centre_y)
    inside = (y >= -1) & (y <= planes.height) & (x >= -1) & (x <= planes.width)
    return bins.output(planes.interpolate(each(plane), y, x, inside / each(rows * columns), points.starts))


@op("_contrib_ROIAlign", **_REGIONS)
def roi_align(
    data: Tensor,
    rois: Tensor,
    *,
    pooled_size: Shape,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Tensor:
    """Average bilinear samples in each bin of the regions ``(image, x1, y1, x2, y2)``, which are not rounded.

    A bin has ``sample_ratio`` samples along each side, or by default one per pixel. ``aligned`` puts the centres of
    pixels at half-integers. With ``position_sensitive``, each bin reads channels of its own.
    """
    bins, count = _Bins(data, rois, pooled_size), pooled_size[0] * pooled_size[1]
    x1, y1, x2, y2 = (field * spatial_scale - 0.5 * aligned for field in bins.fields)
    width, height = (extent if aligned else extent.clamp_min(1) for extent in (x2 - x1, y2 - y1))
    plane = bins.image
    if position_sensitive:
        data, plane = data.unflatten(1, (-1, count)), plane * count + bins.row * pooled_size[1] + bins.column
    return _align(bins, Planes.of(data), plane, (x1 + width / 2, y1 + height / 2, width, height), sample_ratio)


@roi_align.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    count, channels = _region_shape(shapes, attrs.pooled_size)
    if attrs.position_sensitive and channels != -1:
        channels, left = divmod(channels, attrs.pooled_size[0] * attrs.pooled_size[1])
        if left:
            raise Invalid("with position_sensitive, the channels of data must divide evenly among the bins.")
    return count, channels, *attrs.pooled_size


@op("_contrib_RROIAlign", **_REGIONS)
def rotated_roi_align(
    data: Tensor, rois: Tensor, *, pooled_size: Shape, spatial_scale: float, sampling_ratio: int = -1
) -> Tensor:
    """As ``ROIAlign``, for the rotated regions ``(image, centre x, centre y, width, height, degrees)``."""
    bins = _Bins(data, rois, pooled_size)
    x, y, width, height = (field * spatial_scale for field in bins.fields[:4])
    box = x, y, width.clamp_min(1), height.clamp_min(1)
    return _align(bins, Planes.of(data), bins.image, box, sampling_ratio, bins.fields[4].deg2rad())


@rotated_roi_align.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return (*_region_shape(shapes, attrs.pooled_size, fields=6), *attrs.pooled_size)
