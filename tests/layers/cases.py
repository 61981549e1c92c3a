"""The layers that are compared with MXNet's. Run this file under the real MXNet 1.9.1 to record them."""

import hashlib
import json
import zlib
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import loss, nn, rnn
from mxnet.gluon.contrib import cnn
from mxnet.gluon.contrib import nn as more_nn
from mxnet.gluon.contrib import rnn as more_rnn
from mxnet.gluon.model_zoo import model_store, vision

RECORDED = Path(__file__).with_name("recorded.jsonl")


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell, merge=True):
        super().__init__()
        self.cell, self.merge = cell, merge

    def hybrid_forward(self, F, x, lengths=None):
        return self.cell.unroll(3, x, merge_outputs=self.merge, valid_length=lengths)


class Looped(Unrolled):
    def hybrid_forward(self, F, x, state, lengths=None):
        return more_rnn.rnn_cell.dynamic_unroll(self.cell, x, [state], layout="NTC", valid_length=lengths)


def filled(container, *children):
    for child in children:
        container.add(child)
    return container


ROWS, LINES, IMAGES, VOLUMES, STEPS = (3, 4), (2, 2, 5), (2, 2, 4, 3), (1, 2, 3, 3, 2), (2, 3, 2)
LENGTHS, CLASSES = [2, 3], [0, 3, 1]
SIGNS = [[1, -1, 1, 1], [-1, -1, 1, -1], [1, 1, -1, 1]]
SHARES = [[0.1, 0.2, 0.3, 0.4], [0, 0, 1, 0], [0.5, 0.25, 0.25, 0]]
COLUMN = [[1], [0], [2]]

# How to make each block, then its inputs: a tuple is a shape of random values, and a list holds the values.
LAYERS = {
    "Dense": (lambda: nn.Dense(2, "tanh"), LINES),
    "Dense on the last axis": (lambda: nn.Dense(2, use_bias=False, flatten=False), LINES),
    "Dropout of nothing": (lambda: nn.Dropout(0), ROWS),
    "Embedding": (lambda: nn.Embedding(4, 2), CLASSES),
    "Flatten": (nn.Flatten, IMAGES),
    "HybridLambda": (lambda: nn.HybridLambda("tanh"), ROWS),
    "HybridSequential": (lambda: filled(nn.HybridSequential(), nn.Dense(3), nn.ELU(0.5), nn.Dense(2)), ROWS),
    "BatchNorm": (lambda: nn.BatchNorm(momentum=0.5), IMAGES),
    "BatchNorm without a shift": (lambda: nn.BatchNorm(axis=2, center=False), IMAGES),
    "BatchNormReLU": (nn.BatchNormReLU, IMAGES),
    "InstanceNorm": (lambda: nn.InstanceNorm(axis=2, scale=True), IMAGES),
    "LayerNorm": (nn.LayerNorm, LINES),
    "GroupNorm": (lambda: nn.GroupNorm(2), (1, 4, 3)),
    "LeakyReLU": (lambda: nn.LeakyReLU(0.1), ROWS),
    "PReLU": (lambda: nn.PReLU(in_channels=2), IMAGES),
    "GELU": (nn.GELU, ROWS),
    "Swish": (lambda: nn.Swish(1.5), ROWS),
    "Conv1D": (lambda: nn.Conv1D(4, 2, 2, 1, 2, groups=2, use_bias=False), LINES),
    "Conv2D": (lambda: nn.Conv2D(2, (3, 2), activation="relu"), IMAGES),
    "Conv3D": (lambda: nn.Conv3D(1, 2), VOLUMES),
    "Conv1DTranspose": (lambda: nn.Conv1DTranspose(1, 3, 2, 1, 1), LINES),
    "Conv2DTranspose": (lambda: nn.Conv2DTranspose(2, 2, groups=2, in_channels=2), IMAGES),
    "MaxPool1D": (lambda: nn.MaxPool1D(ceil_mode=True), LINES),
    "MaxPool2D": (lambda: nn.MaxPool2D(3, 2, 1), IMAGES),
    "AvgPool2D": (lambda: nn.AvgPool2D(padding=1, count_include_pad=False), IMAGES),
    "AvgPool3D": (nn.AvgPool3D, VOLUMES),
    "GlobalMaxPool1D": (lambda: nn.GlobalMaxPool1D("NWC"), LINES),
    "GlobalAvgPool2D": (nn.GlobalAvgPool2D, IMAGES),
    "ReflectionPad2D": (lambda: nn.ReflectionPad2D(1), (1, 1, 3, 3)),
    "HybridConcurrent": (lambda: filled(more_nn.HybridConcurrent(1), nn.Dense(2), more_nn.Identity()), ROWS),
    "SyncBatchNorm": (lambda: more_nn.SyncBatchNorm(num_devices=1), IMAGES),
    "PixelShuffle1D": (lambda: more_nn.PixelShuffle1D(2), (1, 4, 3)),
    "PixelShuffle2D": (lambda: more_nn.PixelShuffle2D((2, 3)), (1, 6, 2, 2)),
    "PixelShuffle3D": (lambda: more_nn.PixelShuffle3D((2, 1, 3)), (1, 12, 1, 2, 2)),
    "DeformableConvolution": (lambda: cnn.DeformableConvolution(2, 2, activation="tanh"), (1, 2, 3, 3)),
    "L1Loss": (loss.L1Loss, ROWS, ROWS),
    "L2Loss": (lambda: loss.L2Loss(3, batch_axis=1), ROWS, ROWS, COLUMN),
    "HuberLoss": (lambda: loss.HuberLoss(0.5), ROWS, ROWS),
    "HingeLoss": (lambda: loss.HingeLoss(0.5), ROWS, SIGNS),
    "SquaredHingeLoss": (loss.SquaredHingeLoss, ROWS, SIGNS),
    "LogisticLoss": (loss.LogisticLoss, ROWS, SIGNS),
    "SigmoidBCELoss": (loss.SigmoidBCELoss, ROWS, SHARES),
    "SigmoidBCELoss with weights": (loss.SigmoidBCELoss, ROWS, SHARES, COLUMN, [[1, 2, 3, 4]]),
    "SigmoidBCELoss of probabilities": (lambda: loss.SigmoidBCELoss(True), [[0.3, 0.8]], [[1, 0]], [[2]], [[3, 4]]),
    "SoftmaxCELoss": (loss.SoftmaxCELoss, ROWS, CLASSES),
    "SoftmaxCELoss of shares": (lambda: loss.SoftmaxCELoss(sparse_label=False, weight=2), ROWS, SHARES),
    "KLDivLoss": (lambda: loss.KLDivLoss(from_logits=False), ROWS, SHARES),
    "CTCLoss": (loss.CTCLoss, (2, 4, 3), [[0, 1], [1, -1]]),
    "TripletLoss": (loss.TripletLoss, ROWS, ROWS, ROWS),
    "PoissonNLLLoss": (loss.PoissonNLLLoss, (3, 1), COLUMN),
    "CosineEmbeddingLoss": (lambda: loss.CosineEmbeddingLoss(margin=-0.9), ROWS, ROWS, [1, -1, -1]),
    "SDMLLoss": (loss.SDMLLoss, ROWS, ROWS),
    "RNN": (lambda: rnn.RNN(2, 2, "tanh"), STEPS),
    "GRU": (lambda: rnn.GRU(2, layout="NTC"), STEPS, (1, 2, 2)),
    "LSTM": (lambda: rnn.LSTM(2, bidirectional=True), STEPS),
    "RNNCell": (lambda: Unrolled(rnn.RNNCell(2, "softrelu"), merge=False), STEPS),
    "LSTMCell": (lambda: Unrolled(rnn.LSTMCell(2)), STEPS, LENGTHS),
    "GRUCell": (lambda: Unrolled(rnn.GRUCell(2)), STEPS),
    "LSTMPCell": (lambda: Unrolled(more_rnn.LSTMPCell(2, 1)), STEPS),
    "ResidualCell": (lambda: Unrolled(rnn.ResidualCell(rnn.RNNCell(2))), STEPS, LENGTHS),
    "BidirectionalCell": (lambda: Unrolled(rnn.BidirectionalCell(rnn.RNNCell(2), rnn.GRUCell(1))), STEPS, LENGTHS),
    "stacked cells": (
        lambda: Unrolled(filled(rnn.HybridSequentialRNNCell(), rnn.LSTMCell(1), rnn.DropoutCell(0), rnn.RNNCell(2))),
        STEPS,
    ),
    "Conv1DRNNCell": (lambda: Unrolled(more_rnn.Conv1DRNNCell((1, 4), 1, 2, 3, h2h_dilate=2)), (1, 3, 1, 4)),
    "Conv1DGRUCell": (lambda: Unrolled(more_rnn.Conv1DGRUCell((1, 3), 1, 3, 1, i2h_pad=1)), (1, 3, 1, 3)),
    "Conv2DLSTMCell": (lambda: Unrolled(more_rnn.Conv2DLSTMCell((1, 3, 2), 1, 2, 1)), (1, 3, 1, 3, 2)),
    "dynamic_unroll": (lambda: Looped(rnn.RNNCell(2, input_size=2)), STEPS, (2, 2), LENGTHS),
}

# Their graphs have fewer nodes than MXNet's, or the same nodes under other names.
OWN_GRAPHS = {
    "GRUCell",
    "LSTMPCell",
    "BidirectionalCell",
    "Conv1DRNNCell",
    "Conv1DGRUCell",
    "Conv2DLSTMCell",
    "dynamic_unroll",
    "PixelShuffle1D",
    "PixelShuffle3D",
}


def values(key, shape):
    return mx.nd.array(np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape))


def flat(result):
    return [leaf for each in result for leaf in flat(each)] if isinstance(result, list | tuple) else [result]


def build(label):
    make, *inputs = LAYERS[label]
    with mx.name.NameManager():
        block = make()
    block.initialize()
    arrays = [values(f"in{i}", each) if isinstance(each, tuple) else mx.nd.array(each) for i, each in enumerate(inputs)]
    return block, arrays


def numbers(label, hybridize=False):
    """Outputs and gradients of a training step, and the parameters after it."""
    block, inputs = build(label)
    block.hybridize(hybridize)
    block(*inputs)
    parameters = block._collect_params_with_prefix()
    for path, parameter in parameters.items():
        parameter.set_data(values(path, parameter.shape) + 2 * path.endswith("running_var"))
    if label != "Embedding":
        inputs[0].attach_grad()
    with autograd.record():
        outputs = flat(block(*inputs))
        total = sum((output * values(f"out{i}", output.shape)).sum() for i, output in enumerate(outputs))
    total.backward()
    found = {f"output {i}": output for i, output in enumerate(outputs)}
    found |= {} if inputs[0].grad is None else {"input gradient": inputs[0].grad}
    found |= {path: each.data() if each.grad_req == "null" else each.grad() for path, each in parameters.items()}
    return {key: array.asnumpy() for key, array in found.items()}


def parameter_names(block):
    return [[path, each.name, list(each.shape)] for path, each in block._collect_params_with_prefix().items()]


def operator_nodes(block, count):
    with mx.name.NameManager():
        outputs = flat(block(*(mx.sym.var(f"in{i}") for i in range(count))))
    return [node for node in json.loads(mx.sym.Group(outputs).tojson())["nodes"] if node["op"] != "null"]


def names(label):
    block, inputs = build(label)
    block(*inputs)
    found = {"repr": repr(block), "parameters": parameter_names(block)}
    if label not in OWN_GRAPHS and "Loss" not in label:
        found["nodes"] = [node["name"] for node in operator_nodes(block, len(inputs))]
    return found


def fingerprint(model):
    """A digest of every parameter, and of every operator with its name, attributes and inputs."""
    with mx.name.NameManager():
        net = vision.get_model(model)
    nodes = [[n["name"], n["op"], n.get("attrs", {}), [i[0] for i in n["inputs"]]] for n in operator_nodes(net, 1)]
    return hashlib.sha1(json.dumps([parameter_names(net), nodes], sort_keys=True).encode()).hexdigest()


if __name__ == "__main__":
    assert not hasattr(mx, "debug"), "this needs the real MXNet"
    entries = {model: fingerprint(model) for model in sorted(model_store._model_sha1)}
    for label in LAYERS:
        rounded = {key: array.astype(float).round(6).tolist() for key, array in numbers(label).items()}
        entries[label] = {"names": names(label), "numbers": rounded}
    RECORDED.write_text("".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries.items()))
