"""The anchors, training targets and detections of SSD. Coordinates are fractions of the image."""

import math

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Shape
from reglue.ops.families.boxes import converted, decoded, encoded, greedy_matches, overlaps, survivors
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, axis_in, size_of

Numbers = tuple[float, ...]


def _check_lengths(attrs: Attrs, length: int, *names: str) -> None:
    for name in names:
        if len(getattr(attrs, name)) != length:
            raise Invalid(f"{name} must have {length} items, but it is {getattr(attrs, name)}.")


@op("_contrib_MultiBoxPrior", aliases=["_npx_multibox_prior"], differentiable=False, widen="half")
def multibox_prior(
    data: Tensor,
    *,
    sizes: Numbers = (1.0,),
    ratios: Numbers = (1.0,),
    clip: bool = False,
    steps: Numbers = (-1.0, -1.0),
    offsets: Numbers = (0.5, 0.5),
) -> Tensor:
    """Return corner anchors for each pixel: every size at the first ratio, then the first size at each other ratio.

    ``steps`` and ``offsets`` place the centres, as (y, x). By default they are spread evenly.
    """
    height, width = data.shape[2:4]
    steps = steps if min(steps) > 0 else (1 / height, 1 / width)
    y, x = (
        (torch.arange(count, dtype=data.dtype, device=data.device) + offset) * step
        for count, offset, step in zip((height, width), offsets, steps)
    )
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    halves = data.new_tensor([(size * height / width * ratio**0.5, size / ratio**0.5) for size, ratio in kinds]) / 2
    # Each side depends on the row or on the column alone, and is 0 in the other term.
    reach, is_x = torch.cat([-halves, halves], 1).flatten(), data.new_tensor([1, 0] * 2 * len(kinds))
    anchors = ((x[:, None] + reach) * is_x + (y[:, None, None] + reach) * (1 - is_x)).reshape(1, -1, 4)
    return anchors.clamp(0, 1) if clip else anchors


@multibox_prior.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    _check_lengths(attrs, 2, "steps", "offsets")
    if not attrs.sizes or min(attrs.ratios, default=0) <= 0:
        raise Invalid(f"it needs sizes and positive ratios, but they are {attrs.sizes} and {attrs.ratios}.")
    return 1, size_of((*shapes.ranked("data", 4, 5)[2:4], len(attrs.sizes) + len(attrs.ratios) - 1)), 4


@op(
    "_contrib_MultiBoxTarget",
    aliases=["_npx_multibox_target"],
    outputs=3,
    output_names=["loc_target", "loc_mask", "cls_target"],
    differentiable=False,
    widen="half",
)
def multibox_target(
    anchor: Tensor,
    label: Tensor,
    cls_pred: Tensor,
    *,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1.0,
    negative_mining_ratio: float = -1.0,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Numbers = (0.1, 0.1, 0.2, 0.2),
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each anchor's target offsets, their mask, and its class, in which 0 is the background.

    A row of ``label`` is a class and a corner box; the first class of -1 ends them. Each object gets its best anchor,
    and any other anchor the object that it overlaps by more than ``overlap_threshold``. With a positive
    ``negative_mining_ratio``, only that many of the hardest other anchors for each positive one are background.
    """
    present = (label[..., 0] == -1).cumsum(1) == 0
    overlap = overlaps(anchor, label[..., 1:5]).masked_fill(~present.unsqueeze(1), -1)
    closest, nearest = overlap.max(2)
    paired, partner = greedy_matches(overlap, 1e-6).max(2)
    positive = paired | (closest > overlap_threshold) if overlap_threshold > 0 else paired
    objects = label.take_along_dim(torch.where(paired, partner, nearest).unsqueeze(2), 1)
    negative = ~positive & present.any(1, keepdim=True)
    if negative_mining_ratio > 0:
        negative &= closest < negative_mining_thresh
        wanted = (positive.sum(1, keepdim=True) * negative_mining_ratio).long().clamp(min=minimum_negative_samples)
        ease = cls_pred.softmax(1)[:, 0].masked_fill(~negative, math.inf)
        negative &= ease.argsort(stable=True, dim=1).argsort(1) < wanted
    mask = positive.unsqueeze(2).expand(-1, -1, 4)
    offsets = torch.where(mask, encoded(objects[..., 1:5], anchor) / anchor.new_tensor(variances), 0)
    classes = torch.where(positive, objects[..., 0] + 1, ignore_label).masked_fill(negative, 0)
    return offsets.flatten(1), mask.to(anchor.dtype).flatten(1), classes


@multibox_target.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    _check_lengths(attrs, 4, "variances")
    shapes.unify("anchor", (1, -1, 4))
    count, (batch, _, width) = shapes.ranked("anchor")[1], shapes.ranked("label", 3)
    if 0 <= width < 5:
        raise Invalid(f"a row of label must have a class and 4 coordinates, but it has {width} elements.")
    shapes.unify("cls_pred", (batch, -1, count))
    return [(batch, size_of((count, each))) for each in (4, 4, 1)]


@op("_contrib_MultiBoxDetection", aliases=["_npx_multibox_detection"], differentiable=False, widen="half")
def multibox_detection(
    cls_prob: Tensor,
    loc_pred: Tensor,
    anchor: Tensor,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Numbers = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
) -> Tensor:
    """Return a row (class, score, left, top, right, bottom) for each anchor, best first. Class -1 marks no detection.

    Classes are counted without the background.
    """
    background = background_id % cls_prob.shape[1]
    scores, classes = torch.cat([cls_prob[:, :background], cls_prob[:, background + 1 :]], 1).max(1)
    offsets = loc_pred.reshape(len(loc_pred), -1, 4) * anchor.new_tensor(variances)
    boxes = decoded(offsets, converted(anchor, "corner", "center"))
    candidates = torch.cat([torch.stack([classes, scores], 2), boxes.clamp(0, 1) if clip else boxes], 2)
    result = torch.full_like(candidates, -1)
    for rows, output in zip(candidates, result):
        rows = rows[rows[:, 1] >= threshold]
        output[: len(rows)] = rows
        if 0 < nms_threshold <= 1:
            best = rows[rows[:, 1].argsort(stable=True, descending=True)[: nms_topk if nms_topk > 0 else None]]
            kept = survivors(best[:, 2:], None if force_suppress else best[:, 0], lambda each: each >= nms_threshold)
            output[: len(best)] = best
            output[:, 0] = -1
            output[kept, 0] = best[kept, 0]
    return result


@multibox_detection.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    _check_lengths(attrs, 4, "variances")
    batch, classes, count = shapes.ranked("cls_prob", 3)
    if classes != -1:
        axis_in(attrs.background_id, classes, "background_id")
    shapes.unify("anchor", (1, count, 4))
    shapes.unify("loc_pred", (batch, size_of((count, 4))))
    return batch, count, 6
