import numpy as np

from operators.rows import Case, Cases, Rejects, array, integers, uniform


def boxes(*shape):
    def make(stream):
        corners = stream.uniform(0.2, 0.5, (*shape, 2))
        return array(np.concatenate([corners, corners + stream.uniform(0.2, 0.4, (*shape, 2))], -1))

    return make


def detections(*shape):
    """Rows of a class, a score and a box."""
    return lambda s: array(np.concatenate([s.randint(0, 2, (*shape, 1)), s.rand(*shape, 1), boxes(*shape)(s)], -1))


def labels(stream):
    """Three images, with three objects, one, and none."""
    rows = np.delete(detections(3, 3)(stream), 1, -1)
    rows[1, 1:] = rows[2] = -1
    return rows


IOU = Cases(
    "_contrib_box_iou",
    Case("corners", boxes(2, 1), boxes(3)),
    Case("centres", uniform((2, 4), 0, 1), uniform((3, 4), 0, 1), format="center"),
    Rejects("not boxes", (2, 5), (2, 4), says="the last of size 4"),
)
NMS = Cases(
    "_contrib_box_nms",
    Case("a batch", detections(2, 5), overlap_thresh=0.3),
    Case("by class", detections(8), overlap_thresh=0.2, id_index=0, valid_thresh=0.2),
    Case("across classes", detections(8), overlap_thresh=0.2, id_index=0, force_suppress=True, topk=5),
    Case("without the background", detections(6), id_index=0, background_id=0),
    Case("to centres", detections(4), out_format="center").forward_only(),
    Case("from centres", detections(4), in_format="center").forward_only(),
    Case("nothing valid", detections(2), valid_thresh=1),
    Rejects("short rows", (3, 5), says="at least 6 elements"),
)
MATCHING = Cases(
    "_contrib_bipartite_matching",
    Case("a batch", (2, 4, 3), threshold=0),
    Case("ties", integers((4, 4), 0, 3), threshold=0.5),
    Case("lowest first, limited", (4, 4), threshold=0.9, is_ascend=True, topk=1),
)
ENCODE = Cases(
    "_contrib_box_encode",
    Case(
        "mixed samples",
        integers((2, 3), -1, 2),
        integers((2, 3), 0, 2),
        boxes(2, 3),
        boxes(2, 2),
        (4,),
        uniform((4,), 0.1, 0.3),
    ).forward_only(),
)
DECODE = Cases(
    "_contrib_box_decode",
    Case("centres", (2, 2, 4), boxes(1, 2), std0=0.1, std1=0.2, std2=0.3, std3=0.4).forward_only(),
    Case("corners, clipped", (1, 3, 4), boxes(1, 3), format="corner", clip=0.1).forward_only(),
)
PRIOR = Cases(
    "_contrib_MultiBoxPrior",
    Case("sizes and ratios", (1, 1, 2, 3), sizes=(0.5, 0.2), ratios=(2, 0.5)),
    Case("placed and clipped", (1, 1, 2, 1), steps=(0.3, 0.4), offsets=(0.1, 0.7), clip=True),
)
TARGET = Cases(
    "_contrib_MultiBoxTarget",
    Case("all negatives", boxes(1, 6), labels, (3, 3, 6)).forward_only(),
    Case(
        "hard negatives",
        boxes(1, 12),
        labels,
        (3, 3, 12),
        overlap_threshold=0.7,
        negative_mining_ratio=1,
        ignore_label=-2,
    ).forward_only(),
    Rejects("other anchors", boxes(1, 6), labels, (3, 3, 5), says="cls_pred is (3, 3, 5)"),
)
SCORED = uniform((2, 3, 6), 0, 1), (2, 24), boxes(1, 6)
DETECTION = Cases(
    "_contrib_MultiBoxDetection",
    Case("by class", *SCORED, threshold=0.5, nms_threshold=0.2).forward_only(),
    Case("across classes", *SCORED, force_suppress=True, nms_topk=3, clip=False).forward_only(),
    Case("no suppression", *SCORED, nms_threshold=0, threshold=0.6).forward_only(),
)
REGIONS = {"scales": (1, 2), "ratios": (0.5, 2), "feature_stride": 8, "rpn_min_size": 6, "rpn_post_nms_top_n": 6}
ONE_IMAGE = uniform((1, 8, 3, 4), 0, 1), uniform((1, 16, 3, 4), -0.3, 0.3), array([[24, 27, 1]])
PROPOSAL = Cases(
    "_contrib_Proposal",
    Case("with scores", *ONE_IMAGE, **REGIONS, threshold=0.3, output_score=True).forward_only(),
    Case("repeats the few", *ONE_IMAGE, **REGIONS, threshold=0.01, rpn_pre_nms_top_n=6, iou_loss=True).forward_only(),
    Rejects("other anchors", *ONE_IMAGE, says="two channels for each"),
)
MULTI_PROPOSAL = Cases(
    "_contrib_MultiProposal",
    Case(
        "two images", uniform((2, 8, 2, 2), 0, 1), (2, 16, 2, 2), array([[16, 16, 1], [9, 16, 2]]), **REGIONS
    ).forward_only(),
)
