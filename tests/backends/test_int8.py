"""Quantized models run on integer kernels, stay close to float, and survive a file."""

import ctypes
import re
from collections import Counter

import numpy as np
import onnx
import pytest
import torch

import mxnet as mx
from hybridize import twins
from hybridize.helpers import sample
from hybridize.twins import affine, close, ready
from mxnet import gluon, nd, sym
from mxnet.contrib import quantization
from mxnet.gluon import nn
from reglue.backends import cpu, onnxruntime, openvino
from reglue.passes.quantize import balanced

BACKENDS = ["aten", "onnxruntime", *["openvino"] * openvino.is_installed()]
X = sample(16, 3, 12, 12)


class Net(gluon.HybridBlock):
    """A residual sum, a depthwise convolution, both pools, a concatenation and a dense head."""

    def __init__(self):
        super().__init__(prefix="net_")
        with self.name_scope():
            self.stem, self.body = nn.HybridSequential(""), nn.HybridSequential("")
            self.stem.add(nn.Conv2D(16, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
            self.body.add(nn.Conv2D(16, 3, padding=1, groups=16, use_bias=False), nn.BatchNorm())
            self.body.add(nn.HybridLambda(lambda F, x: F.clip(x, 0, 6)), nn.Conv2D(16, 1), nn.BatchNorm())
            self.pool, self.head = nn.GlobalAvgPool2D(), nn.Dense(5)

    def hybrid_forward(self, F, x):
        x = self.stem(x)
        return self.head(self.pool(F.concat(F.relu(x + self.body(x)), x)))


@pytest.fixture
def net():
    mx.random.seed(0)
    net = Net()
    net.initialize(mx.init.Xavier(magnitude=6))
    net(X)
    for seed, parameter in enumerate(net.collect_params(".*(gamma|beta|mean|bias)").values()):
        parameter.set_data(sample(*parameter.shape, seed=seed))  # some scales are negative
    return net


def error(got, want):
    return ((got - want).norm() / want.norm()).asscalar()


def loader():
    return gluon.data.DataLoader(gluon.data.ArrayDataset(X, mx.nd.zeros(len(X))), 8)


def kernels(block, monkeypatch, tmp_path, x=X):
    """The operators that ONNX Runtime runs, after its own fusions."""
    original, path = onnxruntime.new_session, str(tmp_path / "optimized.onnx")
    monkeypatch.setattr(onnxruntime, "new_session", lambda model: original(model, path))
    block.optimize_for(x, backend="onnxruntime")
    block(x)
    assert mx.debug.explain(block).count(" region of ") == 1
    return Counter(node.op_type for node in onnx.load(path).graph.node)


@pytest.mark.parametrize("mode", ["none", "naive", "entropy"])
def test_every_backend_is_close_to_float(net, mode):
    small = quantization.quantize_net_v2(net, calib_mode=mode, calib_data=loader())
    for backend in BACKENDS:
        small.optimize_for(X, backend=backend)
        for x in (X, X[:3]):
            assert 1e-4 < error(small(x), net(x)) < 0.04, backend
        assert "runs in torch" not in mx.debug.explain(small)


def test_convolutions_sums_and_pools_stay_in_int8(net, monkeypatch, tmp_path):
    found = kernels(quantization.quantize_net(net, calib_mode="naive", calib_data=loader()), monkeypatch, tmp_path)
    fused = {"QLinearConv": 3, "QLinearAdd": 1, "QLinearConcat": 1, "QLinearGlobalAveragePool": 1, "QGemm": 1}
    assert {name: found[name] for name in fused} == fused
    assert (found["QuantizeLinear"], found["DequantizeLinear"]) == (1, 0)


def test_products_are_of_integers_without_calibration_too(net, monkeypatch, tmp_path):
    found = kernels(quantization.quantize_net(net), monkeypatch, tmp_path)
    assert (found["ConvInteger"], found["Conv"] + found["FusedConv"]) == (2, 1)  # the depthwise one is float
    assert not {"Gemm", "MatMul"} & set(found)


@pytest.mark.parametrize(
    "how",
    [
        {"exclude_layers": ["net_dense0_fwd"]},
        {"exclude_layers_match": ["dense"]},
        {"exclude_operators": ["FullyConnected"]},
    ],
)
def test_excluded_layer_keeps_its_float_weights(net, how):
    names = quantization.quantize_net(net, **how).collect_params()
    assert "net_dense0_weight" in names and "net_conv0_weight" not in names


def test_mistakes_are_named(net):
    with pytest.warns(UserWarning, match="no layer 'net_dense0'.*net_dense0_fwd"):
        quantization.quantize_net(net, exclude_layers=["net_dense0"])
    with pytest.warns(UserWarning, match="negative values of data"):
        quantization.quantize_net(net, "uint8", calib_mode="naive", calib_data=[X])
    for says, settings in {
        "needs calib_data": {"calib_mode": "naive"},
        "calib_mode": {"calib_mode": "best"},
        "no batches": {"calib_mode": "naive", "calib_data": []},
        "data holds NaN": {"calib_mode": "entropy", "calib_data": [X * np.nan]},
    }.items():
        with pytest.raises(ValueError, match=says):
            quantization.quantize_net(net, **settings)


def test_export_is_small_and_runs_fused_again(net, tmp_path):
    small = quantization.quantize_net(net, calib_mode="naive", calib_data=loader())
    graph, weights = small.export(tmp_path / "small")
    assert mx.nd.load(weights)["arg:quantized_net_conv0_weight"].dtype == np.int8
    again = gluon.SymbolBlock.imports(graph, "data", weights)
    again.hybridize(static_alloc=True)
    np.testing.assert_array_equal(again(X).asnumpy(), again(X).asnumpy())
    np.testing.assert_array_equal(again(X).asnumpy(), small(X).asnumpy())
    assert " region of " in mx.debug.explain(again)


def test_weights_of_8_bits_do_not_saturate_on_any_cpu(monkeypatch):
    net, x = nn.Conv2D(8, 1, weight_initializer="ones"), mx.nd.ones((1, 64, 4, 4))
    net.initialize()
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(cpu, "weight_bits", lambda: 8)
        small = quantization.quantize_net(net, calib_mode="naive", calib_data=[x])
    assert max(each.data().asnumpy().max() for each in small.collect_params(".*weight$").values()) == 127
    for backend in BACKENDS:
        small.optimize_for(x, backend=backend)
        assert error(small(x), 64 * mx.nd.ones((1, 8, 4, 4))) < 0.01


def test_channel_wise_keeps_the_small_outputs_of_a_dense_layer():
    net, x = nn.Dense(2, flatten=False, in_units=32), sample(4, 3, 32)
    net.initialize()
    net.weight.set_data(sample(2, 32) * mx.nd.array([[100], [0.1]]))
    errors = {}
    for granularity in ("tensor-wise", "channel-wise"):
        small = quantization.quantize_net_v2(net, quantize_granularity=granularity, calib_mode="naive", calib_data=[x])
        small.optimize_for(x)
        errors[granularity] = error(small(x)[:, :, 1], net(x)[:, :, 1])
    assert errors["channel-wise"] < 0.03 and errors["tensor-wise"] > 0.5


def test_entropy_clips_an_outlier_and_naive_does_not():
    net, x = nn.Dense(2), mx.nd.array(np.random.RandomState(0).randn(2000, 50))
    net.initialize()
    x[-1, 0] = 100
    reach = {}
    for mode in ("naive", "entropy"):
        small = quantization.quantize_net(net, calib_mode=mode, calib_data=[x[:1000], x[1000:]])
        reach[mode] = float(small._cached_graph[1].attr_dict()["data_quantize"]["max_calib_range"])
    assert reach["naive"] == 100 and 3 < reach["entropy"] < 20


def test_report_names_the_layer_that_loses_most(net):
    # One huge channel takes the whole range of a layer's data, and the layer does not even use it.
    net.body[3].weight.data()[0] *= 0
    net.head.weight.data()[:, 0] = 0
    net.body[4].beta.data()[0] = 500
    small = quantization.quantize_net(net, calib_mode="naive", calib_data=loader())
    report = quantization.error_report(net, small, loader())
    assert [layer.name for layer in report.layers] == [
        f"net_{name}_fwd" for name in ("conv0", "conv1", "conv2", "dense0")
    ]
    assert report.worth_excluding[0] == "net_dense0_fwd" and "net_conv0_fwd" not in report.worth_excluding
    assert report.outputs["net_dense0_fwd_output"] == pytest.approx(error(small(X), net(X)), rel=1e-3)
    assert "Worth excluding: net_dense0_fwd" in str(report)


def test_symbol_is_calibrated_by_an_iterator_or_by_a_monitor(net, tmp_path):
    net.export(tmp_path / "net")
    symbol, args, aux = mx.model.load_checkpoint(tmp_path / "net", 0)
    symbol = mx.sym.SoftmaxOutput(symbol, name="softmax")
    data = mx.io.NDArrayIter(X, mx.nd.zeros(16), 8)
    whole = quantization.quantize_model(symbol, args, aux, calib_data=data, calib_mode="naive", num_calib_examples=8)
    qsym, _, _, collector = quantization.quantize_graph(symbol, args, aux, calib_mode="naive", quantize_mode="smart")
    executor = symbol.bind(mx.cpu(), {**args, "data": X[:8], "softmax_label": mx.nd.zeros(8)}, aux_states=aux)
    executor.set_monitor_callback(collector.collect, monitor_all=True)
    want = executor.forward()[0]
    monitored = quantization.calib_graph(qsym, args, aux, collector, "naive")[0]
    # One way runs a plan and the other node by node, which on some CPUs round the last bit differently.
    ours, theirs = (re.split(r'(?<=_calib_range": ")([^"]+)', each.tojson()) for each in (monitored, whole[0]))
    assert ours[::2] == theirs[::2] and len(ours) > 1
    assert list(map(float, ours[1::2])) == pytest.approx(list(map(float, theirs[1::2])), rel=1e-6)
    module = mx.mod.Module(whole[0])
    module.bind(data.provide_data, data.provide_label, for_training=False)
    module.set_params(*whole[1:])
    assert error(module.predict(data)[:8], want) < 0.04


def test_layer_after_an_operator_that_is_left_to_torch_gets_its_weights_as_constants():
    net = nn.HybridSequential()
    net.add(nn.Dense(4), nn.HybridLambda(lambda F, x: F.erfinv(x.tanh() / 2)), nn.Dense(2))
    net.initialize()
    small = quantization.quantize_net(net, calib_mode="naive", calib_data=[X])
    assert error(small(X), net(X)) < 0.04
    ((replay,),) = small._compiler.replays.values()
    regions = [node for node in replay.recording.program.partitioned.operators if node.op == "_region"]
    assert [len(node.inputs) - len(node.values.constants) for node in regions] == [1, 1]


def test_numpy_mode(monkeypatch, tmp_path):
    class Residual(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2D(3, 1)

        def forward(self, x):
            return mx.npx.relu(self.conv(x) + x)

    with mx.np_shape(), mx.np_array():
        net, x = Residual(), X.as_np_ndarray()
        net.initialize()
        small = quantization.quantize_net(net, calib_mode="naive", calib_data=[x])
        assert type(small(x)) is mx.np.ndarray and abs(small(x) - net(x)).max() < 0.02
        assert kernels(small, monkeypatch, tmp_path, x)["QLinearAdd"] == 1


def test_rounding_errors_of_weights_cancel():
    units = 50 * torch.tensor(sample(8, 16, 3, 3).asnumpy())
    errors = balanced(units, 64) - units
    assert errors.abs().max() < 1 and errors.sum((2, 3)).abs().max() < 1 and errors.sum((1, 2, 3)).abs().max() < 0.51


def test_own_collector_decides_the_ranges(net):
    class Doubling:
        min_max_dict = {}

        def collect(self, name, handle):
            array = mx.nd.NDArray(ctypes.cast(handle, mx.base.NDArrayHandle), writable=False)
            self.min_max_dict[mx.base.py_str(name)] = 2 * array.min().asscalar(), 2 * array.max().asscalar()

    small = quantization.quantize_net_v2(net, calib_mode="customize", calib_data=[X], LayerOutputCollector=Doubling())
    reach = small._cached_graph[1].attr_dict()["data_quantize"]["max_calib_range"]
    assert float(reach) == pytest.approx(2 * X.max().asscalar())


def test_quantising_without_calibration_data_stays_close_to_float():
    """Alternating weight signs keep 8-bit kernels clear of saturation on any CPU."""
    x, net = twins.sample(4, 8), ready(nn.Dense(3, in_units=8))
    net.weight.set_data(mx.nd.array(np.abs(twins.sample(3, 8, seed=1)) * ([0.5, -0.5] * 4)))
    want = affine(net, x)
    small = mx.contrib.quantization.quantize_net_v2(
        net, calib_mode="none", data_shapes=[mx.io.DataDesc("data", x.shape)], ctx=mx.cpu()
    )
    close(small(mx.nd.array(x)), want, tol=0.05)


def dense():
    """Three outputs, each the sum of four inputs."""
    net = sym.FullyConnected(sym.var("data"), num_hidden=3, name="fc")
    return net, {"fc_weight": nd.ones((3, 4)), "fc_bias": nd.zeros(3)}


def to_int8(head, labels, label_name):
    net, weights = dense()
    batches = mx.io.NDArrayIter(np.ones((4, 4), "float32"), {label_name: labels}, 2)
    settings = {"label_names": [label_name], "calib_mode": "naive", "calib_data": batches, "quantized_dtype": "auto"}
    return mx.contrib.quantization.quantize_model(head(net), weights, {}, **settings)[0]


def test_calibration_feeds_the_labels_that_a_graph_returns():
    graph = to_int8(lambda net: sym.Group([net, sym.var("label")]), np.zeros((4, 2, 5)), "label")
    assert graph.list_outputs() == ["fc_output", "label"]


def test_a_quantized_graph_can_be_filled_by_an_initializer():
    graph = to_int8(lambda net: net, np.zeros(4), "softmax_label")
    module = mx.mod.Module(sym.load_json(graph.tojson()), label_names=None)
    module.bind([("data", (2, 4))], for_training=False)
    module.init_params(mx.init.Xavier())
    outputs = module.predict(nd.ones((2, 4))).asnumpy()
    assert outputs.shape == (2, 3)
    assert 0 < abs(outputs).max() <= 4
