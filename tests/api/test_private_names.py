"""Attributes and helpers that MXNet never documented, but that programs and libraries use."""

import os
import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd, sym
from mxnet.contrib.amp.loss_scaler import LossScaler


def test_early_array_methods():
    array = nd.empty((3, 2))
    array._sync_copyfrom(np.arange(6).reshape(3, 2))
    array._slice(0, 2)._at(1)[:] = 9
    assert array.asnumpy().tolist() == [[0, 1], [9, 9], [4, 5]]
    assert nd._DTYPE_MX_TO_NP[nd._DTYPE_NP_TO_MX[np.int32]] is np.int32


def test_callbacks_see_the_arguments_of_fit_and_the_speedometers_state():
    seen, meter = [], mx.callback.Speedometer(2)
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
    )
    callbacks = [lambda param: seen.append((param.locals["num_epoch"], meter.init, meter.last_count)), meter]
    module.fit(mx.io.NDArrayIter(np.ones((6, 2)), np.ones(6), 2), num_epoch=1, batch_end_callback=callbacks)
    assert seen == [(1, False, 0), (1, True, 0), (1, True, 1)]


def test_clearing_the_cached_graph_traces_again(monkeypatch):
    monkeypatch.setenv("FACTOR", "2")  # which no guard watches
    net = gluon.nn.HybridLambda(lambda F, x: x * int(os.getenv("FACTOR")))
    net.hybridize()
    net(nd.ones(1))
    monkeypatch.setenv("FACTOR", "3")
    assert net(nd.ones(1)).asscalar() == 2
    net._cached_graph = ()
    assert net(nd.ones(1)).asscalar() == 3


x, y = sym.var("x"), sym.var("y")


def dense():
    return sym.FullyConnected(sym.var("data"), num_hidden=2, name="fc")


def test_bucketing_module_shows_its_settings():
    module = mx.mod.BucketingModule(lambda key: (dense(), ["data"], None), 1, fixed_param_names=["fc_bias"])
    module.bind([("data", (2, 3))])
    assert module._fixed_param_names == module._curr_module._fixed_param_names == ["fc_bias"]


def test_memory_is_reported_in_megabytes():
    """Programs take the figure from the third line before the end."""
    assert dense().simple_bind(mx.cpu(), data=(2, 3)).debug_str().split("\n")[-3] == "Total 0 MB allocated"
    module = mx.mod.Module(sym.relu(x), ["x"], None)
    module.bind([("x", (2, 2**17))], for_training=False)
    assert module._total_exec_bytes == module._exec_group._total_exec_bytes == 2


def test_gluon_offers_the_helpers_that_other_libraries_import():
    layer = gluon.model_zoo.vision.resnet._conv3x3(4, 2, 0)
    layer.initialize()
    layer._deferred_infer_shape(nd.ones((1, 3, 8, 8)))
    assert (layer.weight.shape, layer.bias) == ((4, 3, 3, 3), None)
    assert layer(nd.ones((1, 3, 8, 8))).shape == (1, 4, 4, 4)
    settings = {"kernel": (3, 3), "num_filter": 4, "no_bias": True}
    assert gluon.nn.conv_layers._infer_weight_shape("Convolution", (0, 3, 0, 0), settings)[1] == (4, 3, 3, 3)
    assert gluon.utils._brief_print_list(range(9), 3) == "'0', ..., '7', '8'"
    assert gluon.utils._brief_print_list("ab") == "'a', 'b'"


@pytest.mark.parametrize("kind", [gluon.data.dataloader.Queue, gluon.data.dataloader.SimpleQueue])
def test_the_queues_of_loaders_carry_arrays(kind):
    queue = kind()
    queue.put(nd.arange(2))
    assert queue.get().asnumpy().tolist() == [0, 1]


def test_indexed_records_show_their_index_file(tmp_path):
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    with mx.recordio.MXIndexedRecordIO(*paths, "w") as writer:
        writer.write_idx(0, b"first")
        writer.fidx.write("7\t0\n")
    with mx.recordio.MXIndexedRecordIO(*paths, "r") as reader:
        reader.fidx.seek(0)
        assert reader.fidx.read() == "0\t0\n7\t0\n"
        assert pickle.loads(pickle.dumps(reader)).read_idx(7) == b"first"
    assert reader.fidx.closed


def test_the_loss_scaler_goes_on_from_a_saved_state():
    weight = gluon.Parameter("weight", shape=(1,))
    weight.initialize()
    scaler = LossScaler()
    scaler._loss_scale, scaler._next_loss_scale, scaler._unskipped, scaler._scale_seq_len = 8.0, 4.0, 1, 3
    scales = []
    for _ in range(2):
        scaler.has_overflow([weight])
        scales.append(scaler.loss_scale)
    assert (scales, scaler._unskipped) == ([4, 8], 0)


def test_f1_offers_its_counts():
    metric = mx.metric.F1(average="micro")
    metric.update([nd.array([1, 0, 1, 0])], [nd.array([[0, 1]] * 4)])
    counts = metric.metrics
    assert (counts.precision, counts.recall, counts.false_positives, counts.total_examples) == (0.5, 1, 2, 4)
    metric.reset_local()
    counts.update_binary_stats(nd.array([1]), nd.array([[1, 0]]))
    assert (counts.recall, counts.global_recall) == pytest.approx((0, 2 / 3))
