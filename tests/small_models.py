"""Small networks and inputs, for tests that are about something else."""

from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import nd
from mxnet.gluon import nn


def sample(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


def close(got, want):
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got.asnumpy(), want, rtol=1e-4, atol=1e-4)


def ready(*layers, hybrid=True, prefix="net_"):
    net = nn.HybridSequential(prefix=prefix)
    net.add(*layers)
    net.initialize(mx.init.Uniform(0.5))
    net.hybridize(hybrid)
    return net


def dense_net(width=5):
    """A two-layer network on rows of 7 features that has been called once, so it can be exported."""
    net = ready(
        nn.Dense(width, in_units=7, activation="tanh", prefix="hidden_"), nn.Dense(3, in_units=width, prefix="head_")
    )
    net(nd.ones((2, 7))).wait_to_read()
    return net


def stepped_trainer(net):
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    with mx.autograd.record():
        loss = net(nd.ones((2, 7)))
    loss.backward()
    trainer.step(2)
    return trainer


def good_params():
    """One 10 x 3 array named "arg:w". Offsets: 16 count, 28 storage, 32 ndim, 36 shape, 60 dtype, 184 names."""
    nd.save("good.params", {"arg:w": nd.ones((10, 3))})
    return Path("good.params").read_bytes()


def small_cnn(**flags):
    net = ready(nn.Conv2D(8, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.GlobalAvgPool2D(), nn.Dense(3))
    net.hybridize(**flags)
    return net


HYBRID_FLAGS = {
    "default": {},
    "static_shape": {"static_alloc": True, "static_shape": True},
}
