"""Fused regions in ONNX Runtime give what the plain operators give, and follow their weights."""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import mxnet as mx
from hybridize.helpers import close, ready, sample, with_gradients
from mxnet import gluon
from mxnet.gluon import nn
from reglue.backends import onnxruntime, openvino


@pytest.fixture
def sessions(monkeypatch):
    """The ONNX models that sessions were made for."""
    made, original = [], onnxruntime.new_session

    def counting(model):
        session = original(model)
        made.append(model)
        return session

    monkeypatch.setattr(onnxruntime, "new_session", counting)
    return made


def network(*layers):
    net = nn.HybridSequential()
    with net.name_scope():
        net.add(nn.Conv2D(4, 3, padding=1), *layers)
    ready(net, active=False)(sample(2, 3, 7, 7))
    for seed, parameter in enumerate(net.collect_params().values()):
        values = sample(*parameter.shape, seed=seed)
        parameter.set_data(values.abs() + 0.5 if "var" in parameter.name else values)
    return net


def function(body):
    return nn.HybridLambda(body)


LAYERS = {
    "batch norm": lambda: nn.BatchNorm(),
    "batch norm without scale": lambda: nn.BatchNorm(scale=False),
    "grouped dilated convolution": lambda: nn.Conv2D(6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2),
    "deconvolution": lambda: nn.Conv2DTranspose(2, 3, 2, 1, output_padding=1),
    "max pool": lambda: nn.MaxPool2D(3, 2, 1),
    "max pool rounded up": lambda: nn.MaxPool2D(2, 2, ceil_mode=True),
    "average pool": lambda: nn.AvgPool2D(3, 2, 1),
    "average pool without padding": lambda: nn.AvgPool2D(3, 3, 1, count_include_pad=False, ceil_mode=True),
    "global pools": lambda: function(
        lambda F, x: F.Pooling(x, global_pool=True) + F.Pooling(x, global_pool=True, pool_type="avg")
    ),
    "prelu": lambda: nn.PReLU(in_channels=4),
    "elu selu gelu": lambda: function(
        lambda F, x: sum(F.LeakyReLU(x, act_type=a) for a in ("elu", "selu", "gelu", "leaky", "rrelu"))
    ),
    "activations": lambda: function(
        lambda F, x: sum(F.Activation(x, a) for a in ("relu", "tanh", "sigmoid", "softrelu", "softsign"))
    ),
    "instance norm": lambda: nn.InstanceNorm(scale=True),
    "lrn": lambda: function(lambda F, x: F.LRN(x, nsize=3, alpha=0.5)),
    "softmax": lambda: function(lambda F, x: F.softmax(x, axis=1, temperature=2) + F.log_softmax(x)),
    "arithmetic": lambda: function(
        lambda F, x: F.maximum(1 - x / 3, 0.2) ** 2 * x.clip(-1, 0.5) + 2 / (x.square() + 1)
    ),
    "moves": lambda: function(
        lambda F, x: F.concat(x, -x).transpose((0, 2, 3, 1)).reshape((0, -3, 0)).expand_dims(1).flatten()
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_lowered_layer_matches_eager_at_two_sizes(name, sessions):
    net = network(LAYERS[name]())
    inputs = [sample(2, 3, 7, 7), sample(1, 3, 10, 9)]
    wanted = [net(x) for x in inputs]
    net.optimize_for(inputs[0], backend="onnxruntime")
    for x, want in zip(inputs, wanted):
        close(net(x), want)
    assert sessions and "in no region" not in mx.debug.explain(net) and "runs in torch" not in mx.debug.explain(net)


def test_one_session_serves_every_size_until_a_weight_is_written(sessions):
    net = network(nn.BatchNorm(), nn.GlobalAvgPool2D(), nn.Dense(2), nn.Dense(3, flatten=False), nn.LayerNorm())
    net.optimize_for(sample(2, 3, 7, 7), backend="onnxruntime")
    for size in (5, 6, 7):
        net(sample(size, 3, size, size))
    assert len(sessions) == 1
    net[0].weight.data()[1] *= -3
    got = net(sample(2, 3, 7, 7))
    assert len(sessions) == 2
    net.hybridize(False)
    close(got, net(sample(2, 3, 7, 7)))


def test_optimized_block_trains_and_then_predicts_with_the_new_statistics(sessions):
    plain, optimized, x = network(nn.BatchNorm()), network(nn.BatchNorm()), sample(2, 3, 7, 7)
    optimized.optimize_for(x, backend="onnxruntime")
    optimized(x)
    for got, want in zip(with_gradients(optimized, x), with_gradients(plain, x), strict=True):
        close(got, want)
    close(optimized(x), plain(x))
    assert len(sessions) == 2


def test_weights_that_change_on_every_call_do_not_cause_a_build_each(sessions):
    net, x = network(), sample(2, 3, 7, 7)
    net.optimize_for(x, backend="onnxruntime")
    for step in range(10):
        net[0].weight.data()[:] = 0
        net[0].bias.data()[:] = step
        assert (net(x).asnumpy() == step).all()
    assert len(sessions) <= 2


def test_other_dtypes_run_in_torch_and_explain_says_so(sessions):
    net, x = network(), sample(2, 3, 7, 7).astype("float64")
    net.cast("float64")
    want = net(x)
    net.optimize_for(x, backend="onnxruntime")
    close(net(x), want)
    assert not sessions and "not all float32" in mx.debug.explain(net)


def test_partitioned_symbol_keeps_its_interface_and_saves_as_plain_operators(tmp_path, sessions):
    symbol = network(nn.BatchNorm(), function(lambda F, x: F.erfinv(x.tanh() / 2)), nn.Dense(2))(mx.sym.var("data"))
    fused = symbol.get_backend_symbol("onnxruntime")
    assert sorted(fused.list_arguments()) == sorted(symbol.list_arguments())
    assert fused.list_auxiliary_states() == symbol.list_auxiliary_states()
    plain, fast = (each.simple_bind(mx.cpu(), "null", data=(2, 3, 7, 7)) for each in (symbol, fused))
    for seed, name in enumerate(symbol.list_inputs()):
        for arrays in (plain.arg_dict | plain.aux_dict, fast.arg_dict | fast.aux_dict):
            arrays[name][:] = sample(*arrays[name].shape, seed=seed).abs()
    close(fast.forward()[0], plain.forward()[0])
    assert len(sessions) == 2
    fused.save(tmp_path / "graph.json")
    assert json.loads((tmp_path / "graph.json").read_text()) == json.loads(symbol.tojson())


@pytest.mark.parametrize("kind", [gluon.rnn.GRU, gluon.rnn.LSTM])
def test_bare_recurrent_layer_needs_no_states(kind, sessions):
    layer, x = ready(kind(4)), sample(5, 2, 3)
    layer.infer_shape(x)
    want = layer(x)
    layer.optimize_for(x, backend="onnxruntime")
    close(layer(x), want)
    assert len(sessions) == 1
    assert mx.debug.check(layer, x)


def test_symbol_takes_an_array_and_a_shape_for_one_name():
    x = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, name="fc")
    fused = x.optimize_for("onnxruntime", {"x": sample(2, 3)}, shape_dict={"x": (2, 3)})
    assert fused.list_arguments() == x.list_arguments()


def test_unknown_backend_or_option_is_named():
    with pytest.raises(ValueError, match=r"Did you mean .MKLDNN.*onnxruntime"):
        gluon.nn.Dense(1).hybridize(backend="MKLDN")
    with pytest.raises(ValueError, match="no option 'speed'"):
        mx.sym.var("x").optimize_for("MKLDNN", speed=11)


each_runtime = pytest.mark.parametrize("backend", ["onnxruntime", *["openvino"] * openvino.is_installed()])


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@each_runtime
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forked_child_runs_a_region(backend, two_threads):
    net, x = network(), sample(2, 3, 7, 7)
    net.optimize_for(x, backend=backend)
    want = net(x)
    child = multiprocessing.get_context("fork").Process(target=lambda: close(net(x), want))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    close(net(x), want)


@each_runtime
def test_results_are_the_callers_own_across_sizes_and_threads(backend):
    net, inputs = network(), [sample(2, 3, 5 + seed % 6, 7, seed=seed) for seed in range(24)]
    wanted = [net(x) for x in inputs]
    net.optimize_for(inputs[0], backend=backend)
    with ThreadPoolExecutor(3) as pool:
        for got, want in zip(list(pool.map(net, inputs)), wanted):
            close(got, want)


@each_runtime
def test_bad_index_in_a_region_is_the_plain_error(backend):
    net = function(lambda F, x, index: F.gather_nd(F.dot(x, x), index))
    net.optimize_for(sample(2, 2), mx.nd.array([[1]]), backend=backend)
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        net(sample(2, 2), mx.nd.array([[5]]))


@pytest.mark.skipif(not openvino.is_installed(), reason="needs OpenVINO")
def test_openvino_is_float32_on_the_threads_of_torch(two_threads, monkeypatch):
    made, original = [], openvino._Runner.request
    monkeypatch.setattr(openvino._Runner, "request", lambda *given: made.append(original(*given)) or made[-1])
    net, x = network(), sample(2, 3, 7, 7)
    net.optimize_for(x, backend="MKLDNN")
    net(x)
    compiled = made[0][0].get_compiled_model()
    assert compiled.get_property("INFERENCE_NUM_THREADS") == min(2, len(os.sched_getaffinity(0)))
    assert compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"


def test_without_openvino_its_backend_says_what_to_install_and_mkldnn_still_works(sessions, monkeypatch):
    monkeypatch.setattr(openvino, "is_installed", lambda: False)
    net, x = network(), sample(2, 3, 7, 7)
    with pytest.raises(mx.MXNetError, match=r"reglue\[openvino\]"):
        net.optimize_for(x, backend="openvino")
    net.optimize_for(x, backend="MKLDNN")
    net(x)
    assert len(sessions) == 1
