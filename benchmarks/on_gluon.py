"""The benchmarks as MXNet programs. The same file runs on reglue and on the real MXNet."""

import common
import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.model_zoo import vision


class Factorization(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(common.USERS, common.FACTORS), nn.Embedding(common.ITEMS, common.FACTORS)

    def hybrid_forward(self, F, user, item):
        return (self.users(user) * self.items(item)).sum(axis=1)


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def hybrid_forward(self, F, x):
        return self.cell.unroll(common.GRU_STEPS, x, layout="TNC", merge_outputs=False)[0][-1]


class Poisson(gluon.HybridBlock):
    def __init__(self, rows):
        super().__init__()
        self.weight = self.params.get("weight", shape=(rows, 128))

    def hybrid_forward(self, F, counts, weight):
        rate = F.Activation(weight, act_type="softrelu")
        return F.sum(rate - F.broadcast_mul(F.log(rate), counts), axis=1)


class Attention(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.project, self.norm = nn.Dense(3 * 128, flatten=False), nn.LayerNorm()
        self.widen, self.narrow = nn.Dense(512, "relu", flatten=False), nn.Dense(128, flatten=False)

    def hybrid_forward(self, F, x):
        heads = self.project(x).reshape((0, 0, 4, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
        query, key, value = F.split(heads, 3, axis=2)
        mixed = F.batch_dot(F.softmax(F.batch_dot(query, key, transpose_b=True) / 32**0.5), value)
        x = self.norm(x + mixed.reshape((-4, -1, 4, 0, 0)).transpose((0, 2, 1, 3)).reshape((0, 0, -1)))
        return x + self.narrow(self.widen(x))


def sequence(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def lenet():
    stages = [(nn.Conv2D(channels, 5, activation="relu"), nn.MaxPool2D()) for channels in (16, 32)]
    return sequence(*stages[0], *stages[1], nn.Dense(128, "relu"), nn.Dense(10))


CROSS_ENTROPY, SQUARED = gluon.loss.SoftmaxCrossEntropyLoss, gluon.loss.L2Loss
TRAINED = {
    "factorization": (lambda scale: Factorization(), SQUARED, "adam"),
    "mlp": (lambda scale: sequence(nn.Dense(256, "relu"), nn.Dense(256, "relu"), nn.Dense(10)), CROSS_ENTROPY, "sgd"),
    "gru": (lambda scale: Unrolled(gluon.rnn.GRUCell(common.GRU_UNITS)), SQUARED, "sgd"),
    "poisson": (lambda scale: Poisson(9963 * scale), None, "sgd"),
    "resnet18": (lambda scale: vision.resnet18_v1(classes=10, thumbnail=True), CROSS_ENTROPY, "sgd"),
    "lstm": (lambda scale: Unrolled(gluon.rnn.LSTMCell(common.GRU_UNITS)), SQUARED, "sgd"),
    "attention": (lambda scale: Attention(), SQUARED, "sgd"),
    "lenet": (lambda scale: lenet(), CROSS_ENTROPY, "sgd"),
}


def initialized(net, *inputs):
    net.initialize(mx.init.Zero())
    net(*inputs).wait_to_read()
    for number, (name, parameter) in enumerate(net.collect_params().items()):
        parameter.set_data(nd.array(common.weight(number, name, parameter.shape)))
    return net


def training(work, mode, scale=1, kvstore=None):
    make, loss_type, optimizer = TRAINED[work]
    inputs = [nd.array(each) for each in common.batch(work, scale)]
    label, loss = (inputs.pop(), loss_type()) if loss_type else (None, None)
    net = initialized(make(scale), *inputs)
    if mode != "eager":
        options = {"backend": mode} if mode == "inductor" else {}
        for block in filter(None, (net, loss)):
            block.hybridize(static_alloc=True, static_shape=True, **options)
    trainer = gluon.Trainer(
        net.collect_params(), optimizer, {"learning_rate": common.LEARNING_RATE}, kvstore or "device"
    )
    workers = kvstore.num_workers if kvstore else 1

    def step():
        with autograd.record():
            losses = loss(net(*inputs), label) if loss else net(*inputs)
        losses.backward()
        trainer.step(losses.shape[0] * workers)
        result = losses.mean().asscalar()
        nd.waitall()  # MXNet would otherwise still be updating
        return result

    return step


def chain(mode):
    a, b = nd.array(common.normal(8, 8)), nd.array(common.normal(8, 8, seed=1))

    def step():
        x = a
        for _ in range(common.CHAIN_LENGTH // 4):
            x = nd.tanh((x + b) * 0.5 - a)
        return x.asnumpy()

    return step


def add(mode):
    a, b = nd.array(common.normal(8, 8)), nd.array(common.normal(8, 8, seed=1))

    def step():
        for _ in range(common.CHAIN_LENGTH):
            total = a + b
        return total.asnumpy()

    return step


def pretrained(name, x):
    return initialized(vision.get_model(name), x)


def quantized(net):
    net.hybridize(static_alloc=True, static_shape=True)
    calibration = gluon.data.DataLoader(gluon.data.ArrayDataset(common.images(16), np.zeros(16, "float32")), 8)
    return mx.contrib.quantization.quantize_net_v2(net, calib_mode="naive", calib_data=calibration, ctx=mx.cpu())


def inference(name, count, precision, mode):
    x = nd.array(common.images(count))
    net = pretrained(name, x)
    net = quantized(net) if precision == "int8" else net
    if mode == "hybridized":
        net.hybridize(static_alloc=True, static_shape=True)
    elif mode != "eager":
        net.optimize_for(x, backend=mode, static_alloc=True, static_shape=True)
    return lambda: net(x).asnumpy()


def loading(kind, path):
    """One pass over a file of JPEGs: decode, resize, crop, normalize and batch, on two threads or workers."""
    if kind == "ImageRecordIter":
        settings = {"resize": 256, "mean_r": 128, "mean_g": 128, "mean_b": 128, "scale": 1 / 64}
        source = mx.io.ImageRecordIter(
            path_imgrec=path, data_shape=(3, 224, 224), batch_size=32, preprocess_threads=2, **settings
        )

        def batches():
            source.reset()
            return (batch.data[0] for batch in source)
    else:
        change = gluon.data.vision.transforms
        steps = [change.Resize(256, True), change.CenterCrop(224), change.ToTensor(), change.Normalize(0.5, 0.25)]
        pictures = gluon.data.vision.ImageRecordDataset(path).transform_first(change.Compose(steps))
        source = gluon.data.DataLoader(pictures, 32, num_workers=2)

        def batches():
            return (images for images, _ in source)

    return lambda: [images[0].mean().asscalar() for images in batches()]
