"""ONNX forms of the operators that pool regions of interest."""

import torch

from reglue.backends.onnx.arithmetic import round_half_away
from reglue.backends.onnx.lowering import Builder, lowers
from reglue.backends.onnx.moves import sliced
from reglue.ops.rules import Attrs


def _fields(b: Builder, rois: str) -> tuple[str, str]:
    """The number of each region's image, and its corners."""
    return b.cast(b.add("Gather", rois, b.integers(0), axis=1), torch.int64), sliced(b, rois, {1: (1, 5, 1)})


def _present(b: Builder, images: str) -> str:
    return b.add("Clip", images, b.integers(0), b.scalar(b.calculate("Sub", b.sizes()[0], 1)))


def _where_present(b: Builder, images: str, pooled: str) -> str:
    """A region in an image that is not there gives zeros."""
    return b.add("Where", b.reshape(b.add("Equal", images, _present(b, images)), [-1, 1, 1, 1]), pooled, b.constant(0))


@lowers("_contrib_ROIAlign", unless=lambda attrs: attrs.position_sensitive and "it is position-sensitive")
def roi_align(b: Builder, attrs: Attrs, data: str, rois: str) -> str:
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
def roi_pooling(b: Builder, attrs: Attrs, data: str, rois: str) -> str:
    images, boxes = _fields(b, rois)
    rois = b.add("Concat", b.reshape(b.cast(_present(b, images), b.dtype(1)), [-1, 1]), boxes, axis=1)
    pooled = b.add("MaxRoiPool", data, rois, pooled_shape=attrs.pooled_size, spatial_scale=attrs.spatial_scale)
    return _where_present(b, images, pooled)


@lowers("_contrib_PSROIPooling", in_regions=False)
def position_sensitive_pooling(b: Builder, attrs: Attrs, data: str, rois: str) -> str:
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
