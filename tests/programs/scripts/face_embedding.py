"""ArcFace-style recognition: train with an angular margin, then serve embeddings from the checkpoint."""

import json
import math
import os
import tempfile

import numpy as np

import mxnet as mx
from mxnet import nd

IDENTITIES, EMBEDDING, SIDE, BATCH = 5, 8, 16, 10
SCALE, MARGIN = 8.0, 0.3


def batch_norm(data, name, fix_gamma=False):
    return mx.sym.BatchNorm(data=data, fix_gamma=fix_gamma, eps=2e-5, momentum=0.6, name=name)


def conv(data, width, kernel, stride, name):
    return mx.sym.Convolution(
        data=data,
        num_filter=width,
        kernel=(kernel,) * 2,
        stride=(stride,) * 2,
        pad=(kernel // 2,) * 2,
        no_bias=True,
        workspace=256,
        name=name,
    )


def residual_unit(data, width, name):
    body = batch_norm(conv(batch_norm(data, name + "_bn1"), width, 3, 1, name + "_conv1"), name + "_bn2")
    body = mx.sym.LeakyReLU(data=body, act_type="prelu", name=name + "_relu1")
    body = batch_norm(conv(body, width, 3, 2, name + "_conv2"), name + "_bn3")
    return body + batch_norm(conv(data, width, 1, 2, name + "_shortcut"), name + "_shortcut_bn")


def training_symbol():
    body = (mx.sym.identity(mx.sym.Variable("data"), name="id") - 127.5) * 0.0078125
    body = mx.sym.LeakyReLU(batch_norm(conv(body, 4, 3, 1, "conv0"), "bn0"), act_type="prelu", name="relu0")
    body = residual_unit(residual_unit(body, 6, "stage1"), 8, "stage2")
    body = mx.sym.FullyConnected(mx.sym.Dropout(body, p=0.0), num_hidden=EMBEDDING, name="pre_fc1")
    embedding = mx.sym.L2Normalization(batch_norm(body, "fc1", fix_gamma=True), mode="instance", name="fc1n")

    label = mx.sym.Variable("softmax_label")
    centres = mx.sym.L2Normalization(mx.sym.Variable("fc7_weight", shape=(IDENTITIES, EMBEDDING)))
    cosines = mx.sym.FullyConnected(embedding, centres, no_bias=True, num_hidden=IDENTITIES, name="fc7")
    own = mx.sym.pick(cosines, label, axis=1)
    penalised = mx.sym.where(own > -math.cos(MARGIN), mx.sym.cos(mx.sym.arccos(own) + MARGIN), own - MARGIN)
    change = mx.sym.broadcast_mul(mx.sym.one_hot(label, depth=IDENTITIES), mx.sym.expand_dims(penalised - own, 1))
    softmax = mx.sym.SoftmaxOutput((cosines + change) * SCALE, label, normalization="valid", name="softmax")
    return mx.sym.Group([mx.sym.BlockGrad(own, name="own_cosine"), softmax])


def photograph(rng, faces, identities):
    return nd.array(np.clip(faces[identities] + rng.normal(0, 20, (len(identities), 3, SIDE, SIDE)), 0, 255))


def train(symbol, rng, faces):
    """A bare executor loop. Returns the parameters and, per step, the loss and the mean cosine.

    The PReLU slopes stay fixed, because MXNet 1.9 computes their gradient wrongly inside a graph.
    """
    weights = sorted(set(symbol.list_arguments()) - {"data", "softmax_label"})
    trained = [name for name in weights if "relu" not in name]
    executor = symbol.simple_bind(
        mx.cpu(), grad_req=dict.fromkeys(trained, "write"), data=(BATCH, 3, SIDE, SIDE), softmax_label=(BATCH,)
    )
    for name in weights:
        array = executor.arg_dict[name]
        centre = 0.25 if "relu" in name else 1.0 if name.endswith("gamma") else 0.0
        array[:] = rng.normal(centre, 0.2, array.shape)
    for name, array in executor.aux_dict.items():
        array[:] = 1 if name.endswith("var") else 0

    optimizer = mx.optimizer.SGD(learning_rate=0.01, momentum=0.9, wd=0.05, param_idx2name=dict(enumerate(trained)))
    update = mx.optimizer.get_updater(optimizer)
    identities = np.arange(BATCH) % IDENTITIES
    labels, history = nd.array(identities), []
    for _ in range(6):
        own, softmax = executor.forward(is_train=True, data=photograph(rng, faces, identities), softmax_label=labels)
        executor.backward()
        for index, name in enumerate(trained):
            update(index, executor.grad_dict[name], executor.arg_dict[name])
        history.append([-nd.pick(softmax, labels).log().mean().asscalar(), own.mean().asscalar()])
    return {name: executor.arg_dict[name] for name in weights}, executor.aux_dict, history


class Recogniser:
    def __init__(self, prefix, epoch, layer):
        symbol, args, aux = mx.model.load_checkpoint(prefix, epoch)
        self.model = mx.mod.Module(symbol=symbol.get_internals()[layer + "_output"], context=mx.cpu(), label_names=None)
        self.model.bind(data_shapes=[("data", (1, 3, SIDE, SIDE))], for_training=False)
        self.model.set_params(args, aux)

    def embed(self, images):
        """Sum the features of each image and its mirror image, for any batch size."""
        total = 0
        for view in (images, nd.flip(images, axis=3)):
            self.model.forward(mx.io.DataBatch(data=(view,)), is_train=False)
            total = total + self.model.get_outputs()[0]
        return nd.L2Normalization(total)


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main():
    rng = np.random.RandomState(82)
    halves = rng.uniform(0, 255, (IDENTITIES, 3, SIDE, SIDE // 2))
    faces = np.concatenate([halves, halves[..., ::-1]], axis=-1)
    symbol = training_symbol()
    args, aux, history = train(symbol, rng, faces)

    with tempfile.TemporaryDirectory() as folder:
        prefix = os.path.join(folder, "model")
        mx.model.save_checkpoint(prefix, 0, symbol, args, aux)
        recogniser = Recogniser(prefix, 0, "fc1")
        loaded, args, aux = mx.model.load_checkpoint(prefix, 0)

    gallery = recogniser.embed(photograph(rng, faces, np.arange(IDENTITIES)))
    visitor = photograph(rng, faces, [3])
    similarities = nd.dot(recogniser.embed(visitor), gallery, transpose_b=True)

    internals = loaded.get_internals()
    taps = mx.sym.Group([internals["relu0_output"], internals["_plus1_output"], internals["fc1n_output"]])
    outputs = taps.bind(mx.cpu(), args={**args, "data": visitor}, aux_states=aux, grad_req="null").forward()
    return {
        "outputs": loaded.list_outputs(),
        "arguments": recogniser.model.symbol.list_arguments(),
        "loss_and_cosine": listed(history),
        "bn0": [listed(args["bn0_gamma"]), listed(args["bn0_beta"])],
        "fc1_moving_var": listed(aux["fc1_moving_var"]),
        "gallery": listed(gallery[:2]),
        "similarities": listed(similarities[0]),
        "recognised": int(similarities.argmax(axis=1).asscalar()),
        "tap_shapes": {name: array.shape for name, array in zip(taps.list_outputs(), outputs)},
        "visitor_embedding": listed(outputs[-1][0]),
    }


if __name__ == "__main__":
    print(json.dumps(main()))
