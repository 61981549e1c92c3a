"""Blocks that read shapes, index, broadcast and take plain arguments give the formula's result in both modes."""

import copy
import json
import warnings

import numpy as np
import pytest

import mxnet as mx
from hybridize.helpers import line_of
from hybridize.twins import affine, both_modes, both_modes_of, close, sample
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn


@pytest.fixture
def numpy_mode():
    mx.npx.set_np()
    yield
    mx.npx.reset_np()


def test_input_shape_is_readable_and_follows_each_call():
    def swap_and_scale(F, x):
        batch, rows, cols = x.shape
        return x.reshape((batch, cols, rows)) / cols

    for net in both_modes_of(swap_and_scale):
        for batch, rows, cols in [(2, 3, 4), (1, 2, 5), (2, 3, 4)]:
            x = sample(batch, rows, cols)
            close(net(mx.nd.array(x)), x.reshape(batch, cols, rows) / cols)


def test_integer_index_selects_a_row():
    x = sample(3, 4)
    for net in both_modes_of(lambda F, x: x[0] * 2):
        close(net(mx.nd.array(x)), x[0] * 2)


def test_negative_index_counts_from_the_end_in_numpy_mode(numpy_mode):
    x = sample(4, 3)
    for net in both_modes_of(lambda F, x: x[-1] - x[-3]):
        close(net(mx.np.array(x)), x[-1] - x[-3])


def test_addition_and_subtraction_broadcast():
    x, row, col = sample(3, 4), sample(1, 4, seed=1), sample(3, 1, seed=2)
    for net in both_modes_of(lambda F, x, row, col: x + row - col):
        close(net(*map(mx.nd.array, (x, row, col))), x + row - col)


def test_python_number_argument_is_used_on_every_call():
    x = sample(2, 3)
    for net in both_modes_of(lambda F, x, heat: F.tanh(x / heat)):
        for heat in (0.5, 4.0):
            close(net(mx.nd.array(x), heat), np.tanh(x / heat))


def test_inputs_may_be_passed_by_keyword():
    class Blend(nn.HybridBlock):
        def hybrid_forward(self, F, x, plus, minus):
            return x + plus - minus

    x, a, b = (sample(2, 3, seed=seed) for seed in range(3))
    for net in both_modes(Blend):
        close(net(mx.nd.array(x), mx.nd.array(a), mx.nd.array(b)), x + a - b)
        close(net(mx.nd.array(x), minus=mx.nd.array(a), plus=mx.nd.array(b)), x + b - a)


def test_unused_input_does_not_stop_shape_inference():
    class Head(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.out = nn.Dense(2)

        def hybrid_forward(self, F, hint, x):
            return self.out(x)

    x = sample(3, 5)
    for net in both_modes(Head):
        close(net(mx.nd.ones((7,)), mx.nd.array(x)), affine(net.out, x))


def test_augmented_assignment_updates_an_intermediate():
    def accumulate(F, x):
        total = x * 2
        total += F.square(x)
        total *= 3
        return total

    x = sample(2, 3)
    for net in both_modes_of(accumulate):
        close(net(mx.nd.array(x)), (x * 2 + x**2) * 3)


def test_input_dtype_is_readable_and_follows_each_call():
    x, counts = sample(4), np.arange(4)
    for net in both_modes_of(lambda F, x, counts: x * counts.astype(x.dtype)):
        for dtype in ("float32", "float64"):
            got = net(mx.nd.array(x, dtype=dtype), mx.nd.array(counts, dtype="int32"))
            assert got.dtype == np.dtype(dtype)
            close(got, x * counts)


def test_broadcast_like_ignores_the_dtype_of_the_template():
    x = sample(1, 3)
    for net in both_modes_of(lambda F, x, template: F.broadcast_like(x, template)):
        got = net(mx.nd.array(x), mx.nd.zeros((4, 3), dtype="int32"))
        assert got.dtype == np.float32
        close(got, np.tile(x, (4, 1)))


def test_is_training_branch_follows_the_mode_of_each_call():
    x = sample(2, 3)
    for net in both_modes_of(lambda F, x: x * 2 if mx.autograd.is_training() else x - 1):
        with mx.autograd.record():
            close(net(mx.nd.array(x)), x * 2)
        close(net(mx.nd.array(x)), x - 1)


def test_attribute_changed_after_a_call_takes_effect():
    class Ceiling(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.limit = 0.5

        def hybrid_forward(self, F, x):
            return F.minimum(x, self.limit)

    x = sample(2, 4)
    for net in both_modes(Ceiling):
        close(net(mx.nd.array(x)), np.minimum(x, 0.5))
        net.limit = 0.1
        close(net(mx.nd.array(x)), np.minimum(x, 0.1))


def test_parameter_returned_as_the_output_receives_its_gradient():
    class Prior(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.mean = self.params.get("mean", shape=(3,), init=mx.init.Constant(2))

        def hybrid_forward(self, F, x, mean):
            return mean

    for net in both_modes(Prior):
        with mx.autograd.record():
            loss = net(mx.nd.zeros(1)).square().sum()
        loss.backward()
        close(net.mean.grad(), [4, 4, 4])


def test_layer_after_boolean_mask_infers_its_shape():
    class Kept(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.out = nn.Dense(2)

        def hybrid_forward(self, F, x, keep):
            return self.out(F.contrib.boolean_mask(x, keep))

    x = sample(4, 3)
    for net in both_modes(Kept):
        close(net(mx.nd.array(x), mx.nd.array([1, 0, 0, 1])), affine(net.out, x[[0, 3]]))


def test_product_gradient_is_finite_at_a_zero_factor():
    for net in both_modes_of(lambda F, x: F.prod(x, axis=1)):
        x = mx.nd.array([[2, 3, 5], [2, 0, 5], [0, 0, 5]])
        x.attach_grad()
        with mx.autograd.record():
            y = net(x)
        y.backward()
        close(x.grad, [[15, 10, 6], [0, 10, 0], [0, 0, 0]])


def test_take_along_a_middle_axis_gives_the_right_gradient():
    def pick(F, x, where):
        return F.take(F.tanh(x).transpose((0, 2, 1)), where, axis=1) * 3

    values = sample(2, 3, 5)
    for net in both_modes_of(pick):
        x = mx.nd.array(values)
        x.attach_grad()
        for _ in range(2):
            with mx.autograd.record():
                y = net(x, mx.nd.array([4, 1, 4]))
            y.backward()
            close(x.grad, (1 - np.tanh(values) ** 2) * [0, 3, 0, 0, 6])


each_mode = pytest.mark.parametrize("hybrid", [False, True], ids=["eager", "hybrid"])


def rand(*shape, seed=0):
    return np.random.RandomState(seed).uniform(0.5, 1.5, shape).astype("float32")


class PoissonLogProb(gluon.HybridBlock):
    def hybrid_forward(self, F, rate, counts):
        return F.sum(F.log(rate) * counts - rate, axis=1)


class StrictProduct(gluon.HybridBlock):
    def hybrid_forward(self, F, a, b):
        square = F.elemwise_mul(a, a)
        wrong = F.elemwise_mul(square, b)
        return F.elemwise_mul(wrong, a)


class Outer(gluon.HybridBlock):
    def __init__(self, inner):
        super().__init__()
        self.likelihood = inner

    def hybrid_forward(self, F, a, b):
        return self.likelihood(a, b)


@each_mode
def test_python_operators_broadcast_with_gradients(hybrid):
    rate, counts = rand(9963, 128), rand(9963, 1, seed=1)
    net = Outer(PoissonLogProb())
    net.hybridize(hybrid)
    r, c = nd.array(rate), nd.array(counts)
    r.attach_grad()
    c.attach_grad()
    with autograd.record():
        out = net(r, c)
    out.backward()
    np.testing.assert_allclose(out.asnumpy(), (np.log(rate) * counts - rate).sum(1), rtol=1e-4)
    np.testing.assert_allclose(r.grad.asnumpy(), counts / rate - 1, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(c.grad.asnumpy(), np.log(rate).sum(1, keepdims=True), atol=1e-3)


def test_export_spells_a_broadcasting_product_as_mxnet_needs(tmp_path):
    net = Outer(PoissonLogProb())
    net.hybridize()
    net(nd.ones((4, 3)), nd.ones((4, 1)))
    net.export(str(tmp_path / "m"))
    nodes = json.loads((tmp_path / "m-symbol.json").read_text())["nodes"]
    assert "broadcast_mul" in {node["op"] for node in nodes}


@each_mode
@pytest.mark.parametrize("warm", [False, True], ids=["first call", "after a good call"])
def test_shape_error_names_line_block_operator_and_shapes(hybrid, warm):
    net = Outer(StrictProduct())
    net.hybridize(hybrid)
    if warm:
        net(nd.ones((9963, 128)), nd.ones((9963, 128))).wait_to_read()
    with pytest.raises(mx.MXNetError) as caught:
        net(nd.ones((9963, 128)), nd.ones((9963, 1))).wait_to_read()
    text = str(caught.value)
    assert line_of(StrictProduct.hybrid_forward, "wrong =") in text
    for fact in ["elemwise_mul", "likelihood", "(9963, 128)", "(9963, 1)", "broadcast_mul"]:
        assert fact in text


class IgnoresCounts(gluon.HybridBlock):
    def hybrid_forward(self, F, users, items, item_counts, set_sizes):
        return F.broadcast_div(F.sum(users * items, axis=1, keepdims=True), set_sizes)


def test_unused_input_runs_and_is_named_once():
    net = IgnoresCounts()
    net.hybridize()
    values = [rand(4, 3), rand(4, 3, seed=1), rand(4, 3, seed=2), rand(4, 1, seed=3)]
    arrays = [nd.array(v) for v in values]
    for array in arrays:
        array.attach_grad()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        for _ in range(3):
            with autograd.record():
                out = net(*arrays)
            out.backward()
    expected = (values[0] * values[1]).sum(1, keepdims=True) / values[3]
    np.testing.assert_allclose(out.asnumpy(), expected, rtol=1e-5)
    assert not arrays[2].grad.asnumpy().any()
    assert sum("item_counts" in str(w.message) for w in seen) == 1


@pytest.mark.parametrize(
    ("function", "gradient"),
    [
        (lambda F, x: x * F.array([2, 3]), [2, 3]),
        (lambda F, x: x * copy.copy(x), [2, 4]),
        (lambda F, x: x * copy.deepcopy(x), [1, 2]),
    ],
)
@pytest.mark.parametrize("hybridized", [False, True])
def test_what_only_arrays_could_do_works_in_a_trace(function, gradient, hybridized):
    net = gluon.nn.HybridLambda(function)
    net.hybridize(hybridized, strict=True)
    for x in (nd.array([5, 7]), nd.array([1, 2])):
        x.attach_grad()
        with mx.autograd.record():
            net(x).backward()
    assert x.grad.asnumpy().tolist() == gradient
    assert not hasattr(mx.sym, "array")
