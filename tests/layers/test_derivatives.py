"""Gradients that MXNet got wrong or lacked, against finite differences."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from mxnet.gluon import nn

both_modes = pytest.mark.parametrize("hybridize", [False, True], ids=["eager", "hybridized"])


def sample(*shape, seed=0):
    return nd.array(np.random.RandomState(seed).uniform(-1, 1, shape), dtype="float64")


def slopes(function, array, step=1e-6):
    """Central differences of a scalar function in each element of ``array``, which it reads."""
    centre, found = array.asnumpy(), np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        for sign in (1, -1):
            moved = centre.copy()
            moved[index] += sign * step
            array[:] = moved
            found[index] += sign * function() / (2 * step)
    array[:] = centre
    return found


def ready(net, hybridize):
    net.cast("float64")
    net.initialize(mx.init.Normal(1))
    net.hybridize(hybridize)
    return net


@both_modes
def test_gradient_penalty_through_dense_layers(hybridize):
    net, x = nn.HybridSequential(), sample(3, 4)
    net.add(nn.Dense(5, "tanh", in_units=4), nn.Dense(2, "sigmoid", in_units=5))
    ready(net, hybridize)
    x.attach_grad()

    def penalty():
        with autograd.record():
            return autograd.grad(net(x), [x], create_graph=True)[0].square().sum()

    penalty().backward()
    arrays = [x, *(parameter.data() for parameter in net.collect_params().values())]
    for array, gradient in [(array, array.grad.asnumpy()) for array in arrays]:
        assert abs(gradient).max() > 1e-6
        np.testing.assert_allclose(gradient, slopes(lambda: penalty().asscalar(), array), rtol=1e-5, atol=1e-8)


@both_modes
@pytest.mark.parametrize("channels", [1, 3])
def test_slope_of_prelu_learns(channels, hybridize):
    net, x = nn.HybridSequential(), sample(2, 3, 4)
    net.add(nn.Dense(4, flatten=False, in_units=4), nn.PReLU(in_channels=channels), nn.Dense(1, in_units=12))
    slope = ready(net, hybridize)[1].alpha
    for _ in range(2):
        with autograd.record():
            total = net(x).square().sum()
        total.backward()
        want = slopes(lambda: net(x).square().sum().asscalar(), slope.data())
        np.testing.assert_allclose(slope.grad().asnumpy(), want, rtol=1e-5, atol=1e-7)


def test_modulated_deformable_convolution():
    inputs = [sample(1, 2, 3, 3), sample(1, 8, 2, 2, seed=1), sample(1, 4, 2, 2, seed=2), sample(1, 2, 2, 2, seed=3)]

    def total():
        return nd.contrib.ModulatedDeformableConvolution(*inputs, kernel=(2, 2), num_filter=1, no_bias=True).sum()

    for array in inputs:
        array.attach_grad()
    with autograd.record():
        result = total()
    result.backward()
    for array in inputs:
        np.testing.assert_allclose(array.grad.asnumpy(), slopes(lambda: total().asscalar(), array), atol=1e-7)


def test_sparseness_penalty_follows_the_moving_mean():
    x, mean = nd.array([[0.2, 0.6], [0.4, 0.8]]), nd.array([0.5, 0.5])
    x.attach_grad()
    with autograd.record():
        y = nd.IdentityAttachKLSparseReg(x, mean, sparseness_target=0.1, penalty=2, momentum=0.5)
    y.backward()
    moved = np.array([0.4, 0.6])
    np.testing.assert_allclose(mean.asnumpy(), moved, rtol=1e-6)
    np.testing.assert_allclose(x.grad.asnumpy(), [1 + 2 * (0.9 / (1 - moved) - 0.1 / moved)] * 2, rtol=1e-5)


def test_backward_after_a_prediction_uses_the_mask_that_it_drew():
    executor = mx.sym.Dropout(mx.sym.var("x"), mode="always").simple_bind(mx.cpu(), x=(100,))
    (output,) = executor.forward(x=nd.ones(100))
    executor.backward(nd.ones(100), is_train=False)
    np.testing.assert_array_equal(executor.grad_dict["x"].asnumpy(), output.asnumpy())


def test_ctc_ignores_what_pads_the_scores():
    scores = nd.array([[[1, 2]], [[np.nan, np.nan]]])
    scores.attach_grad()
    with autograd.record():
        loss = nd.ctc_loss(scores, nd.array([[1]]), nd.array([1]), use_data_lengths=True)
    loss.backward()
    blank = 1 / (1 + np.e)
    np.testing.assert_allclose(scores.grad.asnumpy(), [[[blank, -blank]], [[0, 0]]], rtol=1e-5)
