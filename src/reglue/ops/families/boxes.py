"""Bounding boxes. The last axis is (left, top, right, bottom) as 'corner', or (x, y, width, height) as 'center'."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Count, Shape
from reglue.ops.families.gathering import positions
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes

Format = Literal["center", "corner"]
_BLOCK = 256  # how many boxes suppression settles at a time


def converted(boxes: Tensor, source: Format, target: Format) -> Tensor:
    if source == target:
        return boxes
    first, second = boxes[..., :2], boxes[..., 2:]
    if target == "center":
        return torch.cat([(first + second) / 2, second - first], -1)
    return torch.cat([first - second / 2, first + second / 2], -1)


def _sides(boxes: Tensor) -> Tensor:
    """Each coordinate together in memory, or torch's loops over them are not vectorized."""
    return boxes.movedim(-1, 0).contiguous()


def _any_above(flags: Tensor) -> Tensor:
    """``flags.any(0)``, which is several times slower."""
    return flags.view(torch.uint8).amax(0).bool() if flags.numel() else flags.any(0)


def overlaps(a: Tensor, b: Tensor) -> Tensor:
    """The intersection over union of each corner box of ``a`` (..., M, 4) with each of ``b`` (..., N, 4)."""
    (al, at, ar, ab), (bl, bt, br, bb) = _sides(a).unsqueeze(-1), _sides(b).unsqueeze(-2)
    shared = (ar.minimum(br) - al.maximum(bl)).clamp_(min=0).mul_((ab.minimum(bb) - at.maximum(bt)).clamp_(min=0))
    union = ((ar - al) * (ab - at) + (br - bl) * (bb - bt)).sub_(shared)
    return torch.div(shared, union).nan_to_num_(0, math.inf, -math.inf)


def survivors(
    boxes: Tensor, classes: Tensor | None, too_close: Callable[[Tensor], Tensor], enough: float = math.inf
) -> Tensor:
    """The positions of the boxes, given best first, that no better survivor of their class is too close to."""
    if classes is not None and len(boxes) > 4 * _BLOCK and len(kinds := classes.unique()) * 16 < len(boxes):
        members = ((classes == kind).nonzero()[:, 0] for kind in kinds)  # boxes of two classes need not be compared
        return torch.cat([each[survivors(boxes[each], None, too_close, enough)] for each in members]).sort().values

    def conflicts(better: Tensor, worse: Tensor) -> Tensor:
        close = too_close(overlaps(boxes[better], boxes[worse]))
        return close if classes is None else close & (classes[better, None] == classes[worse])

    waiting = torch.arange(len(boxes), device=boxes.device)
    found = waiting[:0]
    while len(waiting) and len(found) < enough:
        block, waiting = waiting[:_BLOCK], waiting[_BLOCK:]
        # Each round settles one more link of every chain of conflicts, so few rounds are needed.
        beats, kept = conflicts(block, block).triu(1), torch.ones_like(block, dtype=torch.bool)
        while not torch.equal(kept, kept := ~_any_above(beats[kept])):
            pass
        found = torch.cat([found, block[kept]])
        waiting = waiting[~_any_above(conflicts(block[kept], waiting))]
    return found


def greedy_matches(scores: Tensor, floor: float) -> Tensor:
    """Pair rows and columns, the best free pair above ``floor`` first. Return the mask of the pairs."""
    matched = torch.zeros_like(scores, dtype=torch.bool)
    while scores.numel():
        # A pair that is the best of both its row and its column is one that the greedy order would take.
        best_in_row, best_in_column = (
            torch.zeros_like(matched).scatter_(axis, scores.argmax(axis, keepdim=True), True) for axis in (-1, -2)
        )
        new = best_in_row & best_in_column & (scores > floor)
        if not new.any():
            break
        matched |= new
        scores = scores.masked_fill(new.any(-1, keepdim=True) | new.any(-2, keepdim=True), -math.inf)
    return matched


def encoded(boxes: Tensor, anchors: Tensor) -> Tensor:
    """The offsets that lead from corner anchors to corner boxes."""
    boxes, anchors = converted(boxes, "corner", "center"), converted(anchors, "corner", "center")
    return torch.cat(
        [(boxes[..., :2] - anchors[..., :2]) / anchors[..., 2:], (boxes[..., 2:] / anchors[..., 2:]).log()], -1
    )


def decoded(offsets: Tensor, anchors: Tensor) -> Tensor:
    """The corner boxes that offsets from center anchors lead to."""
    (x, y, width, height), (dx, dy, dw, dh) = _sides(anchors), _sides(offsets)
    x, y, across, down = dx * width + x, dy * height + y, dw.exp() * width / 2, dh.exp() * height / 2
    return torch.stack([x - across, y - down, x + across, y + down], -1)


def _box_axes(shapes: Shapes, name: str) -> Shape:
    shape = shapes.ranked(name)
    if len(shape) < 2 or shape[-1] not in (4, -1):
        raise Invalid(f"{name} must have at least 2 axes, the last of size 4, but its shape is {show_shape(shape)}.")
    return shape[:-1]


@op(
    "_contrib_box_iou",
    shape=lambda shapes, attrs: _box_axes(shapes, "lhs") + _box_axes(shapes, "rhs"),
    differentiable=False,
    widen="integers",
)
def box_iou(lhs: Tensor, rhs: Tensor, *, format: Format = "corner") -> Tensor:
    """Return the intersection over union of every box of ``lhs`` with every box of ``rhs``."""
    a, b = (converted(each.reshape(-1, 4), format, "corner") for each in (lhs, rhs))
    return overlaps(a, b).reshape(lhs.shape[:-1] + rhs.shape[:-1])


@op("_contrib_box_nms", aliases=["_contrib_box_non_maximum_suppression"], output_names=["output0"], widen="half")
def box_nms(
    data: Tensor,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: Count = 2,
    score_index: Count = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Tensor:
    """Sort the rows by score, drop each that overlaps a better one of its class, and fill up with rows of -1.

    Only the ``topk`` best rows above ``valid_thresh`` that are not background take part. ``force_suppress`` ignores
    the classes, which are in the column ``id_index``.
    """
    if topk == 0 or not data.numel():
        return data
    coordinates, images = slice(coord_start, coord_start + 4), []
    for rows in data.reshape(-1, *data.shape[-2:]):
        valid = rows[:, score_index] > valid_thresh
        rows = rows[valid & (rows[:, id_index] != background_id) if id_index >= 0 else valid]
        rows = rows[rows[:, score_index].argsort(stable=True, descending=True)[: topk if topk > 0 else None]]
        classes = None if force_suppress or id_index < 0 else rows[:, id_index].long()
        corners = converted(rows.detach()[:, coordinates], in_format, "corner")
        rows = rows[survivors(corners, classes, lambda overlap: overlap > overlap_thresh)]
        rows = rows.slice_scatter(
            converted(rows[:, coordinates], in_format, out_format), 1, coord_start, coord_start + 4
        )
        images.append(torch.nn.functional.pad(rows, (0, 0, 0, data.shape[-2] - len(rows)), value=-1))
    return torch.stack(images).reshape(data.shape)


@box_nms.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    needed = max(attrs.coord_start + 4, attrs.score_index + 1, attrs.id_index + 1)
    if len(data) < 2 or needed > data[-1] != -1:
        raise Invalid(f"data must have rows of at least {needed} elements here, but its shape is {show_shape(data)}.")
    return data


@op("_contrib_bipartite_matching", outputs=2, differentiable=False, widen="integers")
def bipartite_matching(data: Tensor, *, is_ascend: bool = False, threshold: float, topk: int = -1) -> list[Tensor]:
    """Pair rows and columns of scores, the best first, while they pass ``threshold``.

    Return each row's column and each column's row, or -1. As in MXNet, a positive ``topk`` allows ``topk + 1`` pairs.
    """
    scores = -data if is_ascend else data
    matched = greedy_matches(scores, -threshold if is_ascend else threshold)
    if topk > 0:
        order = scores.masked_fill(~matched, -math.inf).flatten(-2).argsort(stable=True, dim=-1, descending=True)
        matched = matched.flatten(-2).scatter(-1, order[..., topk + 1 :], False).reshape(data.shape)
    return [torch.where(*matched.max(axis), -1).to(data.dtype) for axis in (-1, -2)]


@bipartite_matching.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    data = shapes.ranked("data")
    if len(data) < 2:
        raise Invalid(f"data must have at least 2 axes, but its shape is {show_shape(data)}.")
    return [data[:-1], data[:-2] + data[-1:]]


@op("_contrib_box_encode", outputs=2, differentiable=False, widen="half")
def box_encode(
    samples: Tensor, matches: Tensor, anchors: Tensor, refs: Tensor, means: Tensor, stds: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the normalized offsets from each corner anchor to the box of ``refs`` that it matches, and a mask.

    Both are 0 for an anchor that is not a positive sample.
    """
    chosen = positions(matches, refs.shape[1], "clip").unsqueeze(-1).expand(-1, -1, 4)
    positive = (samples > 0.5).unsqueeze(-1).expand(-1, -1, 4)
    return torch.where(positive, (encoded(refs.gather(1, chosen), anchors) - means) / stds, 0), positive.to(
        anchors.dtype
    )


@box_encode.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape | None]:
    shapes.same("samples", "matches", output=False)
    batch, count = shapes.ranked("samples", 2)
    for name, shape in (("refs", (batch, -1, 4)), ("means", (4,)), ("stds", (4,))):
        shapes.unify(name, shape)
    return [shapes.unify("anchors", (batch, count, 4))] * 2


@op("_contrib_box_decode", differentiable=False, widen="half")
def box_decode(
    data: Tensor,
    anchors: Tensor,
    *,
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: Format = "center",
) -> Tensor:
    """Turn normalized offsets from anchors into corner boxes. A positive ``clip`` bounds the last two offsets."""
    offsets = data * data.new_tensor([std0, std1, std2, std3])
    if clip > 0:
        offsets[..., 2:].clamp_(max=clip)
    return decoded(offsets, converted(anchors, format, "center"))


@box_decode.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.unify("data", (-1, -1, 4))
    shapes.unify("anchors", (1, shapes.ranked("data")[1], 4))
    return rules.shape_of_first(shapes, attrs)
