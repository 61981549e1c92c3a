from typing import Any, assert_type

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from mxnet.gluon.data.vision import transforms
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

x = nd.ones((4, 3))


class Scale(nn.HybridBlock):
    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.weight = self.params.get("weight", shape=(1, units), init=mx.init.Constant(2))
            self.mask = self.params.get_constant("mask", np.ones(units))
            self.body = nn.Dense(units, "relu", weight_initializer="xavier", prefix="body_")

    def hybrid_forward(self, F, x, weight, mask):
        return F.broadcast_mul(self.body(x), weight), {"mask": mask}


class Pair(nn.Block):
    def forward(self, x: NDArray, scale: float = 1) -> tuple[NDArray, int]:
        return x * scale, len(x)


class Counted(nn.Dense):
    def __call__(self, x):
        return super().__call__(x)

    def hybrid_forward(self, F, x, weight, bias=None):
        return super().hybrid_forward(F, x, weight, bias)


class TwoLosses(gluon.loss.Loss):
    def hybrid_forward(self, F, pred, label):
        return {"l1": F.abs(pred - label), "l2": F.square(pred - label)}


class Plain(mx.optimizer.Optimizer):
    def update(self, index, weight, grad, state):
        weight[:] -= self._get_lr(index) * grad


class Identity(mx.init.Initializer):
    def _init_weight(self, name, arr):
        arr[:] = np.eye(*arr.shape)


# What a call returns
assert_type(nn.Dense(2)(x), NDArray)
assert_type(nn.Conv2D(8, (3, 3), strides=2)(mx.sym.var("data")), Symbol)
assert_type(gluon.loss.SoftmaxCELoss()(x, x, None), NDArray)
assert_type(Pair()(x, scale=2), tuple[NDArray, int])
assert_type(Scale(3)(x), Any)
TwoLosses(None, 0)(x, x)["l1"].backward()
lstm = gluon.rnn.LSTM(8, use_sequence_length=False)
assert_type(lstm(x), NDArray)
assert_type(lstm(x, [x, x]), tuple[NDArray, list[NDArray]])
outputs, states = gluon.rnn.GRUCell(8).unroll(5, x, merge_outputs=True)
output, states = gluon.rnn.LSTMCell(8)(x, states)

# Training
net = nn.HybridSequential()
net.add(Scale(3), nn.BatchNorm(), nn.MaxPool2D(2, None), nn.Dense(2))
net.initialize(mx.init.Mixed([".*"], [Identity()]), ctx=[mx.cpu(0), mx.cpu(1)])
net.hybridize(static_alloc=True)
net.cast(np.float16)
net[3].weight.lr_mult = 0.1
assert_type(net[:2], nn.HybridSequential)
schedule = mx.lr_scheduler.CosineScheduler(100, base_lr=0.1)
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "lr_scheduler": schedule})
gluon.Trainer([nn.Dense(2).weight], mx.optimizer.Adam(wd=1e-4), kvstore=mx.kv.create("local"))
dataset = gluon.data.ArrayDataset(np.ones((4, 3)), x, [1, 2, 3, 4])
prepare = transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor(), transforms.Normalize(0.5, (1, 2, 3))])
for data, label in gluon.data.DataLoader(dataset.transform_first(prepare), 2, shuffle=True):
    with autograd.record():
        losses = [gluon.loss.L2Loss()(net(part), label) for part in gluon.utils.split_and_load(data, [mx.cpu()])]
    autograd.backward(losses)
    gluon.utils.clip_global_norm([each.grad() for each in net.collect_params().values()], 1)
    trainer.step(data.shape[0])
first, second = net(x)
assert_type(gluon.utils.split_and_load(mx.np.ones(2), [mx.cpu()]), list[mx.np.ndarray])
weight = net.collect_params()["dense0_weight"]
assert_type(weight, gluon.Parameter)
assert_type(weight.data(), NDArray)
assert_type(weight.grad(mx.cpu()), NDArray)
assert_type(trainer.learning_rate, float)
weight.shape = (weight.shape[0], 3)
nn.Dense(2).bias.set_data(nn.BatchNorm().running_mean.data())

# Mistakes
nn.Dense("2")  # type: ignore[arg-type]
nn.Dense(2, activaton="relu")  # type: ignore[call-arg]
nn.Dense(2, weight_initializer=mx.init.Xavier)  # type: ignore[arg-type]
nn.Conv2D(8, 3 / 2)  # type: ignore[arg-type]
nn.Dense(2)(np.ones((4, 3)))  # type: ignore[type-var]
nn.Dense(2).weight.asnumpy()  # type: ignore[attr-defined]
Pair()(x, x, x)  # type: ignore[call-arg, arg-type]
net(x).numpy()  # type: ignore[union-attr]
net.parameters()  # type: ignore[attr-defined]
net.initialize(mx.cpu())  # type: ignore[arg-type]
net.initialize(ctx="cpu")  # type: ignore[arg-type]
net.params.get("weight", shpe=(2,))  # type: ignore[call-arg]
weight.data().detatch()  # type: ignore[attr-defined]
gluon.Trainer(net, "sgd")  # type: ignore[arg-type]
gluon.Trainer(net.collect_params, "sgd")  # type: ignore[arg-type]
trainer.step()  # type: ignore[call-arg]
mx.optimizer.SGD(lr=0.1)  # type: ignore[call-arg]
gluon.utils.split_and_load(x, mx.cpu())  # type: ignore[call-overload]
