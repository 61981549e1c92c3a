"""ONNX forms of the operators that pool regions of interest."""

import itertools

import torch

from reglue.backends.onnx.arithmetic import reduce, round_half_away
from reglue.backends.onnx.lowering import OnnxBuilder, lowers
from reglue.backends.onnx.moves import sliced
from reglue.ops.rules import Attrs


def _fields(b: OnnxBuilder, rois: str) -> tuple[str, str]:
    """The number of each region's image, and its corners."""
    return b.cast(b.add("Gather", rois, b.integers(0), axis=1), torch.int64), sliced(b, rois, {1: (1, 5, 1)})


def _present(b: OnnxBuilder, images: str) -> str:
    return b.add("Clip", images, b.integers(0), b.scalar(b.calculate("Sub", b.sizes()[0], 1)))


def _where_present(b: OnnxBuilder, images: str, pooled: str) -> str:
    """A region in an image that is not there gives zeros."""
    return b.add("Where", b.reshape(b.add("Equal", images, _present(b, images)), [-1, 1, 1, 1]), pooled, b.constant(0))


@lowers("_contrib_ROIAlign", unless=lambda attrs: attrs.position_sensitive and "it is position-sensitive")
def roi_align(b: OnnxBuilder, attrs: Attrs, data: str, rois: str) -> str:
    images, boxes = _fields(b, rois)
    mode = {"coordinate_transformation_mode": "half_pixel" if attrs.aligned else "output_half_pixel"}
    pooled = b.add(
        "RoiAlign",
        data,
        boxes,
        _present(b, images),
        output_height=attrs.pooled_size[0],
        output_width=attrs.pooled_size[1],
        sampling_ratio=max(attrs.sample_ratio, 0),
        spatial_scale=attrs.spatial_scale,
        **(mode if attrs.aligned or b.target.opset >= 16 else {}),
    )
    return _where_present(b, images, pooled)


@lowers("ROIPooling", in_regions=False)
def roi_pooling(b: OnnxBuilder, attrs: Attrs, data: str, rois: str) -> str:
    images, boxes = _fields(b, rois)
    rois = b.add("Concat", b.reshape(b.cast(_present(b, images), b.dtype(1)), [-1, 1]), boxes, axis=1)
    pooled = b.add("MaxRoiPool", data, rois, pooled_shape=attrs.pooled_size, spatial_scale=attrs.spatial_scale)
    return _where_present(b, images, pooled)


@lowers("_contrib_PSROIPooling", in_regions=False)
def position_sensitive_pooling(b: OnnxBuilder, attrs: Attrs, data: str, rois: str) -> str:
    """The sum in a bin is read from the four corners of a summed-area table, which is kept in float64."""
    (images, boxes), (batch, _, height, width) = _fields(b, rois), b.sizes()
    size, groups, scale = attrs.pooled_size, attrs.group_size or attrs.pooled_size, b.constant(attrs.spatial_scale)
    table = b.add("Pad", b.cast(data, torch.float64), b.integers([0, 0, 1, 1, 0, 0, 0, 0]))
    table = b.add("CumSum", b.add("CumSum", table, b.integers(2)), b.integers(3))
    table = b.reshape(
        b.add("Transpose", b.reshape(table, [batch, attrs.output_dim, -1]), perm=[0, 2, 1]), [-1, attrs.output_dim]
    )
    boxes = b.reshape(round_half_away(b, boxes), [-1, 4, 1, 1])

    def edges(column: int, limit: str, bins: torch.Tensor) -> list[str]:
        first, last = (b.add("Gather", boxes, b.integers(column + far), axis=1) for far in (0, 2))
        start = b.add("Mul", first, scale)
        extent = b.add("Sub", b.add("Mul", b.add("Add", last, b.constant(1)), scale), start)
        step = b.add("Div", b.add("Max", extent, b.constant(0.1)), b.constant(size))
        ends = (
            b.add(op, b.add("Add", b.add("Mul", b.constant(bins + i), step), start))
            for i, op in enumerate(("Floor", "Ceil"))
        )
        return [b.add("Clip", b.cast(each, torch.int64), b.integers(0), limit) for each in ends]

    bins = torch.arange(size)
    ys, xs = edges(1, b.scalar(height), bins[:, None]), edges(0, b.scalar(width), bins)
    part = b.integers(bins[:, None] * groups // size * groups + bins * groups // size)
    planes = b.add("Add", b.add("Mul", b.reshape(_present(b, images), [-1, 1, 1]), b.integers(groups**2)), part)
    rows, columns = (b.scalar(b.calculate("Add", each, 1)) for each in (height, width))

    def up_to(y: str) -> str:
        start = b.add("Mul", b.add("Add", b.add("Mul", planes, rows), y), columns)
        return b.add("Sub", *(b.add("Gather", table, b.add("Add", start, x)) for x in xs[::-1]))

    count = b.add("Max", b.add("Mul", b.add("Sub", *ys[::-1]), b.add("Sub", *xs[::-1])), b.integers(1))
    means = b.add("Div", b.add("Sub", *map(up_to, ys[::-1])), b.reshape(b.cast(count, torch.float64), [0, 0, 0, 1]))
    return _where_present(b, images, b.cast(b.add("Transpose", means, perm=[0, 3, 1, 2]), b.dtype()))


@lowers("_contrib_DeformablePSROIPooling", in_regions=False)
def deformable_pooling(b: OnnxBuilder, attrs: Attrs, data: str, rois: str, *shifts: str) -> str:
    """The axes are region, class, row, column, sample row and sample column."""
    (images, boxes), (batch, _, *extent), size, groups = (
        _fields(b, rois),
        b.sizes(),
        attrs.pooled_size,
        attrs.group_size,
    )
    classes, scale, one = b.fixed(2, 1) // 2 if shifts else 1, b.constant(attrs.spatial_scale), b.constant(1)
    bins, points = torch.arange(size), torch.arange(attrs.sample_per_part) / attrs.sample_per_part
    boxes, part = (
        b.reshape(round_half_away(b, boxes), [-1, 4, 1, 1, 1, 1, 1]),
        b.integers(bins * (attrs.part_size or size) // size),
    )
    by_bin = [b.add("Gather", b.add("Gather", each, part, axis=2), part, axis=3) for each in shifts]
    taps, inside = [], []
    for column, limit, places in (
        (1, extent[0], bins[:, None, None, None] + points[:, None]),
        (0, extent[1], bins[:, None, None] + points),
    ):
        first, last = (b.add("Gather", boxes, b.integers(column + far), axis=1) for far in (0, 2))
        start, shares = b.add("Mul", first, scale), b.constant(places / size)
        for each in by_bin:
            shift = b.add("Gather", b.reshape(each, [0, classes, 2, size, size, 1, 1]), b.integers(column), axis=2)
            shares = b.add("Add", shares, b.add("Mul", shift, b.constant(attrs.trans_std)))
        side = b.add("Max", b.add("Sub", b.add("Mul", b.add("Add", last, one), scale), start), b.constant(0.1))
        place, end = b.add("Add", start, b.add("Mul", shares, side)), b.cast(b.scalar(limit), b.dtype())
        inside.append(b.add("And", b.add("GreaterOrEqual", place, b.constant(0)), b.add("LessOrEqual", place, end)))
        place = b.add("Clip", b.add("Sub", place, b.constant(0.5)), b.constant(0), b.add("Sub", end, one))
        beyond = b.add("Sub", place, b.add("Floor", place))
        pixels = (b.cast(b.add(op_type, place), torch.int64) for op_type in ("Floor", "Ceil"))
        taps.append(list(zip(pixels, (b.add("Sub", one, beyond), beyond))))
    channels, group = attrs.output_dim // classes, bins * groups // size
    table = b.reshape(
        b.add("Transpose", b.reshape(data, [batch, classes, channels, -1]), perm=[0, 1, 3, 2]), [-1, channels]
    )
    within = (torch.arange(classes)[:, None, None] * groups + group[:, None]) * groups + group
    planes = b.add("Mul", b.reshape(_present(b, images), [-1, 1, 1, 1, 1, 1]), b.integers(classes * groups**2))
    planes = b.add("Mul", b.add("Add", planes, b.integers(within[..., None, None])), b.scalar(extent[0]))
    counted = b.cast(b.add("And", *inside), b.dtype())
    share, corners = b.add("Div", counted, b.add("Max", reduce(b, "ReduceSum", counted, [4, 5]), one)), []
    for (y, y_weight), (x, x_weight) in itertools.product(*taps):
        rows = b.add("Gather", table, b.add("Add", b.add("Mul", b.add("Add", planes, y), b.scalar(extent[1])), x))
        weight = b.add("Unsqueeze", b.add("Mul", b.add("Mul", y_weight, x_weight), share), b.integers([6]))
        corners.append(reduce(b, "ReduceSum", b.add("Mul", rows, weight), [4, 5], keepdims=False))
    pooled = b.add("Transpose", b.add("Sum", *corners), perm=[0, 1, 4, 2, 3])
    return _where_present(b, images, b.reshape(pooled, [-1, attrs.output_dim, size, size]))
