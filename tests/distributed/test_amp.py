"""Mixed precision, on the CPU."""

import contextlib

import numpy as np
import pytest

import mxnet as mx
from hybridize.helpers import ready, sample
from mxnet import autograd, gluon
from mxnet.contrib import amp
from reglue.core.modes import State


@pytest.fixture
def undo_init(monkeypatch):
    monkeypatch.setattr(State, "casting", None)
    monkeypatch.setattr(amp.amp, "_amp_initialized", False)


class Net(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.conv, self.norm, self.head = gluon.nn.Conv2D(3, 3, padding=1), gluon.nn.BatchNorm(), gluon.nn.Dense(4)

    def hybrid_forward(self, F, x):
        hidden = self.norm(self.conv(x)).relu()
        return self.head(hidden + x)


def assert_near(got, want):
    error = np.abs(got.astype("float32").asnumpy() - want.asnumpy()).max() / np.abs(want.asnumpy()).max()
    assert 0 < error < 0.03


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("active", [False, True])
def test_training_keeps_float32_weights_and_learns(dtype, active, undo_init):
    mx.random.seed(0)
    net, x, y = ready(Net(), active=False), sample(8, 3, 4, 4), mx.nd.arange(8) % 4
    want = net(x)
    amp.init(dtype)
    net.hybridize(active)
    assert net(x).dtype == x.astype(dtype).dtype
    assert_near(net(x), want)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
    amp.init_trainer(trainer)
    for _ in range(60):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), y)
            with amp.scale_loss(loss, trainer) as scaled:
                autograd.backward(scaled)
        trainer.step(8)
    assert loss.dtype == net.head.weight.data().dtype == np.float32
    assert loss.mean().asscalar() < 0.1


def test_overflow_skips_the_step_and_halves_the_scale(undo_init):
    amp.init("float16")
    net = gluon.nn.Dense(1, in_units=1, use_bias=False)
    net.initialize(mx.init.One())
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.25})
    amp.init_trainer(trainer)
    weights = []
    for _ in range(2):  # the first scale, 65536, is just beyond float16
        with autograd.record(), amp.scale_loss(net(mx.nd.ones((1, 1))), trainer) as scaled:
            scaled.backward()
        amp.unscale(trainer)
        trainer.step(1)
        weights.append(net.weight.data().asscalar())
    assert weights == [1, 0.75] and net.weight.grad().asscalar() == 1


@pytest.mark.parametrize("cast_params", [False, True])
def test_converted_block_is_close_and_exports(cast_params, tmp_path):
    net, x = ready(Net()), sample(2, 3, 4, 4)
    want = net(x)
    converted = amp.convert_hybrid_block(
        net, "bfloat16", excluded_sym_names=[net.head.prefix + "fwd"], cast_optional_params=cast_params
    )
    assert converted(x).dtype == np.float32
    assert_near(converted(x), want)
    narrow = [name for name, each in converted.params.items() if each.data().dtype != np.float32]
    assert narrow == [net.conv.weight.name, net.conv.bias.name] * cast_params
    graph, weights = converted.export(tmp_path / "net", remove_amp_cast=False)
    assert_near(gluon.SymbolBlock.imports(graph, "data", weights)(x), want)


def test_converted_bucketing_module_is_close():
    def sym_gen(length):
        hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, flatten=False, name="fc")
        return hidden.sum(axis=1), ("data",), None

    def predict(module):
        module.bind([("data", (2, 4, 5))], for_training=False)
        if not module.params_initialized:
            module.init_params(mx.init.Uniform(1))
        module.forward(mx.io.DataBatch([sample(2, 3, 5)], bucket_key=3, provide_data=[("data", (2, 3, 5))]))
        return module.get_outputs()[0]

    module = mx.mod.BucketingModule(sym_gen, 4, context=mx.cpu(1))
    want = predict(module)
    got = predict(amp.convert_bucketing_module(module, "bfloat16"))
    assert_near(got, want)
    assert got.context == mx.cpu(1)


@mx.operator.register("own_loss")
class OwnLossProp(mx.operator.CustomOpProp):
    def __init__(self):
        super().__init__(need_top_grad=False)

    def create_operator(self, ctx, shapes, dtypes):
        return OwnLoss()


class OwnLoss(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0])

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], in_data[0])


HEADS = {
    "softmax": lambda F, x: F.SoftmaxOutput(x, F.zeros(2)),
    "softmax with out_grad": lambda F, x: F.SoftmaxOutput(x, F.zeros(2), out_grad=True),
    "linear": lambda F, x: F.LinearRegressionOutput(x, x * 0),
    "logistic": lambda F, x: F.LogisticRegressionOutput(x, x * 0),
    "absolute": lambda F, x: F.MAERegressionOutput(x, x * 0),
    "hinge": lambda F, x: F.SVMOutput(x, F.zeros(2)),
    "MakeLoss": lambda F, x: F.MakeLoss(x * x, grad_scale=2),
    "make_loss": lambda F, x: F.make_loss(x * x),
    "custom": lambda F, x: F.Custom(x, op_type="own_loss"),
    "beside a plain loss": lambda F, x: F.make_loss(x) + x * x,
}


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("active", [False, True])
def test_a_loss_head_takes_the_steps_that_it_takes_without_scaling(head, active, undo_init):
    def trained(scales):
        weight, net = gluon.Parameter("w", shape=(2, 2), init="ones"), gluon.nn.HybridLambda(HEADS[head])
        weight.initialize()
        net.hybridize(active)
        trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 0.1})
        if scales:
            amp.init_trainer(trainer)
        for _ in range(3):
            with autograd.record(), (amp.scale_loss if scales else plain)(net(weight.data()), trainer) as loss:
                pass
            loss.backward()
            trainer.step(1)
        return weight.data().asnumpy()

    def plain(loss, trainer):
        return contextlib.nullcontext(loss)

    amp.init()
    np.testing.assert_allclose(trained(True), trained(False), rtol=1e-5)
