"""GluonCV."""

import gluoncv
import numpy as np
from gluoncv.data import batchify
from gluoncv.data.transforms import presets
from harness import differentiated, noise, ready, scenario, stream, twice

import mxnet as mx
from mxnet import gluon, nd

BOXES = np.array([[8, 10, 50, 60, 1, 0], [30, 5, 90, 40, 3, 0]], "float32")


def model(name, hybridize, **options):
    return ready(gluoncv.model_zoo.get_model(name, pretrained=False, **options), hybridize)


def photos(count=2):
    pixels = stream("photo").randint(256, size=(count, 96, 112, 3))
    return gluon.data.SimpleDataset([(nd.array(each, dtype="uint8"), BOXES.copy()) for each in pixels])


def predicted(net, exports, *inputs):
    """A hybridized network must also give the same through its exported files."""
    outputs = twice(net, *inputs)
    if exports:
        net.export("net")
        loaded = gluon.SymbolBlock.imports("net-symbol.json", ["data"], "net-0000.params")(*inputs)
        for got, want in zip(*(each if isinstance(each, list | tuple) else [each] for each in (loaded, outputs))):
            np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-3, atol=1e-3)
    return outputs


CLASSIFIERS = {
    "resnet18_v1b": 64,
    "resnet50_v1d": 64,
    "resnet50_v1b_gn": 64,
    "se_resnext50_32x4d": 64,
    "resnest14": 64,
    "mobilenetv2_0.25": 64,
    "mobilenetv3_small": 64,
    "shufflenet_v2": 224,
    "darknet53": 64,
    "hrnet_w18_small_v1_c": 64,
    "cifar_wideresnet16_10": 32,
    "cifar_residualattentionnet56": 32,
}


@scenario(*CLASSIFIERS)
def classification(name, hybridize):
    net, x = model(name, hybridize), noise(1, 3, CLASSIFIERS[name], CLASSIFIERS[name])
    exports = hybridize and not name.endswith("_gn")  # whose group norm forces training mode, which no file can hold
    return {"scores": predicted(net, exports, x), **differentiated(net, x, train_mode=name.endswith("_gn"))}


@scenario("r2plus1d_resnet18_kinetics400", "i3d_nl5_resnet50_v1_kinetics400")
def action(name, hybridize):
    return {"scores": predicted(model(name, hybridize, pretrained_base=False), hybridize, noise(1, 3, 8, 32, 32))}


def best(detections, count=5):
    """Further down, scores are so close that rounding decides their order."""
    return [each[:, :count] for each in detections]


@scenario("ssd_512_resnet18_v1_voc", "ssd_300_mobilenet0.25_voc")
def ssd(name, hybridize):
    net, size = model(name, hybridize, pretrained_base=False), 160
    with mx.autograd.train_mode():
        anchors = net(noise(1, 3, size, size))[2]
    data = photos().transform(presets.ssd.SSDDefaultTrainTransform(size, size, anchors))
    x, *targets = batchify.Tuple(*[batchify.Stack()] * 3)([data[0], data[1]])
    x = x.copyto(mx.cpu())  # MXNet cannot run this one on shared memory
    found = best(predicted(net, hybridize, x))
    net.set_nms(0.3, 50, 10)
    fewer = best(twice(net, x))
    if "mobilenet" in name:  # in training, the gradients of MXNet's own two CPU backends differ by 2%
        return {"found": found, "fewer": fewer, "targets": targets}
    loss = gluoncv.loss.SSDMultiBoxLoss()
    learned = differentiated(net, x, loss=lambda outputs: loss(*outputs[:2], *targets)[0][0])
    return {"found": found, "fewer": fewer, "targets": targets, **learned}


@scenario("yolo3_mobilenet0.25_voc", "yolo3_darknet53_voc")
def yolo(name, hybridize):
    """With statistics from so small a batch, MXNet's own gradients move by 5% when the weights move by one bit."""
    net = model(name, hybridize, pretrained_base=False, norm_kwargs={"use_global_stats": True})
    data = photos().transform(presets.yolo.YOLO3DefaultTrainTransform(96, 96, net))
    x, *targets, boxes = batchify.Tuple(*[batchify.Stack()] * 6, batchify.Pad(pad_val=-1))([data[0], data[1]])
    found = best(predicted(net, hybridize, x))
    return {"found": found, "targets": targets, **differentiated(net, x, boxes, *targets, loss=sum)}


@scenario("faster_rcnn_resnet50_v1b_voc", "faster_rcnn_fpn_resnet50_v1b_coco", "mask_rcnn_resnet18_v1b_coco")
def rcnn(name, hybridize):
    options = {"rcnn_max_dets": 4} if name.startswith("mask") else {}
    net = gluoncv.model_zoo.get_model(name, pretrained=False, pretrained_base=False, **options)
    net.rpn._test_post_nms = net._rpn_test_post_nms = 8  # regions; the usual hundreds take minutes
    return {"found": best(predicted(ready(net, hybridize), hybridize, noise(1, 3, 96, 128)), 3)}


@scenario()
def rcnn_training(hybridize):
    """The regions are sampled at random, so only what comes before them is compared."""
    net = ready(small_rcnn(gluoncv.model_zoo.FasterRCNN), hybridize)
    boxes, labels = nd.array(BOXES[None, :, :4]), nd.array(BOXES[None, :, 4:5])
    result = differentiated(net, noise(1, 3, 96, 128), boxes, labels, loss=lambda y: y[0].sum() + y[5].square().mean())
    assert np.isfinite(result["gradients"]).all() and result["gradients"][0] > 0
    return {
        "proposals": result["outputs"][5:8],
        "shapes": [np.array(each.shape) for each in result["outputs"] if each is not None],
    }


def small_rcnn(kind):
    base = gluoncv.model_zoo.resnet18_v1b(pretrained=False, use_global_stats=True)
    features, top = gluon.nn.HybridSequential(), gluon.nn.HybridSequential()
    features.add(base.conv1, base.bn1, base.relu, base.maxpool, base.layer1, base.layer2, base.layer3)
    top.add(base.layer4)
    counts = {"rpn_train_pre_nms": 60, "rpn_train_post_nms": 16, "num_sample": 8, "max_num_gt": 2, "rpn_channel": 16}
    return kind(features, top, list("abcd"), roi_size=(4, 4), scales=(2, 4), rpn_min_size=4, **counts)


@scenario("center_net_resnet18_v1b_voc", "center_net_resnet18_v1b_dcnv2_voc", "center_net_dla34_voc")
def center_net(name, hybridize):
    return {"found": best(predicted(model(name, hybridize, pretrained_base=False), hybridize, noise(1, 3, 64, 64)))}


@scenario("fcn_resnet50_voc", "psp_resnet50_ade", "deeplab_resnet50_ade", "fastscnn_citys")
def segmentation(name, hybridize):
    options = {"height": 64, "width": 64} if name == "fastscnn_citys" else {"pretrained_base": False, "crop_size": 48}
    size = options.get("height", 48)
    net, x = model(name, hybridize, **options), noise(1, 3, size, size)
    loss = gluoncv.loss.MixSoftmaxCrossEntropyLoss(aux=True)
    labels = nd.array(stream("labels").randint(-1, 5, (1, size, size)))
    maps = predicted(net, hybridize, x)
    metric = gluoncv.utils.metrics.SegmentationMetric(maps[0].shape[1])
    metric.update(labels, maps[0])
    return {"metric": metric.get(), **differentiated(net, x, loss=lambda y: loss(*y[:2], labels), train_mode=False)}


@scenario("simple_pose_resnet18_v1b", "mobile_pose_mobilenetv3_small")
def pose(name, hybridize):
    net, x = model(name, hybridize), noise(2, 3, 64, 64)
    joints = gluoncv.data.transforms.pose.heatmap_to_coord(predicted(net, hybridize, x), BOXES[:, :4])
    return {"joints": joints, **differentiated(net, x)}


@scenario()
def loader_with_workers(hybridize):
    transforms = [presets.yolo.YOLO3DefaultValTransform(32, 32)]
    loader = gluoncv.data.RandomTransformDataLoader(transforms, photos(4), batch_size=2, num_workers=2)
    return {"labels": [labels for _, labels in loader], "shapes": [np.array(x.shape) for x, _ in loader]}


@scenario()
def new_classes(hybridize):
    net, x = model("yolo3_mobilenet0.25_voc", hybridize, pretrained_base=False), noise(1, 3, 64, 64)
    net(x)
    net.reset_class(["person", "dog"], reuse_weights=["person", "dog"])
    found = twice(net, x)
    metric = gluoncv.utils.metrics.VOC07MApMetric(0.5, net.classes)
    metric.update(found[2], found[0], found[1], found[2][:, :2], found[0][:, :2])
    return {"found": best(found), "precision": metric.get()[1][-1]}
