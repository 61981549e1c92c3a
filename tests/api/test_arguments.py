"""Arguments as programs pass them, and what a wrong one is told."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd, sym


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: gluon.nn.Dense(2, activaton="relu"), "Dense .* 'activaton'. Did you mean 'activation'"),
        (lambda: mx.optimizer.create("adam", learningrate=1), "Adam .* Did you mean 'learning_rate'"),
    ],
)
def test_a_misspelt_keyword_gets_the_nearest(make, says):
    with pytest.raises(TypeError, match=says):
        make()


def _convolve_doubles():
    nd.Convolution(nd.ones((1, 1, 1), dtype="float64"), nd.ones((1, 1, 1)), kernel=1, num_filter=1, no_bias=True)


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        (lambda: gluon.nn.Dense(5 / 2), "Divide sizes with //"),
        (lambda: mx.debug.check(gluon.nn.Sequential(), nd.ones(1)), "needs a HybridBlock, but this is a Sequential"),
        (_convolve_doubles, r"Convert the float64 one with \.astype\('float32'\)"),
        (lambda: list(gluon.data.DataLoader([nd.ones(2), nd.ones(3)], 2, num_workers=1)), r"at .*test_arguments\.py"),
    ],
)
def test_everyday_mistakes_are_explained(mistake, says):
    with pytest.raises(mx.MXNetError, match=says):
        mistake()


def test_a_whole_float_is_a_size():
    layer = gluon.nn.Dense(1, in_units=4 / 2, weight_initializer="ones")
    layer.initialize()
    assert layer(nd.ones((1, 2))).asscalar() == 2


x, y = sym.var("x"), sym.var("y")


def test_operators_take_out_and_name_by_position():
    out = nd.zeros(2)
    assert nd.clip(nd.array([-1, 2]), 0, 1, out) is out
    assert out.asnumpy().tolist() == [0, 1]
    named = sym.Activation(x, "relu", "act", {"note": "kept"})
    assert (named.list_outputs(), named.attr("note")) == (["act_output"], "kept")


@pytest.mark.parametrize("call", [lambda: nd.relu(nd.ones(1), 3), lambda: sym.relu(x, y)])
def test_a_surplus_argument_is_not_taken_for_out_or_name(call):
    with pytest.raises(TypeError, match="too many positional arguments"):
        call()


def test_imdecode_takes_out_by_position():
    pixels = np.arange(48, dtype="uint8").reshape(4, 4, 3)
    _, content = mx.recordio.unpack(mx.recordio.pack_img((0, 0, 0, 0), pixels, 9, ".png"))
    assert (mx.image.imdecode(content, 1, False, None).asnumpy() == pixels).all()


def test_numpy_finds_the_dtype_of_an_array():
    assert np.dtype(nd.ones(2, dtype="int32")) == np.int32
