import numpy as np
import pytest

import mxnet as mx
from hybridize import twins
from hybridize.twins import sample
from layers.cases import Unrolled, values
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn, rnn
from mxnet.gluon.contrib.rnn import VariationalDropoutCell

both_modes = pytest.mark.parametrize("hybridize", [False, True], ids=["eager", "hybridized"])


def ready(block, hybridize=False):
    block.initialize(mx.init.Uniform(0.5))
    block.hybridize(hybridize)
    return block


def close(got, want):
    np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-5, atol=1e-6)


@both_modes
@pytest.mark.parametrize("kind", [rnn.RNNCell, rnn.GRUCell])
def test_one_state_may_be_bare(kind, hybridize):
    cell, x, state = ready(kind(5), hybridize), values("x", (2, 3)), values("h", (2, 5))
    close(cell(x, state)[0], cell(x, [state])[0])


@both_modes
def test_lstm_cell_asks_for_two_states(hybridize):
    with pytest.raises(ValueError, match="LSTMCell takes a list of 2 states"):
        ready(rnn.LSTMCell(5), hybridize)(nd.ones((2, 3)), nd.ones((2, 5)))


@both_modes
def test_layer_returns_states_only_to_a_caller_who_gave_some(hybridize):
    layer, x = ready(rnn.LSTM(2), hybridize), values("x", (3, 4, 5))
    for _ in range(2):
        output, states = layer(x, layer.begin_state(4))
        close(layer(x), output)
        close(states[0][0], output[-1])


@both_modes
@pytest.mark.parametrize("kind", [rnn.RNN, rnn.GRU, rnn.LSTM])
def test_layer_with_lengths_equals_its_cells(kind, hybridize):
    layer = ready(kind(2, 2, bidirectional=True, use_sequence_length=True), hybridize)
    x, lengths = values("x", (4, 3, 2)), nd.array([2, 4, 1])
    output = layer(x, sequence_length=lengths)
    close(output, layer._unfuse().unroll(4, x, layout="TNC", merge_outputs=True, valid_length=lengths)[0])


def test_dropout_between_layers_follows_the_seed():
    layer, x = ready(rnn.GRU(8, 2, dropout=0.5, input_size=2)), values("x", (3, 2, 2))

    def run(seed):
        mx.random.seed(seed)
        with autograd.train_mode():
            return layer(x).asnumpy()

    assert np.array_equal(run(1), run(1))
    assert not np.allclose(run(1), run(2))


@both_modes
def test_unrolling_follows_the_dtype(hybridize):
    net = Unrolled(rnn.LSTMCell(2))
    net.cast("float64")
    assert ready(net, hybridize)(nd.ones((2, 3, 4), dtype="float64"))[0].dtype == np.float64


@both_modes
def test_zoneout_repeats_the_previous_output(hybridize):
    cell = ready(rnn.ResidualCell(rnn.ZoneoutCell(rnn.RNNCell(50), zoneout_outputs=0.5)), hybridize)
    x, states = nd.zeros((4, 50)), [values("h", (4, 50))]
    with autograd.train_mode():
        first, states = cell(x, states)
        second, _ = cell(x, states)
    first, second = first.asnumpy(), second.asnumpy()
    assert 0.3 < np.mean(second[first != 0] == first[first != 0]) < 0.7


@both_modes
@pytest.mark.parametrize("drop_states", [0, 0.1])
def test_variational_dropout_keeps_a_mask_for_one_sequence(drop_states, hybridize):
    net = ready(Unrolled(VariationalDropoutCell(rnn.RNNCell(40), 0, drop_states, 0.5)), hybridize)
    with autograd.train_mode():
        masks = [net(values("x", (2, 3, 2)))[0].asnumpy() == 0 for _ in range(3)]
    assert all((mask == mask[:, :1]).all() and mask.any() for mask in masks)
    assert not np.array_equal(masks[1], masks[2])


def by_attribute(layer):
    return {name: parameter.data() for name, parameter in layer._reg_params.items()}


def as_one_vector(layer):
    arrays = by_attribute(layer)
    return {
        "rnn_param": nd.concat(*(arrays[name].reshape(-1) for name in sorted(arrays, key=lambda n: "bias" in n)), dim=0)
    }


def with_numbered_dropouts(layer):
    return {name.replace(".1.", ".2."): each.data() for name, each in layer._collect_params_with_prefix().items()}


@pytest.mark.parametrize("naming", [by_attribute, as_one_vector, with_numbered_dropouts])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_parameters_load_under_every_naming(naming, bidirectional, tmp_path):
    saved, loaded, x = nn.HybridSequential(), nn.HybridSequential(), values("x", (3, 2, 4))
    for net in (saved, loaded):
        net.add(rnn.LSTM(3, 2, dropout=0.1, bidirectional=bidirectional))
    want = ready(saved)(x)
    nd.save(tmp_path / "file", {f"0.{name}": array for name, array in naming(saved[0]).items()})
    loaded.load_parameters(tmp_path / "file")
    close(loaded(x), want)


def test_gru_with_sequence_lengths_matches_the_unpadded_sequences():
    x, lengths = sample(4, 2, 3), [2, 4]
    for net in twins.both_modes(lambda: mx.gluon.rnn.GRU(5, use_sequence_length=True)):
        got = net(mx.nd.array(x), sequence_length=mx.nd.array(lengths))
        plain = mx.gluon.rnn.GRU(5, input_size=3, params=net.collect_params())
        for i, length in enumerate(lengths):
            twins.close(got[:length, i : i + 1], plain(mx.nd.array(x[:length, i : i + 1])).asnumpy())


def test_bidirectional_cell_unrolls_a_single_step():
    class Encoder(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.ahead, self.back = mx.gluon.rnn.RNNCell(2), mx.gluon.rnn.RNNCell(2)
            self.both = mx.gluon.rnn.BidirectionalCell(self.ahead, self.back)

        def hybrid_forward(self, F, x, lengths):
            return self.both.unroll(1, x, valid_length=lengths, merge_outputs=True)[0]

    x = sample(3, 1, 4)
    for net in twins.both_modes(Encoder):
        got = net(mx.nd.array(x), mx.nd.ones(3))
        halves = [np.tanh(x @ cell.i2h_weight.data().asnumpy().T) for cell in (net.ahead, net.back)]
        twins.close(got, np.concatenate(halves, axis=2))


each_mode = pytest.mark.parametrize("hybrid", [False, True], ids=["eager", "hybrid"])


def rand(*shape, seed=0):
    return np.random.RandomState(seed).uniform(0.5, 1.5, shape).astype("float32")


@each_mode
@pytest.mark.parametrize("cell_type", [gluon.rnn.GRUCell, gluon.rnn.RNNCell])
def test_cell_with_one_state_takes_it_bare_or_in_a_list(cell_type, hybrid):
    data, state = nd.array(rand(2, 3)), nd.array(rand(2, 5, seed=1))
    cell = cell_type(5)
    cell.initialize(mx.init.Xavier())
    cell.hybridize(hybrid)
    bare, _ = cell(data, state)
    cell.hybridize(False)
    listed, _ = cell(data, [state])
    assert bare.shape == (2, 5)
    np.testing.assert_allclose(bare.asnumpy(), listed.asnumpy(), rtol=1e-5, atol=1e-6)


@each_mode
def test_lstm_cell_says_that_it_needs_two_states(hybrid):
    cell = gluon.rnn.LSTMCell(5)
    cell.initialize()
    cell.hybridize(hybrid)
    with pytest.raises((ValueError, mx.MXNetError), match=r"(?is)LSTMCell.*(2|two) states"):
        cell(nd.ones((2, 3)), nd.ones((2, 5)))[0].wait_to_read()
