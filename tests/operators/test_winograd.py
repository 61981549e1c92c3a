"""Large 3 x 3 convolutions, against the direct method in float64."""

import numpy as np
import pytest
import torch

import mxnet as mx
from mxnet import autograd, nd
from reglue.ops import winograd


def error(got, want):
    return float(abs(got - want).max() / abs(want).max())


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize(("sides", "pad"), [((8, 8), (1, 1)), ((7, 10), (1, 1)), ((9, 6), (0, 2)), ((3, 3), (0, 0))])
@pytest.mark.parametrize("tracked", [(0, 1, 2), (0,), (1,)])
def test_values_and_gradients(monkeypatch, size, sides, pad, tracked):
    monkeypatch.setattr(winograd, "_CHUNK", 1)
    monkeypatch.setattr(winograd, "_TILES_PER_CHUNK", 9)
    stream = torch.Generator().manual_seed(0)
    operands = [torch.randn(shape, generator=stream) for shape in ((5, 3, *sides), (4, 3, 3, 3), (4,))]

    def run(function, dtype):
        inputs = [each.to(dtype).requires_grad_(i in tracked) for i, each in enumerate(operands)]
        output = function(*inputs)
        return output.detach(), *torch.autograd.grad(output.sin().sum(), [inputs[i] for i in tracked])

    want = run(lambda *inputs: torch.conv2d(*inputs, padding=pad), torch.float64)
    got = run(lambda *inputs: winograd.convolve(*inputs, pad=pad, size=size), torch.float32)
    assert max(map(error, got, want)) < 3e-5


def test_the_operator_uses_it_and_has_a_second_derivative(prefer):
    prefer("winograd 4")
    shapes, stream = ((2, 64, 32, 32), (64, 64, 3, 3)), np.random.RandomState(0)
    values = [stream.standard_normal(shape) for shape in shapes]

    def run(dtype, **options):
        x, weight = (nd.array(each, dtype=dtype) for each in values)
        weight.attach_grad()
        with autograd.record():
            y = nd.Convolution(x, weight, kernel=(3, 3), pad=(1, 1), num_filter=64, no_bias=True, **options)
            penalty = autograd.grad(y * y, [weight], create_graph=True)[0].square()
        penalty.backward()
        return y.asnumpy(), weight.grad.asnumpy()

    got, direct, want = run("float32"), run("float32", cudnn_off=True), run("float64")
    assert not np.array_equal(got[0], direct[0])
    assert error(got[0], want[0]) < 5e-6
    assert error(got[1], want[1]) < 2e-5


def test_counting_the_pixels_of_a_mask_is_exact(prefer):
    prefer("winograd 4")
    assert 4 in winograd.tile_sizes((32, 32), 64)
    mask = nd.ones((4, 64, 32, 32))
    mask[..., 13:] = 0
    ones = nd.ones((64, 64, 3, 3))
    net = mx.gluon.nn.HybridLambda(
        lambda F, x: F.Convolution(x, ones, kernel=(3, 3), pad=(1, 1), num_filter=64, no_bias=True)
    )
    for options in ({"active": False}, {}, {"backend": "packed"}):
        net.hybridize(**options)
        for _ in range(5):
            assert (net(mask).asnumpy()[..., 1:-1, 11:16] == [576, 384, 192, 0, 0]).all()
