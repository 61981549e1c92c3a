"""Strides move up from 1 x 1 convolutions where that keeps the values, and nowhere else."""

import contextlib

import onnx
import pytest

import mxnet as mx
from hybridize.helpers import close, ready, sample
from mxnet import autograd, gluon
from mxnet.gluon import nn
from reglue.backends import onnxruntime


class Stage(gluon.HybridBlock):
    """The end of one stage of a bottleneck ResNet and the start of the next. ``more`` adds another output."""

    def __init__(self, more=None, last=None):
        super().__init__()
        self.more, self.norm = more, nn.BatchNorm(running_mean_initializer="ones")
        self.spatial, self.widen = nn.Conv2D(4, 3, padding=1), nn.Conv2D(8, 1)
        self.left, self.right = nn.Conv2D(4, 1, strides=2), last or nn.Conv2D(4, 1, strides=2)

    def hybrid_forward(self, F, x):
        total = F.relu(self.norm(self.widen(F.relu(self.spatial(x)))) + x)
        return [self.left(total), self.right(total), *([self.more(total)] if self.more else [])]


def strides(net, x, scope=contextlib.nullcontext):
    """Check the plan against eager code, and return the stride of each convolution."""
    ready(net, active=False)
    with scope():
        want = net(x)
        net.hybridize()
        for _ in range(2):
            for got, expected in zip(net(x), want, strict=True):
                close(got, expected)
    ((plan,),) = (replay.recording.program.plans.values() for replay in net._compiler)
    return [node.values.stride for node in plan.graph.operators if node.op == "Convolution"]


@pytest.mark.parametrize("size", [(8, 8), (7, 10), (1, 1)])
def test_stride_moves_to_the_last_spatial_convolution(size):
    assert strides(Stage(), sample(2, 8, *size)) == [(2, 2), (1, 1), (1, 1), (1, 1)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Stage(more=lambda total: total),
        lambda: Stage(more=lambda total: total.sum()),
        lambda: Stage(last=nn.Conv2D(4, 1, strides=3)),
        lambda: Stage(last=nn.Conv2D(4, 1, strides=2, padding=1)),
        lambda: Stage(last=nn.Conv2D(4, 3, strides=2)),
    ],
)
def test_stride_stays_if_the_other_pixels_are_needed(make):
    assert strides(make(), sample(2, 8, 7, 7))[:3] == [(1, 1), (1, 1), (2, 2)]


@pytest.mark.parametrize("scope", [autograd.train_mode, lambda: autograd.record(train_mode=False)])
def test_statistics_and_gradients_see_every_pixel(scope):
    assert strides(Stage(), sample(2, 8, 7, 7), scope)[:2] == [(1, 1), (1, 1)]


@pytest.mark.parametrize("backend", ["onnxruntime", "MKLDNN"])
def test_region_with_moved_strides_takes_any_size(backend):
    net, inputs = ready(Stage(), active=False), [sample(2, 8, *size) for size in [(8, 8), (7, 10), (1, 1), (5, 5)]]
    wanted = [net(x) for x in inputs]
    net.optimize_for(inputs[0], backend=backend)
    for x, want in zip(inputs, wanted):
        for got, expected in zip(net(x), want, strict=True):
            close(got, expected)


@pytest.mark.parametrize("calib_mode", ["naive", "none"])
@pytest.mark.parametrize("backend", ["onnxruntime", "MKLDNN"])
def test_int8_with_moved_strides_stays_near_float(backend, calib_mode):
    net, x = ready(Stage()), sample(8, 8, 9, 9)
    wanted = net(x)
    data = gluon.data.DataLoader(gluon.data.ArrayDataset(x, mx.nd.zeros(8)), 8)
    small = mx.contrib.quantization.quantize_net_v2(net, calib_mode=calib_mode, calib_data=data)
    small.optimize_for(x, backend=backend)
    for got, want in zip(small(x), wanted, strict=True):
        assert (got - want).norm().asscalar() < 0.05 * want.norm().asscalar()


def test_strided_shortcut_stays_in_integers(monkeypatch, tmp_path):
    class Residual(Stage):
        def __init__(self):
            super().__init__()
            self.stem = nn.Conv2D(8, 1, activation="relu")

        def hybrid_forward(self, F, x):
            return super().hybrid_forward(F, self.stem(x))

    path, new_session = str(tmp_path / "optimized.onnx"), onnxruntime.new_session
    monkeypatch.setattr(onnxruntime, "new_session", lambda model: new_session(model, path))
    net, x = ready(Residual()), sample(8, 8, 9, 9)
    wanted = net(x)
    data = gluon.data.DataLoader(gluon.data.ArrayDataset(x, mx.nd.zeros(8)), 8)
    small = mx.contrib.quantization.quantize_net_v2(net, calib_mode="naive", calib_data=data)
    small.optimize_for(x, backend="onnxruntime")
    assert (small(x)[0] - wanted[0]).norm().asscalar() < 0.05 * wanted[0].norm().asscalar()
    kinds = {node.op_type for node in onnx.load(path).graph.node}
    assert "QLinearAdd" in kinds and "AveragePool" not in kinds and any("MaxPool" in kind for kind in kinds)
