"""A graph that keeps predicting is fused unasked, and still means the same."""

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from reglue.compile import frozen, heat
from reglue.core import torch_private
from reglue.core.modes import switched

pytestmark = pytest.mark.skipif(torch_private.onednn_convolution() is None, reason="needs oneDNN")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(heat, "_PATIENCE", 1e-9)


def initialized(net, x):
    mx.random.seed(0)
    net.initialize(mx.init.Xavier(magnitude=5))
    net(x)
    for name, each in net.collect_params(".*(gamma|beta|mean|var|bias)").items():
        each.set_data(nd.random.uniform(0.5 if "var" in name else -0.5, 1, each.shape))
    return net


def small_resnet():
    net, x = nn.HybridSequential(), nd.random.normal(shape=(2, 3, 12, 12))
    blocks = gluon.model_zoo.vision.BottleneckV1
    net.add(nn.Conv2D(16, 3), blocks(16, 1), blocks(32, 2, True), nn.GlobalAvgPool2D(), nn.Dense(4))
    return initialized(net, x), x


def eagerly(net, x):
    with switched(compiling=False):
        return net(x).asnumpy()


def assert_as_eager(net, x, calls=1, tolerance=2e-5):
    want = eagerly(net, x)
    for _ in range(calls):
        np.testing.assert_allclose(net(x).asnumpy(), want, atol=tolerance * np.abs(np.nan_to_num(want)).max(), rtol=0)


def is_fused(net):
    return "fused for prediction" in mx.debug.explain(net)


@pytest.mark.parametrize("runtime", ["torch", "onnxruntime"])
def test_it_is_fused_after_a_few_calls_and_follows_its_weights(impatient, prefer, runtime):
    taken, (net, x) = prefer(runtime), small_resnet()
    net.hybridize()
    assert_as_eager(net, x, calls=3)
    assert not is_fused(net)
    assert_as_eager(net, x, calls=3)
    assert is_fused(net) and runtime in taken
    assert_as_eager(net, nd.random.normal(shape=(1, 3, 9, 17)))
    x[0, 0, 0, 0] = np.nan
    assert_as_eager(net, x)
    x[0, 0, 0, 0] = 0
    net[1].body[1].running_mean.data()[3] = 5
    assert_as_eager(net, x)
    assert not is_fused(net)


def test_a_small_graph_is_not_worth_it_so_soon():
    net, x = small_resnet()
    net.hybridize()
    assert_as_eager(net, x, calls=20)
    assert not is_fused(net)


def test_validation_between_steps_of_training_fuses_nothing(impatient):
    net, x = small_resnet()
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    for _ in range(2):
        for _ in range(5):
            with autograd.record():
                y = net(x)
            y.backward()
            trainer.step(2)
        assert_as_eager(net, x, calls=10)
        assert not is_fused(net)


def test_weights_that_another_library_may_write_are_never_fused(impatient):
    net, x = small_resnet()
    net.hybridize()
    shared = torch.from_dlpack(net[0].weight.data())
    assert_as_eager(net, x, calls=6)
    shared.mul_(2)
    assert_as_eager(net, x)


@pytest.mark.parametrize("setting", ["NONE", ""])
def test_a_module_is_fused_unless_the_variable_says_none(impatient, prefer, monkeypatch, setting):
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", setting)
    taken, (net, x) = prefer("torch"), small_resnet()
    module = mx.mod.Module(net(mx.sym.var("data")), label_names=None)
    module.bind([("data", x.shape)], for_training=False)
    values = {name: each.data() for name, each in net.collect_params().items()}
    module.init_params(arg_params=values, aux_params=values, allow_extra=True)
    for _ in range(6):
        module.forward(mx.io.DataBatch([x]))
        np.testing.assert_allclose(module.get_outputs()[0].asnumpy(), eagerly(net, x), rtol=1e-3, atol=1e-4)
    assert ("torch" in taken) == (setting != "NONE")


def test_timing_the_runtimes_gives_one_that_agrees(impatient, monkeypatch, tmp_path):
    monkeypatch.setenv("REGLUE_CACHE", str(tmp_path))
    net, x = small_resnet()
    net.hybridize()
    assert_as_eager(net, x, calls=6)
    assert "onnxruntime" in next(tmp_path.glob("tuning/*/runtime*")).read_text()


@mx.operator.register("doubles_its_input")
class DoublesItsInput(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        class Doubling(mx.operator.CustomOp):
            def forward(self, is_train, req, in_data, out_data, aux):
                in_data[0][:] *= 2

        return Doubling()


def test_a_write_by_a_custom_operator_is_followed(impatient, prefer):
    _, (net, x) = prefer("torch"), small_resnet()
    net.hybridize()
    assert_as_eager(net, x, calls=6)
    assert is_fused(net)
    nd.Custom(net[0].weight.data(), op_type="doubles_its_input")
    assert_as_eager(net, x)


def test_a_weight_that_is_part_of_a_numpy_array_follows_that_array(impatient, prefer):
    prefer("onnxruntime")
    flat = np.ones(2**16, "float32")
    arrays = {"x": nd.ones((4, 128)), "f_weight": nd.from_numpy(flat[: 2**14].reshape(128, 128))}
    layer = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=128, no_bias=True, name="f").bind(mx.cpu(), arrays)
    for step in range(1, 9):
        flat[:] = step
        assert (layer.forward()[0].asnumpy() == 128 * step).all()


STEPS = {
    "convolve": lambda net, F, a, b: net.convs[0](a),
    "normed": lambda net, F, a, b: net.norm(net.convs[1](a)),
    "shortcut": lambda net, F, a, b: (net.convs[2](a) + b).relu(),
    "two ways": lambda net, F, a, b: net.convs[0](a) + net.norm(net.convs[1](b)),
    "add": lambda net, F, a, b: b + a,
    "multiply": lambda net, F, a, b: a * b.tanh(),
    "relu6": lambda net, F, a, b: a.clip(0, 0.6),
    "leaky": lambda net, F, a, b: F.LeakyReLU(a),
    "view": lambda net, F, a, b: a.transpose((0, 1, 3, 2)),
    "nan": lambda net, F, a, b: (a + 2).sqrt(),
}


class Tangle(gluon.HybridBlock):
    def __init__(self, steps, outputs):
        super().__init__()
        self.steps, self.outputs, self.convs = steps, outputs, nn.HybridSequential()
        self.convs.add(*(nn.Conv2D(4, k, padding=k // 2, groups=g, in_channels=4) for k, g in ((1, 1), (3, 1), (3, 4))))
        self.norm = nn.BatchNorm(in_channels=4)

    def hybrid_forward(self, F, x):
        values = [x, self.convs[0](x)]
        for name, a, b in self.steps:
            values.append(STEPS[name](self, F, values[-1 - a % len(values)], values[-1 - b % len(values)]))
        return F.stack(values[-1], *(values[each % len(values)] for each in self.outputs))


@seed(0)
@settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.sampled_from(sorted(STEPS)), st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=9),
    st.lists(st.integers(0, 9), max_size=2),
)
def test_any_tangle_of_convolutions_means_the_same_when_packed(steps, outputs):
    x = nd.array(np.random.RandomState(0).standard_normal((2, 4, 5, 5)))
    net = initialized(Tangle(steps, outputs), x)
    net.optimize_for(x, backend="packed")
    assert_as_eager(net, x, calls=2, tolerance=1e-4)


@pytest.mark.parametrize("variant", ["winograd 2", "winograd 4"])
def test_packed_winograd(prefer, variant):
    taken, x = prefer(variant), nd.random.normal(shape=(1, 64, 23, 26))
    net = nn.HybridSequential()
    net.add(*(gluon.model_zoo.vision.BasicBlockV1(64, 1) for _ in range(2)))
    initialized(net, x).optimize_for(x, backend="packed")
    assert_as_eager(net, x, calls=2)
    assert variant in taken


def test_bfloat16_is_an_option_and_is_said_to_be_missing_where_it_is():
    net, x = small_resnet()
    net.optimize_for(x, backend="MKLDNN", dtype="bfloat16")
    if frozen.has_bfloat16():
        assert_as_eager(net, x, tolerance=0.05)
        assert not np.allclose(net(x).asnumpy(), eagerly(net, x), rtol=1e-5, atol=0)
    else:
        with pytest.warns(UserWarning, match="no bfloat16 instructions"):
            assert_as_eager(net, x)
    with pytest.raises(ValueError, match="'float32' or 'bfloat16'"):
        net.optimize_for(x, backend="MKLDNN", dtype="float16")


def test_the_bfloat16_graph_on_plain_kernels(monkeypatch):
    """So that it is also tested on a CPU for which oneDNN has none."""

    def run(data, weight, bias, pad, stride, dilate, groups, activation="none", *_):
        assert data.dtype is weight.dtype is torch.bfloat16
        result = torch.conv2d(data.float(), weight.float(), bias, stride, pad, dilate, groups).bfloat16()
        return result.relu() if activation == "relu" else result

    def add_to(total, *arguments):
        return total.add_(run(*arguments[:7])).relu_() if arguments[9] else total.add_(run(*arguments[:7]))

    monkeypatch.setattr(frozen, "has_bfloat16", lambda: True)
    monkeypatch.setattr(
        torch_private, "onednn_convolution", lambda: torch_private.Convolutions(lambda w, *_: w, run, add_to)
    )
    net, x = small_resnet()
    net.optimize_for(x, backend="MKLDNN", dtype="bfloat16")
    assert_as_eager(net, x, calls=2, tolerance=0.05)
    assert not np.allclose(net(x).asnumpy(), eagerly(net, x), rtol=1e-5, atol=0)


def test_where_sizes_keep_changing_only_those_that_come_again_get_a_plan():
    net, _ = small_resnet()
    net.hybridize()
    for width in (*range(5, 15), 14):
        assert_as_eager(net, nd.random.normal(shape=(1, 3, 5, width)))
    (replay,) = net._compiler
    assert len(replay.recording.program.plans) == 3
