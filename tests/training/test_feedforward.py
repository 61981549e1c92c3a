"""FeedForward, and what it shares with Module."""

import logging

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym

pytestmark = pytest.mark.filterwarnings("ignore:mx.mod.Module replaces")


def dense():
    """Three outputs, each the sum of four inputs."""
    net = sym.FullyConnected(sym.var("data"), num_hidden=3, name="fc")
    return net, {"fc_weight": nd.ones((3, 4)), "fc_bias": nd.zeros(3)}


def regression():
    net, weights = dense()
    return mx.model.FeedForward(sym.LinearRegressionOutput(net, name="softmax"), arg_params=weights, aux_params={})


def test_feedforward_predicts_several_outputs_from_an_array():
    assert regression().predict(np.ones((2, 4), "float32")).tolist() == [[4, 4, 4]] * 2


def test_feedforward_ignores_the_dummy_labels_of_a_csv_file(tmp_path):
    np.savetxt(tmp_path / "rows.csv", np.ones((2, 4)), delimiter=",")
    rows = mx.io.CSVIter(data_csv=str(tmp_path / "rows.csv"), data_shape=(4,), batch_size=1)
    assert regression().predict(rows).tolist() == [[4, 4, 4]] * 2


def test_feedforward_scores_against_the_labels():
    assert regression().score(mx.io.NDArrayIter(np.ones((2, 4)), np.ones((2, 3)), 1), "mae") == 3


@pytest.mark.parametrize("in_store", [False, True])
def test_the_loop_of_feedforward_trains_its_dicts_in_place(in_store):
    model = regression()
    net, weights = model.symbol, model.arg_params
    batches = mx.io.NDArrayIter(np.ones((2, 4)), np.zeros((2, 3)), 2)
    names = net.list_arguments(), list(weights), []
    optimizer, store = mx.optimizer.SGD(learning_rate=0.3), mx.kv.create()
    mx.model._train_multi_device(
        net,
        [mx.cpu(0), mx.cpu(1)],
        *names,
        weights,
        {},
        0,
        1,
        None,
        optimizer,
        store,
        in_store,
        batches,
        None,
        mx.metric.MAE(),
    )
    np.testing.assert_allclose(weights["fc_bias"].asnumpy(), [-0.8] * 3, rtol=1e-6)


@pytest.mark.parametrize("array", [np.array, nd.array])
def test_a_metric_that_is_an_array_of_one_value_is_logged(caplog, array):
    module = mx.mod.Module(regression().symbol)
    batches = mx.io.NDArrayIter(np.ones((2, 4)), np.ones((2, 3)), 1)
    metric = mx.metric.np(lambda label, prediction: array([0.5]), "half")
    with caplog.at_level(logging.INFO):
        module.fit(batches, batches, metric, batch_end_callback=mx.callback.Speedometer(1, 1), num_epoch=1)
    for line in ("\thalf=0.500000", "Train-half=0.500000", "Validation-half=0.500000"):
        assert line in caplog.text
