"""Every variant that a timing may choose gives the same results."""

import numpy as np
import pytest
import torch

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from reglue.core import torch_private
from reglue.passes import attention

needs_onednn = pytest.mark.skipif(torch_private.onednn_convolution() is None, reason="needs oneDNN")


def normal(*shape, seed=0, dtype="float32"):
    return nd.array(np.random.RandomState(seed).standard_normal(shape), dtype=dtype)


def assert_close(got, want, tolerance=2e-5):
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(np.nan_to_num(theirs)).max(), rtol=0)


def outcome(function, arrays, dtype, hybridized=False, order=1):
    block, arrays = nn.HybridLambda(function), [each.astype(dtype) for each in arrays]
    block.hybridize(hybridized)
    for each in arrays:
        each.attach_grad()
    for _ in range(1 + hybridized):
        with autograd.record():
            output = block(*arrays)
            loss = output * normal(*output.shape, seed=9, dtype=dtype)
            if order == 2:
                loss = autograd.grad(loss.tanh(), arrays[:1], create_graph=True)[0].square()
        loss.backward()
    return [each.asnumpy() for each in (output, block(*arrays), block(*arrays), *(each.grad for each in arrays))]


PRODUCTS = {
    "dense": (
        lambda F, x, w, b: F.FullyConnected(x, w, b, num_hidden=200, flatten=False).relu(),
        [(3, 50, 170), (200, 170), (200,)],
    ),
    "dot": (lambda F, a, b: F.dot(a, b), [(150, 170), (170, 200)]),
    "dot, both transposed": (lambda F, a, b: F.dot(a, b, True, True), [(170, 150), (200, 170)]),
    "dot of a slice": (lambda F, a, b: F.dot(a[:, ::2], b[:, 3:]), [(150, 340), (170, 200)]),
    "batch_dot": (lambda F, a, b: F.batch_dot(a, b, transpose_b=True), [(2, 150, 170), (2, 200, 170)]),
}


@needs_onednn
@pytest.mark.parametrize(("hybridized", "order"), [(False, 1), (True, 1), (False, 2), (True, 2)])
@pytest.mark.parametrize("variant", ["blas", "onednn", "convolution"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products(prefer, name, variant, hybridized, order):
    function, shapes = PRODUCTS[name]
    arrays, taken = [normal(*shape, seed=seed) / 4 for seed, shape in enumerate(shapes)], prefer(variant, "onednn")
    assert_close(
        outcome(function, arrays, "float32", hybridized, order), outcome(function, arrays, "float64", order=order)
    )
    assert variant in taken or (name, variant) == ("batch_dot", "convolution")


@needs_onednn
@pytest.mark.parametrize(
    ("variant", "layer", "shape"),
    [
        ("packed", lambda: nn.Dense(300), (64, 300)),
        ("packed convolution", lambda: nn.Dense(300), (64, 300)),
        ("packed convolution", lambda: nn.Dense(2100), (1, 2100)),
        ("packed", lambda: nn.Conv2D(128, 3, padding=1), (2, 128, 9, 9)),
    ],
)
def test_an_eager_layer_packs_its_weight_and_sees_every_write(prefer, variant, layer, shape):
    taken, net, x = prefer(variant), layer(), normal(*shape)
    net.initialize()
    want = net(x).asnumpy()
    writes = [
        lambda: net.weight.set_data(net.weight.data() * 2),
        lambda: net.weight.data()[:].__imul__(2),
        lambda: shared.mul_(2),
    ]
    for number, write in enumerate(writes):
        shared = torch.from_dlpack(net.weight.data()) if number == 2 else None
        assert_close([net(x).asnumpy() for _ in range(5)], [want] * 5)
        write()
        want = want * 2
    assert_close([net(x).asnumpy()], [want])
    assert taken.count(variant) == 2


@pytest.mark.parametrize("variant", ["direct", "winograd 2", "winograd 4"])
def test_a_chain_of_convolutions_trains_with_channels_last(prefer, variant):
    def chain(F, x, first, second):
        y = F.Convolution(x, first, kernel=(3, 3), pad=(1, 1), num_filter=48, no_bias=True).tanh()
        return F.Convolution(y, second, kernel=(3, 3), num_filter=48, no_bias=True).tanh() + y[:, :, 1:-1, 1:-1]

    arrays, taken = [normal(2, 48, 23, 26), *(normal(48, 48, 3, 3, seed=n) / 20 for n in (1, 2))], prefer(variant)
    assert_close(outcome(chain, arrays, "float32", hybridized=True), outcome(chain, arrays, "float64"))
    assert variant in taken


def by_products(F, x, mask=lambda F, scores: F.softmax(scores)):
    queries, keys, values = F.split(x, 3, axis=2)
    return F.batch_dot(mask(F, F.batch_dot(queries, keys, transpose_b=True) / 3), values)


def lengths(F, *values):
    return F.broadcast_to(nd.array(values * (6 // len(values)), dtype="int32").reshape((6, 1)), (6, 6))


def interleaved(F, x):
    scores = F.contrib.interleaved_matmul_selfatt_qk(x.reshape((6, 3, -1)), heads=2)
    weights = F.softmax(scores, lengths(F, 2, 6, 5), use_length=True)
    return F.contrib.interleaved_matmul_selfatt_valatt(x.reshape((6, 3, -1)), weights, heads=2)


def across(F, x):
    memory, queries = x.reshape((9, 2, -1)), x.reshape((12, 2, -1))[:5, :, :12]
    scores = F.contrib.interleaved_matmul_encdec_qk(queries, memory, heads=3)
    return F.contrib.interleaved_matmul_encdec_valatt(memory, F.softmax(scores), heads=3)


ATTENTIONS = {
    "plain": by_products,
    "bias": lambda F, x: by_products(F, x, lambda F, s: F.softmax(s + (F.arange(6, dtype=s.dtype) > 3) * -1e9)),
    "learned bias": lambda F, x: by_products(F, x, lambda F, s: F.softmax(x[:, :1, :6] + s)),
    "a row that sees nothing": lambda F, x: by_products(
        F, x, lambda F, s: F.softmax(s, lengths(F, 0, 3), use_length=True)
    ),
    "interleaved": interleaved,
    "across": across,
}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention(prefer, monkeypatch, name, order):
    monkeypatch.setattr(attention, "LARGE", 1)
    arrays, taken = [normal(6, 6, 12)], prefer("at once")
    want = outcome(ATTENTIONS[name], arrays, "float64", order=order)
    assert_close(outcome(ATTENTIONS[name], arrays, "float32", True, order), want)
    assert taken.count("at once") == 2


@pytest.mark.parametrize("offset", [-1e9, -1e18])
def test_attention_has_the_gradient_of_a_row_that_is_masked_whole(prefer, monkeypatch, offset):
    def padded(F, x):
        return by_products(F, x, lambda F, s: F.softmax(s + (F.arange(6).reshape((6, 1)) > 3) * offset))

    monkeypatch.setattr(attention, "LARGE", 1)
    arrays, taken = [normal(6, 6, 12)], prefer("at once")
    assert_close(outcome(padded, arrays, "float32", hybridized=True), outcome(padded, arrays, "float32"))
    assert "at once" in taken


def test_attention_keeps_nan(prefer, monkeypatch):
    monkeypatch.setattr(attention, "LARGE", 1)
    prefer("at once")
    net, x = nn.HybridLambda(lambda F, x, bias: by_products(F, x, lambda F, s: F.softmax(s + bias))), normal(6, 6, 12)
    bias = nd.array([0, 0, -np.inf, 0, 0, 0]).reshape((6, 1))
    want = net(x, bias).asnumpy()
    net.hybridize()
    assert_close([net(x, bias).asnumpy() for _ in range(2)], [want] * 2)
    assert np.isnan(want).any() and "attention" in mx.debug.explain(net)


def test_a_large_clip_passes_the_gradient_on_its_bounds():
    x = nd.tile(nd.array([-1e-40, 0, 3, 6, np.nextafter(np.float32(6), np.float32(7))]), 2**12)
    x.attach_grad()
    with autograd.record():
        y = x.clip(0, 6)
    y.backward()
    np.testing.assert_array_equal(x.grad.asnumpy(), np.tile([0, 1, 1, 1, 0], 2**12))


def test_cross_entropy_has_one_kernel_for_its_gradient():
    def loss(F, x):
        return gluon.loss.SoftmaxCrossEntropyLoss(axis=1)(x.tanh() * 3, F.ones((2, 4), dtype=x.dtype))

    arrays = [normal(2, 3, 4)]
    assert_close(outcome(loss, arrays, "float32", hybridized=True), outcome(loss, arrays, "float64"))
    net = nn.HybridLambda(loss)
    net.hybridize()
    arrays[0].attach_grad()
    with autograd.record():
        net(*arrays), net(*arrays)
    assert "cross_entropy_gradient" in mx.debug.explain(net)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_strided_pointwise_convolution_of_few_channels_trains(layout):
    """With channels last, oneDNN would write past its buffer."""

    def gradients(dtype):
        mx.random.seed(0)
        net = gluon.nn.HybridSequential()
        net.add(gluon.nn.Conv2D(4, 3, padding=1, layout=layout), gluon.nn.Conv2D(6, 1, strides=2, layout=layout))
        net.initialize()
        x = nd.random.uniform(shape=(10, 16, 16, 16))
        net(x)
        net.cast(dtype)
        net.hybridize()
        for _ in range(4):
            with autograd.record():
                loss = net(x.astype(dtype)).square()
            loss.backward()
        return net[1].weight.grad().asnumpy()

    np.testing.assert_allclose(gradients("float32"), gradients("float64"), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("product", ["blas", "onednn", "convolution"])
def test_pointwise_strided_and_heavy_filters_train_as_products(prefer, hybridized, product):
    def chain(F, x, first, bias, second, third):
        y = F.Convolution(x, first, bias, kernel=(1, 1), num_filter=192).relu()
        y = F.Convolution(y, second, kernel=(3, 3), stride=(2, 2), pad=(1, 1), num_filter=128, no_bias=True).tanh()
        return F.Convolution(y[:, :, :4, :4], third, kernel=(3, 3), pad=(1, 1), num_filter=128, no_bias=True)

    shapes = (192, 96, 1, 1), (192,), (128, 192, 3, 3), (128, 128, 3, 3)
    arrays = [normal(8, 96, 16, 16), *(normal(*shape, seed=1) / 20 for shape in shapes)]
    taken = prefer("unfolded", product)
    assert_close(outcome(chain, arrays, "float32", hybridized), outcome(chain, arrays, "float64"))
    assert taken.count("unfolded") == 3


@needs_onednn
@pytest.mark.parametrize("variant", ["packed", "packed convolution"])
def test_a_packed_weight_serves_other_batch_sizes(prefer, variant):
    taken, net = prefer(variant), nn.Dense(301, in_units=299)
    net.initialize()
    for rows in (64, 64, 64, 64, 64, 47, 500):
        x = normal(rows, 299)
        assert_close([net(x).asnumpy()], [x.asnumpy() @ net.weight.data().asnumpy().T])
    assert variant in taken
