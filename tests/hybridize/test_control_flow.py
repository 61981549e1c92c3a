"""foreach, while_loop and cond give the same values and gradients eagerly, hybridized and exported."""

import numpy as np
import pytest

import mxnet as mx
from hybridize import twins
from hybridize.helpers import close, hybridized, ready, sample, traces, with_gradients
from hybridize.twins import affine, both_modes, both_modes_of
from mxnet import gluon, nd
from mxnet.gluon import nn


class Recurrent(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.cell = gluon.rnn.GRUCell(3)

    def hybrid_forward(self, F, x):
        start = x[-1, :, :1].tile((1, 3))
        outputs, states = F.contrib.foreach(self.cell, x, [start])
        return outputs + states[0]


class Nested(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.yes, self.no = nn.Dense(2), nn.Dense(2)

    def hybrid_forward(self, F, x):
        def step(row, total):
            branches = lambda: self.yes(row), lambda: self.no(row) * 2
            return [], total + F.contrib.cond(row.sum() > 0, *branches)

        return F.contrib.foreach(step, x, x.sum(axis=0)[:, :2])[1]


class Halving(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.rate = self.params.get("rate", shape=(1,), init=mx.init.Constant(0.5))

    def hybrid_forward(self, F, x, rate):
        steps, (count, last) = F.contrib.while_loop(
            lambda count, value: count < 3,
            lambda count, value: (value * value, [count + 1, value * rate]),
            [F.zeros((1,)), x],
            max_iterations=5,
        )
        return steps + last * count


@pytest.mark.parametrize("make", [Recurrent, Nested, Halving])
def test_modes_agree(make, tmp_path):
    net = ready(make(), strict=True)
    inputs = [sample(6, 2, 4), sample(6, 2, 4), sample(7, 3, 4, seed=1)]
    got = [with_gradients(net, x) for x in inputs]  # hybridized first, so that it infers the shapes
    assert traces(net) == 1
    graph, weights = net.export(tmp_path / "net")
    imported = gluon.SymbolBlock.imports(graph, "data", weights)
    net.hybridize(False)
    for x, results in zip(inputs, got):
        for want, compiled, loaded in zip(with_gradients(net, x), results, with_gradients(imported, x), strict=True):
            close(compiled, want)
            close(loaded, want)


def test_gradient_of_a_loop_matches_its_formula():
    net = hybridized(lambda F, x: F.contrib.foreach(lambda row, p: ([], p * row), x, F.ones((1,)))[1])
    for _ in range(2):
        output, gradient = with_gradients(net, nd.array([2, 3, 5]))
        close(output, [30])
        close(gradient, np.array([15, 10, 6]) * sample(1, seed=9).asscalar())


def test_begin_state_gets_its_batch_size_through_the_loop():
    class Encoder(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = gluon.rnn.LSTMCell(3)

        def hybrid_forward(self, F, x):
            return F.contrib.foreach(self.cell, x, self.cell.begin_state(func=F.zeros))[0]

    net = ready(Encoder())
    for batch in (2, 5, 2):
        x = sample(4, batch, 6)
        close(net(x), net.cell.unroll(4, x, layout="TNC", merge_outputs=True)[0])


def test_shape_read_in_a_body_follows_each_call():
    net = hybridized(lambda F, x: F.contrib.foreach(lambda row, _: (row / len(row), []), x, [])[0])
    for width in (2, 4, 2):
        close(net(nd.ones((3, width))), np.full((3, width), 1 / width))


def test_value_read_in_a_body_falls_back_and_is_right_on_the_first_call():
    net = hybridized(lambda F, x: F.contrib.foreach(lambda row, _: (row * row.asscalar(), []), x, [])[0])
    with pytest.warns(UserWarning, match="reads the value"):
        close(net(nd.array([2, 3])), [[4], [9]])
    close(net(nd.array([4, 5])), [[16], [25]])


def test_branch_that_fails_matters_only_when_it_is_taken():
    net = hybridized(lambda F, x, flag: F.contrib.cond(flag, lambda: x + 1, lambda: x.reshape((7, 7))))
    with pytest.warns(UserWarning, match="eagerly"):
        close(net(nd.ones(2), nd.ones(1)), [2, 2])
    with pytest.raises(mx.MXNetError, match="Reshape"):
        net(nd.ones(2), nd.zeros(1))


def test_branches_may_differ_in_shape():
    net = hybridized(lambda F, x, flag: F.contrib.cond(flag, lambda: x, lambda: x[:1]) * x[1:2], strict=True)
    for flag, want in [(1, [2, 4, 6]), (0, [2]), (1, [2, 4, 6])]:
        close(net(nd.array([1, 2, 3]), nd.array([flag])), want)


def test_layers_inside_cond_infer_their_shapes():
    class Either(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.yes, self.no = nn.Dense(2), nn.Dense(2)

        def hybrid_forward(self, F, x, flag):
            return F.contrib.cond(flag, lambda: self.yes(x), lambda: self.no(x))

    x = twins.sample(3, 4)
    for net in both_modes(Either):
        twins.close(net(mx.nd.array(x), mx.nd.ones(1)), affine(net.yes, x))
        twins.close(net(mx.nd.array(x), mx.nd.zeros(1)), affine(net.no, x))


def test_while_loop_may_emit_its_state_unchanged():
    def repeat(F, x):
        steps, last = F.contrib.while_loop(
            lambda state: state < 100, lambda state: ([state], [state]), [x], max_iterations=3
        )
        return steps[0].sum(axis=0) + last[0]

    for net in both_modes_of(repeat):
        x = mx.nd.array([1.5])
        x.attach_grad()
        with mx.autograd.record():
            y = net(x)
        y.backward()
        twins.close(y, [6.0])
        twins.close(x.grad, [4.0])
