"""Programs as people wrote them: no optimize_for and no flags. The same file runs on reglue and on the real MXNet."""

import tempfile
from pathlib import Path

import common
from on_gluon import initialized, sequence

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.model_zoo import vision


def dense(units, activation=None):
    return nn.Dense(units, activation, flatten=False)


class EncoderLayer(gluon.HybridBlock):
    def __init__(self, width=768, heads=12):
        super().__init__()
        self.heads, self.scale = heads, (width / heads) ** -0.5
        self.project, self.mix, self.first = dense(3 * width), dense(width), nn.LayerNorm()
        self.widen, self.narrow, self.second = dense(4 * width), dense(width), nn.LayerNorm()

    def hybrid_forward(self, F, x):
        parts = F.split(self.project(x), 3, axis=-1)
        query, key, value = (
            p.reshape((0, 0, self.heads, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0)) for p in parts
        )
        mixed = F.batch_dot(F.softmax(F.batch_dot(query, key, transpose_b=True) * self.scale), value)
        mixed = mixed.reshape((-4, -1, self.heads, 0, 0)).transpose((0, 2, 1, 3)).reshape((0, 0, -1))
        x = self.first(x + self.mix(mixed))
        return self.second(x + self.narrow(F.LeakyReLU(self.widen(x), act_type="gelu")))


class ChannelPReLU(gluon.HybridBlock):
    def __init__(self, channels):
        super().__init__()
        self.slope = self.params.get("slope_gamma", shape=(channels,))

    def hybrid_forward(self, F, x, slope):
        return F.LeakyReLU(x, slope * 0.25, act_type="prelu")


def proposal_net():
    """The first stage of a face detector, which is run on an image at many sizes."""
    first, second, third = ([nn.Conv2D(channels, 3), ChannelPReLU(channels)] for channels in (10, 16, 32))
    return sequence(*first, nn.MaxPool2D(ceil_mode=True), *second, *third, nn.Conv2D(6, 1))


def language_model(layer):
    return sequence(nn.Embedding(common.WORDS, 200), layer(200, 2), dense(common.WORDS))


MODELS = {
    "mlp": lambda: sequence(dense(256, "relu"), dense(256, "relu"), dense(10)),
    "resnet18": lambda: vision.resnet18_v1(),
    "cifar resnet18": lambda: vision.resnet18_v2(classes=10, thumbnail=True),
    "resnet50": lambda: vision.resnet50_v1(),
    "mobilenetv2": lambda: vision.mobilenet_v2_1_0(),
    "small mobilenet": lambda: vision.mobilenet0_25(),
    "squeezenet": lambda: vision.squeezenet1_1(),
    "pyramid": proposal_net,
    "encoder": lambda: sequence(EncoderLayer(), EncoderLayer(), nn.Dense(10)),
    "lstm": lambda: language_model(gluon.rnn.LSTM),
    "gru": lambda: language_model(gluon.rnn.GRU),
}


def prepared(model, shapes):
    inputs = [nd.array(common.model_input(model, shape)) for shape in shapes]
    return initialized(MODELS[model](), inputs[0]), inputs


def as_module(net, symbol, data, label=None):
    module = mx.mod.Module(symbol, label_names=label and ["softmax_label"])
    module.bind([("data", data.shape)], label and [("softmax_label", label[0].shape)], for_training=bool(label))
    values = {name: each.data() for name, each in net.collect_params().items()}
    module.init_params(arg_params=values, aux_params=values, allow_extra=True)
    return module


def predicting(how, model, shapes):
    net, inputs = prepared(model, shapes)
    net.hybridize(how != "eager")
    if how == "module":
        module = as_module(net, net(mx.sym.var("data")), inputs[0])

        def net(x):
            module.forward(mx.io.DataBatch([x]), is_train=False)
            return module.get_outputs()[0]

    elif how == "imported":
        net(inputs[0])
        with tempfile.TemporaryDirectory() as folder:
            net.export(prefix := str(Path(folder, "net")))
            net = gluon.SymbolBlock.imports(f"{prefix}-symbol.json", "data", f"{prefix}-0000.params")
    return lambda: [net(x).asnumpy() for x in inputs][-1]


def training(how, model, shapes):
    """A step returns the scores from before its update."""
    net, (x,) = prepared(model, shapes)
    label, (optimizer, settings) = nd.array(common.model_labels(model, x.shape)), common.optimizer_of(model)
    if how == "module":
        scores = net(mx.sym.var("data"))
        module = as_module(
            net, mx.sym.Group([mx.sym.SoftmaxOutput(scores, name="softmax"), mx.sym.BlockGrad(scores)]), x, [label]
        )
        module.init_optimizer(optimizer=optimizer, optimizer_params=settings)

        def step():
            module.forward_backward(mx.io.DataBatch([x], [label]))
            module.update()
            nd.waitall()
            return module.get_outputs()[1][0].asnumpy()

        return step
    net.hybridize(how != "eager")
    trainer, loss = gluon.Trainer(net.collect_params(), optimizer, settings), gluon.loss.SoftmaxCrossEntropyLoss()

    def step():
        with autograd.record():
            losses = loss(scores := net(x), label)
        losses.backward()
        trainer.step(len(label))
        nd.waitall()
        return scores[0].asnumpy()

    return step


def write_for_torch(model, shapes, folder):
    """Only reglue can. Return the path of the model as PyTorch source."""
    net, _ = prepared(model, shapes)
    net.export_torch(path := str(Path(folder, f"{model.replace(' ', '_')}_{shapes[0][0]}.py")))
    return path
