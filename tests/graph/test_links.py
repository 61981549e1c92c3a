"""A model and its loss stay off torch's tape where they can, and give eager code's gradients however they are used."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import torch

import mxnet as mx
from mxnet import autograd, gluon, nd
from reglue.array.links import Link
from reglue.compile.linker import MOST_MISSES
from reglue.core import torch_private

pytestmark = pytest.mark.usefixtures("device")


class Setting:
    """A model and a loss that have been called often enough to have plans."""

    def __init__(self, active, grad_req="write"):
        stream = np.random.RandomState(0)
        self.net = gluon.nn.HybridSequential()
        self.net.add(*(gluon.nn.Dense(4, "tanh", in_units=4) for _ in range(3)))
        self.loss = gluon.loss.L2Loss()
        self.net.initialize()
        self.net.collect_params().setattr("grad_req", grad_req)
        for parameter in self.net.collect_params().values():
            parameter.set_data(nd.array(stream.uniform(-1, 1, parameter.shape)))
        self.x, self.label = (nd.array(stream.uniform(-1, 1, (4, 4))) for _ in range(2))
        self.x.attach_grad()
        self.net.hybridize(active)
        self.loss.hybridize(active)
        for _ in range(2):
            self.forward()[1].backward()

    def forward(self):
        with autograd.record():
            output = self.net(self.x)
            return output, self.loss(output, self.label)

    def gradients(self):
        return [self.x.grad.asnumpy(), *(each.grad().asnumpy() for each in self.net.collect_params().values())]


def plainly(it, output, loss):
    loss.backward()


def twice(it, output, loss):
    loss.backward(retain_graph=True)
    loss.backward()


def retained_and_then_used(it, output, loss):
    loss.backward(retain_graph=True)
    with autograd.record():
        total = loss.sum() * 3
    total.backward()


def with_a_head_gradient(it, output, loss):
    loss.backward(nd.arange(4))


def from_two_heads(it, output, loss):
    autograd.backward([loss, output])


def with_a_penalty(it, output, loss):
    with autograd.record():
        total = loss + output.abs().sum(axis=1)
    total.backward()


def after_a_use_of_the_output(it, output, loss):
    with autograd.record():
        output.sin()
    loss.backward()


def after_a_write_to_the_output(it, output, loss):
    with autograd.record():
        output[0] = 0
        loss = it.loss(output, it.label)
    loss.backward()


def through_the_model_again(it, output, loss):
    with autograd.record():
        loss = it.loss(it.net(it.net(output)), it.label)
    loss.backward()


def against_another_output(it, output, loss):
    for _ in range(2):
        with autograd.record():
            loss = it.loss(it.net(it.x), it.net(it.label))
        loss.backward()


def as_a_constant_afterwards(it, output, loss):
    loss.backward()
    with autograd.record():
        loss = it.loss(it.net(output), it.label)
    loss.backward()


def for_the_output(it, output, loss):
    it.x.grad[:] = autograd.grad(loss, [output])[0]


def for_an_output_whose_history_is_freed(it, output, loss):
    with autograd.record():
        other = it.loss(output, it.label * 2)
    loss.backward()
    it.x.grad[:] = autograd.grad(other, [output])[0]


def to_second_order(it, output, loss):
    with autograd.record():
        slope = autograd.grad(loss, [it.x], create_graph=True)[0].square()
    slope.backward()


def under_no_grad(it, output, loss):
    with torch.no_grad():
        loss.backward()
        assert not torch.is_grad_enabled()


def after_the_variable_is_replaced(it, output, loss):
    old = it.x.grad
    old[:] = 0
    it.x.attach_grad()
    loss.backward(nd.ones(4))
    it.x.grad[:] = old


def after_a_pickle(it, output, loss):
    it.label = pickle.loads(pickle.dumps(output))
    loss.backward()


USES = [
    plainly, twice, retained_and_then_used, with_a_head_gradient, from_two_heads, with_a_penalty,
    after_a_use_of_the_output, after_a_write_to_the_output, through_the_model_again, against_another_output,
    as_a_constant_afterwards, for_the_output, to_second_order, under_no_grad, after_the_variable_is_replaced,
    after_a_pickle, for_an_output_whose_history_is_freed,
]  # fmt: skip


@pytest.mark.parametrize("grad_req", ["write", "add"])
@pytest.mark.parametrize("use", USES)
def test_gradients_are_those_of_eager_code(use, grad_req):
    eager, hybridized = Setting(False, grad_req), Setting(True, grad_req)
    for it in (eager, hybridized):
        output, loss = it.forward()
        assert isinstance(loss._tape, Link) == (it is hybridized)
        use(it, output, loss)
    assert torch.is_grad_enabled()
    for got, want in zip(hybridized.gradients(), eager.gradients(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)


def test_a_plain_step_needs_no_engine(monkeypatch):
    it = Setting(True)
    want = it.gradients()
    it.net.collect_params().zero_grad()
    monkeypatch.delattr(torch_private, "run_backward")
    it.forward()[1].backward()
    np.testing.assert_equal(it.gradients(), want)


@pytest.mark.parametrize("head", [None, 2])
def test_a_second_loss_of_a_freed_output_is_refused(head):
    it = Setting(True)
    output, first = it.forward()
    with autograd.record():
        second = it.loss(output, it.label)
    first.backward()
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        second.backward(head and nd.full(4, head))


def test_a_plan_whose_links_keep_going_to_the_tape_stops_making_them():
    it, linked = Setting(True), []
    for _ in range(MOST_MISSES + 1):
        with autograd.record():
            output = it.net(it.x)
            linked.append(isinstance(output._tape, Link))
            output.sum()
    assert linked == [True] * MOST_MISSES + [False]


def test_a_long_chain_neither_recurses_nor_stays_alive():
    it = Setting(True)
    gc.disable()
    try:
        with autograd.record():
            output = it.net(it.x)
            first = weakref.ref(output._data)
            for _ in range(3000):
                output = it.net(output)
            assert isinstance(output._tape, Link) and first() is not None
            total = output.sum()
        total.backward()
        del output, total
        assert first() is None
    finally:
        gc.enable()


def test_an_output_that_is_kept_after_backward_holds_no_earlier_one():
    it = Setting(True)
    for _ in range(2):
        with autograd.record():
            features = it.net(it.x)
            output = it.net(features)
            loss = it.loss(output, it.label)
        assert isinstance(output._tape, Link)
        loss.backward()
    earlier = weakref.ref(features._data)
    del features
    assert earlier() is None
