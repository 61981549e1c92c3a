"""PyTorch source that a team can read, train and keep, without reglue."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import mxnet as mx
from export.helpers import DATA, S, checkpoint, command, converted, input_options, loaded, uniform
from mxnet.gluon import nn


def convert(prefix, folder, *options):
    assert command("convert", prefix, folder / "net.py", *options) == 0
    return folder / "net.py"


def called(net, *shape):
    net.initialize(mx.init.Xavier())
    net(mx.nd.ones(shape))
    return net


def test_a_resnet_is_ordinary_torch_that_runs_alone(tmp_path):
    vision = mx.gluon.model_zoo.vision
    net = called(vision.ResNetV1(vision.BasicBlockV1, [2, 2, 2], [4, 4, 6, 8], 3, thumbnail=True), 1, 3, 8, 8)
    assert net.export_torch(tmp_path / "net.py") == (str(tmp_path / "net.py"), str(tmp_path / "net.pth"))
    source, data = (tmp_path / "net.py").read_text(), uniform(2, 3, 11, 9)
    assert "self.stage2 = Stage2()" in source and "y = F.relu(self.batchnorm0(self.conv0(x)))" in source
    np.save(tmp_path / "data.npy", data)
    program = """
import sys; sys.modules.update(mxnet=None, reglue=None)
import numpy as np, torch, net
model = net.load()
np.save("got.npy", model(data=torch.from_numpy(np.load("data.npy"))).detach().numpy())
kinds = [type(each) for each in model.modules()]
print(*map(kinds.count, (torch.nn.Conv2d, torch.nn.BatchNorm2d, torch.nn.Linear)))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["15", "14", "1"]
    np.testing.assert_allclose(np.load(tmp_path / "got.npy"), net(mx.nd.array(data)).asnumpy(), atol=1e-5)


def test_a_checkpoint_with_a_loss_head_trains_with_a_torch_loss_and_its_gamma_stays_fixed(tmp_path):
    hidden = S.BatchNorm(S.FullyConnected(DATA, num_hidden=8), name="bn")
    model = loaded(
        converted(tmp_path, ".py", S.SoftmaxOutput(S.FullyConnected(S.relu(hidden), num_hidden=2)), data=(4, 3))[0]
    )
    torch.manual_seed(0)
    x, optimizer = torch.randn(200, 3), torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.nll_loss(model.train()(x).clamp_min(1e-9).log(), (x[:, 0] > 0).long()).backward()
        optimizer.step()
    assert (model.eval()(x).argmax(1) == (x[:, 0] > 0)).float().mean() > 0.95 and (model.bn.weight == 1).all()


def test_names_from_a_file_stay_names(tmp_path):
    names = ["class", "a-b", "a_b", "1st", "forward", "training", "é", "__x", 'x"""\nraise SystemExit(7)\n"""']
    symbol = S.var("torch") * S.var("x") * S.var("self")
    for name in names:
        symbol = S.FullyConnected(symbol, num_hidden=1, no_bias=True, name=name)
    weights = {f"{name}_weight": mx.nd.full((1, 1), number + 1) for number, name in enumerate(names)}
    mx.model.save_checkpoint(str(tmp_path / "odd"), 0, symbol, weights, {})
    path = convert(tmp_path / "odd", tmp_path, *input_options(**dict.fromkeys(("x", "self", "torch"), (1, 1))))
    assert loaded(path)(*torch.ones(3, 1, 1)).item() == 362880


class LanguageModel(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.words, self.lstm = nn.Embedding(9, 4), mx.gluon.rnn.LSTM(4, 2, dropout=0.5)
        self.out = nn.Dense(9, flatten=False, params=self.words.params)
        self.scale = self.params.get_constant("scale", [2.0])

    def hybrid_forward(self, F, x, scale):
        return self.out(self.lstm(self.words(x))) * scale


def test_a_language_model_has_an_lstm_tied_weights_and_a_constant(tmp_path):
    net, words = called(LanguageModel(), 3, 1), np.float32([[1, 2], [8, 0], [3, 3], [5, 4]])
    net.export_torch(tmp_path / "net.py")
    model = loaded(tmp_path / "net.py")
    np.testing.assert_allclose(model(torch.tensor(words).long()).detach(), net(mx.nd.array(words)).asnumpy(), atol=1e-6)
    table, lstm, linear = model.children()
    assert type(lstm) is torch.nn.LSTM and lstm.dropout == 0.5 and linear.weight is table.weight
    assert [each.item() for each in model.buffers()] == [2]


def test_a_constant_stays_a_buffer_through_an_exported_checkpoint(tmp_path):
    net = called(LanguageModel(), 3, 1)
    graph, _ = net.export(tmp_path / "model")
    assert mx.sym.load(graph).attr_dict()[net.scale.name]["__init__"] == f"Constant_{net.scale.name}"
    model = loaded(convert(tmp_path / "model", tmp_path, "--input", "data=3,1"))
    assert [each.item() for each in model.buffers()] == [2]


def test_a_detector_works_under_autocast_and_compile_and_passes_ruff(tmp_path):
    offsets = S.Convolution(DATA, kernel=(1, 1), num_filter=2)
    features = S.contrib.DeformableConvolution(
        S.BatchNorm(DATA, use_global_stats=True), offsets, kernel=(1, 1), num_filter=6
    )
    boxes = S.contrib.box_nms(S.sigmoid(features).reshape((0, 6, -1)).swapaxes(1, 2))
    pooled = S.contrib.ROIAlign(features, S.slice(boxes, (0, 0, 1), (1, 2, 6)).reshape((-1, 5)), (2, 2), 4)
    path, _ = converted(tmp_path, ".py", S.FullyConnected(pooled, num_hidden=2), data=(1, 3, 4, 4))
    model, images = loaded(path), torch.tensor(uniform(2, 3, 5, 4))
    torch.testing.assert_close(torch.compile(model, backend="eager")(images), model(images))
    with torch.autocast("cpu"):
        scores = model.train()(images)
    scores.sum().backward()
    assert scores.dtype == torch.bfloat16 and all(x.grad.any() for x in model.parameters() if x.requires_grad)
    pytest.importorskip("ruff")
    rules = "--isolated", "--line-length=120", "--select=B,E,F,I,UP,W"
    subprocess.run([sys.executable, "-m", "ruff", "check", *rules, path], check=True)


def test_bare_weights_come_with_a_warning_of_the_gammas_that_are_ignored(tmp_path, capsys):
    prefix, _ = checkpoint(tmp_path, S.BatchNorm(DATA, name="bn"), data=(1, 3))
    assert command("convert", prefix, tmp_path / "a.npz") == 0
    assert "bn_gamma (fix_gamma)" in capsys.readouterr().err


def test_inputs_keep_their_names_and_a_frozen_weight_is_tied_to_its_layer(tmp_path):
    weight = S.var("w", shape=(2, 2), lr_mult=0)
    symbol = S.FullyConnected(S.dot(S.var("type") + S.var("inner__x_x"), weight), weight, num_hidden=2, no_bias=True)
    model = loaded(converted(tmp_path, ".py", symbol, type=(1, 2), inner__x_x=(1, 2))[0])
    assert model(inner__x_x=torch.ones(3, 2), type=torch.ones(3, 2)).shape == (3, 2)
    assert [each.requires_grad for each in model.parameters()] == [False] and not list(model.buffers())
