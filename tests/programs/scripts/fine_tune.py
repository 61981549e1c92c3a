"""Fine-tune a model-zoo ResNet: cut it with ``get_internals``, freeze the early stages, add a new head."""

import argparse
import json
import os
import tempfile

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.model_zoo import vision

CLASSES, BATCH, SIDE = 3, 6, 32
WATCHED = [
    "base_conv0_weight",
    "base_stage3_batchnorm0_running_mean",
    "base_stage3_conv4_weight",
    "tuned_dense0_weight",
]


class Tuned(gluon.HybridBlock):
    """Classify from the pooled outputs of two backbone stages."""

    def __init__(self, backbone, **kwargs):
        super().__init__(**kwargs)
        self.backbone = backbone
        with self.name_scope():
            self.pool = nn.GlobalAvgPool2D()
            self.output = nn.Dense(CLASSES, in_units=128 + 256)

    def hybrid_forward(self, F, x):
        return self.output(F.concat(*(self.pool(feature) for feature in self.backbone(x)), dim=1))


def make_batch(rng):
    labels = np.arange(BATCH) % CLASSES
    images = rng.normal(0, 1, (BATCH, 3, SIDE, SIDE))
    images[np.arange(BATCH), labels] += 1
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
    rng = np.random.RandomState(6)
    batches = [make_batch(rng) for _ in range(2)]
    probe, probe_labels = make_batch(rng)

    base = vision.get_model("resnet18_v1", pretrained=False, classes=10, prefix="base_")
    base.initialize(mx.init.Zero())
    base(probe)  # settles the deferred shapes
    seed_parameters(base.collect_params(), rng)
    pooled = []
    with base.output.register_forward_pre_hook(lambda _, inputs: pooled.append(inputs[0])):
        base_logits = base(probe)

    data = mx.sym.var("data")
    internals = base(data).get_internals()
    cuts = [internals[f"base_stage{stage}_activation1_output"] for stage in (2, 3)]
    net = Tuned(gluon.SymbolBlock(cuts, data, params=base.collect_params()), prefix="tuned_")
    net.output.initialize()
    seed_parameters(net.output.collect_params(), rng)
    net.backbone.collect_params("(?!base_stage3_)").setattr("grad_req", "null")
    net.output.collect_params().setattr("lr_mult", 10)
    if not eager:
        net.hybridize()

    params = net.collect_params()
    before = {name: params[name].data().copy() for name in WATCHED}
    trainer = gluon.Trainer(params, "nag", {"learning_rate": 2e-4, "momentum": 0.9, "wd": 0.01})
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    losses = []
    for images, labels in batches * 2:
        with autograd.record(train_mode=False):  # batch norm keeps the statistics that it came with
            loss = cross_entropy(net(images), labels)
        loss.backward(train_mode=False)
        trainer.step(BATCH)
        losses.append(loss.mean().asscalar())
    moved = {name: (params[name].data() - start).norm().asscalar() for name, start in before.items()}

    logits = net(probe)
    metric = mx.metric.CompositeEvalMetric([mx.metric.Accuracy(), mx.metric.TopKAccuracy(2), mx.metric.CrossEntropy()])
    metric.update([probe_labels], [logits.softmax()])

    with tempfile.TemporaryDirectory() as folder:
        prefix = os.path.join(folder, "tuned")
        net(data).save(prefix + "-symbol.json")
        params.save(prefix + ".params")
        deployed = gluon.SymbolBlock.imports(prefix + "-symbol.json", ["data"], prefix + ".params")
        deployed_logits = deployed(probe[:2])

    return {
        "base_logits": listed(base_logits[0]),
        "hooked_features": [[features.shape, listed(features[0, :5, 0, 0])] for features in pooled],
        "stage_outputs": [name for name in internals.list_outputs() if "activation" in name],
        "feature_shapes": [feature.shape for feature in net.backbone(probe)],
        "parameter_count": len(params.keys()),
        "trainable": sorted(name for name, param in params.items() if param.grad_req != "null"),
        "losses": listed(losses),
        "distance_moved": {name: listed(distance) for name, distance in moved.items()},
        "metrics": {name: listed(value) for name, value in metric.get_name_value()},
        "logits": listed(logits),
        "deployed_logits": listed(deployed_logits),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
