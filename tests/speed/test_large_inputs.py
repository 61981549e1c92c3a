"""Operators that take another way on large inputs, against plain formulas."""

import numpy as np
import pytest

from mxnet import autograd, nd
from reglue.ops.families.recurrent import Network


@pytest.mark.parametrize("is_ascend", [False, True])
@pytest.mark.parametrize("distinct", [3, 150, 10**6])
def test_topk_keeps_the_order_of_ties(distinct, is_ascend):
    values = np.random.RandomState(0).randint(distinct, size=(3, 200)).astype("float32")
    want = np.argsort(values if is_ascend else -values, kind="stable")[:, :10]
    np.testing.assert_array_equal(nd.topk(nd.array(values), k=10, is_ascend=is_ascend).asnumpy(), want)


def test_suppression_by_class_is_that_of_each_class_alone():
    stream = np.random.RandomState(0)
    corners, scores = stream.rand(1200, 2), stream.permutation(1200)[:, None] + 1.0
    rows = np.hstack([stream.randint(3, size=(1200, 1)), scores, corners, corners + 0.2]).astype("float32")

    def kept(part):
        result = nd.contrib.box_nms(nd.array(part), id_index=0).asnumpy()
        return result[result[:, 1] > 0]

    want = np.vstack([kept(rows[rows[:, 0] == kind]) for kind in range(3)])
    np.testing.assert_array_equal(kept(rows), want[np.argsort(-want[:, 1])])


def test_a_large_volume_is_convolved_as_a_small_one_is():
    def run(**options):
        x, weight = (
            nd.array(np.random.RandomState(0).randn(*shape)) for shape in ((1, 8, 12, 16, 16), (32, 8, 3, 3, 3))
        )
        weight.attach_grad()
        with autograd.record():
            y = nd.Convolution(x, weight, kernel=(3, 3, 3), pad=(1, 0, 1), num_filter=32, no_bias=True, **options)
        y.backward(y)
        return y.asnumpy(), weight.grad.asnumpy()

    for got, want in zip(run(), run(cudnn_off=True)):
        np.testing.assert_allclose(got, want, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("mode", ["gru", "rnn_tanh", "rnn_relu"])
def test_our_recurrent_layers_agree_with_those_of_torch(mode, order):
    """float64 takes torch's."""

    def run(dtype):
        size = Network(mode, 4, 2, 2, None).size(3)
        arrays = [
            nd.array(np.random.RandomState(0).randn(*each) / 2, dtype=dtype) for each in ((5, 2, 3), (size,), (4, 2, 4))
        ]
        for each in arrays:
            each.attach_grad()
        with autograd.record():
            output, last = nd.RNN(
                *arrays, state_size=4, num_layers=2, bidirectional=True, mode=mode, state_outputs=True
            )
            loss = output.sin().sum() + last.square().sum()
            loss = autograd.grad(loss, arrays, create_graph=True)[0].square() if order == 2 else loss
        loss.backward(retain_graph=True)
        loss.backward()
        return [each.asnumpy() for each in (output, last, *(array.grad for array in arrays))]

    for got, want in zip(run("float32"), run("float64")):
        np.testing.assert_allclose(got, want, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize("function", [nd.maximum, nd.minimum])
def test_a_large_extremum_has_the_gradients_of_a_small_one(function):
    def gradients(times):
        pair = [0, 1, 2, np.nan, 1, np.inf], [0, 2, 1, 1, np.nan, np.inf]
        a, b = (nd.tile(nd.array(each), times) for each in pair)
        a.attach_grad(), b.attach_grad()
        with autograd.record():
            result = function(a, b)
        result.backward(nd.tile(nd.array([1, np.inf, 3, 4, 5, 6]), times))
        return [each.asnumpy()[:6] for each in (result, a.grad, b.grad)]

    np.testing.assert_array_equal(gradients(2**12), gradients(1))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_rounding_is_exact_beside_a_half_and_for_large_odd_numbers(dtype):
    below, odd = np.nextafter(np.array(0.5, dtype), np.array(0, dtype)), 2 ** np.finfo(dtype).nmant + 1
    got = nd.round(nd.array([below, -below, 0.5, -2.5, odd, -odd], dtype=dtype)).asnumpy()
    np.testing.assert_array_equal(got, [0, 0, 1, -3, odd, -odd])
