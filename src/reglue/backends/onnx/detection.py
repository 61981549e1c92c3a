"""ONNX forms of the operators of object detectors."""

import numpy as np
import torch

from reglue.backends.onnx import extremes
from reglue.backends.onnx.arithmetic import reduce
from reglue.backends.onnx.lowering import OnnxBuilder, Size, lowers
from reglue.backends.onnx.moves import sliced
from reglue.ops.families.multibox import multibox_prior
from reglue.ops.families.proposals import anchor_sides
from reglue.ops.rules import Attrs


def _columns(b: OnnxBuilder, rows: str, start: int | None, stop: int | None) -> str:
    return sliced(b, rows, {-1: (start, stop, 1)})


def _corners(b: OnnxBuilder, centres: str, sizes: str) -> str:
    half = b.add("Mul", sizes, b.constant(0.5))
    return b.add("Concat", b.add("Sub", centres, half), b.add("Add", centres, half), axis=-1)


def _converted(b: OnnxBuilder, boxes: str, source: str, target: str) -> str:
    first, second = _columns(b, boxes, 0, 2), _columns(b, boxes, 2, 4)
    if source == target or target == "corner":
        return boxes if source == target else _corners(b, first, second)
    centres = b.add("Mul", b.add("Add", first, second), b.constant(0.5))
    return b.add("Concat", centres, b.add("Sub", second, first), axis=-1)


def _decoded(b: OnnxBuilder, offsets: str, anchors: str, largest_growth: float = 0) -> str:
    """The corner boxes that offsets from center anchors lead to."""
    growth, sizes = _columns(b, offsets, 2, 4), _columns(b, anchors, 2, 4)
    growth = extremes.exp(b, b.add("Min", growth, b.constant(largest_growth)) if largest_growth > 0 else growth)
    centres = b.add("Add", b.add("Mul", _columns(b, offsets, 0, 2), sizes), _columns(b, anchors, 0, 2))
    return _corners(b, centres, b.add("Mul", growth, sizes))


@lowers("_contrib_box_decode")
def box_decode(b: OnnxBuilder, attrs: Attrs, data: str, anchors: str) -> str:
    offsets = b.add("Mul", data, b.constant([attrs.std0, attrs.std1, attrs.std2, attrs.std3]))
    return _decoded(b, offsets, _converted(b, anchors, attrs.format, "center"), attrs.clip)


@lowers("_contrib_box_iou", in_regions=False)
def box_iou(b: OnnxBuilder, attrs: Attrs, lhs: str, rhs: str) -> str:
    def area(low: str, high: str) -> str:
        return reduce(b, "ReduceProd", b.add("Sub", high, low), [2], keepdims=False)

    boxes = [
        _converted(b, b.reshape(x, to), attrs.format, "corner") for x, to in ((lhs, [-1, 1, 4]), (rhs, [1, -1, 4]))
    ]
    lows, highs = ([_columns(b, each, start, start + 2) for each in boxes] for start in (0, 2))
    low, zero = b.add("Max", *lows), b.constant(0)
    shared = area(low, b.add("Max", b.add("Min", *highs), low))
    ratio = b.add("Div", shared, b.add("Sub", b.add("Add", *map(area, lows, highs)), shared))
    return b.reshape(b.add("Where", b.add("Greater", shared, zero), ratio, zero), [*b.sizes(0)[:-1], *b.sizes(1)[:-1]])


def _pixels(b: OnnxBuilder) -> str:
    """The place (x, y, x, y) of each pixel of the node's first input, as (height, width, 1, 4)."""
    ys, xs = (b.cast(b.count_to(size), b.dtype()) for size in b.sizes()[2:4])
    along_x = b.add("Mul", b.reshape(xs, [-1, 1, 1]), b.constant([1, 0, 1, 0]))
    return b.add("Add", along_x, b.add("Mul", b.reshape(ys, [-1, 1, 1, 1]), b.constant([0, 1, 0, 1])))


@lowers("_contrib_MultiBoxPrior")
def anchors(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if not (b.varies(0, 2) or b.varies(0, 3)):
        return b.tensor(multibox_prior(torch.empty(1, 1, b.fixed(0, 2), b.fixed(0, 3), dtype=b.dtype()), **vars(attrs)))
    height, width = b.sizes()[2:4]
    extents = b.cast(b.vector([width, height] * 2), b.dtype())
    steps = b.constant(attrs.steps[::-1] * 2) if min(attrs.steps) > 0 else b.add("Reciprocal", extents)
    centres = b.add("Mul", b.add("Add", _pixels(b), b.constant(attrs.offsets[::-1] * 2)), steps)
    around_zero = multibox_prior(torch.empty(1, 1, 1, 1), sizes=attrs.sizes, ratios=attrs.ratios, offsets=(0, 0))
    aspect = b.add("Div", b.cast(b.vector([height]), b.dtype()), extents)
    boxes = b.reshape(b.add("Add", centres, b.add("Mul", b.tensor(around_zero.to(b.dtype())), aspect)), [1, -1, 4])
    return b.add("Clip", boxes, b.constant(0), b.constant(1)) if attrs.clip else boxes


def _ordered(b: OnnxBuilder, keys: str, rows: str, count: Size) -> tuple[str, str]:
    """The keys (batch, count, 1) and the rows, with the largest key first. Equal ones keep their order."""
    keys, order = b.add_multiple("TopK", [keys, b.vector([count])], 2, axis=1)
    return keys, b.add("GatherND", rows, order, batch_dims=1)


def _ranks(b: OnnxBuilder, scores: str, count: Size, topk: int) -> str:
    """Ranks stand in for sorted scores, so that ties fall as they do in torch. What is not above 0 takes no part."""
    places = b.reshape(b.cast(b.count_to(count), b.dtype()), [-1, 1])
    ranks = b.add("Sub", b.cast(b.vector([topk if topk > 0 else count]), b.dtype()), places)
    return b.add("Where", b.add("Greater", scores, b.constant(-torch.inf)), ranks, b.constant(0))


def _survivors(b: OnnxBuilder, boxes: str, ranks: str, classes: str | None, overlap: float, most: Size) -> str:
    """Return the ranks of the corner boxes that suppression keeps, and 0 for the others."""
    # Only the first rows take part, and the scores below have a row of them for each class.
    taking_part = reduce(b, "ReduceSum", b.cast(b.add("Greater", ranks, b.constant(0)), torch.int64), [1])
    first = {1: (0, b.reshape(b.add("Max", b.add("ReduceMax", taking_part), b.integers(1)), [1]), 1)}
    boxes, scores = sliced(b, boxes, first), b.add("Transpose", sliced(b, ranks, first), perm=[0, 2, 1])
    if classes:  # moving each class to a place of its own instead would round small boxes away beside a huge one
        classes = b.add("Transpose", b.cast(sliced(b, classes, first), torch.int64), perm=[0, 2, 1])
        is_own = b.add("Equal", classes, b.reshape(b.add("Unique", classes), [-1, 1]))
        scores = b.add("Where", is_own, scores, b.constant(0))
    limits = b.vector([most]), b.constant([overlap], torch.float32), b.constant([0], torch.float32)
    inputs = (b.cast(each, torch.float32, b.dtype()) for each in (boxes, scores))
    chosen = b.add("Gather", b.add("NonMaxSuppression", *inputs, *limits), b.integers([0, 2]), axis=1)
    nothing = b.add("Mul", b.add("Relu", ranks), b.constant(0))
    return b.add("ScatterND", nothing, chosen, b.add("GatherND", ranks, chosen))


@lowers("_contrib_box_nms")
def box_nms(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if attrs.topk == 0:
        return data
    *_, count, width = b.sizes()
    rows, start = b.reshape(data, [-1, count, width]), attrs.coord_start

    def column(index: int) -> str:
        return _columns(b, rows, index, index + 1)

    valid = b.add("Greater", column(attrs.score_index), b.constant(attrs.valid_thresh))
    if attrs.id_index >= 0:
        valid = b.add(
            "And", valid, b.add("Not", b.add("Equal", column(attrs.id_index), b.constant(attrs.background_id)))
        )
    scores, rows = _ordered(b, b.add("Where", valid, column(attrs.score_index), b.constant(-torch.inf)), rows, count)
    boxes = _converted(b, _columns(b, rows, start, start + 4), attrs.in_format, "corner")
    classes = column(attrs.id_index) if attrs.id_index >= 0 and not attrs.force_suppress else None
    kept = _survivors(b, boxes, _ranks(b, scores, count, attrs.topk), classes, attrs.overlap_thresh, count)
    kept, rows = _ordered(b, kept, rows, count)
    boxes = _converted(b, _columns(b, rows, start, start + 4), attrs.in_format, attrs.out_format)
    rows = b.add("Concat", _columns(b, rows, 0, start), boxes, _columns(b, rows, start + 4, None), axis=-1)
    return b.reshape(b.add("Where", b.add("Greater", kept, b.constant(0)), rows, b.constant(-1)), b.sizes())


@lowers("_contrib_MultiBoxDetection", in_regions=False)
def multibox_detection(b: OnnxBuilder, attrs: Attrs, probabilities: str, offsets: str, anchors: str) -> str:
    kinds, count, nothing = b.fixed(0, 1), b.sizes()[2], b.constant(-1)
    objects = b.integers([kind for kind in range(kinds) if kind != attrs.background_id % kinds])
    by_anchor = b.add("Transpose", b.add("Gather", probabilities, objects, axis=1), perm=[0, 2, 1])
    scores, classes = b.add_multiple("TopK", [by_anchor, b.integers([1])], 2)
    offsets = b.add("Mul", b.reshape(offsets, [0, -1, 4]), b.constant(attrs.variances))
    boxes = _decoded(b, offsets, _converted(b, anchors, "corner", "center"))
    boxes = b.add("Clip", boxes, b.constant(0), b.constant(1)) if attrs.clip else boxes
    valid = b.add("GreaterOrEqual", scores, b.constant(attrs.threshold))
    rows = b.add("Where", valid, b.add("Concat", b.cast(classes, b.dtype()), scores, boxes, axis=2), nothing)
    _, found = _ordered(b, b.cast(valid, b.dtype()), rows, count)
    if not 0 < attrs.nms_threshold <= 1:
        return found
    scores, best = _ordered(b, b.add("Where", valid, scores, b.constant(-torch.inf)), rows, count)
    ranks, classes = _ranks(b, scores, count, attrs.nms_topk), _columns(b, best, 0, 1)
    overlap = float(np.nextafter(np.float32(attrs.nms_threshold), np.float32(0)))  # one that is equal suppresses too
    kept = _survivors(b, _columns(b, best, 2, 6), ranks, None if attrs.force_suppress else classes, overlap, count)
    rest = _columns(b, b.add("Where", b.add("Greater", ranks, b.constant(0)), best, found), 1, 6)
    return b.add("Concat", b.add("Where", b.add("Greater", kept, b.constant(0)), classes, nothing), rest, axis=2)


def _candidates(b: OnnxBuilder, attrs: Attrs, probabilities: str, offsets: str, image_info: str) -> tuple[str, str]:
    """The boxes of all anchors and their scores, as (batch, height, width, anchors, 4 or 1)."""
    stride, (_, _, height, width) = attrs.feature_stride, b.sizes()
    reach = (np.array(anchor_sides(stride, attrs.scales, attrs.ratios)) - 1) / 2
    pixels, edges, one = _pixels(b), b.constant([0, 0, 1, 1]), b.constant(1)
    anchors = b.add(
        "Add", b.add("Mul", pixels, b.constant(stride)), b.constant(np.hstack([-reach, reach]) + (stride - 1) / 2)
    )
    scores, offsets = (
        b.reshape(b.add("Transpose", each, perm=[0, 2, 3, 1]), [0, height, width, len(reach), -1])
        for each in (sliced(b, probabilities, {1: (len(reach), None, 1)}), offsets)
    )
    if attrs.iou_loss:
        boxes = b.add("Add", anchors, offsets)
    else:
        boxes = b.add(
            "Sub", _decoded(b, offsets, _converted(b, b.add("Add", anchors, edges), "corner", "center")), edges
        )
    image_info = b.reshape(image_info, [-1, 1, 1, 1, 3])
    extents = b.add("Gather", image_info, b.integers([1, 0, 1, 0]), axis=4)
    boxes = b.add("Max", b.add("Min", boxes, b.add("Sub", extents, one)), b.constant(0))
    least = b.add("Mul", _columns(b, image_info, 2, 3), b.constant(attrs.rpn_min_size))
    sides = b.add("Add", b.add("Sub", _columns(b, boxes, 2, 4), _columns(b, boxes, 0, 2)), one)
    small = b.add("Less", b.add("ReduceMin", sides, axes=[4]), least)
    boxes = b.add("Where", small, b.add("Add", boxes, b.add("Mul", least, b.constant([-0.5, -0.5, 0.5, 0.5]))), boxes)
    room = b.add("Sub", b.add("Floor", b.add("Div", extents, b.constant(stride))), pixels)
    outside = b.add("Less", b.add("ReduceMin", room, axes=[4]), one)
    return boxes, b.add("Where", b.add("Or", small, outside), b.constant(-1), scores)


@lowers("_contrib_Proposal", "_contrib_MultiProposal", in_regions=False)
def proposal(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> list[str]:
    (batch, _, *extent), most = b.sizes(), attrs.rpn_post_nms_top_n
    count = b.product([*extent, len(attrs.scales) * len(attrs.ratios)])
    rows = b.reshape(b.add("Concat", *_candidates(b, attrs, *inputs), axis=4), [0, -1, 5])
    scores, rows = _ordered(b, _columns(b, rows, 4, 5), rows, count)
    boxes = b.add("Add", _columns(b, rows, 0, 4), b.constant([0, 0, 1, 1]))
    kept = _survivors(b, boxes, _ranks(b, scores, count, attrs.rpn_pre_nms_top_n), None, attrs.threshold, most)
    found = reduce(b, "ReduceSum", b.cast(b.add("Greater", kept, b.constant(0)), torch.int64), [1])
    turns = b.add("Mod", b.reshape(b.count_to(most), [-1, 1]), b.add("Max", found, b.integers(1)))  # too few repeat
    rows = b.reshape(b.add("GatherND", _ordered(b, kept, rows, count)[1], turns, batch_dims=1), [-1, 5])
    images = b.cast(b.add("Div", b.count_to(b.product([batch, most])), b.integers(most)), b.dtype())
    return [b.add("Concat", b.reshape(images, [-1, 1]), _columns(b, rows, 0, 4), axis=1), _columns(b, rows, 4, 5)]
