"""A served model follows its weights, whoever writes them and when."""

import sys
import threading

import numpy as np
import pytest
import torch

import mxnet as mx
from mxnet import autograd, gluon, nd
from reglue.backends import regions


def serve_during(write, predict):
    """Let another thread predict at each step of ``write``, as a scheduler may."""

    def between_steps(frame, event, argument):
        if event == "c_call":
            server = threading.Thread(target=predict)
            server.start()
            server.join(5)

    sys.setprofile(between_steps)
    try:
        write()
    finally:
        sys.setprofile(None)


@pytest.fixture(params=["onnxruntime", "openvino"])
def served(request):
    net, x = gluon.nn.Dense(4, in_units=4, use_bias=False), nd.ones((1, 4))
    net.initialize(mx.init.Zero())
    regions.builds.clear()
    net.optimize_for(x, backend=request.param)
    net(x)
    return net.weight, lambda: net(x).asnumpy().tolist()


def step(weight):
    mx.optimizer.SGD(learning_rate=1).update(0, weight.data(), -nd.ones((4, 4)), None)


WRITES = {
    "set_data": lambda weight: weight.set_data(nd.ones((4, 4))),
    "assignment": lambda weight: weight.data().__setitem__(slice(0, 4), 1),
    "an optimizer": step,
    "out": lambda weight: nd.ones((4, 4), out=weight.data()),
}


@pytest.mark.parametrize("write", WRITES)
def test_weights_that_are_set_while_another_thread_serves(served, write):
    weight, predict = served
    serve_during(lambda: WRITES[write](weight), predict)
    assert [predict() for _ in range(3)] == [[[4, 4, 4, 4]]] * 3
    assert [each.note for each in regions.builds.values()] == [None]  # it is back in its runtime


@pytest.mark.parametrize("taker", [nd.from_dlpack, torch.from_dlpack])
def test_a_write_through_an_earlier_dlpack_view(served, taker):
    weight, predict = served
    view = taker(weight.data().to_dlpack_for_write())
    for value in (1, 2):
        predict(), predict()
        view[:] = value
        assert predict() == [[4 * value] * 4]


def test_a_bound_weight_that_belongs_to_torch():
    weight, symbol = torch.zeros(2, 2), mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, no_bias=True)
    executor = symbol.optimize_for("onnxruntime").bind(mx.cpu(), [nd.ones((1, 2)), nd.from_dlpack(weight)])
    executor.forward()
    weight += 1
    np.testing.assert_equal(executor.forward()[0].asnumpy(), [[2, 2]])


def test_a_trainer_steps_while_another_thread_serves(served):
    weight, predict = served
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
    for steps in (1, 2, 3):  # the later ones replay a planned update
        with autograd.record():
            loss = -weight.data()
        loss.backward()
        serve_during(lambda: trainer.step(1), predict)
        assert [predict() for _ in range(3)] == [[[4 * steps] * 4]] * 3
    assert [each.note for each in regions.builds.values()] == [None]
