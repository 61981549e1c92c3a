"""Bounding boxes, and the ends of detectors. No shape here depends on a value, so that all of it exports."""

import torch
from torch import Tensor


def to_corners(boxes: Tensor) -> Tensor:
    """Turn (x, y, width, height) into (left, top, right, bottom)."""
    return torch.cat([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)


def to_centres(boxes: Tensor) -> Tensor:
    """Turn (left, top, right, bottom) into (x, y, width, height)."""
    return torch.cat([(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], -1)


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    """The intersection over union of each corner box of `a` (..., M, 4) with each of `b` (..., N, 4)."""
    a, b = a.unsqueeze(-2), b.unsqueeze(-3)
    width, height = (a[..., 2 + i].minimum(b[..., 2 + i]) - a[..., i].maximum(b[..., i]) for i in (0, 1))
    areas = [(each[..., 2] - each[..., 0]) * (each[..., 3] - each[..., 1]) for each in (a, b)]
    shared = width.clamp(min=0) * height.clamp(min=0)
    return torch.where(shared > 0, shared / (areas[0] + areas[1] - shared), 0)


def decode_boxes(
    offsets: Tensor, anchors: Tensor, scales: tuple[float, ...], largest_growth: float | None = None
) -> Tensor:
    """The corner boxes that offsets lead to, from anchors of (x, y, width, height)."""
    offsets = offsets * offsets.new_tensor(scales)
    growth = offsets[..., 2:] if largest_growth is None else offsets[..., 2:].clamp(max=largest_growth)
    centres = offsets[..., :2] * anchors[..., 2:] + anchors[..., :2]
    return to_corners(torch.cat([centres, growth.exp() * anchors[..., 2:]], -1))


def take_rows(rows: Tensor, order: Tensor) -> Tensor:
    """From (batch, N, columns), the rows at `order` (batch, M)."""
    return rows.gather(1, order[..., None].expand(-1, -1, rows.shape[2]))


def best_first(keys: Tensor, count: int | None = None) -> Tensor:
    """The positions of the `count` largest keys in each row. Equal ones keep their order."""
    order = (keys.int() if keys.dtype == torch.bool else keys).argsort(dim=1, descending=True, stable=True)
    return order if count is None else order[:, torch.arange(torch.sym_min(count, keys.shape[1]), device=keys.device)]


def suppress(boxes: Tensor, classes: Tensor, valid: Tensor, overlap: float, inclusive: bool = False) -> Tensor:
    """Of corner boxes (batch, N, 4), best first, mark the valid ones that no kept box of their class overlaps."""
    # Copies, since an exported loop cannot take views.
    boxes, classes, valid = (x.detach().clone(memory_format=torch.contiguous_format) for x in (boxes, classes, valid))
    boxes = boxes.to(torch.promote_types(boxes.dtype, torch.float32))
    first = torch.arange(torch.sym_min(128, boxes.shape[1]), device=boxes.device)

    def unsettled(waiting: Tensor, kept: Tensor) -> Tensor:
        return waiting.any()

    def settle(waiting: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
        # Among the best boxes that still wait, one that none of the others beats is certain to stay.
        block, places = best_first(waiting)[:, first], torch.arange(boxes.shape[1], device=boxes.device)
        overlaps, real = box_iou(take_rows(boxes, block), boxes), waiting.gather(1, block)
        beats = (overlaps >= overlap if inclusive else overlaps > overlap) & (places > block[..., None])
        beats = beats & (classes.gather(1, block)[..., None] == classes[:, None]) & real[..., None]
        stays = real & ~beats.any(1).gather(1, block)
        new = torch.zeros_like(kept).scatter(1, block, stays)
        return waiting & ~new & ~(beats & stays[..., None]).any(1), kept | new

    state = valid, torch.zeros_like(valid)
    if torch.compiler.is_exporting():
        return torch.while_loop(unsettled, settle, state)[1]
    while unsettled(*state):
        state = settle(*state)
    return state[1]


def box_nms(
    x: Tensor,
    overlap: float,
    least_score: float = 0,
    topk: int | None = None,
    box_column: int = 2,
    score_column: int = 1,
    class_column: int | None = None,
    background: int = -1,
    across_classes: bool = False,
    takes_centres: bool = False,
    gives_centres: bool = False,
) -> Tensor:
    """Sort the rows by score, drop each that overlaps a better one of its class, and fill up with rows of -1."""
    rows, box = x.reshape(-1, *x.shape[-2:]), slice(box_column, box_column + 4)
    valid = rows[..., score_column] > least_score
    if class_column is not None:
        valid = valid & (rows[..., class_column] != background)
    order = best_first(rows[..., score_column].masked_fill(~valid, -torch.inf), topk)
    best = take_rows(rows, order)
    classes = torch.zeros_like(order) if class_column is None or across_classes else best[..., class_column].long()
    corners = to_corners(best[..., box]) if takes_centres else best[..., box]
    kept = suppress(corners, classes, valid.gather(1, order), overlap)
    if takes_centres != gives_centres:
        boxes = to_centres(corners) if gives_centres else corners
        best = torch.cat([best[..., : box.start], boxes, best[..., box.stop :]], 2)
    best = take_rows(best.masked_fill(~kept[..., None], -1), best_first(kept))
    return with_first_rows(torch.full_like(rows, -1), best).reshape_as(x)


def with_first_rows(rows: Tensor, first: Tensor) -> Tensor:
    """Return `rows` (batch, N, columns) with `first` in place of its first ones."""
    return rows.index_copy(1, torch.arange(first.shape[1], device=rows.device), first)


def ssd_anchors(
    features: Tensor,
    sizes: tuple[float, ...],
    ratios: tuple[float, ...],
    steps: tuple[float, float] | None = None,
    offsets: tuple[float, float] = (0.5, 0.5),
) -> Tensor:
    """Corner boxes around each pixel: every size at the first ratio, then the first size at each other ratio."""
    height, width = features.shape[2:4]
    dtype = torch.promote_types(features.dtype, torch.float32)
    ys, xs = (
        torch.arange(n, dtype=dtype, device=features.device) + o for n, o in zip((height, width), offsets, strict=True)
    )
    ys, xs = (ys * steps[0], xs * steps[1]) if steps else (ys / height, xs / width)
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    sides = ys.new_tensor([(size * ratio**0.5, size / ratio**0.5) for size, ratio in kinds])
    halves = torch.stack([sides[:, 0] * height / width, sides[:, 1]], 1) / 2
    centres = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)[:, :, None]
    return torch.cat([centres - halves, centres + halves], -1).reshape(1, -1, 4).type_as(features)


def ssd_detections(
    probabilities: Tensor,
    offsets: Tensor,
    anchors: Tensor,
    variances: tuple[float, ...],
    least_score: float = 0.01,
    overlap: float | None = 0.5,
    topk: int | None = None,
    background: int = 0,
    across_classes: bool = False,
    clip: bool = True,
) -> Tensor:
    """A row (class, score, left, top, right, bottom) for each anchor, best first. Class -1 marks no detection."""
    scores, classes = torch.cat([probabilities[:, :background], probabilities[:, background + 1 :]], 1).max(1)
    boxes = decode_boxes(offsets.reshape(offsets.shape[0], -1, 4), to_centres(anchors), variances)
    rows = torch.cat([classes[..., None], scores[..., None], boxes.clamp(0, 1) if clip else boxes], 2).detach()
    valid = scores >= least_score
    rows = rows.masked_fill(~valid[..., None], -1)
    found = take_rows(rows, best_first(valid))
    if overlap is None:
        return found
    order = best_first(scores.masked_fill(~valid, -torch.inf), topk)
    best = take_rows(rows, order)
    kept = suppress(best[..., 2:], best[..., 0] * (not across_classes), valid.gather(1, order), overlap, inclusive=True)
    best = torch.cat([best[..., :1].masked_fill(~kept[..., None], -1), best[..., 1:]], 2)
    return with_first_rows(torch.cat([torch.full_like(found[..., :1], -1), found[..., 1:]], 2), best)


def propose_regions(
    probabilities: Tensor,
    offsets: Tensor,
    image_info: Tensor,
    sides: Tensor,
    stride: int,
    before_nms: int | None = 6000,
    after_nms: int = 300,
    overlap: float = 0.7,
    least_size: int = 16,
    moves_corners: bool = False,
) -> tuple[Tensor, Tensor]:
    """The proposals of Faster R-CNN, as rows (image, left, top, right, bottom), and their scores.

    `sides` has the anchors' widths and heights. A row of `image_info` is an image's height, width and scale.
    """
    scores = probabilities[:, sides.shape[0] :].permute(0, 2, 3, 1).detach()
    offsets = offsets.permute(0, 2, 3, 1).unflatten(3, (-1, 4)).detach()
    ys, xs = (torch.arange(size, device=scores.device) for size in scores.shape[1:3])
    centres = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)[:, :, None] * stride + (stride - 1) / 2
    anchors = torch.cat([centres - (sides - 1) / 2, centres + (sides - 1) / 2], -1)
    edges = anchors.new_tensor([0, 0, 1, 1])  # a box includes the pixels on its edges
    boxes = anchors + offsets if moves_corners else decode_boxes(offsets, to_centres(anchors + edges), (1,) * 4) - edges
    height, width, scale = image_info.detach()[:, None, None, None].unbind(-1)
    boxes = boxes.minimum(torch.stack([width, height, width, height], -1) - 1).clamp(min=0)
    small = (boxes[..., 2:] - boxes[..., :2] + 1).amin(-1) < least_size * scale
    boxes = (boxes + (small * least_size * scale)[..., None] * (edges - 0.5)).flatten(1, 3)
    outside = (ys[:, None, None] >= (height / stride).floor()) | (xs[:, None] >= (width / stride).floor())
    scores = scores.masked_fill(small | outside, -1).flatten(1)
    order = best_first(scores, before_nms)
    kept = suppress(take_rows(boxes, order) + edges, torch.zeros_like(order), order >= 0, overlap)
    turns = torch.arange(after_nms, device=scores.device) % kept.sum(1, keepdim=True)  # too few boxes repeat
    order = order.gather(1, best_first(kept).gather(1, turns))
    images = torch.arange(order.shape[0], device=scores.device)[:, None, None].expand(-1, after_nms, 1)
    rows = torch.cat([images, take_rows(boxes, order)], 2).flatten(0, 1)
    return rows.type_as(probabilities), scores.gather(1, order).reshape(-1, 1)
