"""Whole models give the same outputs plain, as one region, as an ONNX file, imported again, and in torch."""

import copy
import io

import numpy as np
import onnx
import pytest
import torch

import mxnet as mx
from hybridize.helpers import close, line_of, ready, sample
from mxnet import gluon
from mxnet.gluon import nn
from reglue.backends import onnxruntime, openvino

BACKENDS = ["onnxruntime", *["openvino"] * openvino.is_installed()]


def sequence(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


class Transformer(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(20, 8), self.params.get("positions", shape=(1, 30, 8))
        self.project, self.norm, self.out = nn.Dense(24, flatten=False), nn.LayerNorm(), nn.Dense(3)

    def hybrid_forward(self, F, x, positions):
        x = self.words(x.abs() * 20)
        x = x + F.slice_like(positions, x, axes=(1,))
        heads = self.project(x).reshape((0, 0, 2, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
        query, key, value = F.split(heads, 3, axis=2)
        scores = F.softmax(F.batch_dot(F.contrib.div_sqrt_dim(query), key, transpose_b=True))
        mixed = F.batch_dot(scores, value).reshape((-4, -1, 2, 0, 0)).swapaxes(1, 2).reshape((0, 0, -1))
        return self.out(F.LeakyReLU(self.norm(x + mixed), act_type="gelu")[:, -1])


def convolutional():
    features = nn.Conv2D(4, 3), nn.BatchNorm(), nn.PReLU(in_channels=4), nn.MaxPool2D(3, 2, ceil_mode=True)
    return sequence(*features, nn.Conv2DTranspose(3, 2, 2), nn.GlobalAvgPool2D(), nn.Dropout(0.5), nn.Dense(2))


# A maker, and two shapes.
MODELS = {
    "convolutional": (convolutional, (2, 3, 9, 9), (3, 3, 12, 10)),
    "transformer": (Transformer, (2, 5), (3, 7)),
    "lstm": (
        lambda: sequence(gluon.rnn.LSTM(4, 2, bidirectional=True), nn.Dense(2, flatten=False)),
        (2, 2, 3),
        (5, 1, 3),
    ),
    "gru": (lambda: sequence(gluon.rnn.GRU(4, layout="NTC")), (2, 5, 3), (3, 4, 3)),
}
each_model = pytest.mark.parametrize("name", MODELS)


def made(name):
    make, *shapes = MODELS[name]
    net, inputs = ready(make(), active=False), [sample(*shape) for shape in shapes]
    return net, inputs, [net(x) for x in inputs[::-1]][::-1]


def exported(net, inputs, folder, dynamic=True):
    open_shape = tuple(None if a != b else a for a, b in zip(*(x.shape for x in inputs)))
    more = {"dynamic": True, "dynamic_input_shapes": [open_shape]} if dynamic else {}
    return mx.onnx.export_model(*net.export(folder / "net"), [inputs[0].shape], np.float32, folder / "net.onnx", **more)


def run_onnx(path, x):
    return onnxruntime.new_session(onnx.load(path)).run(None, {"data": x.asnumpy()})[0]


@each_model
@pytest.mark.parametrize("backend", BACKENDS)
def test_model_is_one_region(name, backend):
    net, inputs, wanted = made(name)
    net.optimize_for(inputs[0], backend=backend)
    for x, want in zip(inputs, wanted):
        close(net(x), want)
    text = mx.debug.explain(net)
    assert text.count(" region of ") == text.count("kept trace") and "runs in" not in text


@each_model
def test_onnx_file_takes_other_sizes(name, tmp_path):
    net, inputs, wanted = made(name)
    path = exported(net, inputs, tmp_path)
    onnx.checker.check_model(path, full_check=True)
    for x, want in zip(inputs, wanted):
        close(run_onnx(path, x), want)


@pytest.mark.parametrize(("name", "dynamic"), [("convolutional", True), ("transformer", False)])
def test_onnx_file_is_imported_again(name, dynamic, tmp_path):
    net, inputs, wanted = made(name)
    path = exported(net, inputs, tmp_path, dynamic)
    again = mx.contrib.onnx.import_to_gluon(path, mx.cpu())
    for x, want in list(zip(inputs, wanted))[: 1 + dynamic]:
        close(again(x), want)
    shape = (0, 3, 0, 0) if dynamic else (2, 5)
    assert mx.contrib.onnx.get_model_metadata(path)["input_tensor_data"] == [("data", shape)]
    assert len(mx.contrib.onnx.import_model(path)[2]) == 2 * (name == "convolutional")


def test_int8_model_exports_with_integer_weights(tmp_path):
    net, inputs, _ = made("convolutional")
    small = mx.contrib.quantization.quantize_net(net, calib_mode="naive", calib_data=inputs)
    path = exported(small, inputs, tmp_path)
    assert onnx.TensorProto.INT8 in {each.data_type for each in onnx.load(path).graph.initializer}
    np.testing.assert_allclose(run_onnx(path, inputs[1]), small(inputs[1]).asnumpy(), atol=0.01)


def test_label_of_a_loss_head_is_no_input(tmp_path):
    symbol = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc"), name="softmax")
    weights = {"arg:fc_weight": sample(2, 3), "arg:fc_bias": sample(2)}
    graph = onnx.load(mx.contrib.onnx.export_model(symbol, weights, [(1, 3)], np.float32, tmp_path / "a.onnx")).graph
    assert [each.name for each in (*graph.input, *graph.output)] == ["data", "softmax"]


def test_operator_without_an_onnx_form_is_named_with_its_line(tmp_path):
    symbol = mx.sym.gammaln(mx.sym.var("data"), name="odd")  # here
    with pytest.raises(mx.MXNetError, match="gammaln: cannot export odd") as caught:
        mx.onnx.export_model(symbol, {}, [(2,)], onnx_file_path=tmp_path / "a.onnx")
    assert line_of(test_operator_without_an_onnx_form_is_named_with_its_line, "# here") in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_size_that_cannot_be_dynamic_is_refused(tmp_path):
    data = mx.sym.var("data")
    for symbol, says in (
        (mx.sym.squeeze(data), "needs axis 2 to have one size"),
        (data.reshape((1, 16)), "does not take other sizes"),
    ):
        with pytest.raises(mx.MXNetError, match=says):
            mx.onnx.export_model(
                symbol, {}, [(1, 1, 4, 4)], "float32", tmp_path / "a.onnx", False, True, [(1, 1, None, 4)]
            )


@each_model
def test_torch_module_has_the_same_outputs_and_gradients(name):
    net, inputs, wanted = made(name)
    module = net.to_torch()
    for x, want in zip(inputs, wanted):
        close(module(torch.tensor(x.asnumpy())).detach(), want)
    with mx.autograd.record(train_mode=False):
        output = net(inputs[0])
    output.backward(train_mode=False)
    module(torch.tensor(inputs[0].asnumpy())).sum().backward()
    trained = {name: each for name, each in net.collect_params().items() if each.grad_req != "null"}
    assert dict(module.named_parameters()).keys() == trained.keys()
    for name, parameter in module.named_parameters():
        close(parameter.grad, trained[name].grad())


def test_imported_checkpoint_trains_in_torch_and_is_saved(tmp_path):
    net, (x, _), (want, _) = made("convolutional")
    graph, weights = net.export(tmp_path / "net")
    module, x = gluon.SymbolBlock.imports(graph, "data", weights).to_torch().train(), torch.tensor(x.asnumpy())
    before = copy.deepcopy(module)
    optimizer = torch.optim.Adam(module.parameters(), 0.05)
    torch.manual_seed(0)
    for _ in range(40):
        optimizer.zero_grad()
        (module(x) - 3).square().mean().backward()
        optimizer.step()
    assert all(not torch.equal(old, new) for old, new in zip(before.buffers(), module.buffers(), strict=True))
    torch.save(module, file := io.BytesIO())
    file.seek(0)
    assert (torch.load(file, weights_only=False).eval()(x) - 3).abs().max() < 1.5 < np.abs(want.asnumpy() - 3).min()
    close(before.eval()(x).detach(), want)


def test_large_embedding_gets_a_dense_gradient():
    net = ready(nn.Embedding(50_000, 8))
    net(mx.nd.zeros(2))
    module = net.to_torch()
    module(torch.ones(2)).sum().backward()
    assert next(module.parameters()).grad.layout is torch.strided
