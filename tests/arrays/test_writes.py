"""Writing to arrays, above all while recording."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd


def variable(values):
    x = nd.array(values)
    x.attach_grad()
    return x


def test_write_through_a_view_reaches_the_array_and_its_gradient():
    x = variable([[0, 1, 2], [3, 4, 5]])
    with autograd.record():
        y = x * x
        y[0] += 1
        y[1][1] = 5
    y.backward()
    np.testing.assert_array_equal(y.asnumpy(), [[1, 2, 5], [9, 5, 25]])
    np.testing.assert_array_equal(x.grad.asnumpy(), [[0, 2, 4], [6, 0, 10]])


def test_write_while_recording_leaves_what_the_tape_saved():
    x, mask = variable([1, 2]), nd.array([3, 4])
    with autograd.record():
        before = x * mask
        mask[:] = 10
        y = before + x * mask
    y.backward()
    np.testing.assert_array_equal(x.grad.asnumpy(), [13, 14])


def test_variable_cannot_be_written_while_recording():
    x = variable([1, 2])
    with autograd.record(), pytest.raises(mx.MXNetError, match="gradient attached"):
        x[0] = 5
    np.testing.assert_array_equal(x.asnumpy(), [1, 2])


def test_intermediate_is_a_constant_once_backward_has_freed_its_history():
    x, w = variable([2]), variable([3])
    with autograd.record():
        hidden = x * x
        first = hidden * w
    first.backward()
    with autograd.record():
        second = hidden * w * w
    second.backward()
    assert (x.grad.asscalar(), w.grad.asscalar()) == (12, 24)


def test_recorded_write_to_an_empty_view_beyond_the_memory():
    x = nd.ones((1, 2))
    x.attach_grad()
    with autograd.record():
        y = x * 2
        y[1:, 1] += x.sum()
        y *= 3
    y.backward()
    assert y.asnumpy().tolist() == x.grad.asnumpy().tolist() == [[6, 6]]
