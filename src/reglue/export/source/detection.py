"""PyTorch forms of the operators of object detectors."""

from reglue.export.source.layers import affine, dtype_of, window_settings
from reglue.export.source.writer import Writer, alike, call, writes
from reglue.ops.families.proposals import anchor_sides
from reglue.ops.rules import Attrs
from reglue.ops.windows import Window


def _corners(boxes: str, format: str) -> str:
    return boxes if format == "corner" else f"to_corners({boxes})"


@writes("_contrib_box_iou")
def box_iou(w: Writer, attrs: Attrs, lhs: str, rhs: str) -> str:
    pairs = call("box_iou", *(_corners(f"{each}.detach().reshape(-1, 4)", attrs.format) for each in (lhs, rhs)))
    return f"{w.let(pairs)}.reshape({lhs}.shape[:-1] + {rhs}.shape[:-1])"


@writes("_contrib_box_decode")
def box_decode(w: Writer, attrs: Attrs, data: str, anchors: str) -> str:
    anchors = anchors if attrs.format == "center" else f"to_centres({anchors})"
    scales, limit = (attrs.std0, attrs.std1, attrs.std2, attrs.std3), (attrs.clip if attrs.clip > 0 else None, None)
    return call("decode_boxes", data, anchors, scales, largest_growth=limit) + ".detach()"


@writes("_contrib_MultiBoxPrior")
def anchors(w: Writer, attrs: Attrs, data: str) -> str:
    steps, offsets = (attrs.steps if min(attrs.steps) > 0 else None, None), (attrs.offsets, (0.5, 0.5))
    return call("ssd_anchors", data, attrs.sizes, attrs.ratios, steps=steps, offsets=offsets) + ".clamp(0, 1)" * bool(
        attrs.clip
    )


@writes("_contrib_box_nms")
def box_nms(w: Writer, attrs: Attrs, data: str) -> str:
    if attrs.topk == 0:
        return data
    has_classes = attrs.id_index >= 0
    return call(
        "box_nms",
        data,
        attrs.overlap_thresh,
        least_score=(attrs.valid_thresh, 0),
        topk=(attrs.topk if attrs.topk > 0 else None, None),
        box_column=(attrs.coord_start, 2),
        score_column=(attrs.score_index, 1),
        class_column=(attrs.id_index if has_classes else None, None),
        background=(attrs.background_id if has_classes else -1, -1),
        across_classes=(attrs.force_suppress and has_classes, False),
        takes_centres=(attrs.in_format == "center", False),
        gives_centres=(attrs.out_format == "center", False),
    )


@writes("_contrib_MultiBoxDetection")
def multibox_detection(w: Writer, attrs: Attrs, scores: str, offsets: str, anchors: str) -> str:
    return call(
        "ssd_detections",
        scores,
        offsets,
        anchors,
        attrs.variances,
        least_score=(attrs.threshold, 0.01),
        overlap=(attrs.nms_threshold if 0 < attrs.nms_threshold <= 1 else None, 0.5),
        topk=(attrs.nms_topk if attrs.nms_topk > 0 else None, None),
        background=(attrs.background_id % w.shape()[1], 0),
        across_classes=(attrs.force_suppress, False),
        clip=(attrs.clip, True),
    )


@writes("_contrib_Proposal", "_contrib_MultiProposal")
def proposal(w: Writer, attrs: Attrs, scores: str, offsets: str, image_info: str) -> list[str]:
    results = [w.fresh(w.node.name), w.fresh(f"{w.node.name}_score")]
    proposals = call(
        "propose_regions",
        scores,
        offsets,
        image_info,
        w.constant(call("torch.tensor", anchor_sides(attrs.feature_stride, attrs.scales, attrs.ratios))),
        stride=(attrs.feature_stride, None),
        before_nms=(attrs.rpn_pre_nms_top_n if attrs.rpn_pre_nms_top_n > 0 else None, 6000),
        after_nms=(attrs.rpn_post_nms_top_n, 300),
        overlap=(attrs.threshold, 0.7),
        least_size=(attrs.rpn_min_size, 16),
        moves_corners=(attrs.iou_loss, False),
    )
    w.assign(", ".join(results), proposals)
    return results


@writes("ROIPooling")
def roi_pooling(w: Writer, attrs: Attrs, data: str, rois: str) -> str:
    return call("roi_pool", data, rois, attrs.pooled_size, attrs.spatial_scale)


@writes("_contrib_PSROIPooling")
def position_sensitive_pooling(w: Writer, attrs: Attrs, data: str, rois: str) -> str:
    return call(
        "ps_roi_pool", data, rois, attrs.pooled_size, attrs.spatial_scale, attrs.group_size or attrs.pooled_size
    )


@writes("_contrib_ROIAlign")
def roi_align(w: Writer, attrs: Attrs, data: str, rois: str) -> str:
    return call(
        "roi_align",
        data,
        rois,
        attrs.pooled_size,
        attrs.spatial_scale,
        samples=(attrs.sample_ratio if attrs.sample_ratio > 0 else None, None),
        aligned=(attrs.aligned, False),
        position_sensitive=(attrs.position_sensitive, False),
    )


@writes("_contrib_DeformableConvolution", "_contrib_ModulatedDeformableConvolution")
def deformable_convolution(w: Writer, attrs: Attrs, data: str, offset: str, *others: str) -> str:
    mask = list(others[:1]) if "Modulated" in w.node.op else []
    if (weights := w.all_stored(2 + len(mask))) is None:
        window, (weight, *bias) = Window.checked(attrs), others[len(mask) :]
        sizes = window.stride, window.pad, window.dilate, attrs.num_group
        return call("deform_conv2d", data, offset, *mask or ["None"], weight, *bias or ["None"], *sizes)
    settings = window_settings(attrs) | {"bias": (len(weights) > 1, True), "dtype": dtype_of(weights[0])}
    constructor = call("DeformConv2d", w.shape()[1], attrs.num_filter, alike(attrs.kernel), **settings)
    return call(w.layer(constructor, **affine(weights, 2 + len(mask))), data, offset, *mask)


@writes("_contrib_DeformablePSROIPooling")
def deformable_pooling(w: Writer, attrs: Attrs, data: str, rois: str, *shifts: str) -> str:
    sizes = attrs.pooled_size, attrs.spatial_scale, attrs.group_size, attrs.sample_per_part
    moved = f"{shifts[0]} * {attrs.trans_std}" if shifts else f"{rois}.new_zeros(1, 2, 1, 1)"
    return call("deform_ps_roi_pool", data, rois, moved, *sizes)
