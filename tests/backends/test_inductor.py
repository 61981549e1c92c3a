"""The inductor backend trains as eager code does."""

import shutil

import pytest

import mxnet as mx
from hybridize.helpers import close, ready, sample, with_gradients
from mxnet.gluon import nn


def network():
    mx.random.seed(0)
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(4, in_units=3), nn.BatchNorm(in_channels=4), nn.Dropout(0.3), nn.Activation("tanh"))
    return net


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_values_gradients_statistics_and_random_numbers_match_eager():
    results = []
    for options in ({"active": False}, {"backend": "inductor"}):
        net = ready(network(), **options)
        steps = [with_gradients(net, sample(5, 3, seed=seed)) for seed in range(3)]
        results.append([*steps[-1], net[1].running_var.data()])
    for got, want in zip(*results, strict=True):
        close(got, want)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_backward_runs_twice_over_a_retained_graph():
    net, x = ready(network(), backend="inductor"), sample(5, 3)
    for _ in range(3):
        with mx.autograd.record():
            y = net(x)
        y.backward()
    with mx.autograd.record():
        y = net(x)
    y.backward(retain_graph=True)
    first = net[0].weight.grad().copy()
    y.backward()
    close(net[0].weight.grad(), first)


def test_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(mx.MXNetError, match=r"needs a C\+\+ compiler.*no-such-compiler"):
        ready(network()).optimize_for(sample(5, 3), backend="inductor")
