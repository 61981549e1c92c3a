"""ONNX forms of the operators of object detectors."""

import torch

from reglue.backends.onnx import extremes
from reglue.backends.onnx.lowering import Builder, lowers
from reglue.backends.onnx.moves import sliced
from reglue.ops.families.multibox import multibox_prior
from reglue.ops.rules import Attrs


def _columns(b: Builder, rows: str, start: int | None, stop: int | None) -> str:
    return sliced(b, rows, {-1: (start, stop, 1)})


def _corners(b: Builder, centres: str, sizes: str) -> str:
    half = b.add("Mul", sizes, b.constant(0.5))
    return b.add("Concat", b.add("Sub", centres, half), b.add("Add", centres, half), axis=-1)


def _converted(b: Builder, boxes: str, source: str, target: str) -> str:
    first, second = _columns(b, boxes, 0, 2), _columns(b, boxes, 2, 4)
    if source == target or target == "corner":
        return boxes if source == target else _corners(b, first, second)
    centres = b.add("Mul", b.add("Add", first, second), b.constant(0.5))
    return b.add("Concat", centres, b.add("Sub", second, first), axis=-1)


@lowers("_contrib_box_decode")
def box_decode(b: Builder, attrs: Attrs, data: str, anchors: str) -> str:
    offsets = b.add("Mul", data, b.constant([attrs.std0, attrs.std1, attrs.std2, attrs.std3]))
    anchors, growth = _converted(b, anchors, attrs.format, "center"), _columns(b, offsets, 2, 4)
    growth = extremes.exp(b, b.add("Min", growth, b.constant(attrs.clip)) if attrs.clip > 0 else growth)
    sizes = _columns(b, anchors, 2, 4)
    centres = b.add("Add", b.add("Mul", _columns(b, offsets, 0, 2), sizes), _columns(b, anchors, 0, 2))
    return _corners(b, centres, b.add("Mul", growth, sizes))


@lowers("_contrib_MultiBoxPrior")
def anchors(b: Builder, attrs: Attrs, data: str) -> str:
    return b.tensor(multibox_prior(torch.empty(1, 1, b.fixed(0, 2), b.fixed(0, 3), dtype=b.dtype()), **vars(attrs)))


@lowers("_contrib_box_nms")
def box_nms(b: Builder, attrs: Attrs, data: str) -> str:
    if attrs.topk == 0:
        return data
    *_, count, width = b.sizes()
    rows, start, nothing = b.reshape(data, [-1, count, width]), attrs.coord_start, b.constant(-torch.inf)

    def column(index: int) -> str:
        return _columns(b, rows, index, index + 1)

    def ordered(keys: str) -> tuple[str, str]:
        """The keys and the rows, with the largest key first."""
        keys, order = b.add_multiple("TopK", [keys, b.vector([count])], 2, axis=1)
        return keys, b.add("GatherND", rows, order, batch_dims=1)

    valid = b.add("Greater", column(attrs.score_index), b.constant(attrs.valid_thresh))
    if attrs.id_index >= 0:
        valid = b.add(
            "And", valid, b.add("Not", b.add("Equal", column(attrs.id_index), b.constant(attrs.background_id)))
        )
    scores, rows = ordered(b.add("Where", valid, column(attrs.score_index), nothing))
    # Ranks stand in for the scores, so that ties fall as they do in torch. What is not above zero takes no part.
    places = b.reshape(b.cast(b.count_to(count), b.dtype()), [-1, 1])
    ranks = b.add("Sub", b.cast(b.vector([attrs.topk if attrs.topk > 0 else count]), b.dtype()), places)
    ranks = b.add("Where", b.add("Greater", scores, nothing), ranks, b.constant(0))
    boxes = _converted(b, _columns(b, rows, start, start + 4), attrs.in_format, "corner")
    if attrs.id_index >= 0 and not attrs.force_suppress:  # each class gets a place of its own
        boxes = b.add("Where", b.add("Greater", ranks, b.constant(0)), boxes, b.constant(0))
        span = b.add("Sub", b.add("ReduceMax", boxes), b.add("ReduceMin", boxes))
        boxes = b.add("Add", boxes, b.add("Mul", b.cast(b.cast(column(attrs.id_index), torch.int64), b.dtype()), span))
    limits = b.vector([count]), b.constant([attrs.overlap_thresh]), b.constant([0])
    chosen = b.add("NonMaxSuppression", boxes, b.add("Transpose", ranks, perm=[0, 2, 1]), *limits)
    chosen = b.add("Gather", chosen, b.integers([0, 2]), axis=1)
    kept = b.add(
        "ScatterND", b.add("Mul", b.add("Relu", ranks), b.constant(0)), chosen, b.add("GatherND", ranks, chosen)
    )
    kept, rows = ordered(kept)
    boxes = _converted(b, _columns(b, rows, start, start + 4), attrs.in_format, attrs.out_format)
    rows = b.add("Concat", _columns(b, rows, 0, start), boxes, _columns(b, rows, start + 4, None), axis=-1)
    return b.reshape(b.add("Where", b.add("Greater", kept, b.constant(0)), rows, b.constant(-1)), b.sizes())


@lowers("_contrib_ROIAlign", unless=lambda attrs: attrs.position_sensitive and "it is position-sensitive")
def roi_align(b: Builder, attrs: Attrs, data: str, rois: str) -> str:
    images = b.cast(b.add("Gather", rois, b.integers(0), axis=1), torch.int64)
    pooled = b.add(
        "RoiAlign",
        data,
        _columns(b, rois, 1, 5),
        b.add("Max", images, b.integers(0)),
        output_height=attrs.pooled_size[0],
        output_width=attrs.pooled_size[1],
        sampling_ratio=max(attrs.sample_ratio, 0),
        spatial_scale=attrs.spatial_scale,
        coordinate_transformation_mode="half_pixel" if attrs.aligned else "output_half_pixel",
    )
    real = b.reshape(b.add("GreaterOrEqual", images, b.integers(0)), [-1, 1, 1, 1])
    return b.add("Where", real, pooled, b.constant(0))
