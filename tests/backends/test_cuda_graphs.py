"""When a plan is replayed, and on which memory. With --device gpu the capture is real; on a CPU it is imitated."""

import pytest

import mxnet as mx
from hybridize.helpers import close, ready, sample
from mxnet import autograd, gluon
from reglue.backends import cuda_graphs


@pytest.fixture
def captures(device, monkeypatch):
    def imitation(function, inputs):
        inputs, outputs = list(inputs), function(*inputs)
        return (lambda: [old.copy_(new) for old, new in zip(outputs, function(*inputs))]), outputs

    made, capture = [], cuda_graphs.capture if device.device_type == "gpu" else imitation
    monkeypatch.setenv("MXNET_ENABLE_CUDA_GRAPHS", "1")
    monkeypatch.setattr(cuda_graphs, "capture", lambda *arguments: made.append(1) or capture(*arguments))
    monkeypatch.setattr(cuda_graphs, "is_on_gpu", lambda tensors: True)
    return made


def static(block):
    return ready(block, static_alloc=True, static_shape=True)


def test_replays_see_new_data_and_new_weights_and_keep_old_outputs(captures):
    net, inputs, outputs, wanted = static(gluon.nn.Dense(2, in_units=3)), [], [], []
    for seed in range(5):
        net.weight.set_data(sample(2, 3, seed=seed + 9))
        inputs.append(sample(4, 3, seed=seed))
        outputs.append(net(inputs[-1]))
        wanted.append(mx.nd.dot(inputs[-1], net.weight.data().T))
    for seed, (x, got, want) in enumerate(zip(inputs, outputs, wanted)):
        close(got, want)
        close(x, sample(4, 3, seed=seed))
    assert len(captures) == 1
    assert "replayed as a CUDA graph" in mx.debug.explain(net)


@pytest.mark.parametrize(
    ("block", "scope", "reason"),
    [
        (lambda: gluon.nn.Dropout(0.5), autograd.train_mode, "draws random numbers"),
        (gluon.nn.BatchNorm, autograd.train_mode, "writes to an input"),
        (lambda: gluon.nn.Dense(2), autograd.record, "recorded for autograd"),
    ],
)
def test_explain_says_why_there_is_no_graph(captures, block, scope, reason):
    net = static(block())
    with scope():
        for _ in range(4):
            net(sample(4, 3))
    assert reason in mx.debug.explain(net)
    assert not captures


def test_graphs_are_off_unless_asked_for(captures, monkeypatch):
    monkeypatch.delenv("MXNET_ENABLE_CUDA_GRAPHS")
    net = static(gluon.nn.Dense(2))
    for _ in range(4):
        net(sample(4, 3))
    assert not captures
