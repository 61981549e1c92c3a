"""The region proposals of Faster R-CNN. Coordinates are pixels, and a box includes the pixels on its edges."""

import math

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Positive, Shape
from reglue.ops.families.boxes import converted, decoded, survivors
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, size_of

Numbers = tuple[float, ...]


def anchor_sides(stride: int, scales: Numbers, ratios: Numbers) -> list[tuple[float, float]]:
    """The width and the height of each anchor."""
    sides = []
    for ratio in ratios:
        width = math.floor(math.sqrt(math.floor(stride * stride / ratio)) + 0.5)
        sides += [(width * scale, math.floor(width * ratio + 0.5) * scale) for scale in scales]
    return sides


def _anchors(like: Tensor, stride: int, scales: Numbers, ratios: Numbers) -> Tensor:
    """Corner boxes of shape (height, width, anchors, 4)."""
    reach = (like.new_tensor(anchor_sides(stride, scales, ratios)) - 1) / 2
    y, x = (
        torch.arange(size, dtype=torch.float32, device=like.device) * stride + (stride - 1) / 2
        for size in like.shape[2:]
    )
    centres = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).unsqueeze(2)
    return torch.cat([centres - reach, centres + reach], -1)


def _proposal_shapes(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    if attrs.rpn_post_nms_top_n < 1:  # not sooner: programs build such a graph, and never run it
        raise Invalid(f"rpn_post_nms_top_n must be at least 1, but it is {attrs.rpn_post_nms_top_n}.")
    anchors = len(attrs.scales) * len(attrs.ratios)
    shapes.unify("cls_prob", (-1, 2 * anchors, -1, -1), "It needs two channels for each pair of a scale and a ratio.")
    batch, _, height, width = shapes.ranked("cls_prob")
    shapes.unify("bbox_pred", (batch, 4 * anchors, height, width))
    shapes.unify("im_info", (batch, 3))
    rows = size_of((batch, attrs.rpn_post_nms_top_n))
    return [(rows, width) for width in (5, 1)[: len(shapes.outputs)]]


def propose(
    cls_prob: Tensor,
    bbox_pred: Tensor,
    im_info: Tensor,
    *,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Numbers = (4.0, 8.0, 16.0, 32.0),
    ratios: Numbers = (0.5, 1.0, 2.0),
    feature_stride: Positive = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Return ``rpn_post_nms_top_n`` rows (image, left, top, right, bottom) for each image, and perhaps their scores.

    A row of ``im_info`` is an image's height, width and scale. If too few boxes survive suppression, they repeat.
    """
    if not cls_prob.numel():
        raise Invalid("cls_prob is empty.")
    anchors = _anchors(cls_prob, feature_stride, scales, ratios)
    edges = anchors.new_tensor([0, 0, 1, 1])  # from the last pixel inside to the first outside
    all_scores = cls_prob[:, anchors.shape[2] :].permute(0, 2, 3, 1)
    offsets = bbox_pred.permute(0, 2, 3, 1).reshape(-1, *anchors.shape)
    all_boxes = (
        anchors + offsets if iou_loss else decoded(offsets, converted(anchors + edges, "corner", "center")) - edges
    )
    found = []
    for number, (boxes, scores, (height, width, scale)) in enumerate(zip(all_boxes, all_scores, im_info.tolist())):
        boxes = boxes.minimum(boxes.new_tensor([width - 1, height - 1] * 2)).clamp(min=0)
        least = rpn_min_size * scale
        small = (boxes[..., 2:] - boxes[..., :2] + 1 < least).any(-1)
        boxes = (boxes + small.unsqueeze(-1) * (edges - 0.5) * least).reshape(-1, 4)
        scores = scores.masked_fill(small, -1)
        scores[int(height / feature_stride) :] = scores[:, int(width / feature_stride) :] = -1  # over the padding
        scores = scores.reshape(-1, 1)
        best = scores[:, 0].argsort(stable=True, descending=True)[
            : rpn_pre_nms_top_n if rpn_pre_nms_top_n > 0 else None
        ]
        best = best[survivors(boxes[best] + edges, None, lambda overlap: overlap > threshold, rpn_post_nms_top_n)]
        best = best[torch.arange(rpn_post_nms_top_n, device=best.device) % len(best)]
        found.append(torch.cat([torch.full_like(scores[best], number), boxes[best], scores[best]], 1))
    rows = torch.cat(found)
    return (rows[:, :5], rows[:, 5:]) if output_score else rows[:, :5]


for _name in ("_contrib_Proposal", "_contrib_MultiProposal"):
    op(
        _name,
        shape=_proposal_shapes,
        outputs=lambda attrs: 1 + attrs.output_score,
        output_names=["output", "score"],
        differentiable=False,
        widen="half",
    )(propose)
