"""Single-shot detector on coloured rectangles: anchors, target matching, hard negatives and NMS."""

import argparse
import json

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

CLASSES, SIDE, BATCH = 2, 32, 4
SIZES, RATIOS = [(0.27, 0.37), (0.52, 0.7)], (1, 2, 0.5)
ANCHORS_PER_CELL = len(SIZES[0]) + len(RATIOS) - 1


def down_sample(*widths):
    block = nn.HybridSequential()
    for width in widths:
        block.add(nn.Conv2D(width, 3, padding=1, use_bias=False), nn.BatchNorm(momentum=0.5))
        block.add(nn.Swish(), nn.AvgPool2D(2))
    return block


class Detector(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.stages, self.class_heads, self.box_heads = (nn.HybridSequential() for _ in range(3))
            self.stages.add(down_sample(4, 8, 8), down_sample(8))
            for _ in SIZES:
                self.class_heads.add(nn.Conv2D(ANCHORS_PER_CELL * (CLASSES + 1), 3, padding=1))
                self.box_heads.add(nn.Conv2D(ANCHORS_PER_CELL * 4, 3, padding=1))

    def hybrid_forward(self, F, x):
        anchors, classes, boxes = [], [], []
        for stage, class_head, box_head, sizes in zip(self.stages, self.class_heads, self.box_heads, SIZES):
            x = stage(x)
            anchors.append(F.contrib.MultiBoxPrior(x, sizes=sizes, ratios=RATIOS))
            classes.append(class_head(x).transpose((0, 2, 3, 1)).flatten())
            boxes.append(box_head(x).transpose((0, 2, 3, 1)).flatten())
        return F.concat(*anchors, dim=1), F.concat(*classes).reshape((0, -1, CLASSES + 1)), F.concat(*boxes)


class DetectionLoss(gluon.loss.Loss):
    """Cross entropy over the anchors that were not ignored, plus smooth L1 over the matched ones."""

    def __init__(self, **kwargs):
        super().__init__(weight=None, batch_axis=0, **kwargs)

    def hybrid_forward(self, F, classes, boxes, class_target, box_target, box_mask):
        picked = F.pick(F.log_softmax(classes), class_target, axis=-1)
        class_loss = -F.sum(picked * (class_target >= 0), axis=0, exclude=True)
        box_loss = F.sum(F.smooth_l1((boxes - box_target) * box_mask, scalar=1.5), axis=0, exclude=True)
        return class_loss, box_loss


def make_batch(rng):
    """Return images and rows of (class, left, top, right, bottom), padded with -1."""
    images = rng.normal(0, 0.2, (BATCH, 3, SIDE, SIDE))
    labels = np.full((BATCH, 3, 5), -1.0)
    for index in range(BATCH):
        for row in range(1 + index % 2):
            kind, centre, half = rng.randint(CLASSES), rng.uniform(0.28, 0.72, 2), rng.uniform(0.13, 0.27, 2)
            labels[index, row] = [kind, *(centre - half), *(centre + half)]
            left, top, right, bottom = (labels[index, row, 1:] * SIDE).astype(int)
            images[index, kind, top:bottom, left:right] += 1
    return nd.array(images), nd.array(labels)


def seed_parameters(params, rng):
    """Draw every parameter from ``rng``, in name order."""
    for name, param in sorted(params.items()):
        if name.endswith(("gamma", "running_var")):
            value = rng.uniform(0.8, 1.2, param.shape)
        elif len(param.shape) > 1:
            value = rng.normal(0, np.prod(param.shape[1:]) ** -0.5, param.shape)
        else:
            value = rng.normal(0, 0.1, param.shape)
        param.set_data(nd.array(value))


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main(eager):
    rng = np.random.RandomState(5)
    images, labels = make_batch(rng)
    net, criterion = Detector(prefix="ssd_"), DetectionLoss()
    net.initialize(mx.init.Xavier(magnitude=2))
    net(images)  # settles the deferred shapes
    seed_parameters(net.collect_params(), rng)
    if not eager:
        net.hybridize(static_alloc=True, static_shape=True)
        criterion.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.03, "momentum": 0.9, "wd": 5e-3})

    class_losses, box_losses = [], []
    for _ in range(6):
        with autograd.record():
            anchors, classes, boxes = net(images)
            with autograd.pause():
                box_target, box_mask, class_target = nd.contrib.MultiBoxTarget(
                    anchors, labels, classes.transpose((0, 2, 1)), overlap_threshold=0.45, negative_mining_ratio=3
                )
            class_loss, box_loss = criterion(classes, boxes, class_target, box_target, box_mask)
            autograd.backward([class_loss, box_loss])
        matched = int((class_target > 0).sum().asscalar())
        trainer.step(matched)
        class_losses.append(class_loss.sum().asscalar() / matched)
        box_losses.append(box_loss.sum().asscalar() / matched)

    anchors, classes, boxes = net(images)
    probabilities = nd.softmax(classes).transpose((0, 2, 1))
    detections = nd.contrib.MultiBoxDetection(probabilities, boxes, anchors, nms_threshold=0.45, threshold=0.2)
    across_classes = nd.contrib.box_nms(
        detections, overlap_thresh=0.2, valid_thresh=0.3, id_index=0, background_id=-1, force_suppress=True
    )
    kept = [rows[rows[:, 0] >= 0] for rows in detections.asnumpy()]
    return {
        "output_shapes": [anchors.shape, classes.shape, boxes.shape, detections.shape],
        "anchors": listed(anchors[0, ::19]),
        "matched_anchors": [np.flatnonzero(row > 0).tolist() for row in class_target.asnumpy()],
        "negatives": listed((class_target == 0).sum(axis=1)),
        "box_target_sums": listed(box_target.reshape((0, -1, 4)).sum(axis=1)),
        "class_losses": listed(class_losses),
        "box_losses": listed(box_losses),
        "detections": [listed(rows[:3]) for rows in kept],
        "across_classes": listed(across_classes[:, :2]),
        "best_overlaps": listed(nd.contrib.box_iou(across_classes[1, :2, 2:], labels[1, :2, 1:])),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
