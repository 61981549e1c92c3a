"""Domain adaptation with three kinds of hand-made gradient.

A ``CustomOp`` gives a focal loss in NumPy, an ``autograd.Function`` reverses the gradient that reaches the encoder,
and a second-order penalty keeps the slope of the domain critic near one.
"""

import argparse
import json

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

BATCH, INPUTS, FEATURES = 12, 5, 4


class FocalLoss(mx.operator.CustomOp):
    def __init__(self, gamma):
        super().__init__()
        self.gamma = gamma

    @staticmethod
    def agreement(in_data):
        """Return the label as a sign, and the probability given to that label."""
        sign = 2 * in_data[1].asnumpy() - 1
        return sign, 1 / (1 + np.exp(-sign * in_data[0].asnumpy()))

    def forward(self, is_train, req, in_data, out_data, aux):
        _, p = self.agreement(in_data)
        self.assign(out_data[0], req[0], nd.array(-((1 - p) ** self.gamma) * np.log(p)))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        sign, p = self.agreement(in_data)
        slope = sign * (1 - p) ** self.gamma * (self.gamma * p * np.log(p) + p - 1)
        self.assign(in_grad[0], req[0], out_grad[0] * nd.array(slope))
        self.assign(in_grad[1], req[1], 0)


@mx.operator.register("focal_loss")
class FocalLossProp(mx.operator.CustomOpProp):
    def __init__(self, gamma="2"):
        super().__init__(need_top_grad=True)
        self.gamma = float(gamma)  # attributes arrive as strings

    def list_arguments(self):
        return ["logit", "label"]

    def list_outputs(self):
        return ["loss"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0]], [in_shape[0]], []

    def create_operator(self, ctx, shapes, dtypes):
        return FocalLoss(self.gamma)


class SquashAndReverse(autograd.Function):
    """``tanh`` going forward; its gradient times ``-strength`` going back."""

    def __init__(self, strength):
        super().__init__()
        self.strength = strength

    def forward(self, x):
        y = nd.tanh(x)
        self.save_for_backward(y)
        return y

    def backward(self, dy):
        (y,) = self.saved_tensors
        return -self.strength * dy * (1 - y * y)


class Classifier(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.encoder = nn.HybridSequential()
            self.encoder.add(nn.Dense(8, activation="softrelu"), nn.Dense(FEATURES))
            self.head = nn.Dense(1)

    def hybrid_forward(self, F, x, label):
        features = self.encoder(x)
        return features, F.Custom(self.head(features).reshape((-1,)), label, gamma=1.5, op_type="focal_loss")


class Critic(gluon.Block):
    """Linear in two fixed feature maps. MXNet 1.9 gets second derivatives right only for a last Dense layer."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.steps = nn.Dense(1, in_units=FEATURES)
            self.waves = nn.Dense(1, in_units=FEATURES, use_bias=False)

    def forward(self, x):
        return nd.elemwise_add(self.steps(nd.sigmoid(x)), self.waves(nd.sin(x)))


def gradient_penalty(critic, points):
    points.attach_grad()
    (slopes,) = autograd.grad(critic(points), [points], create_graph=True, retain_graph=True)
    return nd.square(nd.norm(slopes, axis=1) - 1).mean()


def seed_parameters(params, rng):
    """Draw every parameter from ``rng``, in name order."""
    for _, param in sorted(params.items()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        param.set_data(nd.array(rng.normal(0, scale, param.shape)))


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main(eager):
    rng = np.random.RandomState(9)
    source, target = nd.array(rng.normal(0, 1, (BATCH, INPUTS))), nd.array(rng.normal(0.7, 1.3, (BATCH, INPUTS)))
    labels = source[:, 0] + source[:, 1] > 0

    net, critic = Classifier(prefix="net_"), Critic(prefix="critic_")
    params = gluon.ParameterDict()
    params.update(net.collect_params())
    params.update(critic.collect_params())
    params.initialize()
    if not eager:
        net.hybridize()
    net(source, labels)  # settles the deferred shapes
    seed_parameters(params, rng)
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 0.25, "momentum": 0.5})

    history, critic_gradient_norms = [], []
    for _ in range(6):
        blend = nd.array(rng.uniform(size=(BATCH, 1)))
        with autograd.record():
            features, focal = net(source, labels)
            ours, theirs = SquashAndReverse(0.3)(features), SquashAndReverse(0.3)(net.encoder(target))
            gap = critic(theirs).mean() - critic(ours).mean()
            between = (blend * ours + (1 - blend) * theirs).detach()
            penalty = gradient_penalty(critic, between)
            loss = focal.mean() + gap + 2 * penalty
        loss.backward()
        critic_gradient_norms.append(critic.waves.weight.grad().norm().asscalar())
        trainer.step(1)
        history.append([term.asscalar() for term in (focal.mean(), gap, penalty)])

    symbol = mx.sym.Custom(logit=mx.sym.var("logit"), op_type="focal_loss", name="focal")
    return {
        "focal_gap_penalty": listed(history),
        "critic_gradient_norms": listed(critic_gradient_norms),
        "penalty_gradient_at_points": listed(BATCH * between.grad[:3]),
        "critic_weights": [listed(layer.weight.data()[0]) for layer in (critic.steps, critic.waves)],
        "encoder_weight": listed(net.encoder[0].weight.data()[:2]),
        "focal_per_sample": listed(net(source, labels)[1]),
        "symbol": [symbol.list_arguments(), symbol.list_outputs(), symbol.infer_shape(logit=(7,))],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
